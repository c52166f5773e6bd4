-- How fast each SLO spends its budget in each of its four alerting windows, as of now.
WITH defined AS ({current_slos}),
spans AS (
    SELECT dataset, indicator, target, 'page_long' AS window_name, page_long_us AS span FROM defined
    UNION ALL SELECT dataset, indicator, target, 'page_short', page_short_us FROM defined
    UNION ALL SELECT dataset, indicator, target, 'warn_long', warn_long_us FROM defined
    UNION ALL SELECT dataset, indicator, target, 'warn_short', warn_short_us FROM defined
)
SELECT
    s.dataset,
    s.indicator,
    s.window_name,
    s.span / 6e7 AS window_minutes,
    count(o.observed_at) AS observations,
    CASE
        WHEN count(o.observed_at) > 0 AND count(CASE WHEN NOT o.passed THEN 1 END) = 0 THEN 0
        ELSE count(CASE WHEN NOT o.passed THEN 1 END) / nullif(count(o.observed_at) * (1 - s.target), 0)
    END AS burn_rate
FROM spans AS s
LEFT JOIN observations AS o
    ON o.dataset = s.dataset AND o.indicator = s.indicator
    AND o.observed_at > NOW() - s.span AND o.observed_at <= NOW()
GROUP BY s.dataset, s.indicator, s.target, s.window_name, s.span
