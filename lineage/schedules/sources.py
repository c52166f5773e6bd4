"""Where a job's schedule comes from: the config, or else Airflow's timetable."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec
from sqlalchemy import bindparam, func, select

from lineage.instants import EARLIEST
from lineage.lookup import job_ids_named
from lineage.marks import mark_jobs
from lineage.names import Name
from lineage.schedules.timetables import Base, Timetable, Unscheduled
from lineage.settings import DeclaredJob, Settings
from lineage.view import View, per_view
from sql.bodies import to_json
from sql.schema import declarations, periods
from sql.store import Store
from sql.upserts import insert_new

DECLARED, AIRFLOW, ASSET, LEARNED = "declared", "airflow", "asset", "learned"

_TIMETABLE: msgspec.json.Decoder[Timetable] = msgspec.json.Decoder(Timetable)
_SIGHTINGS = select(periods.c.timetable, periods.c.first_seen).where(
    periods.c.job_id == bindparam("job_id"),
    periods.c.first_seen <= bindparam("at"),
    periods.c.timetable.is_not(None),
)
_LATEST = _SIGHTINGS.order_by(periods.c.first_seen.desc(), periods.c.period_key).limit(1)
_SINCE = _SIGHTINGS.where(periods.c.first_seen >= bindparam("since")).order_by(
    periods.c.first_seen, periods.c.period_key
)
_DECLARATIONS = (
    select(declarations)
    .where(declarations.c.name_key == bindparam("key"))
    .order_by(declarations.c.declared_at.desc())
)


@dataclass(frozen=True)
class Schedule:
    job_id: int
    timetable: Base
    source: str
    grace: timedelta | None = None

    def __str__(self) -> str:
        return f"after {self.timetable.assets}" if self.source == ASSET else str(self.timetable)


def record_declarations(store: Store, settings: Settings, now: datetime, *, only_new: bool = False) -> None:
    """Dates each declared schedule: a job that never ran is late only from when we knew to expect it."""
    wanted = {job.key: each.timetable for job, each in settings.jobs.items() if each.timetable}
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
            new = [{"name_key": key, "declared_at": now, "schedule": each} for key, each in changed.items()]
            insert_new(connection, declarations, new)
            mark_jobs(connection, [(key, now) for key in changed])


@per_view
def declared_jobs(view: View) -> dict[int, tuple[Name, DeclaredJob]]:
    settings = view.settings.jobs.items()
    return {job_id: (job, declared) for job, declared in settings for job_id in job_ids_named(view, job)}


@per_view
def schedule_of(view: View, job_id: int, instant: datetime) -> Schedule | None:
    _, declared = declared_jobs(view).get(job_id, (None, DeclaredJob(None)))
    timetable = declared.timetable or reported_timetable(view, job_id, instant)
    if timetable is None or isinstance(timetable, Unscheduled):
        return None
    return Schedule(job_id, timetable, DECLARED if declared.timetable else AIRFLOW, declared.grace)


@per_view
def reported_timetable(view: View, job_id: int, instant: datetime) -> Timetable | None:
    timetable, seen_at = _sighting(view, job_id, view.at)
    if seen_at > instant:
        timetable, seen_at = _sighting(view, job_id, instant)
    view.rely_on(job_id, seen_at)
    return timetable


@per_view
def _sighting(view: View, job_id: int, instant: datetime) -> tuple[Timetable | None, datetime]:
    row = view.connection.execute(_LATEST, {"job_id": job_id, "at": instant}).first()
    return (_TIMETABLE.decode(row.timetable), row.first_seen) if row else (None, EARLIEST)


def known_since(
    view: View, schedule: Schedule, instant: datetime, filled_at: datetime | None
) -> datetime | None:
    """From when the schedule applies, or None if it already did at `filled_at`."""
    if schedule.source == DECLARED:
        job, _ = declared_jobs(view)[schedule.job_id]
        dates = [
            row.declared_at for row in view.connection.execute(_DECLARATIONS, {"key": job.key}).fetchmany(2)
        ]
        is_first = len(dates) < 2
        return None if filled_at and (is_first or dates[0] <= filled_at) else dates[0] if dates else view.now
    asked = {"job_id": schedule.job_id, "at": instant, "since": filled_at or EARLIEST}
    since, current = None, to_json(schedule.timetable)
    superseded = None
    for row in view.connection.execute(_SINCE, asked):
        if row.timetable == current:
            since = since or row.first_seen
        else:
            since, superseded = None, row.first_seen
    view.rely_on(schedule.job_id, since, superseded)
    return since if superseded or filled_at is None else None


def scheduled_job_ids(view: View) -> list[int]:
    timed = select(func.distinct(periods.c.job_id)).where(periods.c.timetable.is_not(None))
    return sorted({*view.connection.scalars(timed), *declared_jobs(view)})
