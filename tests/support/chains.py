"""Three jobs in a row that run each night from 02:00, and usually take 80 minutes."""

from datetime import timedelta

from tests.support.events import at, run

READY_BY_FOUR = {"table": "mart", "ready_by": "0 4 * * *"}


def minutes(day, count):
    return at(24 * day + 2) + timedelta(minutes=count)


def night(day, load=20, end="COMPLETE", stage_at=None):
    load += (day % 5 - 2) * 0.4
    events = run(minutes(day, 0), "load", [], ["raw"], end, timedelta(minutes=load))
    start, half_hour = stage_at or load + 0.1, timedelta(minutes=30)
    if end == "COMPLETE":
        events += run(minutes(day, start), "stage", ["raw"], ["staged"], lasts=half_hour)
        events += run(minutes(day, start + 30.1), "build", ["staged"], ["mart"], lasts=half_hour)
    return events


def history(days=12):
    return [event for day in range(days) for event in night(day)]
