from datetime import date, timedelta

import pytest

VOLUME = {"type": "volume", "measure": "sum(n)"}
THURSDAY = date(2026, 10, 1)


def history(days, last):
    """1,000 rows on weekdays and 200 at weekends, ending with `last` on a Thursday."""
    dates = [THURSDAY - timedelta(days=back) for back in range(1, days)]
    rows = [(f"{day} 10:00:00", 200 if day.weekday() >= 5 else 1000) for day in dates]
    return rows + ([(f"{THURSDAY} 10:00:00", last)] if last else [])


@pytest.mark.parametrize(
    ("last", "status"), [(1010, "pass"), (700, "warn"), (500, "fail"), (0, "fail"), (2000, "fail")]
)
def test_a_day_is_judged_against_its_weekday(warehouse, last, status):
    warehouse.table("ts TIMESTAMP, n INTEGER", history(40, last))
    verdict = warehouse.judge(VOLUME, "2026-10-02T12:00:00Z")
    assert (verdict.status, verdict.value) == (status, last)


def test_a_quiet_sunday_is_usual(warehouse):
    warehouse.table("ts TIMESTAMP, n INTEGER", history(40, 1000))
    verdict = warehouse.judge(VOLUME, "2026-09-28T12:00:00Z")
    assert (verdict.status, verdict.value) == ("pass", 200)


def test_a_day_is_not_judged_before_it_has_settled(warehouse):
    warehouse.table("ts TIMESTAMP, n INTEGER", history(40, 0))
    assert warehouse.judge(VOLUME, "2026-10-02T05:59:00Z").status == "pass"
    assert warehouse.judge(VOLUME, "2026-10-02T06:00:00Z").status == "fail"


def test_days_follow_the_datasets_time_zone(warehouse):
    warehouse.table("ts TIMESTAMPTZ, n INTEGER", [("2026-09-30T15:30:00Z", 5), ("2026-10-01T15:30:00Z", 7)])
    assert warehouse.judge(VOLUME, "2026-10-02T03:00:00Z", timezone="Asia/Tokyo").value == 5


def test_a_short_history_says_what_it_still_needs(warehouse):
    warehouse.table("ts TIMESTAMP, n INTEGER", history(3, 1000))
    verdict = warehouse.judge(VOLUME, "2026-10-02T12:00:00Z")
    assert verdict.status == "learning"
    assert "3 of the" in verdict.message
