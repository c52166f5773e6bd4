"""One poll of a warehouse's catalog, which judges all of its watched tables at once."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import msgspec

from lineage.graph.identity import declared_dataset
from lineage.graph.overrides import accepted_until
from lineage.ingest.changes import mark_datasets
from lineage.settings import Settings
from lineage.snapshot import Snapshot, open_snapshot
from lineage.status.versions import is_dropped
from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.runner import Judged
from monitors.warehouses.engine import CatalogEntry, WarehouseError
from monitors.warehouses.outages import note_reachability, open_outages
from monitors.warehouses.session import Session
from monitors.watching.config import matches
from monitors.watching.judging import Learned, Look, judge_absence, judge_entry
from monitors.watching.records import claim_poll, last_poll, save_changes, save_tables, watched_in
from monitors.watching.scope import Parts, Scope
from sql.columns import EPOCH
from sql.store import Store

# Writes are learned by the hour, so a shorter gap in our polling hides nothing.
BLIND_AFTER = timedelta(hours=1)

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())


@dataclass
class Survey:
    judged: list[Judged] = field(default_factory=list)
    error: str | None = None
    idle_patterns: list[str] = field(default_factory=list)
    # What is to be stored: results that say something new, and tables that have taught something.
    changes: list[Judged] = field(default_factory=list)
    bodies: dict[Parts, str | None] = field(default_factory=dict)
    # The tables that fail, or whose results have changed, for the sweep to look at.
    troubled: list[Parts] = field(default_factory=list)


def survey_if_due(store: Store, settings: Settings, scope: Scope, clock: Callable[[], datetime]) -> None:
    with store.read() as connection:
        previous, outages = last_poll(connection, scope.name), open_outages(connection)
    every = scope.warehouse.watch.every
    is_due = previous is None or (clock() - EPOCH) // every > (previous.tried_at - EPOCH) // every
    # An outage should end as soon as the warehouse is back.
    if is_due or (previous.error and scope.name in outages):
        survey(store, settings, scope, clock)


def survey(store: Store, settings: Settings, scope: Scope, clock: Callable[[], datetime]) -> Survey:
    with open_snapshot(store, settings, clock()) as snapshot:
        previous = last_poll(snapshot.connection, scope.name)
        known = {each.parts: each.body for each in watched_in(snapshot.connection, scope.name)}
        is_wanted = bool(scope.warehouse.watch.tables) or scope.has_lineage(snapshot)
    if not (is_wanted or known or (previous and previous.error)):
        return Survey()
    try:
        entries = _read_catalog(store, scope, clock) if is_wanted else []
    except WarehouseError as error:
        at, found = clock(), Survey(error=str(error))
        if previous is None or previous.error is None:
            logger.warning(
                "The catalog of %s cannot be read: %r",
                scope.name,
                found.error,
                extra={"warehouse": scope.name},
            )
    else:
        with open_snapshot(store, settings, at := clock()) as snapshot:
            found = _judge_catalog(snapshot, scope, entries, known, previous)
    with store.write() as connection:
        if claim_poll(connection, scope.name, previous, at, found.error):
            save_tables(connection, scope, found.bodies)
            save_changes(connection, found.changes)
            # When the catalog is lost or back, no table's latest result vouches for it as it did before.
            is_regular = (
                previous and not previous.error and at - previous.tried_at < 2 * scope.warehouse.watch.every
            )
            has_turned = bool(previous and previous.error) != bool(found.error) or not (
                is_regular or found.error
            )
            changed = {*found.troubled, *(known if has_turned else ())}
            mark_datasets(connection, [(scope.dataset(parts), at) for parts in sorted(changed)])
    return found


def _read_catalog(store: Store, scope: Scope, clock: Callable[[], datetime]) -> list[CatalogEntry]:
    with closing(Session(scope.name, scope.warehouse)) as session:
        try:
            return session.catalog()
        finally:
            note_reachability(store, session, clock())


def _judge_catalog(
    snapshot: Snapshot, scope: Scope, entries: Sequence[CatalogEntry], known: dict[Parts, str], previous: Any
) -> Survey:
    watch, is_watched = scope.warehouse.watch, scope.selector(snapshot)
    read_at = previous.read_at if previous else None
    was_blind = read_at is None or snapshot.now - read_at > max(BLIND_AFTER, 1.5 * watch.every)
    present = {entry.parts: entry for entry in entries}
    found = Survey(
        idle_patterns=[each for each in watch.tables or () if not any(matches(each, p) for p in present)]
    )
    for parts in sorted(known.keys() | filter(is_watched, present)):
        learned = msgspec.json.decode(known.get(parts, "{}"), type=Learned)
        failing = list(filter(learned.is_failing, learned.stored))
        accepted = {check: accepted_until(snapshot, scope.monitor(parts, check).key) for check in failing}
        look = Look(snapshot.now, was_blind or learned.missing_since is not None, accepted)
        verdicts: dict[str, Verdict] = {}
        if parts in present and is_watched(parts):
            verdicts = judge_entry(learned, present[parts], look)
        elif is_watched(parts) and not is_dropped(
            snapshot, declared_dataset(snapshot, scope.dataset(parts)), snapshot.at
        ):
            verdicts = judge_absence(learned, look)
        before = learned.stored
        _collect(found, scope, parts, learned, verdicts, snapshot.now)
        body = msgspec.json.encode(learned).decode() if verdicts else None
        if body != known.get(parts):
            found.bodies[parts] = body
        if failing or learned.stored != before:
            found.troubled.append(parts)
    return found


def _collect(
    found: Survey, scope: Scope, parts: Parts, learned: Learned, verdicts: dict[str, Verdict], at: datetime
) -> None:
    before, learned.stored = learned.stored, {}
    for check, verdict in verdicts.items():
        if scope.is_promoted(parts, check):
            continue
        found.judged.append(Judged(scope.monitor(parts, check), verdict, at))
        # The words of a pass change with every write, and are no news.
        learned.stored[check] = verdict.status, "" if verdict.status is CheckStatus.PASS else verdict.message
        if learned.stored[check] != before.get(check):
            found.changes.append(found.judged[-1])
