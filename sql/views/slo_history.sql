-- Every definition that an SLO has had.
SELECT {slo_terms} FROM slo_definitions WHERE NOT removed
