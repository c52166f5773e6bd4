"""Finds the loads of a partitioned table that read, or should have brought, the rows of an interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from lineage.attempts import Attempt, Run
from lineage.facts import DataInterval, IntervalState, Outcome
from lineage.graph.edges import outputs_of, sources_of
from lineage.graph.job_datasets import usual_outputs
from lineage.graph.overrides import accepted_intervals
from lineage.graph.sql_spans import ALWAYS, Spans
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


@dataclass(frozen=True)
class PartitionedTable:
    """A table, as written by a job whose runs each load one partition."""

    snapshot: Snapshot
    partitioning: Partitioning
    dataset: Name

    @property
    def memo(self) -> dict[Any, Any]:
        return self.snapshot.memo

    def load_filling(self, bucket: DataInterval, at: datetime) -> Attempt | None:
        """The last load, by then, of the first partition that was due after the bucket."""
        loads = (
            load
            for load in self.loads_reading(bucket, at)
            if (interval := interval_of(load.run)) and window_of(self.partitioning, interval).follows(bucket)
        )
        return max(loads, key=lambda load: load.ended_at, default=None)

    def loads_reading(self, interval: DataInterval, at: datetime) -> Iterator[Attempt]:
        """The last load, by then, of each partition that reads the interval of an input."""
        return self.last_loads(endings_reading(self.snapshot, self.partitioning, interval), at)

    def loads_looking_back(
        self, hole: Hole, repaired_at: datetime, at: datetime, near: DataInterval = ALWAYS
    ) -> Iterator[Attempt]:
        """The same for the later partitions that reach back to it, up to the first after its repair."""
        starts_alike = self.partitioning.starts_alike
        for found in self.partitions_after(max(starts_alike(hole.interval.start)[1], near.start)):
            loads, start = list(self.last_loads(found, at)), found[0].interval.start
            yield from (load for load in loads if self.reaches_back(load, hole))
            has_passed = all(back.has_passed(hole) for load in loads for back in self.lookbacks(load))
            if start > near.end:
                # Further ones matter only while they write the rows of the near ones again.
                written = map(self.dates_written, loads)
                has_passed |= all(spans and min(spans).start > near.end for spans in written)
            if (loads and has_passed) or start > repaired_at or starts_alike(start)[1] >= at:
                return

    def partitions_after(self, after: datetime) -> Iterator[list[Ending]]:
        """All the loads of each, the oldest partition first."""
        loader_id = self.partitioning.loader_id
        while interval := first_loaded(self.snapshot, loader_id, after):
            first, after = self.partitioning.starts_alike(interval.start)
            if found := endings(self.snapshot, loader_id, IntervalState.LOADED, first, after):
                yield found

    def last_loads(self, found: list[Ending], at: datetime) -> Iterator[Attempt]:
        job_id, starts_alike = self.partitioning.job_id, self.partitioning.starts_alike
        last = {starts_alike(ending.interval.start): ending for ending in found if ending.at <= at}
        for run in (run_of(self.snapshot, ending) for ending in last.values()):
            for member in (run, *run.descendants) if run.job_id != job_id else (run,):
                load = member.final_attempt
                is_own = member.job_id == job_id and self.dataset in outputs_of(self.snapshot, member)
                if is_own and load.outcome is Outcome.SUCCEEDED:
                    yield load

    def lookback(self, run: Run, source: Name) -> Lookback | None:
        return lookback_of(self.snapshot, self.partitioning, run, self.dataset, source)

    @cached
    def lookbacks(self, load: Attempt) -> list[Lookback]:
        sources = sorted(sources_of(self.snapshot, load.run, self.dataset))
        return [back for source in sources if (back := self.lookback(load.run, source))]

    def reaches_back(self, load: Attempt, hole: Hole) -> bool:
        return any(back.reaches(hole) for back in self.lookbacks(load))

    def dates_written(self, load: Attempt) -> Spans:
        return dates_written(self.snapshot, self.partitioning, load.run, self.dataset)


def partitioned_table(snapshot: Snapshot, job_id: int, dataset: Name) -> PartitionedTable | None:
    partitioning = partitioning_of(snapshot, job_id, dataset)
    if partitioning is None or partitioning.is_batched:
        return None
    return PartitionedTable(snapshot, partitioning, dataset)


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
    table = next(filter(None, (partitioned_table(snapshot, job_id, output) for output in outputs)), None)
    return table is not None and not all(
        _was_loaded(snapshot, table.partitioning, interval, at) for interval in fault.intervals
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
