dataset,
indicator,
target,
window_us / 864e8 AS window_days,
threshold AS sli_threshold,
consumer,
consequence,
owner AS owner_email,
TIME(set_at) AS set_at
