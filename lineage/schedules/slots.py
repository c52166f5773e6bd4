"""Which slots of a schedule were filled, and when an empty one counts as missed."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import bindparam, select

from lineage.attempts import is_backfill
from lineage.facts import JobKind, Trigger
from lineage.graph import is_on_the_side
from lineage.history import ancestors, events_before, latest_run
from lineage.instants import EARLIEST
from lineage.names import Name
from lineage.runs import Run
from lineage.schedules.sources import AIRFLOW, Schedule, known_since, reported_timetable
from lineage.schedules.timetables import Base, Interval, Unscheduled
from lineage.view import View, per_view
from sql.columns import unindexed
from sql.schema import periods

LEAST_GRACE, MOST_GRACE = timedelta(minutes=1), timedelta(minutes=15)
MOST_EARLY = timedelta(minutes=5)
# A nominal time is often the start of the day before the run, which is two slots back.
MOST_NOMINAL_LAG = 2

_LAST_DUE = (
    select(periods.c.due_at, periods.c.first_seen)
    .where(periods.c.job_id == bindparam("job_id"), unindexed(periods.c.first_seen) <= bindparam("at"))
    .where(periods.c.trigger == Trigger.SCHEDULED.value, periods.c.due_at.is_not(None))
    .order_by(periods.c.due_at.desc())
    .limit(1)
)


def slots_after(timetable: Base, slot: datetime | None) -> Iterator[datetime]:
    while slot and (slot := timetable.after(slot)):
        yield slot


def deadline(schedule: Schedule, slot: datetime) -> datetime:
    grace = schedule.grace
    if grace is None:
        grace = min(max(_period(schedule.timetable, slot) / 2, LEAST_GRACE), MOST_GRACE)
    return schedule.timetable.latest_reading(slot) + grace


def next_unfilled(
    view: View, schedule: Schedule, instant: datetime, after: datetime = EARLIEST
) -> datetime | None:
    """The first slot later than `after` that no run had filled by the instant."""
    timetable, filled = schedule.timetable, last_filled(view, schedule, instant)
    since = known_since(view, schedule, view.at if filled is None else instant, filled)
    slot = timetable.first_after(since) if since else timetable.after(filled) if filled else None
    if slot is None or slot > after:
        return slot
    if isinstance(timetable, Interval) and timetable.seconds:
        step = timedelta(seconds=timetable.seconds)
        return slot + ((after - slot) // step + 1) * step
    if isinstance(timetable, Interval):
        return next((each for each in slots_after(timetable, slot) if each > after), None)
    return timetable.after(after)


@per_view
def last_filled(view: View, schedule: Schedule, instant: datetime) -> datetime | None:
    """An instant whose next slot is the first unfilled one."""
    if schedule.source == AIRFLOW or _is_timed_dag(view, schedule.job_id):
        asked = {"job_id": schedule.job_id, "at": instant}
        due, seen_at = view.connection.execute(_LAST_DUE, asked).first() or (None, None)
        view.rely_on(schedule.job_id, seen_at)
        return due if due is None or schedule.source == AIRFLOW else _allowing_early(schedule.timetable, due)
    latest = None
    for event, run in events_before(view, schedule.job_id, instant):
        if latest and event.event_time < latest:
            break
        if filled := fills_at(view, schedule, run):
            latest = max(latest or filled, filled)
    return latest and _allowing_early(schedule.timetable, latest)


def fills_at(view: View, schedule: Schedule, run: Run) -> datetime | None:
    """The instant by which the run is matched to a slot, or None for a run that fills none."""
    if is_backfill(view, run) or is_on_the_side(view, run):
        return None
    holder = next((each for each in (run, *ancestors(view, run)) if each.period), run)
    period, dag = holder.period, holder.shape.handle.get("dag")
    if period is None:
        return run.started_at
    if period.trigger is Trigger.SCHEDULED:
        return period.due_at if holder is run else run.started_at
    if period.trigger is Trigger.UNKNOWN:
        lag = zip(range(MOST_NOMINAL_LAG + 1), slots_after(schedule.timetable, period.due_at), strict=False)
        too_old = any(
            count == MOST_NOMINAL_LAG and slot <= run.started_at + MOST_EARLY for count, slot in lag
        )
        return None if too_old else run.started_at
    # A DAG that something else triggers has no runs but manual ones.
    reported = dag and reported_timetable(view, Name(holder.job.namespace, dag).key, view.at)
    return run.started_at if isinstance(reported, Unscheduled) else None


def _is_timed_dag(view: View, job_id: int) -> bool:
    run = latest_run(view, job_id, view.at)
    reported = reported_timetable(view, job_id, view.at)
    return (
        (run is None or run.kind is JobKind.DAG)
        and reported is not None
        and not isinstance(reported, Unscheduled)
    )


def _allowing_early(timetable: Base, started_at: datetime) -> datetime:
    slot = None if isinstance(timetable, Interval) else timetable.after(started_at)
    return slot if slot and slot - started_at <= min(MOST_EARLY, _period(timetable, slot) / 4) else started_at


def _period(timetable: Base, slot: datetime) -> timedelta:
    following = timetable.after(slot)
    return following - slot if following else 2 * MOST_GRACE
