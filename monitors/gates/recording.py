"""Keeps a finished gate: its results, its copies and its alert, in one transaction."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, exists, func, insert, select, update

from lineage.names import key_of
from monitors.checks.base import CheckStatus
from monitors.checks.masks_in_force import masks_in_force
from monitors.config.sections import Config
from monitors.gates.alerting import bring_up_to_date
from monitors.gates.anomalies import earlier_counts, judge_count
from monitors.gates.answers import TROUBLES, WHOLE_GATE, Gate, GateResult
from monitors.gates.clearing import Clearer
from monitors.gates.keys import Keys
from monitors.gates.measuring import Measured
from monitors.gates.quarantine import replace_copies
from monitors.gates.queue import Claim
from monitors.gates.subjects import Subject
from sql.bodies import to_json
from sql.schema.gates import gate_results, gate_runs

_result, _run = gate_results.c, gate_runs.c


class Recorder:
    def __init__(self, connection: Connection, claim: Claim, subject: Subject, now: datetime) -> None:
        self._connection, self._subject, self._now = connection, subject, now
        self._gate, self._request, self._task = claim.gate, claim.request, claim.request.run
        self._keys = Keys(claim, subject)
        self._clearer = Clearer(connection, claim, subject, self._keys)
        self._replaced = {self._gate.id}

    def record(self, measured: list[Measured], config: Config) -> Gate:
        connection = self._connection
        if connection.dialect.name == "postgresql":
            # The mapped tasks of one run finish together, and must agree on one incident.
            connection.execute(select(func.pg_advisory_xact_lock(key_of("gates"))))
        masks = masks_in_force(connection)
        kept = [(self._keep(each.under(masks)), each.is_shown) for each in measured]
        gate = self._gate.finished([result for result, is_shown in kept if is_shown], self._now)
        if all(each.type != WHOLE_GATE for each in gate.results):
            self._clearer.clear_what_cannot_pass()
        connection.execute(update(gate_runs).where(_run.id == gate.id).values(body=to_json(gate)))
        is_spent = _run.id.in_(self._replaced) & ~exists().where(_result.gate_id == _run.id)
        connection.execute(update(gate_runs).where(is_spent).values(superseded=True))
        checks = [each.published.monitor for each in measured if each.published]
        bring_up_to_date(
            connection, config, self._clearer.groups, self._keys.group, gate, self._subject, checks, self._now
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
            "group_key": self._keys.group,
            "series_key": self._keys.series(result.dataset, result.check),
            "scope_key": self._keys.scope,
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
            self._clearer.clear_earlier_runs(row)
        return replace(result, anomaly=anomaly.message if anomaly else None)

    def _earlier_try(self, row: dict[str, Any]) -> Any:
        """One task may gate several partitions, and a retry may name its staging table anew."""
        if self._task is None:
            return None
        query = select(gate_results).where(
            _result.group_key == self._keys.group, _result.series_key == row["series_key"]
        )
        found = self._connection.execute(query.order_by(_result.id)).all()
        same = [each for each in found if each.scope_key == self._keys.scope]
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
