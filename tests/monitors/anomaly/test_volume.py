from datetime import UTC, date, datetime, timedelta

import pytest

from monitors.warehouses.session import Session
from sql.errors import InputError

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
def test_a_day_is_evaluated_against_its_weekday(warehouse, last, status):
    warehouse.table("ts TIMESTAMP, n INTEGER", history(40, last))
    result = warehouse.evaluate(VOLUME, "2026-10-02T12:00:00Z")
    assert (result.status, result.value) == (status, last)


def test_a_quiet_sunday_is_usual(warehouse):
    warehouse.table("ts TIMESTAMP, n INTEGER", history(40, 1000))
    result = warehouse.evaluate(VOLUME, "2026-09-28T12:00:00Z")
    assert (result.status, result.value) == ("pass", 200)


def test_a_day_is_not_evaluated_before_it_has_settled(warehouse):
    warehouse.table("ts TIMESTAMP, n INTEGER", history(40, 0))
    assert warehouse.evaluate(VOLUME, "2026-10-02T05:59:00Z").status == "pass"
    assert warehouse.evaluate(VOLUME, "2026-10-02T06:00:00Z").status == "fail"


def test_days_follow_the_datasets_time_zone(warehouse):
    warehouse.table("ts TIMESTAMPTZ, n INTEGER", [("2026-09-30T15:30:00Z", 5), ("2026-10-01T15:30:00Z", 7)])
    assert warehouse.evaluate(VOLUME, "2026-10-02T03:00:00Z", timezone="Asia/Tokyo").value == 5


def test_a_short_history_says_what_it_still_needs(warehouse):
    warehouse.table("ts TIMESTAMP, n INTEGER", history(3, 1000))
    result = warehouse.evaluate(VOLUME, "2026-10-02T12:00:00Z")
    assert result.status == "learning"
    assert "2 of the 14 days" in result.message


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (0, "Missing date partition: Thu 2026-10-01"),
        (100, "sum(n) = 100, a tenth of the median of 1,000 for a Thursday"),
        (2000, "Doubled load"),
    ],
)
def test_the_fault_is_named(warehouse, last, words):
    warehouse.table("ts TIMESTAMP, n INTEGER", history(40, last))
    assert words in warehouse.evaluate(VOLUME, "2026-10-02T12:00:00Z").message


def hours_until(end, days=35):
    return [datetime.fromisoformat(end) - timedelta(hours=back) for back in range(1, days * 24 + 1)]


def test_a_missing_hour_is_named_though_the_day_looks_normal(warehouse):
    rows = [(str(hour), 50) for hour in hours_until("2026-10-02") if str(hour) != "2026-10-01 14:00:00"]
    warehouse.table("ts TIMESTAMP, n INTEGER", rows)
    result = warehouse.evaluate(VOLUME, "2026-10-02T12:00:00Z")
    assert result.status == "warn"
    assert "Missing hour: Thu 2026-10-01 has nothing from 14:00 to 15:00" in result.message


def test_a_busy_hour_at_the_nights_level_fails(warehouse):
    hours = hours_until("2026-10-01 20:00")
    rows = [(str(hour), 900 if hour.hour > 8 and hour != hours[0] else 40) for hour in hours]
    warehouse.table("ts TIMESTAMP, n INTEGER", rows)
    assert warehouse.evaluate(VOLUME | {"bucket": "1h"}, "2026-10-01T20:20:00Z").status == "fail"


@pytest.mark.parametrize("day", ["2026-03-29", "2026-10-25"])
def test_clock_changes_are_no_fault(warehouse, day):
    end = datetime.fromisoformat(day).replace(tzinfo=UTC) + timedelta(days=2)
    warehouse.table("ts TIMESTAMPTZ, n INTEGER", [(hour.isoformat(), 100) for hour in hours_until(str(end))])
    asked = [("1h", hours) for hours in (47.5, 46.5, 45.5, 44.5)] + [("1d", 12)]
    for bucket, hours in asked:
        time = end - timedelta(hours=hours)
        assert (
            warehouse.evaluate(VOLUME | {"bucket": bucket}, time, timezone="Europe/Berlin").status == "pass"
        )


@pytest.mark.parametrize("known", ["2026-10-01", "10-01", "2026-09-29 to 2026-10-01", "2026-10-01 14:00"])
def test_a_known_event_is_not_evaluated(warehouse, known):
    warehouse.table("ts TIMESTAMP, n INTEGER", history(40, 0))
    assert warehouse.evaluate(VOLUME | {"exclude": [known]}, "2026-10-02T12:00:00Z").status == "pass"


@pytest.mark.parametrize("option", [{"exclude": "soon"}, {"exclude": "13-45"}, {"history": "3d"}])
def test_unusable_options_are_refused(warehouse, option):
    with pytest.raises(InputError, match="must be"):
        warehouse.evaluate(VOLUME | option, 0)


def test_a_segment_that_drops_is_named_unless_it_is_tiny(warehouse):
    sizes = {"big": 5000, "acme": 200, "tiny": 4}
    rows = [(ts, name, n) for ts, _ in history(40, 0) for name, n in sizes.items()]
    warehouse.table("ts TIMESTAMP, tenant TEXT, n INTEGER", [*rows, (f"{THURSDAY} 10:00:00", "big", 5100)])
    result = warehouse.evaluate(VOLUME | {"by": "tenant"}, "2026-10-02T12:00:00Z")
    assert result.status == "fail"
    assert "tenant = acme has sum(n) = 0, 100% below its usual 200" in result.message
    assert "tiny" not in result.message


def test_polls_keep_within_the_history_and_then_read_only_recent_days(warehouse, deployment, monkeypatch):
    warehouse.table("ts TIMESTAMP, n INTEGER", history(90, 0))
    deployment.configure(**warehouse.config(VOLUME | {"history": "28d"}))
    asked, rows = [], Session.rows
    monkeypatch.setattr(Session, "rows", lambda self, sql: asked.append(sql) or rows(self, sql))
    deployment.poll("2026-10-02T12:00:00Z")
    assert deployment.status("t", "2026-10-02T12:00:00Z") == ("broken", "check_failed volume")
    warehouse.insert([(f"{THURSDAY} 10:00:00", 1000)])
    deployment.poll("2026-10-02T13:00:00Z")
    assert deployment.status("t", "2026-10-02T13:00:00Z") == ("healthy",)
    assert [sql.partition(">=")[2].split("'")[1][:10] for sql in asked] == 2 * ["2026-09-03"] + 2 * [
        "2026-09-29"
    ]


@pytest.mark.parametrize("days_alive", [1, 5])
def test_a_table_that_died_in_its_first_week_does_not_pass(warehouse, days_alive):
    warehouse.table(
        "ts timestamp, n int", [(f"2026-10-0{day + 1} 10:00:00", 1000) for day in range(days_alive)]
    )
    result = warehouse.evaluate({"type": "volume", "measure": "sum(n)"}, "2026-10-31T12:00")
    assert result.status == "learning"
    assert f"2026-10-0{days_alive}" in result.message
