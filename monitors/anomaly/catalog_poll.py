"""One poll of a warehouse's catalog evaluates all of its watched tables. Only changes are written."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, delete, select, update

from lineage.graph.identity import declared_dataset
from lineage.graph.overrides import accepted_until
from lineage.ingest.changes import mark_datasets
from lineage.names import key_of, leaf_key
from lineage.settings import Settings
from lineage.snapshot import Snapshot, open_snapshot
from lineage.status.writers import is_dropped
from monitors.anomaly.automatic import (
    PollContext,
    TableState,
    WatchedWarehouse,
    evaluate_absence,
    evaluate_entry,
    parts_of,
    watched_warehouses,
)
from monitors.anomaly.load_counts import note_catalog_counts
from monitors.checks.base import CheckStatus, Result
from monitors.checks.history import CheckResult, latest_result
from monitors.checks.monitor import Monitor, monitors_on
from monitors.checks.results import as_answer, insert_results
from monitors.checks.runner import Evaluation
from monitors.warehouses.engine import CatalogEntry, Parts, WarehouseError
from monitors.warehouses.outages import last_poll, note_reachability, open_outages
from monitors.warehouses.registry import WarehouseConfig, matches_pattern
from monitors.warehouses.session import Session
from sql.columns import EPOCH
from sql.errors import InputError
from sql.schema import catalog_polls, check_results, watched_tables
from sql.store import Store
from sql.upserts import insert_new

# Writes are learned by the hour, so a shorter gap in our polling hides nothing.
GAP_AFTER = timedelta(hours=1)

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())

RESULTS_KEPT = 50

_table, _poll, _result = watched_tables.c, catalog_polls.c, check_results.c
_OF_CHECK = _result.check_key == bindparam("key")
_OLDEST_KEPT = select(_result.id).where(_OF_CHECK).order_by(_result.id.desc()).offset(bindparam("newer"))
_TRIM = delete(check_results).where(_OF_CHECK, _result.id < _OLDEST_KEPT.limit(1).scalar_subquery())
_FORGET = delete(watched_tables).where(_table.table_key == bindparam("key"))


@dataclass
class CatalogPoll:
    evaluations: list[Evaluation] = field(default_factory=list)
    error: str | None = None
    idle_patterns: list[str] = field(default_factory=list)
    # What is to be stored: results that say something new, and tables that have taught something.
    changes: list[Evaluation] = field(default_factory=list)
    bodies: dict[Parts, str | None] = field(default_factory=dict)
    # The tables that fail, or whose results have changed, for the sweep to look at.
    dirty: list[Parts] = field(default_factory=list)


def poll_catalog_if_due(
    store: Store, settings: Settings, watched: WatchedWarehouse, clock: Callable[[], datetime]
) -> None:
    with store.read() as connection:
        previous, outages = last_poll(connection, watched.name), open_outages(connection)
    every = watched.warehouse.watch.every
    is_due = previous is None or (clock() - EPOCH) // every > (previous.tried_at - EPOCH) // every
    # An outage should end as soon as the warehouse is back.
    if is_due or (previous.error and watched.name in outages):
        poll_catalog(store, settings, watched, clock)


def poll_catalog(
    store: Store, settings: Settings, watched: WatchedWarehouse, clock: Callable[[], datetime]
) -> CatalogPoll:
    with open_snapshot(store, settings, clock()) as snapshot:
        previous = last_poll(snapshot.connection, watched.name)
        known = {parts_of(row): row.body for row in watched.rows(snapshot.connection)}
        is_wanted = bool(watched.warehouse.watch.tables) or watched.has_lineage(snapshot)
    if not (is_wanted or known or (previous and previous.error)):
        return CatalogPoll()
    asked_at = clock()
    try:
        entries = _read_catalog(store, watched, clock) if is_wanted else []
    except WarehouseError as error:
        at, found = clock(), CatalogPoll(error=str(error))
        if previous is None or previous.error is None:
            fields = {"warehouse": watched.name}
            logger.warning("The catalog of %s cannot be read: %r", watched.name, found.error, extra=fields)
    else:
        with open_snapshot(store, settings, at := clock()) as snapshot:
            found = _evaluate_catalog(snapshot, watched, entries, known, previous)
        if watched.warehouse.engine.is_metered and watched.warehouse.watch.loads:
            counts = {
                watched.dataset(entry.parts): entry.row_count
                for entry in entries
                if entry.parts in known and entry.row_count is not None
            }
            note_catalog_counts(store, settings, counts, asked_at)
    with store.write() as connection:
        if _claim_poll(connection, watched.name, previous, at, found.error):
            _save_tables(connection, watched, found.bodies)
            insert_results(connection, found.changes)
            if trimmed := [
                {"key": change.monitor.key, "newer": RESULTS_KEPT - 1} for change in found.changes
            ]:
                connection.execute(_TRIM, trimmed)
            # When the catalog is lost or back, no table's latest result vouches for it as it did before.
            is_regular = (
                previous and not previous.error and at - previous.tried_at < 2 * watched.warehouse.watch.every
            )
            has_turned = bool(previous and previous.error) != bool(found.error) or not (
                is_regular or found.error
            )
            changed = {*found.dirty, *(known if has_turned else ())}
            mark_datasets(connection, [(watched.dataset(parts), at) for parts in sorted(changed)])
    return found


def check_watched(
    store: Store,
    settings: Settings,
    configs: Mapping[str, WarehouseConfig],
    declared: Sequence[Monitor],
    dataset: str | None,
    at: datetime | None,
    clock: Callable[[], datetime],
) -> tuple[list[Monitor], list[CheckResult]]:
    """The declared monitors that `dataset` means, still to be run, and the results of the automatic ones."""
    warehouses, named = watched_warehouses(configs, declared), []
    with suppress(InputError):
        named = monitors_on(declared, dataset) if dataset else []
    evaluations: list[Evaluation] = []
    problems: list[CheckResult] = []
    # A question about one declared table need not wait for other warehouses.
    for name in sorted(warehouses.keys() & {monitor.warehouse for monitor in named}) if named else warehouses:
        if at:
            evaluations += _stored(store, warehouses[name], at)
            continue
        found = poll_catalog(store, settings, warehouses[name], clock)
        evaluations += found.evaluations
        notes = [(CheckStatus.ERROR, found.error)] if found.error else []
        if dataset is None:
            notes += [
                (CheckStatus.WARN, f"The pattern {pattern} matches no table.")
                for pattern in found.idle_patterns
            ]
        problems += [CheckResult(name, "watch", status, None, text, clock()) for status, text in notes]
    automatic = [evaluation.monitor for evaluation in evaluations]
    try:
        chosen = monitors_on([*declared, *automatic], dataset)
    except InputError:
        if not (named or problems):
            raise
        # A table that is merely watched does not make a declared table's name ambiguous.
        chosen = named + [
            monitor for monitor in automatic if any(monitor.dataset == own.dataset for own in named)
        ]
    wanted = set(chosen)
    results = as_answer([evaluation for evaluation in evaluations if evaluation.monitor in wanted]).results
    return [monitor for monitor in declared if monitor in wanted], results + problems


def _read_catalog(
    store: Store, watched: WatchedWarehouse, clock: Callable[[], datetime]
) -> list[CatalogEntry]:
    with closing(Session(watched.name, watched.warehouse)) as session:
        try:
            return session.catalog()
        finally:
            note_reachability(store, session, clock())


def _evaluate_catalog(
    snapshot: Snapshot,
    watched: WatchedWarehouse,
    entries: Sequence[CatalogEntry],
    known: dict[Parts, str],
    previous: Any,
) -> CatalogPoll:
    watch, is_watched = watched.warehouse.watch, watched.selector(snapshot)
    read_at = previous.read_at if previous else None
    after_gap = read_at is None or snapshot.now - read_at > max(GAP_AFTER, 1.5 * watch.every)
    present = {entry.parts: entry for entry in entries}
    found = CatalogPoll(
        idle_patterns=[
            pattern
            for pattern in watch.tables or ()
            if not any(matches_pattern(pattern, parts) for parts in present)
        ]
    )
    for parts in sorted(known.keys() | filter(is_watched, present)):
        state = msgspec.json.decode(known.get(parts, "{}"), type=TableState)
        failing = state.failures()
        accepted = {check: accepted_until(snapshot, watched.monitor(parts, check).key) for check in failing}
        poll = PollContext(snapshot.now, after_gap or state.missing_since is not None, accepted)
        results: dict[str, Result] = {}
        if parts in present and is_watched(parts):
            results = evaluate_entry(state, present[parts], poll)
        elif is_watched(parts) and not is_dropped(
            snapshot, declared_dataset(snapshot, watched.dataset(parts)), snapshot.at
        ):
            results = evaluate_absence(state, poll)
        before = state.stored
        _collect(found, watched, parts, state, results, snapshot.now)
        body = msgspec.json.encode(state).decode() if results else None
        if body != known.get(parts):
            found.bodies[parts] = body
        if failing or state.stored != before:
            found.dirty.append(parts)
    return found


def _collect(
    found: CatalogPoll,
    watched: WatchedWarehouse,
    parts: Parts,
    state: TableState,
    results: dict[str, Result],
    at: datetime,
) -> None:
    before, state.stored = state.stored, {}
    for check, result in results.items():
        if watched.is_promoted(parts, check):
            continue
        found.evaluations.append(Evaluation(watched.monitor(parts, check), result, at))
        # The words of a pass change with every write, and are not worth a row.
        state.stored[check] = result.status, "" if result.status is CheckStatus.PASS else result.message
        if state.stored[check] != before.get(check):
            found.changes.append(found.evaluations[-1])


def _stored(store: Store, watched: WatchedWarehouse, at: datetime) -> list[Evaluation]:
    """A catalog only shows the present, so another time is answered from the stored results."""
    with store.read() as connection:
        return [
            Evaluation(monitor, Result(CheckStatus(row.status), row.value, row.message), row.evaluated_at)
            for monitor in watched.running_monitors(connection)
            if (row := latest_result(connection, monitor, at))
        ]


def _claim_poll(
    connection: Connection, warehouse: str, previous: Any, at: datetime, error: str | None
) -> bool:
    """False if another poll, such as `hopwatch check` beside the server, has finished since `previous`."""
    insert_new(connection, catalog_polls, [{"warehouse": warehouse, "polls": 0, "tried_at": at}])
    polls = previous.polls if previous else 0
    values = {"polls": polls + 1, "tried_at": at, "error": error} | ({} if error else {"read_at": at})
    claim = update(catalog_polls).where(_poll.warehouse == warehouse, _poll.polls == polls).values(values)
    return connection.execute(claim).rowcount == 1


def _save_tables(
    connection: Connection, watched: WatchedWarehouse, bodies: Mapping[Parts, str | None]
) -> None:
    """None forgets a table."""
    if bodies:
        connection.execute(_FORGET, [{"key": key_of(watched.name, *parts)} for parts in bodies])
    rows = [
        {
            "table_key": key_of(watched.name, *parts),
            "leaf_key": leaf_key(watched.dataset(parts).name),
            "warehouse": watched.name,
            "parts": msgspec.json.encode(parts).decode(),
            "body": body,
        }
        for parts, body in bodies.items()
        if body
    ]
    insert_new(connection, watched_tables, rows)
