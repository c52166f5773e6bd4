"""Automatic monitors: which tables of a warehouse have them, and what they make of a catalog entry."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, select

from lineage.graph.identity import canonical, datasets_declared_by, spellings
from lineage.names import Name, leaf_key, twin_namespace
from lineage.settings import DeclaredDataset
from lineage.snapshot import Snapshot
from lineage.timestamps import format_timestamp
from monitors.anomaly.auto_freshness import Writes, evaluate_freshness
from monitors.anomaly.auto_volume import Sizes, evaluate_volume
from monitors.checks.base import AUTO_FRESHNESS, AUTO_SCHEMA, AUTO_VOLUME, AutomaticCheck, CheckStatus, Result
from monitors.checks.history import StoredCheck
from monitors.checks.kinds.schema import evaluate_drift
from monitors.checks.monitor import Monitor
from monitors.warehouses.engine import CatalogEntry, Parts
from monitors.warehouses.registry import WarehouseConfig, table_parts
from sql.schema import datasets, watched_tables

DROP_REPORTED_FOR = timedelta(days=7)
# Stands for a signal that has vanished, as counters do when statistics are reset.
LOST = ""

NO_SIGNAL = "Nothing to learn from: the catalog shows no writes to it. Declare a freshness check instead."
NO_COUNT = "Nothing to learn from: the catalog has no row count for it. Declare a volume check instead."

_BY_LEAF = select(watched_tables).where(watched_tables.c.leaf_key == bindparam("leaf"))


REPLACED_BY = {AUTO_FRESHNESS: "freshness", AUTO_VOLUME: "volume", AUTO_SCHEMA: "schema"}

_CHECKS = {name: AutomaticCheck(type=name) for name in REPLACED_BY}


@dataclass(frozen=True, eq=False)
class WatchedWarehouse:
    name: str
    warehouse: WarehouseConfig
    # The config's checks. One of the same kind takes an automatic monitor's place.
    declared: Sequence[Monitor]

    def dataset(self, parts: Parts) -> Name:
        return Name(self._namespace, ".".join(parts))

    def monitor(self, parts: Parts, check: str) -> Monitor:
        table, every = table_name(self.warehouse, parts), self.warehouse.watch.every
        return Monitor(self.name, table, self.dataset(parts), check, _CHECKS[check], None, "UTC", every)

    def is_promoted(self, parts: Parts, check: str) -> bool:
        return (".".join(parts).lower(), REPLACED_BY[check]) in self._declared

    def running_monitors(self, connection: Connection) -> list[Monitor]:
        return [monitor for row in self.rows(connection) for monitor in self.monitors_of(row)]

    def rows(self, connection: Connection) -> Sequence[Any]:
        return connection.execute(select(watched_tables).where(watched_tables.c.warehouse == self.name)).all()

    def monitors_of(self, row: Any) -> list[Monitor]:
        """Those of a stored table. The config has the last word: it may have changed since the last poll."""
        parts = parts_of(row)
        checks = (
            msgspec.json.decode(row.body, type=TableState).stored
            if self.warehouse.watch.allows(parts)
            else ()
        )
        return [self.monitor(parts, check) for check in checks if not self.is_promoted(parts, check)]

    def has_lineage(self, snapshot: Snapshot) -> bool:
        if not self.warehouse.watch.lineage:
            return False
        namespaces = snapshot.connection.scalars(select(datasets.c.namespace).distinct()).all()
        homes = {canonical(snapshot, Name(namespace, "")).namespace for namespace in namespaces}
        homes |= {canonical(snapshot, Name(alias.namespace, "")).namespace for alias in _aliased(snapshot)}
        own = canonical(snapshot, Name(self._namespace, "")).namespace
        return own in homes or twin_namespace(own) in homes

    def selector(self, snapshot: Snapshot) -> Callable[[Parts], bool]:
        """Names from events are only compared with the catalog's: they never reach a warehouse."""
        watch = self.warehouse.watch
        leaves = set(snapshot.connection.scalars(select(datasets.c.leaf_key).distinct()))
        leaves |= {leaf_key(alias.name) for alias in _aliased(snapshot)}

        def is_in_lineage(parts: Parts) -> bool:
            name = self.dataset(parts)
            return leaf_key(name.name) in leaves and any(
                spellings(snapshot, dataset)
                for dataset in datasets_declared_by(snapshot, DeclaredDataset(name.name, name))
            )

        return lambda parts: watch.allows(parts) and (watch.lists(parts) or is_in_lineage(parts))

    @cached_property
    def _namespace(self) -> str:
        return self.warehouse.namespace or self.warehouse.engine.namespace()

    @cached_property
    def _declared(self) -> set[tuple[str, str | None]]:
        # An engine without schemas finds `raw.orders` as `orders`.
        return {
            (".".join(parts[start:]).lower(), monitor.check.indicator)
            for monitor in self.declared
            if monitor.warehouse == self.name
            for parts in [self.warehouse.engine.full_name(table_parts(monitor.table))]
            for start in range(len(parts))
        }


