import pytest

from monitors.checks.runner import run_checks
from monitors.config.loader import parse_config
from monitors.config.settings import monitors_of
from tests.support.contracts import contract_text, judged
from tests.support.events import at

NOW = "2026-10-02T12:00:00Z"
# 10:00, 10:30 and 11:00 UTC, which in Berlin is two hours later.
AWARE = ["2026-10-01T12:00:00+02:00", "2026-10-01 10:30:00Z", "2026-10-01 06:00:00-05", None]
NAIVE = ["2026-10-01 12:00:00", "2026-10-01T12:30:00", "2026-10-01 13:00:00", None]
# Each with the number of those rows that break it.
LIMITS = [
    ({"max": "2026-10-01T10:30:00Z"}, 1),
    ({"less_than": "2026-10-01T10:30:00Z"}, 2),
    ({"min": "2026-10-01T20:30:00+10:00"}, 1),
    ({"greater_than": "2026-10-01 20:30:00 +1000"}, 2),
    ({"min": "2026-10-01T10:30:00.000001Z"}, 2),
    ({"max": "2026-10-01T12:30"}, 1),
    ({"max": "2026-10-01 10:30:00 UTC"}, 1),
    ({"max": "2026-10-01 19:30:00 Asia/Tokyo"}, 1),
    ({"min": "2026-10-01", "max": "2026-10-02"}, 0),
    ({"min": "0001-01-01", "max": "9999-12-31T23:59:59Z"}, 0),
]


def breaches(warehouse, cases):
    checks = [{"type": "range", "column": "ts"} | limits for limits, _ in cases]
    results = warehouse.evaluate_all(checks, NOW, timezone="Europe/Berlin")
    return [
        (limits, result.message if result.failing_rows is None else result.failing_rows)
        for (limits, _), result in zip(cases, results, strict=True)
    ]


@pytest.mark.parametrize(
    ("kind", "rows"), [("TIMESTAMPTZ", AWARE), ("TIMESTAMP", NAIVE), ("TEXT", [*AWARE[:2], NAIVE[2]])]
)
def test_timestamps_are_compared_as_instants(any_engine, kind, rows):
    any_engine.table(f"ts {kind}", rows)
    assert breaches(any_engine, LIMITS) == LIMITS


def test_a_date_is_its_first_moment_in_the_datasets_zone(any_engine):
    any_engine.table("ts DATE", ["2026-09-30", "2026-10-01", "2026-10-02"])
    cases = [
        ({"max": "2026-10-01"}, 1),
        ({"less_than": "2026-10-01"}, 2),
        ({"min": "2026-09-30T22:00:00Z"}, 1),
        ({"min": "2026-10-01T09:00:00"}, 2),
        ({"less_than": "2026-10-01T09:00:00"}, 1),
    ]
    assert breaches(any_engine, cases) == cases


@pytest.mark.parametrize(
    ("kind", "rows"),
    [("TIME", ["10:00", "10:30:00", "11:00:00"]), ("TEXT", ["10:00", "10:30:00", "11:00:00"])],
)
def test_times_of_day_are_compared_as_times(any_engine, kind, rows):
    any_engine.table(f"ts {kind}", rows)
    cases = [({"max": "10:30"}, 1), ({"greater_than": "10:30"}, 2), ({"max": "08:30:00Z"}, 1)]
    assert breaches(any_engine, cases) == cases


def test_a_time_of_day_keeps_its_offset(any_engine):
    any_engine.table("ts TIMETZ", ["12:00:00+02:00", "05:30:00-05:00", "11:00:00+00:00"])
    checks = [{"type": "range", "column": "ts", key: "11:30:00+01:00"} for key in ("max", "less_than")]
    assert [result.failing_rows for result in any_engine.evaluate_all(checks, NOW)] == [1, 2]


def test_a_text_that_is_no_time_keeps_no_limit(lite):
    lite.table("ts TIMESTAMP", ["soon", "2026-10-01 10:00:00"])
    checks = [{"type": "range", "column": "ts", "min": limit} for limit in ("2026-01-01", "1 Jan 2026")]
    results = lite.evaluate_all(checks, NOW)
    assert [(result.status, result.failing_rows) for result in results] == [("fail", 1), ("error", None)]


@pytest.mark.parametrize(
    "limit", ["2026-10-01T20:30:00+10:00", "2026-10-01T10:30:00Z", "2026-10-01 12:30:00"]
)
def test_a_timestamp_that_yaml_reads_keeps_its_zone(lite, limit):
    lite.table("ts TIMESTAMP", AWARE)
    text = f"""
        warehouses: {{w: {{url: "{lite.url}"}}}}
        datasets:
          - table: t
            warehouse: w
            timezone: Europe/Berlin
            checks:
              - type: range
                column: ts
                less_than: {limit}
    """
    config = parse_config(text.encode(), "config", {})
    (evaluation,) = run_checks(config.warehouses, monitors_of(config), at(NOW))
    assert evaluation.result.failing_rows == 2


@pytest.mark.parametrize(("zone", "rows"), [({}, 3), ({"defaultTimezone": "Europe/Berlin"}, 1)])
def test_a_contracts_limit_is_a_time_in_its_columns_zone(any_engine, zone, rows):
    any_engine.table("ts TIMESTAMP", NAIVE)
    options = {"maximum": "2026-10-01T10:30:00Z"} | zone
    text = contract_text({"name": "ts", "logicalType": "timestamp", "logicalTypeOptions": options})
    assert judged(any_engine, text, at(NOW))["t.ts.maximum"].result.failing_rows == rows
