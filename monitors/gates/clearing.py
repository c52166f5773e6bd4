"""Decides which troubles of earlier gates a finished gate puts an end to."""

from typing import Any

from sqlalchemy import Connection, func, select, update

from monitors.checks.base import CheckStatus
from monitors.gates.answers import WHOLE_GATE
from monitors.gates.keys import Keys
from monitors.gates.queue import Claim
from monitors.gates.request import HAS_ROWS, LINEAGE, GateRequest, Mode
from monitors.gates.scoping import slice_of
from monitors.gates.subjects import Subject
from monitors.incidents.records import GATE, last_with_root
from sql.schema.gates import gate_results, gate_runs

_result, _run = gate_results.c, gate_runs.c


class Clearer:
    def __init__(self, connection: Connection, claim: Claim, subject: Subject, keys: Keys) -> None:
        self._connection, self._subject, self._keys = connection, subject, keys
        self._gate, self._request, self._task = claim.gate, claim.request, claim.request.run
        # Those whose incidents may have changed.
        self.groups = {keys.group}

    def clear_earlier_runs(self, row: dict[str, Any]) -> None:
        conditions = [
            _result.series_key == row["series_key"],
            _result.alerting,
            _result.submitted_at <= row["submitted_at"],
        ]
        if self._task:
            conditions.append(_result.group_key != self._keys.group)
            if row["map_index"] >= 0 and self._is_mapped_over_scopes(row):
                conditions.append(
                    (_result.map_index == row["map_index"]) | (_result.scope_key == self._keys.scope)
                )
        else:
            # Nothing says that one call follows from another, so only the same question is an answer.
            conditions.append(_result.scope_key == self._keys.scope)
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
        self.groups.add(row.group_key)

    def clear_what_cannot_pass(self) -> None:
        """No later run reports on a check that was removed, or on an earlier failure to run at all."""
        task, known = self._task, {each.name for each in self._subject.monitors}
        of_dag = _result.dag_key == (task.dag.key if task else None)
        for row in self._connection.execute(select(gate_results).where(of_dag, _result.alerting)).all():
            is_sibling = task and row.group_key == self._keys.group and row.map_index != task.map_index
            if row.check_name == WHOLE_GATE:
                is_over = not is_sibling
            else:
                is_over = (
                    bool(known)
                    and row.check_name not in (*known, LINEAGE, HAS_ROWS)
                    and self._is_own_subject(row)
                )
            is_earlier = row.submitted_at < self._gate.submitted_at
            if is_over and is_earlier and row.series_key == self._keys.series(row.dataset, row.check_name):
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
