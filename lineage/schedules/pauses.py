"""The data intervals that a scheduler left out between two of its runs, or started late."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice, pairwise, takewhile
from typing import Any

from sqlalchemy import bindparam, select

from lineage.facts import DataInterval, IntervalState, Trigger
from lineage.runs.intervals import Trouble, endings, first_loaded
from lineage.schedules.partitions import Partitioning, shortest_step, window_of
from lineage.schedules.sources import (
    LEAST_GRACE,
    REPORTED,
    deadline,
    due_times_after,
    schedule_of,
    scheduled_job_ids,
)
from lineage.settings import Settings
from lineage.snapshot import Snapshot, cached, horizon, open_snapshot
from lineage.timestamps import LATEST
from sql.schema import bookmarks, periods
from sql.store import Store
from sql.upserts import insert_new

# Past so many in a row, the rest of a pause is listed as one interval.
MOST_MISSED = 1000

_SCHEDULED = (
    select(periods.c.due_at, periods.c.first_seen, periods.c.timetable)
    .where(periods.c.job_id == bindparam("job_id"), periods.c.due_at >= bindparam("since"))
    .where(periods.c.trigger == Trigger.SCHEDULED.value)
    .order_by(periods.c.due_at, periods.c.first_seen)
)
_RECORDED = select(bookmarks.c.instant).where(bookmarks.c.name == bindparam("name"))


@dataclass(frozen=True, eq=False)
class Pause:
    job_id: int
    # When the last run before it was due.
    after: datetime
    resumed_at: datetime
    due_times: list[datetime]

    @property
    def name(self) -> str:
        return f"pause of {self.job_id} after {self.after.isoformat()}"

    def intervals(self, *, is_due_at_end: bool) -> Iterator[DataInterval]:
        for before, due_time in pairwise([self.after, *self.due_times]):
            yield DataInterval(before if is_due_at_end else due_time, due_time)


@cached
def missed_intervals(snapshot: Snapshot, partitioning: Partitioning) -> dict[Pause, list[Trouble]]:
    """Each is missing from when the scheduler went on until it had a run after all."""
    first = first_loaded(snapshot, partitioning.loader_id)
    if first is None or partitioning.scheduler_id is None:
        return {}
    missed = {}
    for pause in _pauses(snapshot, partitioning.scheduler_id):
        intervals = list(pause.intervals(is_due_at_end=first.start < first.end))
        if intervals[0].start < first.start or pause.resumed_at < partitioning.since:
            continue
        starts = [partitioning.starts_alike(interval.start) for interval in intervals]
        tried: dict[tuple[datetime, datetime], datetime] = {}
        for job_id in {partitioning.loader_id, partitioning.scheduler_id}:
            for state in (IntervalState.LOADED, IntervalState.FAILED):
                for ending in endings(snapshot, job_id, state, starts[0][0], starts[-1][1]):
                    alike = partitioning.starts_alike(ending.interval.start)
                    tried[alike] = min(ending.at, tried.get(alike, LATEST))
        missed[pause] = [
            Trouble(interval, pause.resumed_at, tried.get(alike, LATEST))
            for interval, alike in zip(intervals, starts, strict=True)
        ]
    return missed


@cached
def passed_over(snapshot: Snapshot, partitioning: Partitioning) -> list[Trouble]:
    """The missed intervals that had a run after all, each until the job itself completed for it."""
    found = []
    for interval, _, tried_at in chain.from_iterable(missed_intervals(snapshot, partitioning).values()):
        if tried_at < LATEST:
            starts = partitioning.starts_alike(interval.start)
            loads = endings(snapshot, partitioning.loader_id, IntervalState.LOADED, *starts)
            found.append(Trouble(interval, tried_at, loads[0].at if loads else LATEST))
    return found


@cached
def late_intervals(snapshot: Snapshot, partitioning: Partitioning) -> list[Trouble]:
    """Those whose run started after it counted as missed. Each was missing until it was loaded."""
    job_id = partitioning.scheduler_id
    schedule = schedule_of(snapshot, job_id, snapshot.at) if job_id else None
    runs = _scheduled_runs(snapshot, job_id) if job_id and schedule else []
    # A run may be reported in several ways, and the first counts.
    late = {
        row.due_at
        for row in {row.due_at: row for row in reversed(runs)}.values()
        if schedule
        and runs[0].first_seen < row.due_at < row.first_seen - LEAST_GRACE
        and deadline(schedule, row.due_at) <= row.first_seen
    }
    if not late:
        return []
    first = window_of(partitioning, DataInterval(min(late), min(late))).after
    loads = endings(snapshot, partitioning.loader_id, IntervalState.LOADED, first, max(late))
    loaded_at = {load.interval: load.at for load in reversed(loads) if load.interval.end in late}
    return [Trouble(interval, interval.end, at) for interval, at in loaded_at.items()]


def intervals_due(
    snapshot: Snapshot, partitioning: Partitioning, first_due: datetime, until: datetime
) -> Iterator[DataInterval]:
    loaded, timetable = first_loaded(snapshot, partitioning.loader_id), partitioning.timetable
    if loaded is None or timetable is None:
        return iter(())
    due_times = [
        first_due,
        *islice(takewhile(until.__ge__, due_times_after(timetable, first_due)), MOST_MISSED),
    ]
    before = window_of(partitioning, DataInterval(first_due, first_due)).after
    return Pause(partitioning.job_id, before, LATEST, due_times).intervals(
        is_due_at_end=loaded.start < loaded.end
    )


def record_pauses(store: Store, settings: Settings, now: datetime) -> None:
    """Before retention leaves holes of its own, which would look the same."""
    with open_snapshot(store, settings, now) as snapshot:
        pauses = [pause for job_id in scheduled_job_ids(snapshot) for pause in _pauses(snapshot, job_id)]
    with store.write() as connection:
        insert_new(
            connection, bookmarks, [{"name": pause.name, "instant": pause.resumed_at} for pause in pauses]
        )


@cached
def _pauses(snapshot: Snapshot, job_id: int) -> list[Pause]:
    schedule = schedule_of(snapshot, job_id, snapshot.at)
    if schedule is None or schedule.source != REPORTED:
        return []
    runs = _scheduled_runs(snapshot, job_id)
    step, pauses = shortest_step(schedule.timetable, snapshot.now), []
    for earlier, later in pairwise(runs):
        if (
            later.due_at - earlier.due_at <= step
            or not earlier.timetable == later.timetable == runs[-1].timetable
        ):
            continue
        # A run of an interval timetable need not fall on the earlier ones' beat.
        until = later.due_at - step / 2
        between = takewhile(until.__gt__, due_times_after(schedule.timetable, earlier.due_at))
        due_times = list(islice(between, MOST_MISSED))
        pause = Pause(
            job_id, earlier.due_at, later.first_seen, due_times + [until] * (len(due_times) == MOST_MISSED)
        )
        is_real = due_times and (
            earlier.first_seen >= horizon(snapshot)
            or snapshot.connection.scalar(_RECORDED, {"name": pause.name}) == pause.resumed_at
        )
        if is_real:
            snapshot.rely_on(job_id, earlier.first_seen, later.first_seen)
            pauses.append(pause)
    return pauses


@cached
def _scheduled_runs(snapshot: Snapshot, job_id: int) -> list[Any]:
    asked = {"job_id": job_id, "since": snapshot.now - snapshot.settings.edges_expire_after}
    return [row for row in snapshot.connection.execute(_SCHEDULED, asked) if row.first_seen <= snapshot.at]