def watched_warehouses(
    warehouses: Mapping[str, WarehouseConfig], declared: Sequence[Monitor]
) -> dict[str, WatchedWarehouse]:
    return {name: WatchedWarehouse(name, warehouse, declared) for name, warehouse in warehouses.items()}


def watched_datasets(
    warehouses: Mapping[str, WatchedWarehouse], connection: Connection, leaf: int | None
) -> list[DeclaredDataset]:
    """The tables that have automatic monitors, for the tracer: those with one leaf key, or all."""
    found = []
    for row in connection.execute(select(watched_tables) if leaf is None else _BY_LEAF, {"leaf": leaf}):
        if (watched := warehouses.get(row.warehouse)) and (monitors := watched.monitors_of(row)):
            name, checks = monitors[0].dataset, list(map(StoredCheck, monitors))
            written = msgspec.json.decode(row.body, type=TableState).last_write(monitors[0].every)
            found.append(DeclaredDataset(name.name, name, checks=checks, written_between=written))
    return found


def parts_of(row: Any) -> Parts:
    return tuple(msgspec.json.decode(row.parts))


def table_name(warehouse: WarehouseConfig, parts: Sequence[str]) -> str:
    """As one would write it under `datasets`."""
    is_enough = tuple(warehouse.engine.full_name(parts[-2:])) == tuple(parts)
    return ".".join(f'"{part}"' if "." in part else part for part in (parts[-2:] if is_enough else parts))


class TableState(msgspec.Struct, omit_defaults=True):
    # Whether the row count stands in for a signal of writes.
    by_count: bool = False
    signal: str | None = None
    writes: Writes = msgspec.field(default_factory=Writes)
    sizes: Sizes = msgspec.field(default_factory=Sizes)
    schema: dict[str, Any] = {}
    watched_since: datetime | None = None
    missing_since: datetime | None = None
    # Each running check's latest stored result.
    stored: dict[str, tuple[CheckStatus, str]] = {}

    def last_write(self, polled_every: timedelta) -> tuple[datetime, datetime] | None:
        """Between which times it was, unless polls were missed or only an estimated count has moved."""
        seen_at, is_unsure = self.writes.quiet_since, int(self.writes.unsure, 16) & 1
        return None if seen_at is None or is_unsure or self.by_count else (seen_at - polled_every, seen_at)

    def failures(self) -> dict[str, Result]:
        stored = self.stored.items()
        return {
            check: Result(status, None, text)
            for check, (status, text) in stored
            if status is CheckStatus.FAIL
        }


@dataclass(frozen=True)
class PollContext:
    at: datetime
    # Whether polls were missed before this one.
    after_gap: bool
    # When each failing check was last accepted.
    accepted: Mapping[str, datetime]


