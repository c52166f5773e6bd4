"""Masks what was stored before its column was classified, so that views and backups lose it too."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, select, update

from lineage.names import key_of
from monitors.checks.base import CheckStatus
from monitors.checks.kinds.volume import Volume
from monitors.checks.masking import MASK, masked_error, masked_row
from monitors.checks.monitor import Monitor
from monitors.config.sampling import SamplePolicies
from monitors.config.sections import Config
from monitors.config.wiring import monitors_of
from monitors.gates.answers import WHOLE_GATE, GateResult
from monitors.gates.history import read_gate
from monitors.gates.request import LINEAGE
from monitors.warehouses.engine import UNREACHABLE
from sql.bodies import to_json
from sql.schema import check_memories, check_results
from sql.schema.gates import gate_results, gate_runs, quarantined_rows
from sql.store import Store
from sql.upserts import insert_new

ROWS_PER_WRITE = 500
HIDDEN = f"What it measured is {MASK}, because a column has been classified since."
# The types of check whose value is the data itself, and those that only quote it in their message.
VALUED = ("min", "max", "metric", "query", "volume")
COMPARING = ("consistency", "reconciliation", "days_ago")
TIMED = ("freshness", "age")

# Among the checks' memories: the columns that the store has been scrubbed of.
_KEY = key_of("masked columns")
_IS_MARKER = check_memories.c.check_key == _KEY


def scrub_if_due(store: Store, config: Config, policies: SamplePolicies) -> None:
    """Reads the stored rows only when a column has been classified since the last time."""
    columns = {
        f"{source.table}:{name.lower()}" for source in policies.sources for name in source.masked_columns
    }
    with store.read() as connection:
        done = set(json.loads(connection.scalar(select(check_memories.c.body).where(_IS_MARKER)) or "[]"))
    if columns == done:
        return
    if columns - done:
        _Scrubber(store, config, policies).scrub()
    with store.write() as connection:
        connection.execute(delete(check_memories).where(_IS_MARKER))
        insert_new(connection, check_memories, [{"check_key": _KEY, "body": json.dumps(sorted(columns))}])


@dataclass(frozen=True)
class _Treatment:
    """What becomes of one check's results."""

    masked: frozenset[str]
    # The statuses under which its message may quote a masked value.
    quoting: tuple[CheckStatus, ...]
    hides_value: bool
    # The words that may stay in an error, or None if all may.
    known: str | None

    def message(self, status: str, message: str) -> str:
        if status == CheckStatus.ERROR:
            return (
                message if self.known is None or UNREACHABLE in message else masked_error(message, self.known)
            )
        is_quoting = status in self.quoting and MASK not in message
        return HIDDEN if is_quoting else message

    def sample(self, rows: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        return rows and [masked_row(row, self.masked) for row in rows]


class _Scrubber:
    def __init__(self, store: Store, config: Config, policies: SamplePolicies) -> None:
        self._store, self._config, self._policies = store, config, policies
        self._monitors: dict[tuple[str, str], Monitor] = {(m.table, m.name): m for m in monitors_of(config)}
        self._reading_masked = {monitor.table for monitor in self._monitors.values() if monitor.masked}
        self._treatments: dict[tuple[str, str, str], _Treatment] = {}

    def scrub(self) -> None:
        for connection, row in self._rows(check_results):
            treatment = self._treatment(row.dataset, row.check_name, row.check_type)
            sample = treatment.sample(json.loads(row.sample or "null"))
            changes: dict[str, Any] = dict.fromkeys(("value", "low", "high") if treatment.hides_value else ())
            changes["message"] = treatment.message(row.status, row.message)
            changes["sample"] = to_json(sample) if sample else None
            _change(connection, check_results, row, changes)
        for connection, row in self._rows(quarantined_rows):
            body = masked_row(json.loads(row.body), self._policies.masked_in(row.dataset))
            _change(connection, quarantined_rows, row, {"body": json.dumps(body)})
        for connection, row in self._rows(gate_runs, through=gate_results):
            gate = read_gate(row.body)
            results = [self._gate_result(result) for result in gate.results]
            if gate.finished_at and results != gate.results:
                _change(
                    connection, gate_runs, row, {"body": to_json(gate.finished(results, gate.finished_at))}
                )

    def _gate_result(self, result: GateResult) -> GateResult:
        treatment = self._treatment(result.dataset, result.check, result.type)
        return replace(
            result,
            message=treatment.message(result.status, result.message),
            value=None if treatment.hides_value else result.value,
            sample=treatment.sample(result.sample),
        )

    def _treatment(self, table: str, name: str, kind: str) -> _Treatment:
        if (table, name, kind) not in self._treatments:
            monitor, masked = self._monitors.get((table, name)), self._policies.masked_in(table)
            names_segments = False
            if monitor and monitor.check.type == kind and monitor.warehouse in self._config.warehouses:
                dialect = self._config.warehouses[monitor.warehouse].engine.dialect
                masked, quotes = monitor.masked, monitor.quotes_masked(dialect)
                names_segments = (
                    isinstance(check := monitor.check, Volume) and (check.by or "").lower() in masked
                )
                known = f"{table} {monitor.check.own_text}" if monitor.reads_masked else None
            else:
                # Nothing says any more what it read.
                quotes = bool(masked) and kind in (*VALUED, *COMPARING, "categories")
                known = " ".join([table, *masked]) if masked and kind not in (WHOLE_GATE, LINEAGE) else None
            quoting = (CheckStatus.WARN, CheckStatus.FAIL) * (quotes or names_segments)
            passing = (CheckStatus.PASS,) * (quotes and kind in (*VALUED, *COMPARING, *TIMED))
            self._treatments[table, name, kind] = _Treatment(
                masked, (*quoting, *passing), quotes and kind in VALUED, known
            )
        return self._treatments[table, name, kind]

    def _rows(self, table: Table, through: Table | None = None) -> Iterator[tuple[Connection, Any]]:
        """Those of tables with masked columns, in short transactions so that ingest is not held up."""
        named = (table if through is None else through).c
        with self._store.read() as connection:
            names = connection.scalars(select(named.dataset).distinct()).all()
            concerned = [
                name for name in names if name in self._reading_masked or self._policies.masked_in(name)
            ]
            is_concerned: ColumnElement[bool] = named.dataset.in_(concerned)
            if through is not None:
                # A try that was replaced has no results left.
                own_gates = select(named.gate_id).where(is_concerned)
                is_concerned = table.c.id.in_(own_gates) | table.c.dataset.in_(concerned)
            ids = connection.scalars(select(table.c.id).where(is_concerned)).all()
        for start in range(0, len(ids), ROWS_PER_WRITE):
            with self._store.write() as connection:
                batch = select(table).where(table.c.id.in_(ids[start : start + ROWS_PER_WRITE]))
                for row in connection.execute(batch).all():
                    yield connection, row


def _change(connection: Connection, table: Table, row: Any, values: dict[str, Any]) -> None:
    if any(getattr(row, name) != value for name, value in values.items()):
        connection.execute(update(table).where(table.c.id == row.id).values(values))
