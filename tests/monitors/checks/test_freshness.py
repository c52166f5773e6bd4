import pytest

from monitors.checks.history import ResultFilter, stored_results
from tests.support.ports import free_port
from tests.support.warehouses import Warehouse

NOW = "2026-10-02T12:00:00Z"
FRESH = {"type": "freshness", "max_age": "45m"}


@pytest.mark.parametrize(
    ("column", "rows", "zone", "status", "lag"),
    [
        ("TIMESTAMP", ["2026-10-02 11:15:00"], "UTC", "pass", 45),
        ("TIMESTAMP", ["2026-10-02 11:14:00", "2026-10-02T01:00:00"], "UTC", "fail", 46),
        ("TIMESTAMP", ["2026-10-02 20:30:00"], "Asia/Tokyo", "pass", 30),
        ("TIMESTAMP", ["2026-10-02 12:30:00"], "UTC", "pass", 0),
        ("TIMESTAMPTZ", ["2026-10-02T13:30:00+02:00", "2026-10-02T19:00:00+09:00"], "Asia/Tokyo", "pass", 30),
        ("DATE", ["2026-10-02"], "UTC", "pass", 0),
        ("DATE", ["2026-10-01", "2026-10-03"], "America/New_York", "fail", 480),
    ],
)
def test_lag_is_in_minutes_and_the_limit_is_inclusive(warehouse, column, rows, zone, status, lag):
    warehouse.table(f"ts {column}", rows)
    verdict = warehouse.judge(FRESH, NOW, timezone=zone)
    assert (verdict.status, verdict.value) == (status, lag)


def test_a_row_from_the_future_is_reported_and_hides_nothing(warehouse):
    warehouse.table("ts TIMESTAMP", ["2026-10-01 12:00:00", "2099-01-01 00:00:00"])
    verdict = warehouse.judge(FRESH, NOW)
    assert (verdict.status, verdict.value) == ("fail", 1440)
    assert "Ignored 1 row dated in the future" in verdict.message


@pytest.mark.parametrize(
    ("rows", "dataset", "status", "message"),
    [
        ([], {}, "fail", "The table is empty"),
        ([None], {}, "fail", "holds no time in any"),
        ([None], {"table": "other"}, "error", "has no table other"),
        ([None], {"time_column": "tss"}, "error", "did you mean ts?"),
    ],
)
def test_nothing_to_measure_is_never_a_pass(warehouse, rows, dataset, status, message):
    warehouse.table("ts TIMESTAMP", rows)
    verdict = warehouse.judge(FRESH, NOW, **dataset)
    assert verdict.status == status
    assert message in verdict.message


def test_an_unreachable_warehouse_is_an_error_without_its_password():
    verdict = Warehouse(f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db").judge(FRESH, NOW)
    assert verdict.status == "error"
    assert "unreachable" in verdict.message
    assert "hunter2" not in verdict.message


def test_where_scopes_the_check_and_warn_lowers_it(warehouse):
    warehouse.table("ts TIMESTAMP, shop TEXT", [("2026-10-02 11:59:00", "de"), ("2026-10-02 10:00:00", "fr")])
    verdict = warehouse.judge(FRESH | {"where": "shop LIKE 'f%' OR false -- note", "severity": "warn"}, NOW)
    assert (verdict.status, verdict.value) == ("warn", 120)


def test_odd_names_are_quoted(warehouse):
    warehouse.table('"Time ""x" TIMESTAMP', ["2026-10-02 11:50:00"], name='"Order; Lines"')
    assert warehouse.judge(FRESH, NOW, table="order; lines", time_column='time "x').value == 10


def test_a_check_cannot_write(warehouse):
    warehouse.table("ts TIMESTAMP", ["2026-10-02 11:50:00"])
    assert (
        warehouse.judge(FRESH | {"where": "true); COMMIT; DELETE FROM t; SELECT (1"}, NOW).status == "error"
    )
    assert warehouse.judge(FRESH, NOW).status == "pass"


def test_a_slow_query_is_stopped(warehouse):
    warehouse.table("ts TIMESTAMP", ["2026-10-02 11:50:00"])
    endless = "(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n) > 0"
    verdict = warehouse.judge(FRESH | {"where": endless}, NOW, options={"timeout": "0.2s"})
    assert verdict.status == "error"
    assert "timeout" in verdict.message


def polled(estate, queries, time):
    """The latest result, and for each search whether it had a lower bound."""
    queries.clear()
    estate.poll(time)
    with estate.store.read() as connection:
        result = stored_results(connection, ResultFilter()).results[0]
    return result, [" >= " in sql for _, sql in queries if "max(" in sql]


def test_a_stale_table_is_searched_whole_once_and_stays_right(estate, warehouse, queries):
    warehouse.table("ts TIMESTAMP", ["2020-01-01 00:00:00", "2025-10-02 12:00:00"])
    estate.configure(**warehouse.config(FRESH))
    result, bounded = polled(estate, queries, NOW)
    assert (result.status, result.value, bounded) == ("fail", 365 * 1440, [True, True, False])
    result, bounded = polled(estate, queries, "2026-10-02T13:00:00Z")
    assert (result.value, bounded) == (365 * 1440 + 60, [True])

    warehouse.insert(["2026-10-02 13:50:00"])
    result, bounded = polled(estate, queries, "2026-10-02T14:00:00Z")
    assert (result.status, result.value, bounded) == ("pass", 10, [True])
    warehouse.execute("DELETE FROM t WHERE ts > '2026-01-01'")
    assert polled(estate, queries, "2026-10-02T15:00:00Z")[0].value == 365 * 1440 + 180


@pytest.mark.parametrize("check", [FRESH, {"type": "age", "less_than": 1}], ids=["freshness", "age"])
def test_a_fresh_table_is_never_searched_whole(estate, lite, queries, check):
    lite.table("ts TIMESTAMP", ["2020-01-01 00:00:00", "2026-10-02 11:50:00"])
    estate.configure(**lite.config(check))
    result, bounded = polled(estate, queries, NOW)
    assert (result.status, bounded) == ("pass", [True])


def test_a_table_without_times_is_searched_whole_once_a_day(estate, lite, queries):
    lite.table("ts TIMESTAMP", [None])
    estate.configure(**lite.config(FRESH))
    polls = [polled(estate, queries, time) for time in (NOW, "2026-10-02T13:00:00Z", "2026-10-03T12:00:00Z")]
    assert [(result.status, all(bounded)) for result, bounded in polls] == [
        ("fail", False),
        ("fail", True),
        ("fail", False),
    ]
    lite.insert(["2026-10-03 12:55:00"])
    assert polled(estate, queries, "2026-10-03T13:00:00Z")[0].status == "pass"
