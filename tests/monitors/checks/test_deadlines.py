import pytest

from sql.errors import InputError

# 2026-10-02 is a Friday, and 2026-10-12 is a public holiday in the US.
WEEKDAYS = {"deadline": "0 7 * * 1-5"}
THIRD = {"deadline": "0 7 * * *", "working_day": 3}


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
    found = [warehouse.judge(check, f"2026-{each}:00Z").status for each in (last_pass, first_fail)]
    assert found == ["pass", "fail"]


def test_deadlines_are_in_the_datasets_zone(warehouse):
    warehouse.table("ts DATE", ["2026-10-01"])
    times = ("2026-10-04T21:59:00Z", "2026-10-04T22:00:00Z")
    found = [warehouse.judge({"type": "freshness"} | WEEKDAYS, each, timezone="Asia/Tokyo") for each in times]
    assert [each.status for each in found] == ["pass", "fail"]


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
    assert warehouse.judge({"type": "freshness"} | options, 48).status == status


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
        lite.judge({"type": "freshness"} | options, 0)
