import json
from datetime import date, timedelta

import pytest

from tests.support.registry import Shop

NOW = "2026-10-02T12:00:00Z"
ON_ROWS = [
    {"type": "zscore", "column": "x"},
    {"type": "range", "column": "x", "min": 0, "max": 9},
    {"type": "multiple_of", "column": "x", "factor": 1},
    {"type": "accepted_values", "column": "x", "values": [1, 2, 3]},
]
ON_MEASURES = [
    {"type": "metric", "measure": "sum(x)", "min": 0, "max": 999},
    {"type": "metric", "measure": "avg(x)", "equals": 2, "tolerance": 0.5},
    {"type": "query", "query": "SELECT sum(x) FROM t", "min": 0, "max": 999},
    {"type": "row_count", "max": {"query": "SELECT sum(x) FROM t"}},
    {"type": "consistency", "query": "SELECT sum(x) FROM t", "against": "SELECT sum(x) FROM t"},
    {"type": "reconciliation", "measure": "sum(x)", "against": "zeros", "null_as_zero": True},
    {"type": "days_ago", "measure": "sum(x)", "max_ratio": 2},
    {"type": "days_ago", "measure": "sum(x)", "max_change": 0.5},
    {"type": "volume", "measure": "sum(x)"},
]


def spoiled(warehouse, value):
    """Three ordinary rows a day, and the value on the last."""
    is_sqlite = warehouse.url.startswith("sqlite")
    if is_sqlite and value == "NaN":
        pytest.skip("SQLite stores NaN as NULL")
    days = [date(2026, 10, 1) - timedelta(back) for back in range(20)]
    warehouse.table(
        "ts TIMESTAMP, x DOUBLE PRECISION", [(f"{day} 10:00:00", x) for day in days for x in (1, 2, 3)]
    )
    warehouse.table("x DOUBLE PRECISION", [0], "zeros")
    literal = value.replace("Infinity", "9e999") if is_sqlite else f"'{value}'"
    warehouse.execute(f"INSERT INTO t VALUES ('2026-10-01 11:00:00', {literal})")


@pytest.mark.parametrize("value", ["NaN", "Infinity", "-Infinity"])
def test_it_is_a_finding_and_no_error(any_engine, value):
    spoiled(any_engine, value)
    extreme = {"type": "min" if value.startswith("-") else "max", "column": "x", "min": 0, "max": 9}
    spread = [] if "sqlite" in any_engine.url else [{"type": "metric", "measure": "stddev(x)", "max": 9}]
    results = any_engine.evaluate_all([*ON_ROWS, *ON_MEASURES, extreme, *spread], NOW)
    assert [result.message for result in results if result.status != "fail"] == []
    assert [(result.failing_rows, len(result.sample)) for result in results[: len(ON_ROWS)]] == [(1, 1)] * 4
    # JSON has no such numbers.
    json.dumps(
        [(result.value, result.low, result.high, result.sample) for result in results], allow_nan=False
    )


def test_it_hides_no_outlier(any_engine):
    spoiled(any_engine, "Infinity")
    any_engine.insert([("2026-10-01 12:00:00", 100)])
    assert any_engine.evaluate({"type": "zscore", "column": "x"}, NOW).failing_rows == 2


def test_nan_is_in_no_range(any_engine):
    spoiled(any_engine, "NaN")
    checks = [{"type": "range", "column": "x", key: limit} for key, limit in (("min", 0), ("max", 9))]
    assert [result.failing_rows for result in any_engine.evaluate_all(checks, NOW)] == [1, 1]


def test_nan_is_one_category(duck):
    days = [date(2026, 10, 1) - timedelta(back) for back in range(10)]
    duck.table("ts TIMESTAMP, x DOUBLE", [(str(day), x) for day in days for x in (1, "NaN") * 15])
    assert duck.evaluate({"type": "categories", "column": "x"}, NOW).status == "pass"


def test_its_results_are_stored_and_alerted(deployment, tmp_path):
    shop = Shop(deployment, tmp_path)
    spoiled(shop.warehouse, "Infinity")
    checks = [*ON_ROWS, *ON_MEASURES]
    shop.start(datasets=[{"table": "t", "warehouse": "dwh", "time_column": "ts", "checks": checks}])
    json.dumps(shop.tick(NOW), allow_nan=False)
    assert len(deployment.trace("t", NOW).causes) == len(checks)
