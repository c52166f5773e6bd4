-- Every result of every warehouse check.
SELECT
    warehouse,
    dataset,
    check_name,
    check_type,
    status,
    value,
    message,
    failing_rows,
    TIME(evaluated_at) AS evaluated_at
FROM check_results
WHERE gate_id IS NULL
