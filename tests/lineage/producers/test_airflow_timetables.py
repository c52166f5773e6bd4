import re
from datetime import UTC, datetime

import msgspec
import pytest

from lineage.producers.airflow.timetables import read_timetable
from lineage.timetables import Timetable, stored_forms

THURSDAY = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("expression", "due"),
    [
        ("30 6 * * MON-FRI", "2026-01-02 06:30:00"),
        ("@quarterly", "2026-04-01 00:00:00"),
        ("0 0 ? * SAT-SUN", "2026-01-03 00:00:00"),
        ("0 22-2 * NOV-FEB 5-1", "2026-01-02 00:00:00"),
        ("0 0 * * L5", "2026-01-30 00:00:00"),
        ("0 6 1-7 * 1#1", "2026-01-05 06:00:00"),
        ("0 0 */2 * 1", "2026-01-03 00:00:00"),
        ("0 0 * * * 30", "2026-01-02 00:00:30"),
        ("0 0 15W 2 *", "2026-02-16 00:00:00"),
    ],
)
def test_cron_is_read_as_airflow_reads_it(expression, due):
    timetable = read_timetable({"expression": expression}, None, None)
    assert f"{timetable.after(THURSDAY):%F %T}" == due
    assert msgspec.json.decode(stored_forms(timetable)[1], type=Timetable) == timetable


@pytest.mark.parametrize(
    ("sent", "stored"),
    [("0 6 * * *", "0 6 * * *"), ("0 0 * * * 30", "30 0 0 * * *"), ("0 0 * * L5", "0 0 * * 5L")],
)
def test_a_timetable_that_the_first_release_stored_keeps_its_meaning(sent, stored):
    text = f'{{"type":"Cron","expressions":["{stored}"],"at_interval_end":true}}'
    timetable = read_timetable({"expression": sent}, None, None)
    assert msgspec.json.decode(text, type=Timetable).after(THURSDAY) == timetable.after(THURSDAY)
    assert (text in stored_forms(timetable)) == (sent == stored)


@pytest.mark.parametrize(("interval", "text"), [("86400.0 seconds", "every 1d"), ("0 6 * * *", "0 6 * * *")])
def test_airflow_2s_schedule_interval_stands_in_for_a_timetable(interval, text):
    assert str(read_timetable(None, interval, None)) == text


@pytest.mark.parametrize(
    "raw",
    [
        {"expression": 5},
        {"expression": "x"},
        {"expression": "R 6 * * *"},
        {"delta": 0},
        {"delta": None},
        {"expression": "@daily", "timezone": "Mars"},
    ],
)
def test_a_timetable_that_cannot_be_followed_says_why(raw):
    assert re.search(r"timetable|cron expression|interval|time zone", read_timetable(raw, None, None).unread)
