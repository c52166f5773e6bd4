"""A gate's rows among the check results: which of them still fail, and which earlier failures they end.

A gate opens no incident. It leaves a `GateChange`, and the next sweep takes that up.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, exists, func, insert, select, true, update

from lineage.names import Name, key_of
from lineage.status.faults import Subject
from monitors.checks.base import CheckStatus
from monitors.checks.masking import is_masked
from monitors.checks.results import masks_in_force
from monitors.gates.anomalies import anomaly_in, earlier_counts
from monitors.gates.answers import FAILING, WHOLE_GATE, Gate, GateResult
from monitors.gates.checks import Measured, slice_of
from monitors.gates.quarantine import replace_copies
from monitors.gates.queue import Claim, find_gate
from monitors.gates.request import HAS_ROWS, LINEAGE, GateRequest, GateTarget, Mode
from sql.columns import to_json
from sql.schema import check_results
from sql.schema.gates import gate_runs

_result, _run = check_results.c, gate_runs.c
_ALERTING = _result.alerting == true()


@dataclass(frozen=True)
class GateChange:
    """What an incident needs to know of a finished gate. The sweep's config may not be the gate's."""

    gate_id: str
    run_id: str | None
    finished_at: datetime
    # Gates of one group share an incident: those of a DAG run, or those on one table that name no run.
    group: int
    cleared_groups: list[int]
    # The datasets of its tables.
    names: dict[str, Name]
    # By check name, the keys under which its results also count for the published tables.
    published: dict[str, list[int]]
    owner: str | None
    runbook: str | None


def lock_gates(connection: Connection) -> None:
    """The mapped tasks of one run finish together, and must see each other's results and incident."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(key_of("gates"))))


def pending_changes(connection: Connection) -> list[GateChange]:
    bodies = connection.scalars(select(_run.change).where(_run.change.is_not(None)))
    changes = (msgspec.json.decode(body, type=GateChange) for body in bodies if body)
    return sorted(changes, key=lambda change: change.finished_at)


def forget_changes(connection: Connection, changes: Sequence[GateChange]) -> None:
    if changes:
        forget = update(gate_runs).where(_run.id == bindparam("gate")).values(change=None)
        connection.execute(forget, [{"gate": change.gate_id} for change in changes])


def failing_groups(connection: Connection) -> set[int]:
    return set(connection.scalars(select(_result.group_key).where(_ALERTING)))


def failing_results(connection: Connection, group: int) -> list[tuple[Gate, GateResult]]:
    """Failures before errors."""
    query = select(_result.gate_id, _result.dataset, _result.check_name).where(
        _result.group_key == group, _ALERTING
    )
    rows = connection.execute(query.order_by(_result.evaluated_at.desc(), _result.id)).all()
    gates = (find_gate(connection, gate_id) for gate_id in {row.gate_id for row in rows})
    results = {
        (gate.id, result.dataset, result.check): (gate, result) for gate in gates for result in gate.results
    }
    latest: dict[tuple[object, ...], tuple[Gate, GateResult]] = {}
    for gate, result in filter(
        None, (results.get((row.gate_id, row.dataset, row.check_name)) for row in rows)
    ):
        task = gate.run and gate.run.task_id
        latest.setdefault((result.dataset, result.check, gate.table, gate.scope, task), (gate, result))
    return sorted(latest.values(), key=lambda pair: (pair[1].status is not CheckStatus.FAIL, pair[1].check))


def set_dismissed(connection: Connection, group: Subject, *, dismissed: bool) -> None:
    """Once their incident has been resolved, a later pass on any slice ends the group's failures."""
    failing = update(check_results).where(_result.group_key == int(group.key), _ALERTING)
    connection.execute(failing.values(dismissed=dismissed))


