import pytest

from lineage.producers.airflow_timetables import from_croniter, read_timetable


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("30 6 * * MON-FRI", "30 6 * * MON-FRI"),
        ("@daily", "@daily"),
        ("0 0 ? * SAT-SUN", "0 0 * * 6,0"),
        ("0 22-2 * NOV-FEB 5-1", "0 22-23,0-2 * 11-12,1-2 5-6,0-1"),
        ("0 0 * * L5", "0 0 * * 5L"),
        ("0 0 */2 * 1", "0 0 1-31/2 * 1"),
        ("0 0 */2 * *", "0 0 */2 * *"),
        ("0 0 * * * 30", "30 0 0 * * *"),
    ],
)
def test_croniters_dialect_is_respelled(sent, read):
    assert from_croniter(sent) == read


@pytest.mark.parametrize(("interval", "text"), [("86400.0 seconds", "every 1d"), ("0 6 * * *", "0 6 * * *")])
def test_airflow_2s_schedule_interval_stands_in_for_a_timetable(interval, text):
    assert str(read_timetable(None, interval, None)) == text


@pytest.mark.parametrize(
    "raw",
    [
        {"expression": 5},
        {"expression": "x"},
        {"delta": 0},
        {"delta": None},
        {"expression": "@daily", "timezone": "Mars"},
    ],
)
def test_a_timetable_that_cannot_be_followed_says_why(raw):
    with pytest.raises(ValueError, match=r"timetable|cron expression|interval|time zone"):
        read_timetable(raw, None, None)
