"""Finds the loads of a partitioned table that read, or should have brought, the rows of an interval."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from lineage.attempts import Attempt
from lineage.facts import DataInterval, IntervalState, Outcome
from lineage.graph.edges import outputs_of, sources_of
from lineage.graph.job_datasets import usual_outputs
from lineage.graph.overrides import accepted_intervals
from lineage.graph.sql_spans import ALWAYS
from lineage.names import Name
from lineage.runs.intervals import Ending, endings, first_loaded, run_of
from lineage.schedules.partitions import (
    ONE_DAY,
    Partitioning,
    interval_of,
    partitioning_of,
    troubles_of,
    window_of,
)
from lineage.schedules.pauses import passed_over
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import Fault
from lineage.status.lookbacks import Hole, Lookback, dates_written, lookback_of


def by_run(snapshot: Snapshot, job_id: int, dataset: Name) -> Partitioning | None:
    """For a job whose runs each load one partition."""
    partitioning = partitioning_of(snapshot, job_id, dataset)
    return None if partitioning is None or partitioning.is_batched else partitioning


def load_filling(
    snapshot: Snapshot, partitioning: Partitioning, bucket: DataInterval, dataset: Name, at: datetime
) -> Attempt | None:
    """The last load, by then, of the first partition that was due after the bucket."""
    loads = (
        load
        for load in loads_reading(snapshot, partitioning, bucket, dataset, at)
        if (interval := interval_of(load.run)) and window_of(partitioning, interval).follows(bucket)
    )
    return max(loads, key=lambda load: load.ended_at, default=None)


def loads_reading(
    snapshot: Snapshot, partitioning: Partitioning, interval: DataInterval, dataset: Name, at: datetime
) -> Iterator[Attempt]:
    """The last load, by then, of each partition that reads the interval of an input."""
    return last_loads(snapshot, partitioning, endings_reading(snapshot, partitioning, interval), dataset, at)


def loads_looking_back(
    snapshot: Snapshot,
    partitioning: Partitioning,
    hole: Hole,
    dataset: Name,
    at: datetime,
    until: datetime,
    near: DataInterval = ALWAYS,
) -> Iterator[Attempt]:
    """The same for the later partitions that reach back to it, up to the first that starts after `until`."""
    after = max(partitioning.starts_alike(hole.interval.start)[1], near.start)
    for found in partitions_after(snapshot, partitioning, after):
        loads = {
            load: lookbacks_of(snapshot, partitioning, load, dataset)
            for load in last_loads(snapshot, partitioning, found, dataset, at)
        }
        yield from (
            load for load, lookbacks in loads.items() if any(back.reaches(hole) for back in lookbacks)
        )
        has_passed = all(back.has_passed(hole) for lookbacks in loads.values() for back in lookbacks)
        start = found[0].interval.start
        if start > near.end and loads:
            # Further ones matter only while they write the rows of the near ones again.
            written = [dates_written(snapshot, partitioning, load.run, dataset) for load in loads]
            has_passed |= all(spans and min(spans).start > near.end for spans in written)
        if (loads and has_passed) or start > until or partitioning.starts_alike(start)[1] >= at:
            return


def partitions_after(
    snapshot: Snapshot, partitioning: Partitioning, after: datetime
) -> Iterator[list[Ending]]:
    """All the loads of each, the oldest partition first."""
    while interval := first_loaded(snapshot, partitioning.loader_id, after):
        first, after = partitioning.starts_alike(interval.start)
        if found := endings(snapshot, partitioning.loader_id, IntervalState.LOADED, first, after):
            yield found


@cached
def lookbacks_of(
    snapshot: Snapshot, partitioning: Partitioning, load: Attempt, dataset: Name
) -> list[Lookback]:
    sources = sorted(sources_of(snapshot, load.run, dataset))
    return [
        *filter(None, (lookback_of(snapshot, partitioning, load.run, dataset, table) for table in sources))
    ]


def last_loads(
    snapshot: Snapshot, partitioning: Partitioning, found: list[Ending], dataset: Name, at: datetime
) -> Iterator[Attempt]:
    last = {partitioning.starts_alike(ending.interval.start): ending for ending in found if ending.at <= at}
    for run in (run_of(snapshot, ending) for ending in last.values()):
        for member in (run, *run.descendants) if run.job_id != partitioning.job_id else (run,):
            load = member.final_attempt
            is_own = member.job_id == partitioning.job_id and dataset in outputs_of(snapshot, member)
            if is_own and load.outcome is Outcome.SUCCEEDED:
                yield load


@cached
def endings_reading(snapshot: Snapshot, partitioning: Partitioning, interval: DataInterval) -> list[Ending]:
    timetable, due_at = partitioning.timetable, interval.end
    # The reader's first run that was due at or after the interval, whose logical date may be a step earlier.
    next_due = (timetable and timetable.after(due_at - timedelta(seconds=1))) or due_at + ONE_DAY
    step = ((timetable and timetable.after(next_due)) or next_due) - next_due
    first = min(partitioning.starts_alike(interval.start)[0], next_due - 4 * step)
    last = partitioning.starts_alike(max(next_due, due_at))[1]
    found = endings(snapshot, partitioning.loader_id, IntervalState.LOADED, first, last)
    return [ending for ending in found if window_of(partitioning, ending.interval).holds(interval)]


def is_still_owed(snapshot: Snapshot, fault: Fault, at: datetime) -> bool:
    """Whether the job at fault loads partitions, and had yet to load one of the fault's by then."""
    job_id = fault.awaited_job_id or fault.culprit
    outputs = sorted(usual_outputs(snapshot, job_id, snapshot.at)) if fault.intervals and fault.breaks else ()
    partitioning = next(filter(None, (by_run(snapshot, job_id, output) for output in outputs)), None)
    return partitioning is not None and not all(
        _was_loaded(snapshot, partitioning, interval, at) for interval in fault.intervals
    )


def _was_loaded(snapshot: Snapshot, partitioning: Partitioning, interval: DataInterval, at: datetime) -> bool:
    """An interval that a person has accepted counts as loaded."""
    family = filter(None, (partitioning.job_id, partitioning.scheduler_id))
    if any(interval.start in accepted_intervals(snapshot, job_id) for job_id in family):
        return True
    starts = partitioning.starts_alike(interval.start)
    troubles = (*troubles_of(snapshot, partitioning), *passed_over(snapshot, partitioning))
    if any(
        starts[0] <= trouble.interval.start <= starts[1] and trouble.since <= at < trouble.until
        for trouble in troubles
    ):
        return False
    return any(
        load.at <= at for load in endings(snapshot, partitioning.loader_id, IntervalState.LOADED, *starts)
    )
