-- Every dataset with each one downstream of it, at any distance.
-- Until the sweep has looked at a job, all that it ever read (role 1) feeds all that it ever wrote (role 2).
WITH RECURSIVE direct (upstream_key, upstream, downstream_key, downstream) AS (
    SELECT upstream_key, upstream, downstream_key, downstream FROM published_flows WHERE upstream IS NOT NULL
    UNION
    SELECT
        r.dataset_key,
        (SELECT name FROM datasets WHERE datasets.dataset_key = r.dataset_key ORDER BY first_seen LIMIT 1),
        w.dataset_key,
        (SELECT name FROM datasets WHERE datasets.dataset_key = w.dataset_key ORDER BY first_seen LIMIT 1)
    FROM edges AS r
    JOIN edges AS w ON w.job_id = r.job_id AND w.role = 2
    WHERE r.role = 1 AND NOT EXISTS (SELECT 1 FROM published_flows AS p WHERE p.job_id = r.job_id)
),
reach (upstream_key, upstream, downstream_key, downstream) AS (
    SELECT * FROM direct
    UNION
    SELECT reach.upstream_key, reach.upstream, direct.downstream_key, direct.downstream
    FROM reach JOIN direct ON direct.upstream_key = reach.downstream_key
)
SELECT DISTINCT upstream, downstream FROM reach WHERE upstream_key <> downstream_key
