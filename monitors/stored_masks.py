"""Masks in stored rows the values of columns that have been classified since.

The rows themselves are rewritten, so that views and backups lose it too.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, select, update

from lineage.names import key_of, name_parts
from lineage.producers.event import prose
from lineage.status.faults import CauseKind
from monitors.alerts.messages import LONGEST_DETAIL, detail_of
from monitors.anomaly.volume import Volume
from monitors.checks.base import CheckStatus, Unmeasured
from monitors.checks.masking import HIDDEN, MASK, masked_error, masked_row
from monitors.checks.monitor import Monitor
from monitors.checks.results import put_in_force
from monitors.config.sample_policies import SamplePolicies
from monitors.config.sections import Config
from monitors.config.settings import monitors_of
from monitors.contracts.catalog import Catalog
from monitors.gates.answers import WHOLE_GATE, GateResult
from monitors.gates.queue import read_gate
from monitors.gates.request import LINEAGE
from sql.columns import to_json
from sql.schema import check_memories, check_results, incident_entries, incidents, observations, outbox
from sql.schema.gates import gate_runs, quarantined_rows
from sql.store import Store
from sql.upserts import insert_new

ROWS_PER_WRITE = 500
# The types of check whose value is the data itself, or gives it away.
VALUED = ("min", "max", "metric", "query", "volume", "consistency", "reconciliation", "days_ago")
TIMED = ("freshness", "age")

# Among the checks' memories: the columns that the store has been scrubbed of.
_KEY = key_of("masked columns")
_IS_MARKER = check_memories.c.check_key == _KEY


def mask_stored_rows(store: Store, config: Config, catalog: Catalog) -> None:
    """This cannot be undone, so it leaves out what is masked only while a contract cannot be read."""
    certain = replace(catalog, policies=SamplePolicies(catalog.policies.sources))
    scrub_if_due(store, certain.applied_to(config), certain.policies)


def scrub_if_due(store: Store, config: Config, policies: SamplePolicies) -> None:
    """Reads the stored rows only when a column has been classified since the last time."""
    columns, done = _masked_columns(store, policies)
    if columns == done:
        return
    masks = {source.table: sorted(policies.masked_in(source.table)) for source in policies.sources}
    # First, so that a result which is stored during the scrub is masked as it is stored.
    with store.write() as connection:
        put_in_force(connection, {table: names for table, names in masks.items() if names})
    if columns - done:
        Scrubber(store, config, policies).scrub()
    with store.write() as connection:
        connection.execute(delete(check_memories).where(_IS_MARKER))
        insert_new(connection, check_memories, [{"check_key": _KEY, "body": json.dumps(sorted(columns))}])


def pending_scrubber(store: Store, config: Config, policies: SamplePolicies) -> "Scrubber | None":
    """None if the stored rows are masked already."""
    columns, done = _masked_columns(store, policies)
    return Scrubber(store, config, policies) if columns - done else None


def _masked_columns(store: Store, policies: SamplePolicies) -> tuple[set[str], set[str]]:
    """Those that are classified now, and those that the store has been scrubbed of."""
    columns = {
        f"{source.table}:{name.lower()}" for source in policies.sources for name in source.masked_columns
    }
    with store.read() as connection:
        done = set(json.loads(connection.scalar(select(check_memories.c.body).where(_IS_MARKER)) or "[]"))
    return columns, done


@dataclass(frozen=True)
class Treatment:
    """What becomes of one check's results."""

    masked: frozenset[str]
    # The statuses under which its message may quote a masked value.
    quoting: tuple[CheckStatus, ...]
    hides_value: bool
    # The words that may stay in an error, or None if all may.
    known: str | None

    def message(self, status: str, message: str) -> str:
        if status == CheckStatus.ERROR:
            return message if self.known is None else masked_error(message, self.known)
        is_quoting = status in self.quoting and MASK not in message
        return HIDDEN if is_quoting else message

    def sample(self, rows: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        return rows and [masked_row(row, self.masked) for row in rows]


class Scrubber:
    def __init__(self, store: Store, config: Config, policies: SamplePolicies) -> None:
        self._store, self._config, self._policies = store, config, policies
        self._monitors: dict[tuple[str, str], Monitor] = {
            (monitor.table, monitor.name): monitor for monitor in monitors_of(config)
        }
        self._reading_masked = {monitor.table for monitor in self._monitors.values() if monitor.masked}
        self._treatments: dict[tuple[str, str, str, str | None], Treatment] = {}
        # The last parts of the tables whose messages have changed, and the keys of messages by their fate.
        self._quoted: set[str] = set()
        self._harmless: set[int] = set()
        self._hidden: set[int] = set()
        # The keys of as much of each hidden message as a title quotes.
        self._hidden_details: set[int] = set()

    def scrub(self) -> None:
        for connection, row in self._rows(check_results, {}):
            treatment = self.treatment(row.dataset, row.check_name, row.check_type)
            sample = treatment.sample(json.loads(row.sample or "null"))
            changes: dict[str, Any] = dict.fromkeys(("value", "low", "high") if treatment.hides_value else ())
            changes["message"] = (
                row.message
                if row.unmeasured == Unmeasured.UNREACHABLE
                else treatment.message(row.status, row.message)
            )
            self._note(row.message, changes["message"], row.dataset)
            changes["sample"] = to_json(sample) if sample else None
            _change(connection, check_results, row, changes)
        staged = self._staged_gates()
        for connection, row in self._rows(quarantined_rows, staged):
            masked = self._masked_in(row.dataset, staged.get(row.gate_id))
            body = masked_row(json.loads(row.body), masked)
            _change(connection, quarantined_rows, row, {"body": json.dumps(body)})
        for connection, row in self._rows(gate_runs, staged, through=check_results):
            gate = read_gate(row.body)
            results = [self.gate_result(result, gate.table) for result in gate.results]
            if gate.finished_at and results != gate.results:
                _change(
                    connection, gate_runs, row, {"body": to_json(gate.finished(results, gate.finished_at))}
                )
        if self._quoted:
            self._scrub_copies()

    def _note(self, before: str, after: str, *tables: str | None) -> None:
        if before == after:
            self._harmless.add(key_of(before))
        else:
            self._hidden.add(key_of(prose(before, 1000) or ""))
            self._hidden_details.add(key_of(_as_in_title(before)))
            self._quoted.update(name_parts(table)[-1] for table in tables if table)

    def _may_quote(self, table: str, message: str) -> bool:
        return name_parts(table)[-1] in self._quoted and key_of(message) not in self._harmless

    def _scrub_copies(self) -> None:
        """Incidents, their timelines, alerts and SLO observations repeat the messages of results."""
        for column in (incidents.c.body, outbox.c.payload):
            table = column.table
            with self._store.read() as connection:
                rows = connection.execute(select(table.c.id, column))
                ids = [row_id for row_id, text in rows if self._hide_causes(json.loads(text))]
            for connection, row in self._batches(table, ids):
                if self._hide_causes(document := json.loads(getattr(row, column.name))):
                    _change(connection, table, row, {column.name: to_json(document)})
        with self._store.read() as connection:
            notes = connection.execute(select(incident_entries.c.id, incident_entries.c.note))
            ids = [row_id for row_id, note in notes if note and self._hide_details(note) != note]
        for connection, row in self._batches(incident_entries, ids):
            _change(connection, incident_entries, row, {"note": self._hide_details(row.note)})
        observed = observations.c
        with self._store.read() as connection:
            query = select(observed.dataset, observed.indicator, observed.observed_at, observed.detail)
            quoting = [
                row
                for row in connection.execute(query.where(observed.indicator != "lineage"))
                if row.detail and key_of(row.detail) in self._hidden
            ]
        for start in range(0, len(quoting), ROWS_PER_WRITE):
            with self._store.write() as connection:
                for dataset, indicator, at, _ in quoting[start : start + ROWS_PER_WRITE]:
                    found = update(observations).filter_by(
                        dataset=dataset, indicator=indicator, observed_at=at
                    )
                    connection.execute(found.values(value=None, detail=HIDDEN))

    def _hide_causes(self, node: Any) -> list[str]:
        """Changes a document in place, and returns the messages that it took out."""
        if isinstance(node, list):
            return [message for inner in node for message in self._hide_causes(inner)]
        if not isinstance(node, dict):
            return []
        hidden = self._hide_causes(list(node.values()))
        is_cause = node.get("kind") == CauseKind.CHECK_FAILED and node.get("dataset") and node.get("message")
        if is_cause and self._may_quote(node["dataset"]["name"], node["message"]):
            hidden.append(node["message"])
            self._hidden_details.add(key_of(_as_in_title(node["message"])))
            node["message"] = HIDDEN
        for key in ("title", "announced"):
            for message in hidden if node.get(key) else ():
                node[key] = node[key].replace(_as_in_title(message), HIDDEN.rstrip("."))
        return hidden

    def _hide_details(self, note: str) -> str:
        """A timeline has past titles, with a message in brackets, and the lines `check: message`."""
        for start in reversed([opening.end() for opening in re.finditer(r"\(|: ", note)]):
            line = note[start:].partition("\n")[0]
            brackets = [place for place, letter in enumerate(line[: LONGEST_DETAIL + 1]) if letter == ")"]
            for end in (*brackets, len(line)):
                if key_of(_as_in_title(line[:end])) in self._hidden_details:
                    note = note[:start] + HIDDEN.rstrip(".") + note[start + end :]
                    break
        return note

    def _staged_gates(self) -> dict[str, str]:
        """By gate id, the staging tables that have masked columns of their own."""
        with self._store.read() as connection:
            gates = (read_gate(body) for body in connection.scalars(select(gate_runs.c.body)))
            return {gate.id: gate.table for gate in gates if gate.table and self._masked_in(gate.table)}

    def _masked_in(self, *tables: str | None) -> frozenset[str]:
        return frozenset(name for table in tables if table for name in self._policies.masked_in(table))

    def gate_result(self, result: GateResult, staging: str | None) -> GateResult:
        treatment = self.treatment(result.dataset, result.check, result.type, staging)
        message = treatment.message(result.status, result.message)
        self._note(result.message, message, result.dataset, staging)
        return replace(
            result,
            message=message,
            value=None if treatment.hides_value else result.value,
            sample=treatment.sample(result.sample),
        )

    def treatment(self, table: str, name: str, kind: str, staging: str | None = None) -> Treatment:
        if (table, name, kind, staging) not in self._treatments:
            monitor, masked = self._monitors.get((table, name)), self._masked_in(table, staging)
            names_segments = False
            if (
                monitor
                and monitor.check.type == kind
                and monitor.warehouse
                and monitor.warehouse in self._config.warehouses
            ):
                dialect = self._config.warehouses[monitor.warehouse].engine.dialect
                masked |= monitor.masked
                quotes = replace(monitor, masked=masked).quotes_masked(dialect)
                names_segments = (
                    isinstance(check := monitor.check, Volume) and (check.by or "").lower() in masked
                )
                known = f"{table} {monitor.check.own_text}" if masked else None
            else:
                # Nothing says any more what it read.
                quotes = bool(masked) and kind in (*VALUED, "categories")
                known = " ".join([table, *masked]) if masked and kind not in (WHOLE_GATE, LINEAGE) else None
            quoting = (CheckStatus.WARN, CheckStatus.FAIL) * (quotes or names_segments)
            passing = (CheckStatus.PASS,) * (quotes and kind in (*VALUED, *TIMED))
            self._treatments[table, name, kind, staging] = Treatment(
                masked, (*quoting, *passing), quotes and kind in (*VALUED, *TIMED), known
            )
        return self._treatments[table, name, kind, staging]

    def _rows(
        self, table: Table, staged: Collection[str], through: Table | None = None
    ) -> Iterator[tuple[Connection, Any]]:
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
            if staged:
                gate_id = table.c.gate_id if through is None else table.c.id
                rows = connection.execute(select(table.c.id, gate_id.label("gate")))
                ids = sorted({*ids, *(row.id for row in rows if row.gate in staged)})
        return self._batches(table, ids)

    def _batches(self, table: Table, ids: Sequence[Any]) -> Iterator[tuple[Connection, Any]]:
        for start in range(0, len(ids), ROWS_PER_WRITE):
            with self._store.write() as connection:
                batch = select(table).where(table.c.id.in_(ids[start : start + ROWS_PER_WRITE]))
                for row in connection.execute(batch).all():
                    yield connection, row


def _as_in_title(message: str) -> str:
    return " ".join(detail_of(message).split())


def _change(connection: Connection, table: Table, row: Any, values: dict[str, Any]) -> None:
    if any(getattr(row, name) != value for name, value in values.items()):
        connection.execute(update(table).where(table.c.id == row.id).values(values))
