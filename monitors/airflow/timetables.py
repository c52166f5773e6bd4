"""A DAG's timetable, as far as the API tells it, in the form in which the provider's events carry one."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from lineage.producers.airflow.timetables import read_timetable
from lineage.timetables import Base, Cron, Interval, Unscheduled
from monitors.airflow.answers import Dag, DagDetails

Serialised = dict[str, Any]

NONE: Serialised = {}
SECOND = timedelta(seconds=1)
_ZONE = re.compile(r"Timezone\('(.+)'\)")
# As Python prints a timedelta.
_DELTA = re.compile(r"(?:(\d+) days?, )?(\d+):(\d\d):(\d\d)")


def timetable_with(dag: Dag, details: DagDetails, due_at: datetime) -> Serialised | None:
    """The API leaves out a timetable's own time zone, so its summary counts only if it has that due time."""
    return next((raw for raw in _readings(dag, details) if _has_due_time(_read(raw), due_at)), None)


def timetable_from(dag: Dag, details: DagDetails, next_due_at: datetime, now: datetime) -> Serialised | None:
    """From now on. Where it is custom, or begins only later, Airflow's next due time is all that we know."""
    whole = timetable_with(dag, details, next_due_at)
    timetable = _read(whole) if whole else None
    following = timetable.after(now) if timetable else None
    if following and following >= next_due_at:
        return whole
    return {"event_dates": [next_due_at.isoformat()]} if next_due_at > now else None


def has_no_schedule(dag: Dag) -> bool:
    return dag.timetable_summary in (None, "None") and dag.schedule_interval is None and not dag.next_due_at


def agrees(known: Base, dag: Dag, now: datetime) -> bool:
    """Whether a timetable leads to the run that Airflow will start next."""
    if not isinstance(known, Interval):
        return known.after(now) == dag.next_due_at
    told = _read(next(_readings(dag, DagDetails())))
    return told.seconds == known.seconds if isinstance(told, Interval) else not isinstance(told, Cron)


def _has_due_time(timetable: Base | None, due_at: datetime) -> bool:
    """An interval is not tied to the clock, so it may have any."""
    if timetable is None or isinstance(timetable, Unscheduled):
        return False
    return isinstance(timetable, Interval) or timetable.after(due_at - SECOND) == due_at


def _read(raw: Serialised) -> Base | None:
    return read_timetable(raw, None, None)


def _readings(dag: Dag, details: DagDetails) -> Iterator[Serialised]:
    interval = dag.schedule_interval if isinstance(dag.schedule_interval, dict) else {}
    summary = str(dag.timetable_summary or interval.get("value"))
    zone = _ZONE.sub(r"\1", details.timezone or "UTC")
    if interval.get("__type") == "TimeDelta":
        yield {"delta": timedelta(interval.get("days", 0), interval.get("seconds", 0)).total_seconds()}
    elif delta := _DELTA.fullmatch(summary):
        days, hours, minutes, seconds = (int(part or 0) for part in delta.groups())
        yield {"delta": timedelta(days, seconds, minutes=minutes, hours=hours).total_seconds()}
    else:
        yield {"expressions": summary.split(", "), "timezone": zone, "interval": 0}
