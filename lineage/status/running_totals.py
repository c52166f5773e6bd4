"""Partitioned jobs that add to their own previous partition, and so pass a wrong one on to all the later."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from lineage.attempts import Attempt
from lineage.facts import DataInterval, IntervalState
from lineage.names import Name
from lineage.runs.intervals import Ending, endings, first_loaded
from lineage.schedules.partitions import Partitioning, interval_of, troubles_of, window_of
from lineage.snapshot import Snapshot, cached
from lineage.status.lookbacks import Hole, dates_written, lookback_of
from lineage.status.partition_loads import endings_reading, last_loads, lookbacks_of
from lineage.status.writers import latest_build
from lineage.timestamps import TICK


class Carry(NamedTuple):
    """The loads that took in a hole by way of the partition before theirs."""

    # For each, when the loads that it rests on read the hole.
    read_at: dict[Attempt, set[datetime]]
    # All the loads of their partitions, with those that put them right.
    partitions: list[Ending]


def loads_carrying(
    snapshot: Snapshot, partitioning: Partitioning, hole: Hole, dataset: Name, at: datetime, until: datetime
) -> Iterator[tuple[Attempt, bool]]:
    """The last load, by then, of each partition that ever carried the hole, and whether it still does."""
    carry = carry_of(snapshot, partitioning, hole, dataset, until)
    for load in last_loads(snapshot, partitioning, carry.partitions, dataset, at):
        yield load, load in carry.read_at


@cached
def carry_of(
    snapshot: Snapshot, partitioning: Partitioning, hole: Hole, dataset: Name, until: datetime
) -> Carry:
    """`until` is when the hole was repaired. A later load is still wrong if the one before it was."""
    carry, build = Carry({}, []), latest_build(snapshot, dataset, snapshot.at)
    if build is None or not lookback_of(snapshot, partitioning, build.run, dataset, dataset):
        return carry
    blocked = [
        trouble
        for trouble in troubles_of(snapshot, partitioning)
        if window_of(partitioning, trouble.interval).holds(hole.interval)
    ]
    own = endings_reading(snapshot, partitioning, hole.interval)
    starts = {each.interval.start for each in own} | {trouble.interval.start for trouble in blocked}
    if not starts:
        return carry
    read_at: dict[Attempt, set[datetime]] = {}
    previous: list[Ending] = []
    for found in _partitions_from(snapshot, partitioning, min(starts)):
        loads = [
            load
            for ending in found
            for load in last_loads(snapshot, partitioning, [ending], dataset, snapshot.at)
        ]
        for load in loads:
            at = load.started_at
            sources = [
                (interval_of(before.run), read_at.get(before, set()))
                for before in last_loads(snapshot, partitioning, previous, dataset, at)
            ]
            # The hole kept that partition from being built, so this load started from nothing.
            sources += [(gap.interval, {at}) for gap in blocked if gap.since <= at < min(gap.until, until)]
            carried = {
                time
                for interval, times in sources
                if interval and _adds_to(snapshot, partitioning, load, dataset, interval)
                for time in times
            }
            if carried:
                carry.read_at[load] = carried
            is_reader = at < until and _reads(snapshot, partitioning, load, dataset, hole)
            read_at[load] = carried | {at} if is_reader else carried
        if any(load in carry.read_at for load in loads):
            carry.partitions.extend(found)
        elif not any(read_at[load] for load in loads) and found[0].interval.start > max(starts):
            break
        previous = found
    return carry


def _partitions_from(
    snapshot: Snapshot, partitioning: Partitioning, start: datetime
) -> Iterator[list[Ending]]:
    after = start - TICK
    while interval := first_loaded(snapshot, partitioning.loader_id, after):
        first, after = partitioning.starts_alike(interval.start)
        if found := endings(snapshot, partitioning.loader_id, IntervalState.LOADED, first, after):
            yield found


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
