import pytest

NOW = "2026-10-02T12:00:00Z"
CHECKS = [
    {"type": "not_null", "column": "x"},
    {"type": "not_null", "column": "x", "window": "yesterday"},
    {"type": "range", "column": "x", "max": 5, "where": "tag = 'a' OR tag IS NULL"},
    {"type": "pattern", "column": "tag", "pattern": "^a", "window": "today"},
    {"type": "validity", "invalid_when": "x % 2 = 1 -- odd", "max_ratio": 0.5},
    {"type": "expression", "invalid_when": "10 / x < 2", "where": "x <> 0"},
    {"type": "max", "column": "x", "max": 7, "window": "yesterday"},
    {"type": "min", "column": "x", "min": 0, "where": "tag = 'none'"},
    {"type": "row_count", "where": "tag LIKE 'b%'"},
    {"type": "timestamps"},
]
UNSAMPLED = [{"type": "range", "column": "x", "min": -number} for number in range(5)]


@pytest.fixture(autouse=True)
def _rows(warehouse):
    times = ("2026-09-01 00:00:00", "2026-10-01 10:00:00", "2026-10-02 10:00:00", None)
    rows = [(times[n % 4], n % 9 if n % 7 else None, ("a", "b", None)[n % 3]) for n in range(60)]
    warehouse.table("ts TIMESTAMP, x INT, tag TEXT", rows)


@pytest.mark.parametrize(
    "checks", [CHECKS, CHECKS[1:-1], [CHECKS[1], CHECKS[6]]], ids=["mixed", "scoped", "alike"]
)
def test_one_scan_gives_the_verdicts_of_separate_queries(warehouse, queries, checks):
    fused = warehouse.evaluate_all(checks, NOW)
    assert len([sql for _, sql in queries if sql.startswith("SELECT count")]) == 1
    assert fused == [warehouse.evaluate(check, NOW) for check in checks]
    assert "error" not in [result.status for result in fused]


@pytest.mark.parametrize(
    "bad",
    [
        {"invalid_when": "nope > 0"},
        {"invalid_when": "x > (1"},
        {"invalid_when": "x < 0", "where": "nope"},
        {"invalid_when": "abs(-9223372036854775807 - 1 + 0 * x) > 0"},
    ],
)
def test_a_bad_expression_spoils_only_its_own_check(warehouse, bad):
    spoiled, *others = warehouse.evaluate_all([{"type": "expression"} | bad, *CHECKS], NOW)
    assert spoiled.status == "error"
    assert others == warehouse.evaluate_all(CHECKS, NOW)


def test_a_typo_does_not_cost_the_others_a_scan_each(warehouse, queries):
    warehouse.evaluate_all([{"type": "expression", "invalid_when": "nope"}, *UNSAMPLED], NOW)
    assert len([sql for _, sql in queries if "nope" not in sql and "1 = 0" not in sql]) == 1
