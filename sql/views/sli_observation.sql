-- One row per observed slot. A slot that could not be measured has none.
SELECT dataset, indicator, TIME(observed_at) AS observed_at, value, passed, detail
FROM observations
