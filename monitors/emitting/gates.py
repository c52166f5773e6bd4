"""Sends onward the results of a gate."""

from collections.abc import Sequence

from lineage.names import Name
from monitors.checks.monitor import Monitor
from monitors.emitting.config import OpenLineageConfig
from monitors.emitting.reports import Outcome, Report, measures_whole_table
from monitors.emitting.sender import sender_for
from monitors.gates.answers import Gate


def emit_gate(config: OpenLineageConfig | None, gate: Gate, monitors: Sequence[Monitor]) -> None:
    """The gate has finished, and these are the monitors that it ran."""
    if config and "gates" in config.send and (report := _report(gate, monitors)).outcomes:
        sender_for(config).submit(report)


def _report(gate: Gate, monitors: Sequence[Monitor]) -> Report:
    ended_at = gate.finished_at or gate.submitted_at
    in_part = {each.name for each in monitors if not measures_whole_table(each, ended_at)}
    outcomes = [
        Outcome(
            dataset=Name(each.namespace, each.name),
            check=each.check,
            type=each.type,
            status=each.status,
            severity=each.severity,
            column=each.column,
            value=each.value,
            message=each.message,
            failing_rows=each.failing_rows,
            is_whole_table=not gate.scope and each.check not in in_part,
        )
        for each in gate.results
        if each.namespace and each.name
    ]
    details: dict[str, str | int | None] = {
        "gateId": gate.id,
        "contract": gate.contract,
        "mode": gate.mode.value,
        "stop": gate.stop,
        "scope": gate.scope,
        "url": gate.url,
    }
    if run := gate.run:
        details |= {"dagId": run.dag_id, "dagRunId": run.run_id, "taskId": run.task_id}
    # Without its version, so that a new version of a contract is not a new job.
    subject = gate.contract.rpartition("@v")[0] or gate.contract if gate.contract else gate.dataset
    return Report(f"gate.{subject}", gate.id, gate.submitted_at, ended_at, outcomes, details)
