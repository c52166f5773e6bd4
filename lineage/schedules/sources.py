"""Where a job's schedule comes from, which of its scheduled runs started, and when one counts as missed."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

import msgspec
from sqlalchemy import bindparam, func, select

from lineage.attempts import Run
from lineage.facts import Trigger
from lineage.graph.environments import is_development_run
from lineage.graph.lookup import job_ids_named
from lineage.ingest.changes import mark_jobs
from lineage.names import Name
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import is_backfill, period_holder
from lineage.runs.history import events_before, latest_run
from lineage.schedules.reporting import reporting_delay
from lineage.settings import DeclaredJob, Settings
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST, LATEST
from lineage.timetables import Base, Interval, Timetable, Unscheduled, stored_forms
from sql.columns import to_json, unindexed
from sql.schema import declarations, periods
from sql.store import Store
from sql.upserts import insert_new

# The values are in the API.
DECLARED, REPORTED, ASSET, LEARNED = "declared", "airflow", "asset", "learned"

_UNDECLARED = DeclaredJob(None)
_TIMETABLE: msgspec.json.Decoder[Timetable] = msgspec.json.Decoder(Timetable)
_REPORTS = select(periods.c.timetable, periods.c.first_seen).where(
    periods.c.job_id == bindparam("job_id"),
    periods.c.first_seen <= bindparam("at"),
    periods.c.timetable.is_not(None),
)
_LATEST = _REPORTS.order_by(periods.c.first_seen.desc(), periods.c.period_key).limit(1)
_SINCE = _REPORTS.where(periods.c.first_seen >= bindparam("since")).order_by(
    periods.c.first_seen, periods.c.period_key
)
_DECLARATIONS = (
    select(declarations)
    .where(declarations.c.name_key == bindparam("key"))
    .order_by(declarations.c.declared_at.desc())
)

LEAST_GRACE, MOST_GRACE = timedelta(minutes=1), timedelta(minutes=15)
MOST_EARLY = timedelta(minutes=5)
# A nominal time is often the start of the day before the run, which is two due times back.
MOST_NOMINAL_LAG = 2

_FIRST_SEEN = select(func.min(periods.c.first_seen)).where(periods.c.job_id == bindparam("job_id"))
_LAST_DUE = (
    select(periods.c.due_at, periods.c.first_seen)
    .where(periods.c.job_id == bindparam("job_id"), unindexed(periods.c.first_seen) <= bindparam("at"))
    .where(periods.c.trigger == Trigger.SCHEDULED.value, periods.c.due_at.is_not(None))
    .order_by(periods.c.due_at.desc())
    .limit(1)
)


@dataclass(frozen=True)
class Schedule:
    job_id: int
    timetable: Base
    source: str
    grace: timedelta | None = None
    # How long a run may be under way before we hear of it. It adds to the grace.
    reporting_delay: timedelta = timedelta()

    def __str__(self) -> str:
        if self.timetable.waits_for_assets:
            return f"{self.timetable}, after {self.timetable.assets}"
        return f"after {self.timetable.assets}" if self.source == ASSET else str(self.timetable)


@dataclass(frozen=True)
class Miss:
    schedule: Schedule
    due_at: datetime
    # When the grace ran out.
    missed_at: datetime


def record_declarations(store: Store, settings: Settings, now: datetime, *, only_new: bool = False) -> None:
    """Dates each declared schedule: a job that never ran is late only from when we knew to expect it."""
    wanted = {job.key: declared.timetable for job, declared in settings.jobs.items() if declared.timetable}
    if not wanted:
        return
    with store.read() as connection:
        rows = connection.execute(select(declarations).order_by(declarations.c.declared_at))
        # Not as text: the encoder leaves a default out only if it is the very same object.
        known = {row.name_key: _TIMETABLE.decode(row.schedule) for row in rows}
    if only_new:
        wanted = {key: schedule for key, schedule in wanted.items() if key not in known}
    changed = {key: to_json(schedule) for key, schedule in wanted.items() if known.get(key) != schedule}
    if changed:
        with store.write() as connection:
            new = [
                {"name_key": key, "declared_at": now, "schedule": declared_schedule}
                for key, declared_schedule in changed.items()
            ]
            insert_new(connection, declarations, new)
            mark_jobs(connection, [(key, now) for key in changed])


@cached
def declared_jobs(snapshot: Snapshot) -> dict[int, tuple[Name, DeclaredJob]]:
    settings = snapshot.settings.jobs.items()
    return {job_id: (job, declared) for job, declared in settings for job_id in job_ids_named(snapshot, job)}


def declared_job(snapshot: Snapshot, job_id: int) -> DeclaredJob:
    """Empty for a job that the config does not list."""
    entry = declared_jobs(snapshot).get(job_id)
    return entry[1] if entry else _UNDECLARED


@cached
def schedule_of(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Schedule | None:
    declared = declared_job(snapshot, job_id)
    timetable = declared.timetable or reported_timetable(snapshot, job_id, timestamp)
    if timetable is None or isinstance(timetable, Unscheduled) or timetable.waits_for_assets:
        return None
    if declared.timetable:
        return Schedule(
            job_id, timetable, DECLARED, declared.grace, reporting_delay(snapshot, job_id, timetable)
        )
    return Schedule(job_id, timetable, REPORTED, declared.grace)


@cached
def reported_timetable(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Timetable | None:
    timetable, seen_at = _last_report(snapshot, job_id, snapshot.at)
    if seen_at > timestamp:
        timetable, seen_at = _last_report(snapshot, job_id, timestamp)
    snapshot.rely_on(job_id, seen_at)
    return timetable


@cached
def _last_report(snapshot: Snapshot, job_id: int, timestamp: datetime) -> tuple[Timetable | None, datetime]:
    row = snapshot.connection.execute(_LATEST, {"job_id": job_id, "at": timestamp}).first()
    return (_TIMETABLE.decode(row.timetable), row.first_seen) if row else (None, EARLIEST)


def known_since(
    snapshot: Snapshot, schedule: Schedule, timestamp: datetime, filled_at: datetime | None
) -> datetime | None:
    """From when the schedule applies, or None if it already did at `filled_at`."""
    if schedule.source == DECLARED:
        job, _ = declared_jobs(snapshot)[schedule.job_id]
        rows = snapshot.connection.execute(_DECLARATIONS, {"key": job.key}).fetchmany(2)
        dates = [row.declared_at for row in rows]
        if not rows or _TIMETABLE.decode(rows[0].schedule) != schedule.timetable:
            dates.insert(0, snapshot.settings.loaded_at or snapshot.now)
        is_first = len(dates) < 2
        return None if filled_at and (is_first or dates[0] <= filled_at) else dates[0]
    asked = {"job_id": schedule.job_id, "at": timestamp, "since": filled_at or EARLIEST}
    since, current = None, stored_forms(schedule.timetable)
    superseded = None
    for row in snapshot.connection.execute(_SINCE, asked):
        if row.timetable in current:
            since = since or row.first_seen
        else:
            since, superseded = None, row.first_seen
    snapshot.rely_on(schedule.job_id, since, superseded)
    return since if superseded or filled_at is None else None


def scheduled_job_ids(snapshot: Snapshot) -> list[int]:
    timed = select(func.distinct(periods.c.job_id)).where(periods.c.timetable.is_not(None))
    return sorted({*snapshot.connection.scalars(timed), *declared_jobs(snapshot)})


def due_times_after(timetable: Base, due_time: datetime | None) -> Iterator[datetime]:
    while due_time and (due_time := timetable.after(due_time)):
        yield due_time


def deadline(schedule: Schedule, due_time: datetime) -> datetime:
    grace = schedule.grace
    if grace is None:
        grace = min(max(_period(schedule.timetable, due_time) / 2, LEAST_GRACE), MOST_GRACE)
    return schedule.timetable.latest_reading(due_time) + grace + schedule.reporting_delay


def early_start(timetable: Base, due_time: datetime) -> timedelta:
    """How long before the due time a run may start and still fill it."""
    return min(MOST_EARLY, _period(timetable, due_time) / 4)


def next_unfilled(
    snapshot: Snapshot, schedule: Schedule, timestamp: datetime, after: datetime = EARLIEST
) -> datetime | None:
    """The first due time later than `after` that no run had filled by the time."""
    timetable, filled = schedule.timetable, last_filled(snapshot, schedule, timestamp)
    since = known_since(snapshot, schedule, snapshot.at if filled is None else timestamp, filled)
    due_time = timetable.first_after(since) if since else timetable.after(filled) if filled else None
    if due_time and due_time <= timestamp and filled and schedule.source == REPORTED:
        # A new job may be catching up, and an old one may have run before anybody listened.
        after = max(after, _first_run_seen_at(snapshot, schedule.job_id))
    if due_time is None or due_time > after:
        return due_time
    if isinstance(timetable, Interval) and timetable.seconds:
        step = timedelta(seconds=timetable.seconds)
        return due_time + ((after - due_time) // step + 1) * step
    if isinstance(timetable, Interval):
        return next((due_time for due_time in due_times_after(timetable, due_time) if due_time > after), None)
    return timetable.after(after)


@cached
def _first_run_seen_at(snapshot: Snapshot, job_id: int) -> datetime:
    seen_at: datetime | None = snapshot.connection.scalar(_FIRST_SEEN, {"job_id": job_id})
    return seen_at or EARLIEST


@cached
def last_filled(snapshot: Snapshot, schedule: Schedule, timestamp: datetime) -> datetime | None:
    """A timestamp whose next due time is the first unfilled one."""
    if schedule.source == REPORTED or _reports_a_timetable(snapshot, schedule.job_id):
        asked = {"job_id": schedule.job_id, "at": timestamp}
        due, seen_at = snapshot.connection.execute(_LAST_DUE, asked).first() or (None, None)
        snapshot.rely_on(schedule.job_id, seen_at)
        return due if due is None or schedule.source == REPORTED else _allowing_early(schedule.timetable, due)
    latest = None
    for event, run in events_before(snapshot, schedule.job_id, timestamp):
        if latest and event.event_time < latest:
            break
        if filled := fills_at(snapshot, schedule, run):
            latest = max(latest or filled, filled)
    return latest and _allowing_early(schedule.timetable, latest)


def fills_at(snapshot: Snapshot, schedule: Schedule, run: Run) -> datetime | None:
    """The time by which the run is matched to a due time, or None for a run that fills none."""
    if is_backfill(snapshot, run) or is_development_run(snapshot, run):
        return None
    holder = period_holder(run)
    period = holder.period
    if period is None:
        return run.started_at
    if period.trigger is Trigger.SCHEDULED:
        return period.due_at if holder is run else run.started_at
    if period.trigger is Trigger.UNKNOWN:
        beyond_lag = islice(due_times_after(schedule.timetable, period.due_at), MOST_NOMINAL_LAG, None)
        return None if next(beyond_lag, LATEST) <= run.started_at + MOST_EARLY else run.started_at
    # A job that something else triggers has no runs but manual ones.
    scheduled = reconciler_of(holder).scheduled_job(holder)
    reported = scheduled and reported_timetable(snapshot, scheduled.key, snapshot.at)
    if not isinstance(reported, Unscheduled) or (reported.unread and period.trigger is Trigger.MANUAL):
        return None
    return run.started_at


def _reports_a_timetable(snapshot: Snapshot, job_id: int) -> bool:
    run = latest_run(snapshot, job_id, snapshot.at)
    reported = reported_timetable(snapshot, job_id, snapshot.at)
    return (
        (run is None or run.traits.schedules_children)
        and reported is not None
        and not isinstance(reported, Unscheduled)
    )


def _allowing_early(timetable: Base, started_at: datetime) -> datetime:
    due_time = None if isinstance(timetable, Interval) else timetable.after(started_at)
    return due_time if due_time and due_time - started_at <= early_start(timetable, due_time) else started_at


def _period(timetable: Base, due_time: datetime) -> timedelta:
    following = timetable.after(due_time)
    return following - due_time if following else 2 * MOST_GRACE