class Recorder:
    """Stores a finished gate with its results and its quarantined rows, in one transaction."""

    def __init__(self, connection: Connection, claim: Claim, target: GateTarget, now: datetime) -> None:
        self._connection, self._target, self._now = connection, target, now
        self._gate, self._request, self._task = claim.gate, claim.request, claim.request.run
        request, task = self._request, self._task
        # The same for gates that look at the same rows.
        self._scope = key_of(
            request.table or "", request.scope or "", to_json(sorted(request.parameters.items()))
        )
        self._group = (
            key_of(task.namespace, task.dag_id, task.run_id)
            if task
            else key_of(target.contract_id or claim.gate.dataset, request.table or "")
        )
        self._replaced_gates = {claim.gate.id}
        # A retry replaces these whole, even where it does not run all of their checks.
        self._earlier_tries: set[str] = set()
        self._cleared_groups: set[int] = set()

    def record(self, measured: list[Measured]) -> Gate:
        connection, target = self._connection, self._target
        lock_gates(connection)
        masks = masks_in_force(connection)
        stored = [(self._store(measurement.under(masks)), measurement.is_shown) for measurement in measured]
        gate = self._gate.finished([result for result, is_shown in stored if is_shown], self._now)
        if all(result.type != WHOLE_GATE for result in gate.results):
            self._clear_what_cannot_pass()
        published: dict[str, list[int]] = {}
        for monitor in (measurement.published.monitor for measurement in measured if measurement.published):
            published.setdefault(monitor.name, []).append(monitor.key)
        change = GateChange(
            gate_id=gate.id,
            run_id=gate.run.run_id if gate.run else None,
            finished_at=self._now,
            group=self._group,
            cleared_groups=sorted(self._cleared_groups - {self._group}),
            names={guarded.table: guarded.name for guarded in target.tables},
            published=published,
            owner=target.owner,
            runbook=target.runbook,
        )
        connection.execute(
            update(gate_runs).where(_run.id == gate.id).values(body=to_json(gate), change=to_json(change))
        )
        is_spent = _run.id.in_(self._replaced_gates) & ~exists().where(_result.gate_id == _run.id)
        replaced = update(gate_runs).where(is_spent | _run.id.in_(self._earlier_tries))
        connection.execute(replaced.values(superseded=True))
        return gate

    def _series(self, dataset: str, check: str) -> int:
        """The same for one check from one run of a task to the next. No monitor has this key."""
        task, request = self._task, self._request
        who = (task.namespace, task.dag_id, task.task_id) if task else ("staging" if request.table else "",)
        # A slice that passes says nothing of the whole table, and has counts of another size.
        slicing = (*request.partition, "interval" if request.interval else "")
        places = sorted(
            {monitor.warehouse_label for monitor in self._target.monitors if monitor.table == dataset}
        )
        return key_of(*who, (self._gate.contract or "").partition("@")[0], *places, dataset, check, *slicing)

    def _store(self, measured: Measured) -> GateResult:
        connection, result, gate, task = self._connection, measured.result, self._gate, self._task
        origin: dict[str, Any] = {
            "gate_id": gate.id,
            "contract": self._target.contract_id,
            "dataset": result.dataset,
            "check_name": result.check,
        }
        row: dict[str, Any] = origin | {
            "check_key": self._series(result.dataset, result.check),
            "check_type": result.type,
            "status": result.status.value,
            # The gate's body has the message, value and sample, where a staging table's masks apply too.
            "message": "",
            "failing_rows": result.failing_rows,
            "evaluated_at": gate.submitted_at,
            "group_key": self._group,
            "scope_key": self._scope,
            "dag_key": task and task.dag.key,
            "map_index": task.map_index if task else -1,
            "try_number": task.try_number if task else 1,
            "period": self._request.logical_date or self._request.data_interval_start,
            "dismissed": False,
        }
        earlier = self._earlier_try(row)
        if earlier and (earlier.try_number, earlier.evaluated_at) > (row["try_number"], gate.submitted_at):
            return replace(result, quarantined=0)
        row["alerting"] = result.status in FAILING and (
            self._request.alert or bool(earlier and earlier.alerting)
        )
        anomaly = None
        if result.failing_rows is not None:
            counts = earlier_counts(
                connection, row["check_key"], gate.submitted_at, [earlier.id] if earlier else []
            )
            anomaly = anomaly_in(result.dataset, result.check, result.failing_rows, counts, self._now)
        row["anomaly"] = anomaly and to_json(replace(anomaly, contract=origin["contract"], gate_id=gate.id))
        if earlier:
            self._replaced_gates.add(earlier.gate_id)
            self._note_if_earlier_try(earlier)
        write = update(check_results).where(_result.id == earlier.id) if earlier else insert(check_results)
        result_id = connection.scalars(write.values(row).returning(_result.id)).one()
        if measured.rows is not None:
            key = self._identifying_columns(measured)
            replace_copies(connection, result_id, measured.rows, origin | {"quarantined_at": self._now}, key)
        if result.status in (CheckStatus.PASS, CheckStatus.WARN):
            self._clear_earlier_runs(row)
        return replace(result, anomaly=anomaly.message if anomaly else None)

    def _identifying_columns(self, measured: Measured) -> list[str]:
        """The primary key and the checked column. A masked key tells no rows apart."""
        key, column = self._target.primary_keys.get(measured.result.dataset, []), measured.result.column
        masked = measured.monitor.masked if measured.monitor else ()
        is_usable = key and not any(is_masked(name, masked) for name in key)
        return [*key, *filter(None, [column])] if is_usable else []

    def _note_if_earlier_try(self, row: Any) -> None:
        task = self._task
        is_same_task = task and (row.group_key, row.map_index) == (self._group, task.map_index)
        if task and is_same_task and row.try_number < task.try_number:
            self._earlier_tries.add(row.gate_id)

    def _earlier_try(self, row: dict[str, Any]) -> Any:
        """One task may gate several partitions, and a retry may name its staging table anew."""
        if self._task is None:
            return None
        query = select(check_results).where(
            _result.group_key == self._group, _result.check_key == row["check_key"]
        )
        tries = self._connection.execute(query.order_by(_result.id)).all()
        same = [other for other in tries if other.scope_key == self._scope]
        renamed = [
            other
            for other in tries
            if other.map_index == row["map_index"] and other.try_number != row["try_number"]
        ]
        return next(iter(same or (renamed if len(renamed) == 1 else ())), None)

    def _clear_earlier_runs(self, row: dict[str, Any]) -> None:
        conditions = [
            _result.check_key == row["check_key"],
            _ALERTING,
            _result.evaluated_at <= row["evaluated_at"],
        ]
        if self._task:
            conditions.append(_result.group_key != self._group)
            if row["map_index"] >= 0 and self._is_mapped_over_scopes(row["check_key"]):
                conditions.append(
                    (_result.map_index == row["map_index"]) | (_result.scope_key == self._scope)
                )
        else:
            # Nothing says that one call follows from another, so only the same question is an answer.
            conditions.append(_result.scope_key == self._scope)
        if row["period"]:
            # A backfill that passes does not fix a later day.
            conditions.append(_result.period.is_(None) | (_result.period <= row["period"]))
        query = select(check_results, _run.request).join(gate_runs, _run.id == _result.gate_id)
        for earlier in self._connection.execute(query.where(*conditions)).all():
            if earlier.dismissed or not self._is_left_behind(earlier):
                self._clear(earlier)

    def _is_left_behind(self, earlier: Any) -> bool:
        """A pass on today's partition neither repairs yesterday's, nor publishes it."""
        on_table = (monitor for monitor in self._target.monitors if monitor.table == earlier.dataset)
        check = next((monitor.check for monitor in on_table if monitor.name == earlier.check_name), None)
        request = GateRequest.model_validate_json(earlier.request)
        is_of_slice = check.takes_scope if check else earlier.check_name == HAS_ROWS
        is_affected = request.mode is Mode.FAIL or (is_of_slice and earlier.status == CheckStatus.FAIL)
        return is_affected and slice_of(request, check) != slice_of(self._request, check)

    def _is_mapped_over_scopes(self, series: int) -> bool:
        """Indexes that stand for checks shift when a contract gains one, and then tell nothing."""
        groups = select(_result.group_key).where(_result.check_key == series).group_by(_result.group_key)
        return self._connection.scalar(groups.having(func.count() > 1).limit(1)) is not None

    def _clear_what_cannot_pass(self) -> None:
        """No later run reports on a check that was removed, or on an earlier failure to run at all."""
        task, known = self._task, {monitor.name for monitor in self._target.monitors}
        # A draft's checks say nothing of those in force.
        tables = (
            []
            if self._request.contract_text or not known
            else [guarded.table for guarded in self._target.tables]
        )
        earlier = select(check_results).where(
            _ALERTING,
            _result.dag_key == (task.dag.key if task else None),
            _result.evaluated_at < self._gate.submitted_at,
        )
        for row in self._connection.execute(earlier).all():
            is_sibling = task and row.group_key == self._group and row.map_index != task.map_index
            is_removed = row.dataset in tables and row.check_name not in (*known, LINEAGE, HAS_ROWS)
            is_over = not is_sibling if row.check_name == WHOLE_GATE else is_removed
            if is_over and row.check_key == self._series(row.dataset, row.check_name):
                self._clear(row)
                self._note_if_earlier_try(row)

    def _clear(self, row: Any) -> None:
        self._connection.execute(update(check_results).where(_result.id == row.id).values(alerting=False))
        self._cleared_groups.add(row.group_key)
