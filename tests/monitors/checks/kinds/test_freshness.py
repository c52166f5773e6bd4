import pytest

from monitors.checks.history import ResultFilter, stored_results
from sql.errors import InputError
from tests.support.ports import free_port
from tests.support.warehouses import Warehouse

NOW = "2026-10-02T12:00:00Z"
FRESH = {"type": "freshness", "max_age": "45m"}

# 2026-10-02 is a Friday, and 2026-10-12 is a public holiday in the US.
WEEKDAYS = {"deadline": "0 7 * * 1-5"}
THIRD = {"deadline": "0 7 * * *", "working_day": 3}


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
    result = warehouse.evaluate(FRESH, NOW, timezone=zone)
    assert (result.status, result.value) == (status, lag)


def test_a_row_from_the_future_is_reported_and_hides_nothing(warehouse):
    warehouse.table("ts TIMESTAMP", ["2026-10-01 12:00:00", "2099-01-01 00:00:00"])
    result = warehouse.evaluate(FRESH, NOW)
    assert (result.status, result.value) == ("fail", 1440)
    assert "Ignored 1 row dated in the future" in result.message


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
    result = warehouse.evaluate(FRESH, NOW, **dataset)
    assert result.status == status
    assert message in result.message


def test_an_unreachable_warehouse_is_an_error_without_its_password():
    result = Warehouse(f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db").evaluate(FRESH, NOW)
    assert result.status == "error"
    assert "unreachable" in result.message
    assert "hunter2" not in result.message


def test_where_scopes_the_check_and_warn_lowers_it(warehouse):
    warehouse.table("ts TIMESTAMP, shop TEXT", [("2026-10-02 11:59:00", "de"), ("2026-10-02 10:00:00", "fr")])
    result = warehouse.evaluate(FRESH | {"where": "shop LIKE 'f%' OR false -- note", "severity": "warn"}, NOW)
    assert (result.status, result.value) == ("warn", 120)


def test_odd_names_are_quoted(warehouse):
    warehouse.table('"Time ""x" TIMESTAMP', ["2026-10-02 11:50:00"], name='"Order; Lines"')
    assert warehouse.evaluate(FRESH, NOW, table="order; lines", time_column='time "x').value == 10


def test_a_check_cannot_write(warehouse):
    warehouse.table("ts TIMESTAMP", ["2026-10-02 11:50:00"])
    assert (
        warehouse.evaluate(FRESH | {"where": "true); COMMIT; DELETE FROM t; SELECT (1"}, NOW).status
        == "error"
    )
    assert warehouse.evaluate(FRESH, NOW).status == "pass"


def test_a_slow_query_is_stopped(warehouse):
    warehouse.table("ts TIMESTAMP", ["2026-10-02 11:50:00"])
    endless = "(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n) > 0"
    result = warehouse.evaluate(FRESH | {"where": endless}, NOW, options={"timeout": "0.2s"})
    assert result.status == "error"
    assert "timeout" in result.message


def polled(deployment, queries, time):
    """The latest result, and for each search whether it had a lower bound."""
    queries.clear()
    deployment.poll(time)
    with deployment.store.read() as connection:
        result = stored_results(connection, ResultFilter()).results[0]
    return result, [" >= " in sql for _, sql in queries if "max(" in sql]


def test_a_stale_table_is_searched_whole_once_and_stays_right(deployment, warehouse, queries):
    warehouse.table("ts TIMESTAMP", ["2020-01-01 00:00:00", "2025-10-02 12:00:00"])
    deployment.configure(**warehouse.config(FRESH))
    result, bounded = polled(deployment, queries, NOW)
    assert (result.status, result.value, bounded) == ("fail", 365 * 1440, [True, True, False])
    result, bounded = polled(deployment, queries, "2026-10-02T13:00:00Z")
    assert (result.value, bounded) == (365 * 1440 + 60, [True])

    warehouse.insert(["2026-10-02 13:50:00"])
    result, bounded = polled(deployment, queries, "2026-10-02T14:00:00Z")
    assert (result.status, result.value, bounded) == ("pass", 10, [True])
    warehouse.execute("DELETE FROM t WHERE ts > '2026-01-01'")
    assert polled(deployment, queries, "2026-10-02T15:00:00Z")[0].value == 365 * 1440 + 180


@pytest.mark.parametrize("check", [FRESH, {"type": "age", "less_than": 1}], ids=["freshness", "age"])
def test_a_fresh_table_is_never_searched_whole(deployment, lite, queries, check):
    lite.table("ts TIMESTAMP", ["2020-01-01 00:00:00", "2026-10-02 11:50:00"])
    deployment.configure(**lite.config(check))
    result, bounded = polled(deployment, queries, NOW)
    assert (result.status, bounded) == ("pass", [True])


def test_a_table_without_times_is_searched_whole_once_a_day(deployment, lite, queries):
    lite.table("ts TIMESTAMP", [None])
    deployment.configure(**lite.config(FRESH))
    polls = [
        polled(deployment, queries, time) for time in (NOW, "2026-10-02T13:00:00Z", "2026-10-03T12:00:00Z")
    ]
    assert [(result.status, all(bounded)) for result, bounded in polls] == [
        ("fail", False),
        ("fail", True),
        ("fail", False),
    ]
    lite.insert(["2026-10-03 12:55:00"])
    assert polled(deployment, queries, "2026-10-03T13:00:00Z")[0].status == "pass"


@pytest.mark.parametrize(
    ("options", "newest", "last_pass", "first_fail"),
    [
        (WEEKDAYS, "10-02 06:00", "10-05T06:59", "10-05T07:00"),
        (WEEKDAYS | {"holidays": ["2026-10-05"]}, "10-02 06:00", "10-06T06:59", "10-06T07:00"),
        (WEEKDAYS | {"holidays": "US"}, "10-09 06:00", "10-13T06:59", "10-13T07:00"),
        (WEEKDAYS | {"max_age": "2h"}, "10-02 09:00", "10-05T06:59", "10-05T07:00"),
        (WEEKDAYS | {"max_age": "2h"}, "10-05 05:00", "10-06T06:59", "10-06T07:00"),
        (THIRD, "09-03 06:00", "10-05T06:59", "10-05T07:00"),
        (THIRD | {"holidays": ["2026-10-01"]}, "09-03 06:00", "10-06T06:59", "10-06T07:00"),
        (THIRD | {"working_day": -1}, "09-30 06:00", "10-30T06:59", "10-30T07:00"),
    ],
)
def test_a_table_is_stale_from_the_first_deadline_it_misses(
    warehouse, options, newest, last_pass, first_fail
):
    warehouse.table("ts TIMESTAMP", [f"2026-{newest}:00"])
    check = {"type": "freshness"} | options
    found = [warehouse.evaluate(check, f"2026-{moment}:00Z").status for moment in (last_pass, first_fail)]
    assert found == ["pass", "fail"]


def test_deadlines_are_in_the_datasets_zone(warehouse):
    warehouse.table("ts DATE", ["2026-10-01"])
    times = ("2026-10-04T21:59:00Z", "2026-10-04T22:00:00Z")
    found = [
        warehouse.evaluate({"type": "freshness"} | WEEKDAYS, moment, timezone="Asia/Tokyo")
        for moment in times
    ]
    assert [result.status for result in found] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("column", "rows", "options", "status"),
    [
        ("TIMESTAMP", ["2026-10-01 00:00:00", "2026-10-03 00:00:00"], {"max_oldest_age": "2d"}, "pass"),
        ("TIMESTAMP", ["2026-09-30 23:59:00", "2026-10-03 00:00:00"], {"max_oldest_age": "2d"}, "fail"),
        ("DATE", ["2026-10-01"], {"min_oldest_age": "2d"}, "pass"),
        ("DATE", ["2026-10-02"], {"min_oldest_age": "2d"}, "fail"),
        ("DATE", ["2026-01-01"], {"max_oldest_age": "2d", "where": "1 = 0"}, "pass"),
        ("DATE", [], {"max_oldest_age": "2d"}, "fail"),
        ("DATE", [None], {"max_oldest_age": "2d"}, "fail"),
    ],
)
def test_the_oldest_rows_age(warehouse, column, rows, options, status):
    warehouse.table(f"ts {column}", rows)
    assert warehouse.evaluate({"type": "freshness"} | options, 48).status == status


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_age": "1h", "after_write": True}, "never notice"),
        ({"max_age": "1h", "holidays": "DE"}, "need a deadline"),
        (WEEKDAYS | {"holidays": "Narnia"}, "neither a date nor a country"),
    ],
)
def test_a_calendar_that_cannot_work_is_refused(lite, options, message):
    with pytest.raises(InputError, match=message):
        lite.evaluate({"type": "freshness"} | options, 0)


def test_a_search_for_a_deadline_that_reaches_its_limit_says_so(lite, monkeypatch):
    monkeypatch.setattr("monitors.checks.calendars.Calendar.before", lambda *_: iter(()))
    lite.table("ts timestamp", ["2026-10-02 00:00:00"])
    result = lite.evaluate({"type": "freshness"} | THIRD, NOW)
    assert (result.status, "no recent deadline" in result.message) == ("error", True)
