-- Each SLO over its window, as of now.
WITH counted AS (
    SELECT
        d.dataset,
        d.indicator,
        d.target,
        count(o.observed_at) AS observations,
        count(CASE WHEN NOT o.passed THEN 1 END) AS failed,
        -- The small term rounds a half up, whichever side of it the float fell on.
        CAST(round((1 - d.target) * count(o.observed_at) + 1e-9) AS INTEGER) AS budget_total
    FROM ({current_slos}) AS d
    LEFT JOIN observations AS o
        ON o.dataset = d.dataset AND o.indicator = d.indicator
        AND o.observed_at > NOW() - d.window_us AND o.observed_at <= NOW()
    GROUP BY d.dataset, d.indicator, d.target
)
SELECT
    dataset,
    indicator,
    target,
    observations,
    1 - CAST(failed AS DOUBLE PRECISION) / nullif(observations, 0) AS attainment,
    budget_total,
    budget_total - failed AS budget_remaining
FROM counted
