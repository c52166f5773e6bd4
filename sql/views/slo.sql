-- Each SLO as it is defined now.
SELECT {slo_terms} FROM ({current_slos}) AS d
