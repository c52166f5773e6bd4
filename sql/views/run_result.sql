-- Each run's outcome. Until the sweep has evaluated a run, its last closing event stands in.
-- The states are lineage.facts.State.
WITH ranked AS (
    SELECT
        job_id,
        run_key,
        run_id,
        state,
        count(*) OVER (PARTITION BY job_id, run_key) AS event_count,
        row_number() OVER (
            PARTITION BY job_id, run_key ORDER BY state >= 3 DESC, event_time DESC, state DESC
        ) AS place
    FROM run_events
    WHERE state > 0
)
SELECT
    r.run_id,
    (SELECT name FROM jobs WHERE jobs.job_id = r.job_id ORDER BY first_seen DESC LIMIT 1) AS node_name,
    coalesce(
        p.outcome,
        CASE r.state WHEN 6 THEN 'failed' WHEN 5 THEN 'blocked' WHEN 1 THEN 'running' WHEN 2 THEN 'running' ELSE 'succeeded' END
    ) AS status
FROM ranked AS r
LEFT JOIN published_outcomes AS p
    ON p.job_id = r.job_id AND p.run_key = r.run_key AND p.event_count = r.event_count
WHERE r.place = 1
