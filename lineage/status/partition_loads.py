"""Finds the loads of a partitioned table that read, or should have brought, the rows of an interval."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from lineage.attempts import Attempt
from lineage.facts import DataInterval, IntervalState, Outcome
from lineage.graph.edges import outputs_of
from lineage.names import Name
from lineage.runs.intervals import Ending, endings, run_of
from lineage.schedules.partitions import ONE_DAY, Partitioning, interval_of, partitioning_of, window_of
from lineage.snapshot import Snapshot, cached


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
    last = {
        partitioning.starts_alike(ending.interval.start): ending
        for ending in _endings_reading(snapshot, partitioning, interval)
        if ending.at <= at
    }
    for run in (run_of(snapshot, ending) for ending in last.values()):
        for member in (run, *run.descendants) if run.job_id != partitioning.job_id else (run,):
            load = member.final_attempt
            is_own = member.job_id == partitioning.job_id and dataset in outputs_of(snapshot, member)
            if is_own and load.outcome is Outcome.SUCCEEDED:
                yield load


@cached
def _endings_reading(snapshot: Snapshot, partitioning: Partitioning, interval: DataInterval) -> list[Ending]:
    timetable, due_at = partitioning.timetable, interval.end
    # The reader's first run that was due at or after the interval, whose logical date may be a step earlier.
    next_due = (timetable and timetable.after(due_at - timedelta(seconds=1))) or due_at + ONE_DAY
    step = ((timetable and timetable.after(next_due)) or next_due) - next_due
    first = min(partitioning.starts_alike(interval.start)[0], next_due - 4 * step)
    last = partitioning.starts_alike(max(next_due, due_at))[1]
    found = endings(snapshot, partitioning.loader_id, IntervalState.LOADED, first, last)
    return [ending for ending in found if window_of(partitioning, ending.interval).holds(interval)]
