"""Partitioned jobs that add to their own previous partition, and so pass a wrong one on to all the later."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from lineage.attempts import Attempt, Run
from lineage.facts import DataInterval
from lineage.graph.sql_spans import ALWAYS
from lineage.names import Name
from lineage.runs.intervals import Ending, Trouble
from lineage.schedules.partitions import interval_of, troubles_of, window_of
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import CauseKind, Fault, is_accepted, run_failure
from lineage.status.interval_faults import interval_faults
from lineage.status.lookbacks import Hole
from lineage.status.partition_loads import PartitionedTable, endings_reading, partitioned_table
from lineage.status.writers import latest_build
from lineage.timestamps import TICK, format_timestamp


class Origin(NamedTuple):
    """A partition in which a total went wrong."""

    at: datetime
    interval: DataInterval
    # The one that read a hole then. None if the partition had not been built.
    run: Run | None = None


class Carry(NamedTuple):
    """The loads that took in a hole by way of the partition before theirs."""

    table: PartitionedTable
    origins: dict[Attempt, set[Origin]]
    # All the loads of their partitions, with those that put them right. The oldest partition comes first.
    partitions: list[Ending]

    def last_loads(self, at: datetime, near: DataInterval = ALWAYS) -> Iterator[Attempt]:
        """The last load, by then, of each partition that ever carried the hole."""
        first, last = (
            bisect_left(self.partitions, edge, key=lambda load: load.interval.start)
            for edge in (near.start, near.end)
        )
        return self.table.last_loads(self.partitions[first:last], at)

    def wrong_loads(self, at: datetime, near: DataInterval = ALWAYS) -> Iterator[Attempt]:
        return (load for load in self.last_loads(at, near) if load in self.origins)


def reads_own_table(table: PartitionedTable) -> bool:
    build = latest_build(table.snapshot, table.dataset, table.snapshot.at)
    return bool(build and table.lookback(build.run, table.dataset))


@cached
def carry_of(table: PartitionedTable, hole: Hole, repaired_at: datetime) -> Carry:
    """Of a hole in an input."""
    if not reads_own_table(table):
        return Carry(table, {}, [])

    def is_due(interval: DataInterval | None) -> bool:
        return interval is not None and window_of(table.partitioning, interval).holds(hole.interval)

    def is_reader(load: Attempt) -> bool:
        return load.started_at < repaired_at and (
            is_due(interval_of(load.run)) or table.reaches_back(load, hole)
        )

    blocked = [
        trouble._replace(until=min(trouble.until, repaired_at))
        for trouble in troubles_of(table.snapshot, table.partitioning)
        if is_due(trouble.interval)
    ]
    readers = endings_reading(table.snapshot, table.partitioning, hole.interval)
    starts = {ending.interval.start for ending in readers} | {gap.interval.start for gap in blocked}
    return _carry(table, starts, blocked, is_reader) if starts else Carry(table, {}, [])


@cached
def own_carries(table: PartitionedTable) -> list[tuple[Fault, Carry]]:
    """Of the failures that kept a partition from being built, and left no hole in an input. Oldest first."""
    snapshot, job_id, dataset = table.snapshot, table.partitioning.job_id, table.dataset
    gaps = troubles_of(snapshot, table.partitioning)
    carries = []
    for gap in sorted(gaps) if gaps and reads_own_table(table) else ():
        carry = _carry(table, {gap.interval.start}, [gap], lambda _: False)
        last_open = min(gap.until - TICK, snapshot.at)
        faults = interval_faults(snapshot, job_id, dataset, last_open) if carry.origins else []
        carries += [
            (fault, carry)
            for fault in faults
            if (fault.dataset, fault.intervals) == (dataset, (gap.interval,))
            if fault.kind in (CauseKind.FAILED, CauseKind.LOST) and fault.breaks
            if not is_accepted(snapshot, fault)
        ]
    return carries


def carried_faults(snapshot: Snapshot, job_id: int, dataset: Name, at: datetime) -> list[Fault]:
    """One for each partition whose total lacks an interval for which the job failed or was blocked."""
    table = partitioned_table(snapshot, job_id, dataset)
    if table is None:
        return []
    # Of several failures, the latest counts, since it is the last to be accepted.
    failures = {load: failure for failure, carry in own_carries(table) for load in carry.wrong_loads(at)}
    return [_as_fault(table, load, failure) for load, failure in failures.items()]


@cached
def _as_fault(table: PartitionedTable, load: Attempt, failure: Fault) -> Fault:
    fault = run_failure(table.snapshot, load, failure.dataset, failure.since, is_partition=True)
    window = window_of(table.partitioning, fault.intervals[0])
    missing = format_timestamp(failure.intervals[0].start)
    return replace(
        fault,
        kind=failure.kind,
        subject=failure.subject,
        culprit=failure.culprit,
        job=failure.job,
        # While the failure is open, its own error is the one to show.
        latest_at=failure.latest_at,
        message=f"Its run for {missing} did not succeed, and later runs added to the total without it.",
        covers=DataInterval(window.after, window.until),
    )


def _carry(
    table: PartitionedTable, starts: set[datetime], gaps: list[Trouble], is_reader: Callable[[Attempt], bool]
) -> Carry:
    """It begins in the partitions of `starts`, with the loads that read a hole or follow one of the gaps."""
    carry = Carry(table, {}, [])
    origins: dict[Attempt, set[Origin]] = {}
    previous: list[Ending] = []
    for found in table.partitions_after(min(starts) - TICK):
        loads = [load for ending in found for load in table.last_loads([ending], table.snapshot.at)]
        for load in loads:
            at = load.started_at
            sources = [
                (interval_of(before.run), origins.get(before, set()))
                for before in table.last_loads(previous, at)
            ]
            # That partition had not been built, so this load started from nothing.
            sources += [
                (gap.interval, {Origin(at, gap.interval)}) for gap in gaps if gap.since <= at < gap.until
            ]
            carried = {
                origin
                for interval, passed in sources
                if interval and _adds_to(table, load, interval)
                for origin in passed
            }
            if carried:
                carry.origins[load] = carried
            own = interval_of(load.run)
            origins[load] = carried | {Origin(at, own, load.run)} if own and is_reader(load) else carried
        if any(load in carry.origins for load in loads):
            carry.partitions.extend(found)
        elif not any(origins[load] for load in loads) and found[0].interval.start > max(starts):
            break
        previous = found
    return carry


@cached
def _adds_to(table: PartitionedTable, load: Attempt, interval: DataInterval) -> bool:
    """Not if it also reads the dates that it writes, which is how a load leaves out rows that it has."""
    back = table.lookback(load.run, table.dataset)
    if back is None or not back.reaches(Hole(interval)):
        return False
    written = table.dates_written(load)
    return bool(written) and max(span.end for span in back.spans) <= min(span.start for span in written)
