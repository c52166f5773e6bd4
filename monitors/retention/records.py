"""Prunes the records that are not events: check results, observations and resolved incidents."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from sqlalchemy import ColumnElement, Select, delete, exists, func, select, update

from lineage.snapshot import OBSERVATIONS, advance_horizon
from monitors.alerts.outbox import DeliveryState
from monitors.checks.base import CheckStatus
from monitors.checks.results import say_the_same
from monitors.gates.pruning import delete_gates, spent_gates
from sql.schema import check_results, incident_entries, incidents, observations, outbox, slo_definitions
from sql.store import Store

BATCH = 500


@dataclass(frozen=True)
class Pruner:
    store: Store
    # Called between batches.
    rest: Callable[[], object]
    dry_run: bool

    def check_results(self, cutoff: datetime) -> int:
        """Failures and changes of status stay, since a table built long ago may be judged by them."""
        row = check_results.c
        sampled = select(row.id).where(row.evaluated_at < cutoff, row.sample.is_not(None))
        for ids in self._batches([each.id for each in self._read(sampled)]):
            self._write(update(check_results).where(row.id.in_(ids)).values(sample=None))
        deleted = 0
        for (key,) in self._read(select(row.check_key).distinct()):
            own = select(row.id, row.status, row.value, row.failing_rows)
            own = own.where(row.check_key == key, row.evaluated_at < cutoff)
            # The last of them stays, since it may be the check's latest word.
            repeats = [
                later.id
                for earlier, later in pairwise(self._read(own.order_by(row.evaluated_at, row.id))[:-1])
                if say_the_same(earlier, later) and later.status != CheckStatus.FAIL
            ]
            deleted += self._delete(row.id, repeats)
        return deleted + self._gates(cutoff)

    def _gates(self, cutoff: datetime) -> int:
        doomed = [each.id for each in self._read(spent_gates(cutoff))]
        for ids in self._batches(doomed):
            with self.store.write() as connection:
                delete_gates(connection, ids)
        return len(doomed)

    def observations(self, cutoff: datetime) -> int:
        """Each SLO keeps a window more, so that it can be judged at any instant after the cutoff."""
        row, defined = observations.c, slo_definitions.c
        longest = select(defined.dataset, defined.indicator, func.max(defined.window_us))
        windows = {
            (a, b): us for a, b, us in self._read(longest.group_by(defined.dataset, defined.indicator))
        }
        deleted = 0
        for dataset, indicator in self._read(select(row.dataset, row.indicator).distinct()):
            own = (row.dataset == dataset) & (row.indicator == indicator)
            until = cutoff - timedelta(microseconds=windows.get((dataset, indicator), 0))
            old = self._read(
                select(row.observed_at).where(own, row.observed_at < until).order_by(row.observed_at)
            )
            # The last of them shows that the SLO is older than its window.
            doomed = [each.observed_at for each in old[:-1]]
            if doomed and not self.dry_run:
                with self.store.write() as connection:
                    advance_horizon(connection, cutoff, OBSERVATIONS)
            deleted += self._delete(row.observed_at, doomed, own)
        return deleted

    def incidents(self, cutoff: datetime) -> int:
        row, holder, message = incidents.c, incidents.alias("holder").c, outbox.c
        is_untold = message.state == DeliveryState.PENDING.value
        over = select(row.id).where(
            row.resolved_at < cutoff,
            row.open_root.is_(None),
            ~exists().where(holder.id == row.merged_into, holder.open_root.is_not(None)),
            ~exists().where(message.incident_id == row.id, is_untold),
            # SQLite would give the newest number out again, and pagers still know it.
            row.id < select(func.max(holder.id)).scalar_subquery(),
        )
        doomed = [each.id for each in self._read(over)]
        for ids in self._batches(doomed):
            self._write(
                delete(outbox).where(message.incident_id.in_(ids)),
                delete(incident_entries).where(incident_entries.c.incident_id.in_(ids)),
                delete(incidents).where(row.id.in_(ids)),
            )
        digests = select(message.id).where(
            message.incident_id.is_(None), message.created_at < cutoff, ~is_untold
        )
        self._delete(message.id, [each.id for each in self._read(digests)])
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
