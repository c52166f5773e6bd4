"""Airflow's six SQL check operators, as checks, and without their traps."""

import pytest

NOW = "2026-10-02T12:00:00Z"
DAY, WEEK_BEFORE = "2026-10-01 10:00:00", "2026-09-24 10:00:00"


@pytest.fixture
def statuses(warehouse):
    """Yesterday has x of 0, 10, 10 and NULL. A week before has 8 and 8. `blank` is always NULL."""
    rows = [(DAY, x, None, 0) for x in (0, 10, 10, None)] + [(WEEK_BEFORE, 8, None, 0)] * 2
    warehouse.table("ts TIMESTAMP, x INT, blank INT, zero INT", rows)

    def expect(base, now=NOW, **by_status):
        cases = [(option, status.rstrip("_")) for status, listed in by_status.items() for option in listed]
        found = warehouse.evaluate_all([base | case for case, _ in cases], now)
        assert [(check, result.status) for (check, _), result in zip(cases, found, strict=True)] == cases

    return expect


def test_column_check(statuses):
    statuses(
        {"column": "x", "window": "yesterday"},
        pass_=[
            {"type": "not_null", "max_rows": 1},
            {"type": "unique", "max_rows": 1},
            {"type": "distinct_count", "equals": 2},
            {"type": "min", "equals": 0},
            {"type": "min", "min": 0, "where": "x < 5"},
            {"type": "max", "max": 8, "tolerance": 0.25},
            {"type": "max", "greater_than": 9, "less_than": 11},
        ],
        fail=[
            {"type": "not_null"},
            {"type": "unique"},
            {"type": "distinct_count", "min": 3},
            {"type": "min", "greater_than": 0, "tolerance": 0.5},
            {"type": "max", "less_than": 8, "tolerance": 0.25},
            {"type": "min", "column": "blank", "min": 0},
        ],
    )


def test_table_check(statuses):
    statuses(
        {"window": "yesterday"},
        pass_=[
            {"type": "row_count"},
            {"type": "row_count", "equals": 4},
            {"type": "row_count", "equals": 0, "where": "x < 0"},
            {"type": "metric", "measure": "sum(x) > count(*)"},
            {"type": "metric", "measure": "avg(zero)", "max": 0},
            {"type": "expression", "valid_when": "zero <= 0"},
        ],
        fail=[
            {"type": "row_count", "min": 5},
            {"type": "metric", "measure": "sum(x) < count(*)"},
            {"type": "metric", "measure": "sum(blank) >= 0"},
            {"type": "expression", "valid_when": "x >= 0"},
        ],
        error=[{"type": "metric", "measure": "x"}],
    )


def selects(*cells):
    return [{"query": f"SELECT {cell}"} for cell in cells]


def test_check(statuses):
    statuses(
        {"type": "query"},
        pass_=selects("count(*), max(x) > 9, 'ok', max(ts) FROM t"),
        fail=selects("1, 0", "1 = 2", "NULL", "''", "'false'", "1 FROM t WHERE x < 0"),
    )


def test_value_check(statuses):
    statuses(
        {"type": "query", "equals": -100, "tolerance": 0.1},
        pass_=selects("-110, -90"),
        fail=selects("-100, -111", "-89.9", "NULL"),
    )
    statuses({"type": "query", "equals": 0}, pass_=selects("0"), fail=selects("NULL", "0 FROM t WHERE x < 0"))
    statuses({"type": "query", "equals": "ok"}, pass_=selects("'ok'"), fail=selects("'no'", "NULL"))
    statuses({"type": "query", "equals": 2**53 + 1}, pass_=selects(2**53 + 1), fail=selects(2**53))


def test_threshold_check(statuses):
    low, high, null = selects("min(x) FROM t", "max(x) FROM t WHERE ts < :start", "max(blank) FROM t")
    statuses(
        {"type": "query", "min": low, "max": high},
        pass_=selects("0", "8"),
        fail=[*selects("-1", "9", "NULL"), {"query": "SELECT 1", "min": null}],
    )


def test_interval_check(statuses):
    statuses(
        {"type": "days_ago"},
        pass_=[
            {"max_ratio": 2},
            {"measure": "sum(x)", "max_change": 0.25},
            {"measure": "sum(zero)", "max_ratio": 1},
        ],
        fail=[
            {"max_ratio": 1.9},
            {"measure": "sum(x)", "max_change": 0.24},
            {"measure": "min(x)", "max_ratio": 99},
            {"measure": "min(x)", "max_change": 0.5},
            {"measure": "sum(blank)", "max_ratio": 99},
        ],
        warn=[{"days": 3, "max_ratio": 2}],
    )


def test_an_empty_day_does_not_pass(statuses):
    counts = [
        {"type": "distinct_count", "column": "x", "max": 5},
        {"type": "metric", "measure": "count(x) < 9"},
    ]
    highest = {"type": "max", "column": "x", "max": 99}
    statuses(
        {"window": "yesterday"},
        now="2026-10-03T12:00:00Z",
        fail=[{"type": "days_ago", "days": 1, "max_ratio": 99}, {"type": "row_count"}, highest],
        warn=[{"type": "not_null", "column": "x"}, *counts],
        pass_=[result | {"allow_empty": True} for result in (*counts, highest)],
    )
