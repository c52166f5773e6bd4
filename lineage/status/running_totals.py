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
from lineage.schedules.partitions import Partitioning, interval_of, troubles_of, window_of
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import CauseKind, Fault, is_accepted, run_failure
from lineage.status.interval_faults import interval_faults
from lineage.status.lookbacks import Hole, dates_written, lookback_of
from lineage.status.partition_loads import (
    by_run,
    endings_reading,
    last_loads,
    lookbacks_of,
    partitions_after,
)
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

    origins: dict[Attempt, set[Origin]]
    # All the loads of their partitions, with those that put them right. The oldest partition comes first.
    partitions: list[Ending]


def reads_own_table(snapshot: Snapshot, partitioning: Partitioning, dataset: Name) -> bool:
    build = latest_build(snapshot, dataset, snapshot.at)
    return bool(build and lookback_of(snapshot, partitioning, build.run, dataset, dataset))


def loads_carrying(
    snapshot: Snapshot,
    partitioning: Partitioning,
    carry: Carry,
    dataset: Name,
    at: datetime,
    near: DataInterval = ALWAYS,
) -> Iterator[tuple[Attempt, bool]]:
    """The last load, by then, of each partition that ever carried the hole, and whether it still does."""
    first, last = (
        bisect_left(carry.partitions, edge, key=lambda load: load.interval.start)
        for edge in (near.start, near.end)
    )
    for load in last_loads(snapshot, partitioning, carry.partitions[first:last], dataset, at):
        yield load, load in carry.origins


@cached
def carry_of(
    snapshot: Snapshot, partitioning: Partitioning, hole: Hole, dataset: Name, until: datetime
) -> Carry:
    """Of a hole in an input, which was repaired at `until`."""
    if not reads_own_table(snapshot, partitioning, dataset):
        return Carry({}, [])
    blocked = [
        trouble._replace(until=min(trouble.until, until))
        for trouble in troubles_of(snapshot, partitioning)
        if window_of(partitioning, trouble.interval).holds(hole.interval)
    ]
    readers = endings_reading(snapshot, partitioning, hole.interval)
    starts = {ending.interval.start for ending in readers} | {gap.interval.start for gap in blocked}

    def is_reader(load: Attempt) -> bool:
        return load.started_at < until and _reads(snapshot, partitioning, load, dataset, hole)

    return _carry(snapshot, partitioning, dataset, starts, blocked, is_reader) if starts else Carry({}, [])


@cached
def own_carries(snapshot: Snapshot, partitioning: Partitioning, dataset: Name) -> list[tuple[Fault, Carry]]:
    """Of the failures that kept a partition from being built, and left no hole in an input. Oldest first."""
    gaps = troubles_of(snapshot, partitioning)
    carries = []
    for gap in sorted(gaps) if gaps and reads_own_table(snapshot, partitioning, dataset) else ():
        carry = _carry(snapshot, partitioning, dataset, {gap.interval.start}, [gap], lambda _: False)
        last_open = min(gap.until - TICK, snapshot.at)
        faults = interval_faults(snapshot, partitioning.job_id, dataset, last_open) if carry.origins else []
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
    partitioning = by_run(snapshot, job_id, dataset)
    if partitioning is None:
        return []
    # Of several failures, the latest counts, since it is the last to be accepted.
    failures = {
        load: failure
        for failure, carry in own_carries(snapshot, partitioning, dataset)
        for load, is_wrong in loads_carrying(snapshot, partitioning, carry, dataset, at)
        if is_wrong
    }
    return [_as_fault(snapshot, partitioning, load, failure) for load, failure in failures.items()]


@cached
def _as_fault(snapshot: Snapshot, partitioning: Partitioning, load: Attempt, failure: Fault) -> Fault:
    fault = run_failure(snapshot, load, failure.dataset, failure.since, is_partition=True)
    window = window_of(partitioning, fault.intervals[0])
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
    snapshot: Snapshot,
    partitioning: Partitioning,
    dataset: Name,
    starts: set[datetime],
    gaps: list[Trouble],
    is_reader: Callable[[Attempt], bool],
) -> Carry:
    """It begins in the partitions of `starts`, with the loads that read a hole or follow one of the gaps."""
    carry = Carry({}, [])
    origins: dict[Attempt, set[Origin]] = {}
    previous: list[Ending] = []
    for found in partitions_after(snapshot, partitioning, min(starts) - TICK):
        loads = [
            load
            for ending in found
            for load in last_loads(snapshot, partitioning, [ending], dataset, snapshot.at)
        ]
        for load in loads:
            at = load.started_at
            sources = [
                (interval_of(before.run), origins.get(before, set()))
                for before in last_loads(snapshot, partitioning, previous, dataset, at)
            ]
            # That partition had not been built, so this load started from nothing.
            sources += [
                (gap.interval, {Origin(at, gap.interval)}) for gap in gaps if gap.since <= at < gap.until
            ]
            carried = {
                origin
                for interval, passed in sources
                if interval and _adds_to(snapshot, partitioning, load, dataset, interval)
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
def _adds_to(
    snapshot: Snapshot, partitioning: Partitioning, load: Attempt, dataset: Name, interval: DataInterval
) -> bool:
    """Not if it also reads the dates that it writes, which is how a load leaves out rows that it has."""
    back = lookback_of(snapshot, partitioning, load.run, dataset, dataset)
    if back is None or not back.reaches(Hole(interval)):
        return False
    written = dates_written(snapshot, partitioning, load.run, dataset)
    return bool(written) and max(span.end for span in back.spans) <= min(span.start for span in written)


def _reads(snapshot: Snapshot, partitioning: Partitioning, load: Attempt, dataset: Name, hole: Hole) -> bool:
    interval = interval_of(load.run)
    return bool(interval and window_of(partitioning, interval).holds(hole.interval)) or any(
        back.reaches(hole) for back in lookbacks_of(snapshot, partitioning, load, dataset)
    )
