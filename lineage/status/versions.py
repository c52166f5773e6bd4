"""Versions of a dataset: the writes that it held at some time, and the reads that went into them."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from lineage.attempts import Attempt
from lineage.facts import DataInterval, Storage
from lineage.graph.edges import outputs_of, sources_of
from lineage.graph.identity import declarations_for
from lineage.graph.sql_spans import ALWAYS
from lineage.names import Name
from lineage.producers.streams import is_flowing
from lineage.runs.history import declaration
from lineage.schedules.partitions import Window, interval_of, window_of
from lineage.snapshot import Snapshot, cached
from lineage.status.lookbacks import Lookback
from lineage.status.running_totals import Origin
from lineage.status.spoiled_loads import dates_near, narrow_reader, origins_of, spoiled_loads
from lineage.status.writers import latest_build, live_writers, storage_of, writer_records


class Read(NamedTuple):
    """A dataset as it was at one time."""

    dataset: Name
    at: datetime
    # Set upstream of a dataset that tolerates late inputs: lateness is forgiven after a write this recent.
    fresh_enough: datetime | None = None
    # Set for a reader that loads one partition, and so does not suffer from other missing intervals.
    window: Window | None = None
    # The earlier intervals that such a reader takes in as well.
    lookback: Lookback | None = None
    # The later partition of a running total that has what this reader took in.
    carried_to: DataInterval | None = None


class Version(NamedTuple):
    """What many reads of a dataset have in common."""

    dataset: Name
    # The build, then the earlier writes of other jobs, whose rows may still be there.
    writes: tuple[Attempt, ...]
    # For a view, which holds no rows: when it was read.
    read_at: datetime | None
    fresh_enough: datetime | None
    # Earlier loads of other partitions, which may have been built on a missing interval.
    partitions: tuple[Attempt, ...] = ()


def version_of(snapshot: Snapshot, read: Read) -> Version:
    dataset, at, fresh_enough, window, lookback, _ = read
    build = latest_build(snapshot, dataset, at)
    others = (
        record.write
        for record in live_writers(snapshot, dataset, at)
        if record.write and build and record.job_id != build.run.job_id
    )
    is_table = (
        build is not None and not is_flowing(build) and storage_of(snapshot, dataset, at) is Storage.TABLE
    )
    # Without a limit, each of a table's daily readers would go through all of its spoiled loads.
    near = dates_near(build, window, lookback) if build else ALWAYS
    partitions = spoiled_loads(snapshot, dataset, at, near) if is_table else ()
    return Version(
        dataset, (build, *others) if build else (), None if is_table else at, fresh_enough, partitions
    )


@cached
def reads_of(snapshot: Snapshot, version: Version) -> list[tuple[Read, bool]]:
    """Each input as it was read, and whether its rows are surely in this version."""
    dataset, writes, read_at, _, partitions = version
    if read_at and not writes:
        sources = sorted(_inputs_by_definition(snapshot, dataset, read_at))
        return [(_read(snapshot, version, source, read_at), True) for source in sources]
    certain = {*writes[:1], *partitions}
    return [
        (read, write in certain)
        for write in dict.fromkeys((*writes, *partitions))
        for read in reads_by(snapshot, version, write)
    ]


def reads_by(snapshot: Snapshot, version: Version, write: Attempt) -> Iterator[Read]:
    dataset, own = version.dataset, interval_of(write.run)
    table = None if version.read_at else narrow_reader(snapshot, write, dataset)
    for source in sorted(sources_of(snapshot, write.run, dataset)):
        # A run that feeds one of its outputs from another reads what it has just written.
        at = write.ended_at if source in outputs_of(snapshot, write.run) else write.started_at
        if table is None or own is None:
            yield _read(snapshot, version, source, version.read_at or at)
            continue
        for origin in (Origin(at, own, write.run), *origins_of(table, write)):
            back = table.lookback(origin.run, source) if origin.run else None
            yield _read(snapshot, version, source, origin.at)._replace(
                window=window_of(table.partitioning, origin.interval),
                lookback=back,
                carried_to=None if origin.run is write.run else own,
            )


def _read(snapshot: Snapshot, version: Version, source: Name, at: datetime) -> Read:
    declared = declarations_for(snapshot, version.dataset)
    limits = [version.fresh_enough, *(at - entry.tolerates for entry in declared if entry.tolerates)]
    return Read(source, at, min(filter(None, limits), default=None))


def _inputs_by_definition(snapshot: Snapshot, dataset: Name, at: datetime) -> set[Name]:
    """Of a view that no run has built."""
    sources: set[Name] = set()
    for record in writer_records(snapshot, dataset, at):
        definition = declaration(snapshot, record.job_id, at)
        ref = outputs_of(snapshot, definition).get(dataset) if definition else None
        if definition and ref and ref.storage is Storage.VIEW:
            sources |= sources_of(snapshot, definition, dataset)
    return sources
