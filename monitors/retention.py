"""Deletes the events, check results, observations and resolved incidents that are past their limit."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import Any

from sqlalchemy import ColumnElement, Select, delete, exists, func, select, update

from lineage.explore.catalog import lasting_warnings
from lineage.graph.sql_inputs import link_parsed_inputs
from lineage.retention import Pruned, Question, prune_events
from lineage.settings import Settings
from lineage.snapshot import OBSERVATIONS, Snapshot, advance_horizon
from monitors.alerts.outbox import DeliveryState
from monitors.checks.base import CheckStatus
from monitors.checks.history import say_the_same
from monitors.checks.monitor import Memory, Monitor
from monitors.checks.runner import evaluate_events
from monitors.config.sections import RetentionConfig
from monitors.gates.queue import delete_gates, spent_gates
from monitors.slos.review import WEEKS
from monitors.watermarks import Watermarks
from sql.schema import (
    check_results,
    incident_entries,
    incidents,
    observations,
    outbox,
    repairs,
    slo_definitions,
)
from sql.store import Store

# SQLite's waiting writers poll, at worst this far apart at first, so a shorter pause would starve them.
REST_SECONDS = 0.03
WATERMARK = "pruned"

logger = logging.getLogger(__name__)

BATCH = 500


@dataclass(frozen=True)
class Deleted:
    events: int
    # Past their limit, but a status or the graph rests on them.
    events_kept: int
    check_results: int
    observations: int
    incidents: int


def prune(
    store: Store,
    settings: Settings,
    monitors: Sequence[Monitor],
    limits: RetentionConfig,
    now: datetime,
    *,
    dry_run: bool = False,
    rest: Callable[[], object] = partial(time.sleep, REST_SECONDS),  # noqa: B008
) -> Deleted:
    events, records = Pruned(0, 0), Pruner(store, rest, dry_run)
    if limits.events:
        link_parsed_inputs(store)
        others = list(_questions(monitors))
        events = prune_events(store, settings, now, limits.events, others=others, rest=rest, dry_run=dry_run)
    return Deleted(
        events=events.deleted,
        events_kept=events.kept,
        check_results=records.check_results(now - limits.check_results) if limits.check_results else 0,
        observations=records.observations(now - limits.observations) if limits.observations else 0,
        incidents=records.incidents(now - limits.incidents) if limits.incidents else 0,
    )


def prune_if_due(
    store: Store,
    settings: Settings,
    monitors: Sequence[Monitor],
    limits: RetentionConfig,
    clock: Callable[[], datetime],
) -> None:
    """The store says when the last pass ended, so that restarts neither repeat nor put off the next."""
    with store.read() as connection:
        last = Watermarks(connection).get(WATERMARK)
    if limits.every is None or (last and clock() - last < limits.every):
        return
    deleted = prune(store, settings, monitors, limits, clock())
    with store.write() as connection:
        watermarks = Watermarks(connection)
        watermarks[WATERMARK] = clock()
        watermarks.save(connection)
    if counts := {kind: count for kind, count in vars(deleted).items() if count and kind != "events_kept"}:
        logger.info("Retention deleted %s.", ", ".join(f"{count:,} {kind}" for kind, count in counts.items()))


def _questions(monitors: Sequence[Monitor]) -> Iterator[Question]:
    """What the monitors read from events, beyond what the tracer does."""
    yield partial(lasting_warnings, length=WEEKS)
    yield from (
        partial(_reported_volume, monitor=monitor) for monitor in monitors if monitor.warehouse is None
    )


def _reported_volume(snapshot: Snapshot, monitor: Monitor) -> None:
    evaluate_events(snapshot, monitor, Memory())


@dataclass(frozen=True)
class Pruner:
    store: Store
    # Called between batches.
    rest: Callable[[], object]
    dry_run: bool

    def check_results(self, cutoff: datetime) -> int:
        """Failures and changes of status stay, since a table built long ago may get its status from them."""
        row = check_results.c
        sampled = select(row.id).where(row.evaluated_at < cutoff, row.sample.is_not(None))
        for ids in self._batches([record.id for record in self._read(sampled)]):
            self._write(update(check_results).where(row.id.in_(ids)).values(sample=None))
        deleted = 0
        for (key,) in self._read(select(row.check_key).where(row.gate_id.is_(None)).distinct()):
            own = select(row.id, row.status, row.unmeasured)
            own = own.where(row.check_key == key, row.evaluated_at < cutoff)
            # The last of them stays, since it may be the check's latest result.
            repeats = [
                later.id
                for earlier, later in pairwise(self._read(own.order_by(row.evaluated_at, row.id))[:-1])
                if say_the_same(earlier, later) and later.status != CheckStatus.FAIL
            ]
            deleted += self._delete(row.id, repeats)
        return deleted + self._gates(cutoff)

    def _gates(self, cutoff: datetime) -> int:
        doomed = [record.id for record in self._read(spent_gates(cutoff))]
        for ids in self._batches(doomed):
            with self.store.write() as connection:
                delete_gates(connection, ids)
        return len(doomed)

    def observations(self, cutoff: datetime) -> int:
        """Each SLO keeps a window more, so that it can be evaluated at any time after the cutoff."""
        row, defined = observations.c, slo_definitions.c
        longest = select(defined.dataset, defined.indicator, func.max(defined.window_us))
        windows = {
            (dataset, indicator): window_us
            for dataset, indicator, window_us in self._read(
                longest.group_by(defined.dataset, defined.indicator)
            )
        }
        deleted = 0
        for dataset, indicator in self._read(select(row.dataset, row.indicator).distinct()):
            own = (row.dataset == dataset) & (row.indicator == indicator)
            until = cutoff - timedelta(microseconds=windows.get((dataset, indicator), 0))
            old = self._read(
                select(row.observed_at).where(own, row.observed_at < until).order_by(row.observed_at)
            )
            # The last of them shows that the SLO is older than its window.
            doomed = [record.observed_at for record in old[:-1]]
            if doomed and not self.dry_run:
                with self.store.write() as connection:
                    advance_horizon(connection, cutoff, OBSERVATIONS)
            deleted += self._delete(row.observed_at, doomed, own)
        return deleted

    def incidents(self, cutoff: datetime) -> int:
        row, holder, message = incidents.c, incidents.alias("holder").c, outbox.c
        is_unsent = message.state == DeliveryState.PENDING.value
        over = select(row.id).where(
            row.resolved_at < cutoff,
            row.open_root.is_(None),
            ~exists().where(holder.id == row.merged_into, holder.open_root.is_not(None)),
            ~exists().where(message.incident_id == row.id, is_unsent),
            # SQLite would give the newest number out again, and pagers still know it.
            row.id < select(func.max(holder.id)).scalar_subquery(),
        )
        doomed = [record.id for record in self._read(over)]
        for ids in self._batches(doomed):
            self._write(
                delete(outbox).where(message.incident_id.in_(ids)),
                delete(incident_entries).where(incident_entries.c.incident_id.in_(ids)),
                delete(repairs).where(repairs.c.incident_id.in_(ids)),
                delete(incidents).where(row.id.in_(ids)),
            )
        digests = select(message.id).where(
            message.incident_id.is_(None), message.created_at < cutoff, ~is_unsent
        )
        self._delete(message.id, [record.id for record in self._read(digests)])
        return len(doomed)

    def _delete(self, column: Any, values: Sequence[object], *within: ColumnElement[bool]) -> int:
        for batch in self._batches(values):
            self._write(delete(column.table).where(column.in_(batch), *within))
        return len(values)

    def _batches(self, values: Sequence[object]) -> Iterator[Sequence[object]]:
        for start in range(0, 0 if self.dry_run else len(values), BATCH):
            yield values[start : start + BATCH]
            self.rest()

    def _read(self, query: Select[*tuple[Any, ...]]) -> Sequence[Any]:
        with self.store.read() as connection:
            return connection.execute(query).all()

    def _write(self, *statements: Any) -> None:
        with self.store.write() as connection:
            for statement in statements:
                connection.execute(statement)
