-- Each SLO as it is defined now.
SELECT
    dataset,
    indicator,
    target,
    window_us / 864e8 AS window_days,
    threshold AS sli_threshold,
    consumer,
    consequence,
    owner AS owner_email,
    TIME(set_at) AS set_at
FROM slo_definitions
WHERE NOT removed AND id IN (SELECT max(id) FROM slo_definitions GROUP BY dataset, indicator)
