"""Staging tables, which hold only the data interval that was loaded last.

A job that reads one can redo an earlier interval only after the table has been filled for it again.
"""

from collections.abc import Collection
from datetime import datetime

from lineage.attempts import Run
from lineage.facts import DataInterval, IntervalState
from lineage.graph.edges import overwrites, sources_of
from lineage.names import Name
from lineage.runs.intervals import endings, run_of
from lineage.schedules.partitions import Partitioning, dated_partitioning, interval_of, partitioning_of
from lineage.snapshot import Snapshot, cached
from lineage.status.writers import latest_attempt, latest_build, recent_writes
from lineage.traversal import reachable


def refills(
    snapshot: Snapshot, dataset: Name, interval: DataInterval, planned: Collection[DataInterval]
) -> list[Run]:
    """The runs to repeat, in order, before the dataset's interval, which is one of several planned."""

    def emptied(table: Name) -> list[Name]:
        return [
            source
            for source, staging in staging_inputs(snapshot, table).items()
            if not all(holds(snapshot, source, staging, other, snapshot.at) for other in planned)
        ]

    loads = {
        ending
        for table in reachable([dataset], emptied)
        for source in emptied(table)
        for staging in [staging_inputs(snapshot, table)[source]]
        for ending in endings(
            snapshot, staging.job_id, IntervalState.LOADED, *staging.starts_alike(interval.start)
        )[-1:]
    }
    return [run_of(snapshot, ending) for ending in sorted(loads)]


def misread(snapshot: Snapshot, load: Run, dataset: Name) -> Name | None:
    """The staging table that held another interval when the load read it."""
    interval = interval_of(load)
    return next(
        (
            source
            for source, staging in staging_inputs(snapshot, dataset).items()
            if interval and not holds(snapshot, source, staging, interval, load.final_attempt.started_at)
        ),
        None,
    )


def holds(
    snapshot: Snapshot, table: Name, staging: Partitioning, interval: DataInterval, at: datetime
) -> bool:
    writes = recent_writes(snapshot, table, at)
    last = max(writes, key=lambda write: write.event.order, default=None)
    held = interval_of(last.run) if last else None
    return held is None or staging.starts_alike(held.start) == staging.starts_alike(interval.start)


@cached
def staging_inputs(snapshot: Snapshot, dataset: Name) -> dict[Name, Partitioning]:
    """Those that a job of the same scheduler overwrites, with SQL that names its interval."""
    reader = latest_attempt(snapshot, dataset, snapshot.at)
    own = partitioning_of(snapshot, reader.run.job_id, None) if reader else None
    if reader is None or own is None:
        return {}
    found = {}
    for source in sorted(sources_of(snapshot, reader.run, dataset)):
        build = latest_build(snapshot, source, snapshot.at)
        if build is None or not overwrites(snapshot, build.run, source):
            continue
        staging = dated_partitioning(snapshot, build.run.job_id)
        if staging and staging.scheduler_id == own.scheduler_id:
            found[source] = staging
    return found
