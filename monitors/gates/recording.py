"""Keeps a finished gate: its results, its copies and its alert, in one transaction."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, exists, func, insert, select, update

from lineage.names import key_of
from monitors.checks.base import CheckStatus
from monitors.config.sections import Config
from monitors.gates.alerting import bring_up_to_date
from monitors.gates.anomalies import earlier_counts, judge_count
from monitors.gates.answers import TROUBLES, WHOLE_GATE, Gate, GateResult
from monitors.gates.measuring import Measured
from monitors.gates.quarantine import replace_copies
from monitors.gates.queue import Claim
from monitors.gates.request import HAS_ROWS, LINEAGE, GateRequest, Mode
from monitors.gates.scoping import slice_of
from monitors.gates.subjects import Subject
from monitors.incidents.records import GATE, last_with_root
from sql.bodies import to_json
from sql.schema.gates import gate_results, gate_runs

_result, _run = gate_results.c, gate_runs.c


class Recorder:
    def __init__(self, connection: Connection, claim: Claim, subject: Subject, now: datetime) -> None:
        self._connection, self._subject, self._now = connection, subject, now
        self._gate, self._request, self._task = claim.gate, claim.request, claim.request.run
        request, task = self._request, self._task
        self._scope = key_of(
            request.table or "", request.scope or "", to_json(sorted(request.parameters.items()))
        )
        self._group = (
            key_of(task.namespace, task.dag_id, task.run_id)
            if task
            else key_of(subject.contract_id or self._gate.dataset, request.table or "")
        )
        self._groups, self._replaced = {self._group}, {self._gate.id}

    def record(self, measured: list[Measured], config: Config) -> Gate:
        connection = self._connection
        if connection.dialect.name == "postgresql":
            # The mapped tasks of one run finish together, and must agree on one incident.
            connection.execute(select(func.pg_advisory_xact_lock(key_of("gates"))))
        kept = [(self._keep(each), each.is_shown) for each in measured]
        gate = self._gate.finished([result for result, is_shown in kept if is_shown], self._now)
        if all(each.type != WHOLE_GATE for each in gate.results):
            self._clear_what_cannot_pass()
        connection.execute(update(gate_runs).where(_run.id == gate.id).values(body=to_json(gate)))
        is_spent = _run.id.in_(self._replaced) & ~exists().where(_result.gate_id == _run.id)
        connection.execute(update(gate_runs).where(is_spent).values(superseded=True))
        checks = [each.published.monitor for each in measured if each.published]
        bring_up_to_date(
            connection, config, self._groups, self._group, gate, self._subject, checks, self._now
        )
        return gate

    def _keep(self, measured: Measured) -> GateResult:
        result, gate, task, request = measured.result, self._gate, self._task, self._request
        origin: dict[str, Any] = {
            "gate_id": gate.id,
            "contract": self._subject.contract_id,
            "dataset": result.dataset,
            "check_name": result.check,
        }
        row: dict[str, Any] = origin | {
            "group_key": self._group,
            "series_key": self._series(result.dataset, result.check),
            "scope_key": self._scope,
            "dag_key": task and task.dag.key,
            "map_index": task.map_index if task else -1,
            "try_number": task.try_number if task else 1,
            "submitted_at": gate.submitted_at,
            "period": request.logical_date or request.data_interval_start,
            "status": result.status.value,
            "failing_rows": result.failing_rows,
        }
        earlier = self._earlier_try(row)
        if earlier and (earlier.try_number, earlier.submitted_at) > (row["try_number"], gate.submitted_at):
            return replace(result, quarantined=0)
        row["alerting"] = result.status in TROUBLES and (request.alert or bool(earlier and earlier.alerting))
        anomaly = None
        if result.failing_rows is not None:
            counts = earlier_counts(
                self._connection, row["series_key"], gate.submitted_at, [earlier.id] if earlier else []
            )
            anomaly = judge_count(result.dataset, result.check, result.failing_rows, counts, self._now)
        row["anomaly"] = anomaly and to_json(replace(anomaly, contract=origin["contract"], gate_id=gate.id))
        result_id = self._store(row, earlier)
        if measured.rows is not None:
            replace_copies(self._connection, result_id, measured.rows, origin | {"quarantined_at": self._now})
        if result.status in (CheckStatus.PASS, CheckStatus.WARN):
            self._clear_earlier_runs(row)
        return replace(result, anomaly=anomaly.message if anomaly else None)

    def _series(self, dataset: str, check: str) -> int:
        task, request = self._task, self._request
        who = (task.namespace, task.dag_id, task.task_id) if task else ("staging" if request.table else "",)
        # A slice that passes says nothing of the whole table, and has counts of another size.
        slicing = (*request.partition, "interval" if request.interval else "")
        places = sorted({each.warehouse for each in self._subject.monitors if each.table == dataset})
        return key_of(*who, (self._gate.contract or "").partition("@")[0], *places, dataset, check, *slicing)

    def _earlier_try(self, row: dict[str, Any]) -> Any:
        """One task may gate several partitions, and a retry may name its staging table anew."""
        if self._task is None:
            return None
        query = select(gate_results).where(
            _result.group_key == self._group, _result.series_key == row["series_key"]
        )
        found = self._connection.execute(query.order_by(_result.id)).all()
        same = [each for each in found if each.scope_key == self._scope]
        renamed = [
            each
            for each in found
            if each.map_index == row["map_index"] and each.try_number != row["try_number"]
        ]
        return next(iter(same or (renamed if len(renamed) == 1 else ())), None)

    def _store(self, row: dict[str, Any], earlier: Any) -> int:
        if earlier is None:
            return int(self._connection.scalar(insert(gate_results).values(row).returning(_result.id)) or 0)
        self._replaced.add(earlier.gate_id)
        self._connection.execute(update(gate_results).where(_result.id == earlier.id).values(row))
        return int(earlier.id)

    def _clear_earlier_runs(self, row: dict[str, Any]) -> None:
        conditions = [
            _result.series_key == row["series_key"],
            _result.alerting,
            _result.submitted_at <= row["submitted_at"],
        ]
        if self._task:
            conditions.append(_result.group_key != self._group)
            if row["map_index"] >= 0 and self._is_mapped_over_scopes(row):
                conditions.append(
                    (_result.map_index == row["map_index"]) | (_result.scope_key == self._scope)
                )
        else:
            # Nothing says that one call follows from another, so only the same question is an answer.
            conditions.append(_result.scope_key == self._scope)
        if row["period"]:
            # A backfill that passes does not mend a later day.
            conditions.append(_result.period.is_(None) | (_result.period <= row["period"]))
        query = select(gate_results, _run.request).join(gate_runs, _run.id == _result.gate_id)
        for earlier in self._connection.execute(query.where(*conditions)).all():
            if not self._is_left_behind(earlier):
                self._clear(earlier)

    def _is_left_behind(self, earlier: Any) -> bool:
        """A pass on today's partition neither repairs yesterday's, nor publishes it."""
        incident = last_with_root(self._connection, f"{GATE}{earlier.group_key}")
        if incident is None or incident.resolved_at:
            # A person has let it go.
            return False
        on_table = (each for each in self._subject.monitors if each.table == earlier.dataset)
        check = next((each.check for each in on_table if each.name == earlier.check_name), None)
        request = GateRequest.model_validate_json(earlier.request)
        judges_slice = check.takes_scope if check else earlier.check_name == HAS_ROWS
        is_harmed = request.mode is Mode.FAIL or (judges_slice and earlier.status == CheckStatus.FAIL)
        return is_harmed and slice_of(request, check) != slice_of(self._request, check)

    def _clear(self, row: Any) -> None:
        self._connection.execute(update(gate_results).where(_result.id == row.id).values(alerting=False))
        self._groups.add(row.group_key)

    def _clear_what_cannot_pass(self) -> None:
        """No later run reports on a check that was removed, or on an earlier failure to run at all."""
        task, known = self._task, {each.name for each in self._subject.monitors}
        of_dag = _result.dag_key == (task.dag.key if task else None)
        for row in self._connection.execute(select(gate_results).where(of_dag, _result.alerting)).all():
            is_sibling = task and row.group_key == self._group and row.map_index != task.map_index
            if row.check_name == WHOLE_GATE:
                is_over = not is_sibling
            else:
                is_over = (
                    bool(known)
                    and row.check_name not in (*known, LINEAGE, HAS_ROWS)
                    and self._is_own_subject(row)
                )
            is_earlier = row.submitted_at < self._gate.submitted_at
            if is_over and is_earlier and row.series_key == self._series(row.dataset, row.check_name):
                self._clear(row)

    def _is_own_subject(self, row: Any) -> bool:
        return not self._request.contract_text and any(
            each.table == row.dataset for each in self._subject.tables
        )

    def _is_mapped_over_scopes(self, row: dict[str, Any]) -> bool:
        """Indexes that stand for checks shift when a contract gains one, and then tell nothing."""
        repeats = (
            select(_result.group_key)
            .where(_result.series_key == row["series_key"])
            .group_by(_result.group_key)
            .having(func.count() > 1)
        )
        return self._connection.scalar(repeats.limit(1)) is not None
