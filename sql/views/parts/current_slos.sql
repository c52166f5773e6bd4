SELECT * FROM slo_definitions
WHERE NOT removed AND id IN (SELECT max(id) FROM slo_definitions GROUP BY dataset, indicator)
