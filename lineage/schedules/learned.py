"""Schedules learned from the runs of jobs that report none."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

from sqlalchemy import ScalarSelect, bindparam, exists, func, select

from lineage.attempts import TERMINAL
from lineage.environments import PRODUCTION
from lineage.facts import Role, State
from lineage.graph.edges import datasets_touched
from lineage.graph.environments import production_runs
from lineage.graph.identity import environment_of
from lineage.runs.attempts import is_backfill
from lineage.runs.history import latest_run
from lineage.schedules.cadences import (
    DAY,
    LEAST_PUNCTUAL_RUNS,
    LEAST_RUNS,
    Cadence,
    fit,
    fit_crontab_line,
    is_resting,
)
from lineage.schedules.reporting import reporting_delay
from lineage.schedules.sources import LEARNED, Schedule, declared_job, reported_timetable, schedule_of
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST
from sql.schema import jobs, nestings, run_events

RUNS_FITTED = 40
# Three weeks of a job that runs every five minutes.
RUNS_FOR_HABITS = 6100
HISTORY_SPAN = timedelta(days=23)
LONGEST_REST = timedelta(days=8)

_run = run_events.c
_RECENT = (
    select(_run.run_key, _run.event_time)
    .where(_run.job_id == bindparam("job_id"), _run.event_time <= bindparam("at"))
    .where(_run.state.in_([closing.value for closing in (State.START, *TERMINAL)]))
    .where(~_run.detail.contains('"trigger":"backfill"'))
    .order_by(_run.event_time.desc(), _run.run_key)
    .limit(bindparam("events"))
    .subquery()
)
# Some producers send no START, so a run starts with its first event.
_start = func.min(_RECENT.c.event_time)
_EVER_NESTED = select(exists().where(nestings.c.job_id == bindparam("job_id")))
_STARTS = select(_start).group_by(_RECENT.c.run_key).order_by(_start.desc()).limit(bindparam("runs"))


@cached
def learned_schedule(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Schedule | None:
    """Depends on the runs alone, not on the time since the last, so silence never unlearns it."""
    run = next(production_runs(snapshot, job_id, timestamp), None)
    if run is None or run.parent_link or run.streaming or not run.traits.is_top_level:
        return None
    if _was_nested_lately(snapshot, job_id, timestamp):
        return None
    reported = reported_timetable(snapshot, job_id, timestamp)
    if schedule_of(snapshot, job_id, timestamp) or (reported and reported.assets):
        return None
    if reported and _was_scheduled_lately(snapshot, job_id, timestamp):
        return None
    # All the times since its last event share one query.
    starts = _starts(snapshot, job_id, min(timestamp, run.events[-1].event_time), RUNS_FITTED)
    cadence = fit(starts) or (fit_crontab_line(starts) if run.traits.selects_children else None)
    return learned_from(snapshot, job_id, cadence) if cadence else None


def learned_from(snapshot: Snapshot, job_id: int, cadence: Cadence) -> Schedule:
    declared = declared_job(snapshot, job_id).grace
    grace = timedelta(seconds=cadence.grace) if declared is None else declared
    return Schedule(job_id, cadence, LEARNED, grace, reporting_delay(snapshot, job_id, cadence))


def unfilled_due_times(
    snapshot: Snapshot, schedule: Schedule, timestamp: datetime, after: datetime = EARLIEST
) -> Iterator[datetime]:
    """The due times since the last start. A late run cannot be told from a manual one, so any run counts."""
    cadence, job_id = schedule.timetable, schedule.job_id
    assert isinstance(cadence, Cadence)
    last = _starts(snapshot, job_id, timestamp, RUNS_FITTED)[-1]
    due_time = expected = max(datetime.fromtimestamp(last + cadence.early, UTC), after)
    while (due_time := cadence.after(due_time)) - expected < LONGEST_REST or cadence.period >= DAY:
        # The long history is read only for a job that seems overdue.
        may_rest = cadence.period < DAY and due_time + timedelta(seconds=cadence.grace) <= snapshot.now
        if not (
            may_rest and is_resting(cadence, _starts(snapshot, job_id, timestamp, RUNS_FOR_HABITS), due_time)
        ):
            yield (expected := due_time)


def rely_on_habits(snapshot: Snapshot, job_id: int) -> None:
    """Reads what only an overdue job is asked for, so that retention has kept it when that day comes."""
    schedule = learned_schedule(snapshot, job_id, snapshot.at)
    if schedule and isinstance(schedule.timetable, Cadence) and schedule.timetable.period < DAY:
        _starts(snapshot, job_id, snapshot.at, RUNS_FOR_HABITS)


def learnable_job_ids(snapshot: Snapshot, *, unless_on_time: bool = False) -> list[int]:
    """In one query, so that only the few jobs that may be overdue need their runs fitted."""
    own = select(_run.state).where(_run.job_id == jobs.c.job_id, _run.event_time <= snapshot.at)
    newest = own.order_by(_run.event_time.desc()).limit(1)
    has_parent = newest.with_only_columns(_run.parent_key).scalar_subquery().is_not(None)
    is_nested = jobs.c.job_id.in_(select(nestings.c.job_id)) & has_parent

    def start(back: int) -> ScalarSelect[datetime]:
        recent = newest.where(_run.state == State.START.value, _run.event_time > snapshot.at - LONGEST_REST)
        return recent.with_only_columns(_run.event_time).offset(back).scalar_subquery()

    query = select(jobs.c.job_id, start(0), start(1), start(2)).where(
        ~is_nested, exists(newest.offset(LEAST_PUNCTUAL_RUNS - 1))
    )
    rows = snapshot.connection.execute(query)
    return sorted(
        {job_id for job_id, *starts in rows if not (unless_on_time and _is_on_time(snapshot, *starts))}
    )


def _was_nested_lately(snapshot: Snapshot, job_id: int, timestamp: datetime) -> bool:
    """A run by hand gives no schedule of its own to a job that another one starts."""
    if not snapshot.connection.scalar(_EVER_NESTED, {"job_id": job_id}):
        return False
    runs = list(islice(production_runs(snapshot, job_id, timestamp), LEAST_RUNS))
    return any(run.parent_link for run in runs)


def _was_scheduled_lately(snapshot: Snapshot, job_id: int, timestamp: datetime) -> bool:
    """A schedule that its owner has removed must not be learned again from its runs."""
    runs = islice(production_runs(snapshot, job_id, timestamp), LEAST_RUNS)
    return any(schedule_of(snapshot, job_id, run.events[-1].event_time) for run in runs)


def _is_on_time(snapshot: Snapshot, last: datetime, second: datetime, third: datetime | None) -> bool:
    if third is None:
        return False
    shorter, longer = sorted((last - second, second - third))
    return longer - shorter <= min(shorter / 20, timedelta(hours=1)) and snapshot.now - last < shorter * 0.9


@cached
def _starts(snapshot: Snapshot, job_id: int, timestamp: datetime, most: int) -> tuple[float, ...]:
    # A habit of many weeks is not worth reading whole runs for, and a stray one makes none.
    if most == RUNS_FITTED and _is_shared_with_developers(snapshot, job_id):
        runs = (run for run in production_runs(snapshot, job_id, timestamp) if not is_backfill(snapshot, run))
        return tuple(sorted(run.started_at.timestamp() for run in islice(runs, most)))
    asked = {"job_id": job_id, "at": min(timestamp, snapshot.at), "runs": most, "events": 2 * most + 10}
    starts = snapshot.connection.scalars(_STARTS, asked).all()
    snapshot.rely_on(
        job_id, *starts[:RUNS_FITTED], *(started for started in starts if starts[0] - started < HISTORY_SPAN)
    )
    return tuple(started.timestamp() for started in reversed(starts))


def _is_shared_with_developers(snapshot: Snapshot, job_id: int) -> bool:
    run, written = latest_run(snapshot, job_id, snapshot.at), datasets_touched(snapshot, job_id, Role.WRITES)
    return (run is not None and run.traits.selects_children) or any(
        environment_of(snapshot, dataset) != PRODUCTION for dataset in written
    )
