"""The earlier loads of a partitioned table that may have read an interval while it was wrong upstream.

A later load replaces none of their rows. Propagation decides which of them really met a fault.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain

from lineage.attempts import Attempt
from lineage.facts import DataInterval
from lineage.graph.edges import has_overwritten, sources_of
from lineage.graph.overrides import accepted_intervals
from lineage.graph.sql_spans import ALWAYS
from lineage.names import Name
from lineage.schedules.partitions import ONE_DAY, Window, interval_of, partitioning_of, troubles_of
from lineage.schedules.pauses import late_intervals, missed_intervals
from lineage.snapshot import Snapshot, cached
from lineage.status.check_faults import checks_of
from lineage.status.lookbacks import Hole, Lookback, covers
from lineage.status.partition_loads import PartitionedTable, partitioned_table
from lineage.status.running_totals import Origin, carry_of, own_carries
from lineage.status.writers import live_writers, writer_records
from lineage.timestamps import EARLIEST, LATEST
from lineage.traversal import fold

# For each interval that was ever missing or spoiled, from when it was right.
Settled = dict[Hole, datetime]


def narrow_reader(snapshot: Snapshot, write: Attempt, dataset: Name) -> PartitionedTable | None:
    """None for a run that reads all of its inputs, or whose inputs never lacked an interval."""
    table = partitioned_table(snapshot, write.run.job_id, dataset)
    return table if table and _settled_upstream(snapshot, dataset) else None


def dates_near(build: Attempt, window: Window | None, lookback: Lookback | None) -> DataInterval:
    """The logical dates outside which the reader takes in none of the partitions of the build's table."""
    own = interval_of(build.run)
    if window is None or own is None:
        return ALWAYS
    first = min(window.after, window.own[0], *(span.start for span in (lookback.spans if lookback else ())))
    # A partition is read by its end, and intervals differ in length. Rows may be dated after their load.
    margin = 2 * (own.end - own.start + ONE_DAY) + (abs(lookback.lag) if lookback else timedelta())
    return DataInterval(max(first, EARLIEST + margin) - margin, max(window.until, window.own[1]) + margin)


def origins_of(table: PartitionedTable, write: Attempt) -> list[Origin]:
    """The earlier partitions from which a running total has a hole of its inputs."""
    origins = {
        origin
        for hole, repaired_at in _settled_upstream(table.snapshot, table.dataset).items()
        for origin in carry_of(table, hole, repaired_at).origins.get(write, ())
    }
    return sorted(origins, key=lambda origin: (origin.at, origin.interval))


@cached
def spoiled_loads(snapshot: Snapshot, dataset: Name, at: datetime, near: DataInterval) -> tuple[Attempt, ...]:
    """Of those that only reach back to a hole, it may leave out the partitions outside `near`."""
    records = writer_records(snapshot, dataset, at)
    loads = {
        load
        for record in records
        if (table := partitioned_table(snapshot, record.job_id, dataset))
        for hole, repaired_at in _settled_upstream(snapshot, dataset).items()
        for load in _spoiled_by(table, hole, repaired_at, at, near)
    }
    writes = [record.write for record in records if record.write]

    def is_kept(load: Attempt) -> bool:
        return not any(
            write.ended_at > load.ended_at and has_overwritten(snapshot, write, dataset, load.ended_at)
            for write in writes
        )

    # An overwrite ends all the loads before it, and each search for one reads all the runs since.
    by_end = sorted(loads, key=lambda load: load.ended_at)
    kept = by_end[bisect_left(by_end, True, key=is_kept) :]
    return tuple(sorted(kept, key=lambda load: load.event.order))


def _spoiled_by(
    table: PartitionedTable, hole: Hole, repaired_at: datetime, at: datetime, near: DataInterval
) -> Iterator[Attempt]:
    own = list(table.loads_reading(hole.interval, at))
    later = list(table.loads_looking_back(hole, repaired_at, at, near))
    readers = _lasting(table, hole, {*own, *later}) if later else own
    yield from (load for load in readers if load.started_at < repaired_at)
    yield from carry_of(table, hole, repaired_at).wrong_loads(at, near)


def _lasting(table: PartitionedTable, hole: Hole, loads: set[Attempt]) -> list[Attempt]:
    """Without those whose rows a later one has written again, as a month to date does."""
    # The map indexes of one run write different rows.
    successors: dict[int | None, Attempt] = {}

    def replaces(successor: Attempt, load: Attempt) -> bool:
        is_rewritten = any(back.is_rewritten and back.reaches(hole) for back in table.lookbacks(successor))
        return is_rewritten or covers(table.dates_written(successor), table.dates_written(load))

    lasting = []
    for load in sorted(loads, key=lambda load: load.event.order, reverse=True):
        successor = successors.get(load.run.map_index)
        if successor is None or not replaces(successor, load):
            successors[load.run.map_index] = load
            lasting.append(load)
    return lasting


def _inputs(snapshot: Snapshot, dataset: Name) -> list[Name]:
    writes = (record.write for record in live_writers(snapshot, dataset, snapshot.at) if record.write)
    return sorted({source for write in writes for source in sources_of(snapshot, write.run, dataset)})


@cached
def _settled_upstream(snapshot: Snapshot, dataset: Name) -> Settled:
    known: dict[Name, Settled] = snapshot.lasting.setdefault(_settled_upstream, {})

    def inherited(table: Name) -> Settled:
        return _latest(pair for source in _inputs(snapshot, table) for pair in known.get(source, {}).items())

    def combine(table: Name) -> Settled:
        return _latest(_settled(snapshot, table, inherited(table)))

    fold(dataset, lambda table: _inputs(snapshot, table), combine, known)
    return inherited(dataset)


def _settled(snapshot: Snapshot, dataset: Name, upstream: Settled) -> Iterator[tuple[Hole, datetime]]:
    for check in checks_of(snapshot, dataset):
        for bucket, until in check.wrong_buckets(snapshot.connection, snapshot.at).items():
            yield Hole(bucket, is_bucket=True), until
    for record in writer_records(snapshot, dataset, snapshot.at):
        if partitioning := partitioning_of(snapshot, record.job_id, dataset):
            accepted = accepted_intervals(snapshot, partitioning.scheduler_id or record.job_id)
            missed = chain.from_iterable(missed_intervals(snapshot, partitioning).values())
            for interval, _, until in chain(
                troubles_of(snapshot, partitioning), missed, late_intervals(snapshot, partitioning)
            ):
                if interval.start not in accepted:
                    yield Hole(interval), until
        table = partitioned_table(snapshot, record.job_id, dataset)
        yield from _spread(table, upstream) if table else upstream.items()


def _spread(table: PartitionedTable, upstream: Settled) -> Iterator[tuple[Hole, datetime]]:
    """The table's own partitions that a hole has reached."""
    at, carries = table.snapshot.at, [carry for _, carry in own_carries(table)]
    for hole, repaired_at in upstream.items():
        carries.append(carry_of(table, hole, repaired_at))
        for load in chain(
            table.loads_reading(hole.interval, at), table.loads_looking_back(hole, repaired_at, at)
        ):
            is_right = load.started_at >= repaired_at
            yield Hole(interval_of(load.run) or hole.interval), load.ended_at if is_right else LATEST
    for carry in carries:
        for load in carry.last_loads(at):
            if own := interval_of(load.run):
                yield Hole(own), LATEST if load in carry.origins else load.ended_at


def _latest(pairs: Iterator[tuple[Hole, datetime]]) -> Settled:
    latest: Settled = {}
    for hole, at in pairs:
        latest[hole] = max(at, latest.get(hole, EARLIEST))
    return latest
