import pytest

NOW = "2026-10-02T12:10:00Z"


@pytest.mark.parametrize(
    ("options", "now", "start", "end"),
    [
        ({"window": "yesterday"}, "10-02T06:00", "10-01 00:00", "10-02 00:00"),
        ({"window": "yesterday"}, "10-02T05:59", "09-30 00:00", "10-01 00:00"),
        ({"window": "yesterday", "settle": "0s"}, "10-02T00:00", "10-01 00:00", "10-02 00:00"),
        ({"window": "today"}, "10-02T00:30", "10-02 00:00", "10-03 00:00"),
        ({"window": "today", "settle": "1h"}, "10-02T00:30", "10-01 00:00", "10-02 00:00"),
        ({"window": "since_yesterday"}, "10-02T00:30", "10-01 00:00", "10-03 00:00"),
        ({"window": "last_hour"}, "10-02T12:15", "10-02 11:00", "10-02 12:00"),
        ({"window": "last_hour"}, "10-02T12:14", "10-02 10:00", "10-02 11:00"),
        ({"window": "last_month"}, "10-01T06:00", "09-01 00:00", "10-01 00:00"),
        ({"window": "last_month"}, "10-01T05:59", "08-01 00:00", "09-01 00:00"),
        ({"window": "this_month"}, "10-02T12:00", "10-01 00:00", "10-03 00:00"),
        ({"window": "7d"}, "10-02T12:00", "09-25 00:00", "10-02 00:00"),
        ({"window": "90m"}, "10-02T12:10", "10-02 10:40", "10-02 12:10"),
    ],
)
def test_a_window_holds_its_start_and_not_its_end(warehouse, options, now, start, end):
    rows = [("2026-01-01 00:00:00", 1), (f"2026-{start}:00", 2), (f"2026-{end}:00", 4)]
    warehouse.table("ts TIMESTAMP, n INT", rows)
    assert warehouse.evaluate({"type": "metric", "measure": "sum(n)"} | options, f"2026-{now}:00Z").value == 2


@pytest.mark.parametrize(
    ("column", "row", "now"),
    [
        ("TIMESTAMPTZ", "2026-03-29T00:30:00Z", "2026-03-29T01:20:00Z"),
        ("TIMESTAMP", "2026-03-29 01:30:00", "2026-03-29T01:20:00Z"),
        ("TIMESTAMPTZ", "2026-10-25T00:30:00Z", "2026-10-25T01:20:00Z"),
        ("TIMESTAMP", "2026-10-25 02:30:00", "2026-10-25T01:20:00Z"),
        ("TIMESTAMP", "2026-10-25 02:30:00", "2026-10-25T02:20:00Z"),
    ],
)
def test_the_hour_at_a_clock_change_is_not_empty(warehouse, column, row, now):
    warehouse.table(f"ts {column}", [row])
    check = {"type": "row_count", "window": "last_hour"}
    assert warehouse.evaluate(check, now, timezone="Europe/Berlin").value == 1


@pytest.mark.parametrize(
    ("condition", "window", "count"),
    [
        ("ts >= :start AND ts < :end", None, 1),
        ("ts >= :start_date AND ts < :end_date", "last_month", 2),
        ("ts >= :local_start AND ts < :local_end AND note LIKE '5%' AND 7 % 2 = 1", None, 1),
        ("note <> ':start' AND ts >= :start -- or :end, 100%", None, 2),
        ("note LIKE '5%'", None, 4),
    ],
)
def test_a_query_gets_its_period_as_parameters(warehouse, condition, window, count):
    days = ("09-01", "09-30", "10-01", "10-02")
    warehouse.table("ts TIMESTAMP, note TEXT", [(f"2026-{day} 00:00:00", "50") for day in days])
    check = {"type": "query", "query": f"SELECT count(*) FROM t WHERE {condition}", "window": window}
    assert warehouse.evaluate(check, NOW).value == count


@pytest.mark.parametrize(
    ("column", "row", "prefix"),
    [("TIMESTAMPTZ", "2026-09-30 15:30:00+00:00", ""), ("TIMESTAMP", "2026-10-01 23:30:00", "local_")],
)
def test_parameters_follow_the_datasets_zone(warehouse, column, row, prefix):
    warehouse.table(f"ts {column}", [row])
    query = f"SELECT count(*) FROM t WHERE ts >= :{prefix}start AND ts < :{prefix}end"
    assert warehouse.evaluate({"type": "query", "query": query}, NOW, timezone="Asia/Tokyo").value == 1


def test_parameters_can_be_cast(pg):
    pg.table("ts TIMESTAMP", ["2026-10-01 10:00:00"])
    query = "SELECT count(*)::int FROM t WHERE ts::date = :start::date AND ts > :end - interval '1 day';"
    assert (
        pg.evaluate({"type": "query", "query": query}, NOW).message
        == "The query's result in 2026-10-01 is 1."
    )


def test_a_query_without_parameters_claims_no_period(warehouse):
    warehouse.table("n INT")
    result = warehouse.evaluate({"type": "query", "query": "SELECT length('10:00')"}, NOW)
    assert result.message == "The query's result is 5."
