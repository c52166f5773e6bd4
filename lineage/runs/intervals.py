"""Finds a job's runs by their data interval. The index takes events at face value, so it only narrows."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import bindparam, exists, func, or_, select

from lineage.attempts import Run
from lineage.facts import DataInterval, IntervalState
from lineage.producers.reconcile import RETRY_WAIT
from lineage.runs.history import runs_with_key
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import DAY, EARLIEST, LATEST
from sql.schema import intervals, run_events

_row, _load = intervals.c, intervals.alias("load").c
_SEEN = select(intervals).where(_row.job_id == bindparam("job_id"), _row.event_time <= bindparam("at"))
_IN_STATE = _SEEN.where(_row.state == bindparam("state"))
_BETWEEN = _IN_STATE.where(_row.starts_at.between(bindparam("first"), bindparam("last"))).where(
    # Retention deletes a run a moment before its rows here.
    exists().where(run_events.c.run_key == _row.run_key, run_events.c.job_id == _row.job_id)
)
_FIRST = _IN_STATE.where(_row.starts_at > bindparam("after")).order_by(_row.starts_at).limit(1)
_SINCE = _IN_STATE.where(_row.starts_at > bindparam("after")).order_by(_row.starts_at.desc(), _row.event_time)
_EARLIEST = _IN_STATE.with_only_columns(func.min(_row.event_time))
_LOADED_AT = (
    select(func.min(_load.event_time))
    .where(_load.job_id == bindparam("loader_id"), _load.state == IntervalState.LOADED.value)
    .where(_load.starts_at == _row.starts_at, _load.event_time <= bindparam("at"))
    # A parent's failure says nothing against a load that came before it, unless that was of one map index.
    .where(
        or_(
            (_row.job_id != _load.job_id)
            & (_load.map_index.is_(None) | (_load.event_time > _row.event_time)),
            (_load.event_time > _row.event_time) & _load.map_index.is_not_distinct_from(_row.map_index),
        )
    )
    .scalar_subquery()
)
_NEXT_LOADED_AT = (
    select(_load.event_time)
    .where(_load.job_id == _row.job_id, _load.state == IntervalState.LOADED.value)
    .where(_load.starts_at > _row.starts_at, _load.event_time <= bindparam("at"))
    .order_by(_load.starts_at, _load.event_time)
    .limit(1)
    .scalar_subquery()
)
_FAILURES = _SEEN.where(
    _row.state.in_([IntervalState.FAILED.value, IntervalState.RETRYING.value])
).add_columns(_LOADED_AT.label("loaded_at"), _NEXT_LOADED_AT.label("next_loaded_at"))


class Trouble(NamedTuple):
    """An interval that may have been missing for some time."""

    interval: DataInterval
    since: datetime
    until: datetime


class Ending(NamedTuple):
    """A closing event for an interval."""

    at: datetime
    interval: DataInterval
    job_id: int
    run_key: int


@cached
def failed_intervals(snapshot: Snapshot, job_id: int, loader_id: int) -> list[Trouble]:
    """Those for which the job failed, each until the loader, which is the job or one inside it, completed."""
    asked = {"job_id": job_id, "loader_id": loader_id, "at": snapshot.at}
    rows = [row for row in snapshot.connection.execute(_FAILURES, asked) if not _is_prompt_retry(row)]
    snapshot.rely_on(loader_id, *(row.loaded_at for row in rows))
    return [
        Trouble(DataInterval(row.starts_at, row.ends_at), row.event_time, row.loaded_at or LATEST)
        for row in rows
        if (row.loaded_at or LATEST) > row.event_time
    ]


@cached
def uncovered_intervals(snapshot: Snapshot, job_id: int, loader_id: int) -> list[Trouble]:
    """The same where each run names its own range of days, so that any loads that cover them will do."""
    failures = endings(snapshot, job_id, IntervalState.FAILED, EARLIEST, LATEST)
    asked = {"job_id": loader_id, "at": snapshot.at, "state": IntervalState.LOADED.value}
    loads = snapshot.connection.execute(_IN_STATE.order_by(_row.event_time), asked).all() if failures else ()
    troubles = []
    for failure in failures:
        missing, until = [failure.interval], LATEST
        for load in loads:
            # An earlier load of its last day may have come before that day was over.
            is_early = job_id == loader_id and load.event_time <= failure.at
            end = min(load.ends_at, failure.interval.end - DAY) if is_early else load.ends_at
            if (left := _without(missing, DataInterval(load.starts_at, end))) != missing:
                snapshot.rely_on(loader_id, load.event_time)
            if not (missing := left):
                until = load.event_time
                break
        if until > failure.at:
            troubles.append(Trouble(failure.interval, failure.at, until))
    return troubles


def _without(intervals: list[DataInterval], loaded: DataInterval) -> list[DataInterval]:
    if loaded.end <= loaded.start:
        return intervals
    parts = (
        DataInterval(start, end)
        for interval in intervals
        for start, end in (
            (interval.start, min(interval.end, loaded.start)),
            (max(interval.start, loaded.end), interval.end),
        )
    )
    return [part for part in parts if part.start < part.end]


def _is_prompt_retry(row: Any) -> bool:
    """That is only a slow run, unless the next interval was loaded first."""
    if row.state != IntervalState.RETRYING or row.loaded_at is None:
        return False
    is_overtaken = row.next_loaded_at and row.event_time < row.next_loaded_at < row.loaded_at
    return row.loaded_at <= row.event_time + RETRY_WAIT and not is_overtaken


@cached
def endings(
    snapshot: Snapshot, job_id: int, state: IntervalState, first: datetime, last: datetime
) -> list[Ending]:
    """For the intervals that start in the span, oldest event first."""
    asked = {"job_id": job_id, "at": snapshot.at, "state": state.value, "first": first, "last": last}
    found = sorted(
        Ending(row.event_time, DataInterval(row.starts_at, row.ends_at), job_id, row.run_key)
        for row in snapshot.connection.execute(_BETWEEN, asked)
    )
    snapshot.rely_on(job_id, *(ending.at for ending in found))
    return found


@cached
def skipped_intervals(snapshot: Snapshot, job_id: int, after: datetime) -> dict[DataInterval, datetime]:
    """The latest first, each with the time of the event that says so. That may be of the job's parent."""
    asked = {"job_id": job_id, "at": snapshot.at, "state": IntervalState.SKIPPED.value, "after": after}
    rows = snapshot.connection.execute(_SINCE, asked)
    return {DataInterval(row.starts_at, row.ends_at): row.event_time for row in rows}


@cached
def first_backfilled_at(snapshot: Snapshot, job_id: int) -> datetime | None:
    asked = {"job_id": job_id, "at": snapshot.at, "state": IntervalState.BACKFILLED.value}
    at: datetime | None = snapshot.connection.scalar(_EARLIEST, asked)
    snapshot.rely_on(job_id, at)
    return at


@cached
def first_loaded(snapshot: Snapshot, job_id: int, after: datetime = EARLIEST) -> DataInterval | None:
    asked = {"job_id": job_id, "at": snapshot.at, "state": IntervalState.LOADED.value, "after": after}
    row = snapshot.connection.execute(_FIRST, asked).first()
    if row is None:
        return None
    snapshot.rely_on(job_id, row.event_time)
    return DataInterval(row.starts_at, row.ends_at)


def run_of(snapshot: Snapshot, ending: Ending) -> Run:
    return next(run for run in runs_with_key(snapshot, ending.run_key) if run.job_id == ending.job_id)