def evaluate_entry(state: TableState, entry: CatalogEntry, poll: PollContext) -> dict[str, Result]:
    is_new, state.missing_since = not state.schema, None
    state.watched_since = state.watched_since or poll.at
    columns: dict[str, str | None] = {column.name: column.type for column in entry.columns}
    schema = {AUTO_SCHEMA: evaluate_drift(columns, state.schema, poll.at, poll.accepted.get(AUTO_SCHEMA))}
    if entry.signals_error:
        # Writes that we cannot see are not silence, and cure no failure either.
        blind = Result(CheckStatus.LEARNING, None, entry.signals_error)
        return dict.fromkeys((AUTO_FRESHNESS, AUTO_VOLUME), blind) | state.failures() | schema
    _note_writes(state, entry, poll, is_new=is_new)
    return {
        AUTO_FRESHNESS: Result(CheckStatus.LEARNING, None, NO_SIGNAL)
        if state.signal is None
        else evaluate_freshness(
            state.writes, poll.at, entry.modified_at or state.watched_since, by_count=state.by_count
        ),
        AUTO_VOLUME: _volume(state, entry.row_count, poll),
    } | schema


def evaluate_absence(state: TableState, poll: PollContext) -> dict[str, Result]:
    """Empty once the table is to be forgotten. The first poll only warns: it may be in mid-rebuild."""
    status = CheckStatus.FAIL if state.missing_since or AUTO_SCHEMA in state.failures() else CheckStatus.WARN
    since = state.missing_since = state.missing_since or poll.at
    accepted_at = poll.accepted.get(AUTO_SCHEMA)
    if poll.at - since > DROP_REPORTED_FOR or (accepted_at and accepted_at >= since):
        return {}
    message = f"It was dropped, renamed or hidden from our user: missing since {format_timestamp(since)}."
    # Vanishing cures nothing.
    return state.failures() | {AUTO_SCHEMA: Result(status, None, message)}


def _aliased(snapshot: Snapshot) -> list[Name]:
    return [end for pair in snapshot.settings.dataset_aliases.items() for end in pair]


def _volume(state: TableState, rows: int | None, poll: PollContext) -> Result:
    if rows is not None:
        return evaluate_volume(
            state.sizes, rows, poll.at, after_gap=poll.after_gap, accepted_at=poll.accepted.get(AUTO_VOLUME)
        )
    if state.sizes.days:
        # The days around a lost count do not show true growth.
        state.sizes.days[-1].is_whole = False
    return state.failures().get(AUTO_VOLUME) or Result(CheckStatus.LEARNING, None, NO_COUNT)


def _note_writes(state: TableState, entry: CatalogEntry, poll: PollContext, *, is_new: bool) -> None:
    before = state.signal
    if entry.write_signal is not None or entry.modified_at is not None:
        state.signal, state.by_count = f"writes {entry.write_signal} {entry.modified_at}", False
    elif before is not None and not state.by_count:
        # An estimate moves without any write, so it never stands in for a better signal.
        state.signal = LOST
    elif entry.row_count:
        state.signal, state.by_count = f"rows {entry.row_count}", True
    if state.signal == before:
        return
    if state.signal == LOST:
        # A write may have been lost with the counters, but that is no reason to call a stale table fresh.
        if AUTO_FRESHNESS not in state.failures():
            state.writes.add(poll.at, is_sure=False)
    elif not is_new:
        # After missed polls the write is dated as late as it can be, and its gap teaches nothing.
        state.writes.add(poll.at, is_sure=not poll.after_gap)


def watched_columns(
    warehouses: Mapping[str, WatchedWarehouse], connection: Connection, *conditions: ColumnElement[bool]
) -> dict[Name, dict[str, str | None]]:
    """The columns and their types, as the catalog last showed them."""
    found = {}
    for row in connection.execute(select(watched_tables).where(*conditions)):
        if watched := warehouses.get(row.warehouse):
            schema = msgspec.json.decode(row.body, type=TableState).schema
            found[watched.dataset(parts_of(row))] = schema.get("drifted") or schema.get("columns", {})
    return found
