"""Versions of a dataset: the writes that it held at some time, and the reads that went into them."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from lineage.attempts import Attempt
from lineage.facts import Storage
from lineage.graph.edges import outputs_of, sources_of
from lineage.graph.identity import declarations_for
from lineage.names import Name
from lineage.producers.streams import is_flowing
from lineage.runs.history import declaration
from lineage.schedules.partitions import Window
from lineage.snapshot import Snapshot, cached
from lineage.status.lookbacks import Lookback
from lineage.status.spoiled_loads import (
    NO_INTERVAL,
    carried_by,
    earliest_read,
    lookback_read_by,
    spoiled_loads,
    window_read_by,
)
from lineage.status.writers import latest_build, live_writers, storage_of, writer_records
from lineage.timestamps import EARLIEST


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
    dataset, at, fresh_enough, *_ = read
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
    since = earliest_read(build, read.window, read.lookback) if build else EARLIEST
    partitions = spoiled_loads(snapshot, dataset, at, since) if is_table else ()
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
    window = None if version.read_at else window_read_by(snapshot, write, version.dataset)
    carried = list(carried_by(snapshot, write, version.dataset)) if window else []
    for source in sorted(sources_of(snapshot, write.run, version.dataset)):
        # A run that feeds one of its outputs from another reads what it has just written.
        at = write.ended_at if source in outputs_of(snapshot, write.run) else write.started_at
        lookback = lookback_read_by(snapshot, write, version.dataset, source) if window else None
        yield _read(snapshot, version, source, version.read_at or at)._replace(
            window=window, lookback=lookback
        )
        for read_at, hole in carried:
            yield _read(snapshot, version, source, read_at)._replace(window=NO_INTERVAL, lookback=hole)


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
