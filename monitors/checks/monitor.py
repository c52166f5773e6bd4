"""A monitor is one check bound to one table. Its memory is what it carries from one run to the next."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select

from lineage.graph.lookup import find_dataset
from lineage.graph.overrides import accepted_intervals, accepted_until
from lineage.names import Name, key_of, name_parts
from lineage.snapshot import Snapshot
from lineage.timestamps import EARLIEST
from monitors.checks.base import Check, CheckStatus
from monitors.checks.masking import returns_masked
from monitors.checks.open_buckets import Backlog, Outstanding, backlog_of
from monitors.checks.periods import Period
from monitors.checks.templates import ALIAS
from sql.errors import InputError, NotFoundError
from sql.schema import check_memories, check_results
from sql.upserts import insert_new

# The settings that do not change what a check measures.
NOT_MEASURING = ("every", "severity", "after_write")

_BODY = select(check_memories.c.body).where(check_memories.c.check_key == bindparam("key"))
_result = check_results.c
_LAST_BACKLOG = (
    select(_result.anomaly)
    .where(_result.check_key == bindparam("key"), _result.status != CheckStatus.ERROR.value)
    .order_by(_result.evaluated_at.desc(), _result.id.desc())
    .limit(1)
)


@dataclass(frozen=True, eq=False)
class Monitor:
    # None if the check reads what events report.
    warehouse: str | None
    table: str
    dataset: Name
    name: str
    check: Check
    time_column: str | None
    timezone: str
    every: timedelta
    # Also runs when an event reports a write.
    on_write: bool = False
    # A further condition on the rows, such as a gate's partition.
    scope: str | None = None
    # The published table, when `table` is its staging copy.
    stands_for: str | None = None
    # A gate's data interval, in place of the check's own window.
    period: Period | None = None
    samples: bool = True
    # Beside the key, the time column and those that the check reads.
    sample_columns: tuple[str, ...] = ()
    # The columns whose values are never shown, in lower case.
    masked: frozenset[str] = frozenset()
    # The thresholds of its table's SLOs, which a masked value is compared with before it is dropped.
    slo_limits: tuple[float, ...] = ()

    @property
    def warehouse_label(self) -> str:
        """As results and metrics show it."""
        return self.warehouse or ""

    @property
    def key(self) -> int:
        return key_of(self.warehouse_label, self.table, self.name)

    def quotes_masked(self, dialect: str) -> bool:
        if not self.masked:
            return False
        check, column = self.check, getattr(self.check, "column", None)
        named = (self.table, self.stands_for, ALIAS, getattr(check, "against", None))
        tables = {name_parts(table)[-1] for table in named if table}
        return any(
            name and name.lower() in self.masked for name in check.quoted_columns(self.time_column)
        ) or any(
            sql and returns_masked(sql, column, self.masked, dialect, tables) for sql in check.quoted_sql()
        )


def monitors_on(monitors: Sequence[Monitor], dataset: str | None) -> list[Monitor]:
    """The monitors of the one table with this name or suffix, or all of them."""
    if not monitors:
        raise InputError(
            "The config has no checks. Add `checks` to a dataset, `watch` to a warehouse, or check --config."
        )
    if dataset is None:
        return list(monitors)
    wanted = dataset.lower()
    exact = [
        monitor for monitor in monitors if wanted in (monitor.table.lower(), monitor.dataset.name.lower())
    ]
    by_steps = [monitor for monitor in monitors if monitor.dataset.name.lower().endswith(f".{wanted}")]
    found = (
        exact
        or by_steps
        or [monitor for monitor in monitors if monitor.dataset.name.lower().endswith(wanted)]
    )
    tables = sorted({str(monitor.dataset) for monitor in found or monitors})
    if found and (len(tables) == 1 or exact):
        return found
    problem = f"{dataset!r} matches several tables" if found else f"No table with checks is named {dataset!r}"
    raise NotFoundError(f"{problem}. Choose from:" + "".join(f"\n  {table}" for table in tables[:20]))


def located(snapshot: Snapshot, monitor: Monitor) -> Monitor:
    """With its dataset's full name, which without a warehouse only events can give."""
    with suppress(NotFoundError):
        if monitor.warehouse is None:
            return replace(monitor, dataset=find_dataset(snapshot, monitor.table))
    return monitor


@dataclass(frozen=True)
class Memory:
    learned: dict[str, Any] = field(default_factory=dict)
    accepted_at: datetime | None = None
    # The status and the sample of its latest result, for a run that may show that sample again.
    last_status: str | None = None
    last_sample: list[dict[str, Any]] | None = None
    # None for a run that stands alone, and keeps no bucket open.
    outstanding: Outstanding | None = None


def recall(snapshot: Snapshot, monitors: Sequence[Monitor]) -> dict[Monitor, Memory]:
    memories = {}
    for monitor in monitors:
        accepted_at = accepted_until(snapshot, monitor.key)
        learned = learned_by(snapshot.connection, monitor)
        memory = Memory(learned, accepted_at if accepted_at > EARLIEST else None)
        if monitor.check.keeps_buckets_open:
            # From its results, since what it has learned is dropped when the check is edited.
            backlog = backlog_of(snapshot.connection.execute(_LAST_BACKLOG, {"key": monitor.key}).first())
            starts = accepted_intervals(snapshot, monitor.key)
            memory = replace(
                memory, outstanding=Outstanding(backlog or Backlog(), memory.accepted_at, starts)
            )
        memories[monitor] = memory
    return memories


def learned_by(connection: Connection, monitor: Monitor) -> dict[str, Any]:
    return _learned(_stored(connection, monitor), monitor)


def is_redefined(connection: Connection, monitor: Monitor) -> bool:
    """Whether its last result answered another question."""
    return _stored(connection, monitor).get("ran_as") != _definition(monitor)


def save_memory(connection: Connection, monitor: Monitor, learned: dict[str, Any] | None) -> None:
    """With None, what it had learned stays."""
    stored = _stored(connection, monitor)
    body = {
        "ran_as": _definition(monitor),
        "under": _definition(monitor, *NOT_MEASURING),
        "learned": _learned(stored, monitor) if learned is None else learned,
    }
    if body != stored:
        connection.execute(delete(check_memories).where(check_memories.c.check_key == monitor.key))
        insert_new(connection, check_memories, [{"check_key": monitor.key, "body": json.dumps(body)}])


def _stored(connection: Connection, monitor: Monitor) -> dict[str, Any]:
    stored: dict[str, Any] = json.loads(connection.scalar(_BODY, {"key": monitor.key}) or "{}")
    return stored


def _learned(stored: dict[str, Any], monitor: Monitor) -> dict[str, Any]:
    """What was learned under another definition of the check does not hold for this one."""
    return stored["learned"] if stored.get("under") == _definition(monitor, *NOT_MEASURING) else {}


def _definition(monitor: Monitor, *without: str) -> int:
    settings = monitor.check.model_dump(exclude=set(without), exclude_defaults=True)
    return key_of(repr(settings), monitor.time_column or "", monitor.timezone)
