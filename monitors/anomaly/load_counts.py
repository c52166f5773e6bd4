"""Counts a table's rows after each write, so that a load that reports no count can be judged too."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, select

from lineage.attempts import Attempt
from lineage.facts import Role, State, Storage
from lineage.graph.edges import jobs_touching
from lineage.graph.identity import declared_dataset
from lineage.ingest.changes import mark_datasets
from lineage.names import Name, leaf_key
from lineage.runs.history import latest_run
from lineage.settings import Settings
from lineage.snapshot import Snapshot, open_snapshot
from lineage.status.load_sizes import DAYS_BACK, LASTS
from lineage.status.writers import recent_writes, storage_of
from lineage.timestamps import DAY, TICK
from monitors.anomaly.automatic import WatchedWarehouse, parts_of, table_name
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.outages import open_outages
from monitors.warehouses.session import Session
from sql.schema import asset_edges, datasets, edges, jobs, load_counts, run_events, watched_tables
from sql.store import Store
from sql.upserts import insert_new

# A larger table is not read to its end, and is tried again only a week later.
MOST_COUNTED = 5_000_000
# An older write is left alone, and no table is counted more often.
RECENT, LEAST_GAP = timedelta(minutes=15), timedelta(minutes=4)
KEPT = DAYS_BACK * DAY + 2 * LASTS

_count, _event = load_counts.c, run_events.c


@dataclass(frozen=True)
class _Load:
    """A write that has not been counted yet."""

    dataset: Name
    write: Attempt
    # The table's rows before it, if the write before it was counted.
    before: int | None


def count_loads(
    store: Store, settings: Settings, watched: WatchedWarehouse, clock: Callable[[], datetime]
) -> None:
    """Never on a warehouse that bills for queries. There, `note_catalog_counts` uses what a poll has read."""
    if watched.warehouse.engine.is_metered or not watched.warehouse.watch.loads:
        return
    with open_snapshot(store, settings, clock()) as snapshot:
        is_down = watched.name in open_outages(snapshot.connection)
        tables = {} if is_down else dict(_just_written(snapshot, watched))
        due = [load for dataset in tables if (load := _uncounted(snapshot, dataset))]
    if not due:
        return
    totals: dict[Name, int | None] = {}
    with closing(Session(watched.name, watched.warehouse)) as session:
        for load in due:
            totals[load.dataset] = None
            # The checks and the catalog's poll report a table that cannot be read.
            with suppress(WarehouseError):
                rows = f"SELECT 1 AS one FROM {session.table(tables[load.dataset]).sql} LIMIT {MOST_COUNTED}"
                ((totals[load.dataset],),) = session.rows(f"SELECT count(*) FROM ({rows}) counted")
    _save(store, [(load, totals[load.dataset]) for load in due], clock(), MOST_COUNTED)


def note_catalog_counts(store: Store, settings: Settings, totals: Mapping[Name, int], at: datetime) -> None:
    with open_snapshot(store, settings, at) as snapshot:
        found = [
            (_uncounted(snapshot, declared_dataset(snapshot, name)), total) for name, total in totals.items()
        ]
    _save(store, [(load, total) for load, total in found if load], at)


def _just_written(snapshot: Snapshot, watched: WatchedWarehouse) -> Iterator[tuple[Name, str]]:
    """The watched tables and those with a volume check, each with its name in the warehouse."""
    if not (keys := _leaves_just_written(snapshot)):
        return
    for monitor in watched.declared:
        is_volume = monitor.warehouse == watched.name and monitor.check.type == "volume"
        if is_volume and leaf_key(monitor.dataset.name) in keys:
            yield declared_dataset(snapshot, monitor.dataset), monitor.table
    query = select(watched_tables.c.leaf_key, watched_tables.c.parts).where(
        watched_tables.c.warehouse == watched.name
    )
    rows = [row for row in snapshot.connection.execute(query) if row.leaf_key in keys]
    for parts in filter(watched.warehouse.watch.allows, map(parts_of, rows)):
        yield declared_dataset(snapshot, watched.dataset(parts)), table_name(watched.warehouse, parts)


def _leaves_just_written(snapshot: Snapshot) -> set[int]:
    """Of the outputs that events, assets, wrappers or the config give to runs not yet counted."""

    def has_ended(job_id: ColumnElement[int]) -> ColumnElement[bool]:
        is_counted = select(_count.run_key).where(_count.run_key == _event.run_key).exists()
        is_recent = _event.event_time > snapshot.now - RECENT
        return exists().where(
            _event.job_id == job_id, is_recent, _event.state == State.COMPLETE.value, ~is_counted
        )

    written = select(edges.c.dataset_key).where(edges.c.role == Role.WRITES.value, has_ended(edges.c.job_id))
    reported = select(datasets.c.leaf_key).where(datasets.c.dataset_key.in_(written))
    named = select(asset_edges.c.leaf_key).where(
        asset_edges.c.role.in_([Role.WRITES.value, Role.NAMES_OUTPUT.value]), has_ended(asset_edges.c.job_id)
    )
    keys = set(snapshot.connection.scalars(reported.union(named)))
    if declared := snapshot.settings.job_tables:
        ended = select(jobs.c.name_key).where(jobs.c.name_key.in_(declared), has_ended(jobs.c.job_id))
        entries = (entry for key in snapshot.connection.scalars(ended) for entry in declared[key])
        keys |= {leaf_key(entry.table) for entry in entries if entry.role is Role.WRITES}
    return keys


def _uncounted(snapshot: Snapshot, dataset: Name) -> _Load | None:
    write = _last_write(snapshot, dataset, snapshot.at)
    if write is None or write.run.streaming or write.ended_at > snapshot.now:
        return None
    if storage_of(snapshot, dataset, snapshot.at) is not Storage.TABLE:
        return None
    query = select(load_counts).where(_count.dataset_key == dataset.key).order_by(_count.written_at.desc())
    last: Any = snapshot.connection.execute(query.limit(1)).first()
    if last and (write.ended_at <= last.written_at or snapshot.now < last.not_before):
        return None
    writers = (
        latest_run(snapshot, job_id, snapshot.at) for job_id in jobs_touching(snapshot, dataset, Role.WRITES)
    )
    if any(run and not run.ends and snapshot.now - run.started_at < DAY for run in writers):
        return None
    previous = _last_write(snapshot, dataset, write.ended_at - TICK)
    return _Load(
        dataset, write, last.total if last and previous and previous.run.run_key == last.run_key else None
    )


def _last_write(snapshot: Snapshot, dataset: Name, at: datetime) -> Attempt | None:
    return max(recent_writes(snapshot, dataset, at), key=lambda write: write.ended_at, default=None)


def _save(
    store: Store, counts: list[tuple[_Load, int | None]], at: datetime, too_many: int | None = None
) -> None:
    def row(load: _Load, rows: int | None) -> dict[str, object]:
        is_too_large = rows is not None and rows == too_many
        total = None if is_too_large else rows
        return {
            "dataset_key": load.dataset.key,
            "written_at": load.write.ended_at,
            "job_id": load.write.run.job_id,
            "run_key": load.write.run.run_key,
            "counted_at": at,
            "not_before": at + (LASTS if is_too_large else LEAST_GAP),
            "total": total,
            "added": None if total is None or load.before is None else total - load.before,
        }

    if counts:
        with store.write() as connection:
            insert_new(connection, load_counts, [row(load, rows) for load, rows in counts])
            for load, _ in counts:
                outdated = _count.dataset_key == load.dataset.key, _count.written_at < at - KEPT
                connection.execute(delete(load_counts).where(*outdated))
            mark_datasets(connection, [(load.dataset, load.write.ended_at) for load, _ in counts])
