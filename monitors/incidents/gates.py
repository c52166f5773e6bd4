"""The faults of gates: one for each DAG run with results that still fail."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from lineage.status.explains import REPORTED_WITHIN
from lineage.status.faults import CauseKind, Status, Subject, SubjectKind
from lineage.text import first_line, listed, shorten
from lineage.trace.answers import Cause
from monitors.checks.base import CheckStatus
from monitors.gates.answers import Gate, GateResult, quarantine_of
from monitors.gates.queue import gates_of_job
from monitors.gates.results import GateChange, failing_groups, failing_results
from monitors.incidents.records import FaultReport, GateFailure, reports_by_subject
from monitors.incidents.sources import Ended, Faults, Incidents, OpenFault

LISTED_CHECKS = 30
LONGEST_GATE = timedelta(hours=12)

Failures = list[tuple[Gate, GateResult]]


def gate_faults(
    connection: Connection, changes: Sequence[GateChange], incidents: Incidents, now: datetime
) -> Faults:
    """`changes` holds the gates that have finished since the last time, the oldest first."""
    known = {
        int(subject.key): report
        for subject, report in reports_by_subject(incidents).items()
        if subject.kind is SubjectKind.GATE
    }
    by_group: dict[int, list[GateChange]] = {group: [] for group in known}
    for change in changes:
        for group in (change.group, *change.cleared_groups):
            by_group.setdefault(group, []).append(change)
    failing = failing_groups(connection) if by_group else set()
    faults: Faults = {}
    for group, changed in by_group.items():
        subject, before = Subject.of(SubjectKind.GATE, group), known.get(group)
        if group not in failing and before:
            cleared_by = changed[-1].run_id if changed and changed[-1].group != group else None
            faults[subject] = Ended(f"No check fails any more{f' in {cleared_by}' if cleared_by else ''}.")
        elif group in failing and changed:
            failures = failing_results(connection, group)
            failed = {gate.id for gate, _ in failures}
            new = [change for change in changed if change.gate_id in failed]
            if new and new[-1].run_id is None and subject in incidents and incidents[subject].dismissed:
                # A call that names no run is no retry, so it fails anew.
                before = None
            if before or new:
                faults[subject] = OpenFault(_report(failures, before, new, now))
    return faults


def was_stopped_by_gate(connection: Connection, cause: Cause) -> bool:
    """Whether the task failed because we said so. Its gate may pass before the table is rebuilt."""
    if cause.job is None:
        return False
    gates = gates_of_job(connection, cause.job, cause.since - LONGEST_GATE, cause.since + REPORTED_WITHIN)
    ended = [(abs(cause.since - gate.finished_at), gate) for gate in gates if gate.finished_at]
    # Of each mapped index, the try that ended nearest to the failure.
    nearest = {
        gate.run and (gate.run.run_id, gate.run.map_index): gate
        for distance, gate in sorted(ended, key=lambda pair: pair[0], reverse=True)
        if distance <= REPORTED_WITHIN
    }
    return any(gate.stop for gate in nearest.values())


def _report(
    failures: Failures, before: FaultReport | None, new: list[GateChange], now: datetime
) -> FaultReport:
    (worst_gate, worst), run = failures[0], failures[0][0].run
    changes = {change.gate_id: change for change in new}
    newest = [(changes[gate.id], result) for gate, result in failures if gate.id in changes]
    names = {
        result.dataset: change.names[result.dataset]
        for change, result in newest
        if result.dataset in change.names
    }
    datasets = list(dict.fromkeys([*(before.datasets if before else ()), *names.values()]))
    owners = filter(None, (before.cause.owner if before else None, *(change.owner for change in new)))
    finished = [gate.finished_at or now for gate, _ in failures]
    cause = Cause(
        kind=CauseKind.CHECK_FAILED,
        job=run.job if run else None,
        run_id=None,
        dataset=names.get(worst.dataset) or next(iter(datasets), None),
        since=before.cause.since if before else min(change.finished_at for change in new),
        fixed=False,
        message=listed([_line(gate, result) for gate, result in failures], LISTED_CHECKS, "\n"),
        owner=", ".join(dict.fromkeys(name for owner in owners for name in owner.split(", "))) or None,
        log_url=run.log_url if run else None,
        path=datasets[:1],
        effect=Status.AT_RISK if worst.status is CheckStatus.FAIL else Status.UNKNOWN,
        check=worst.check,
    )
    # The stopped task fails in its scheduler, and a check on the published table in our own results.
    symptoms = {
        Subject.of(SubjectKind.JOB, gate.run.job.key) for gate, _ in failures if gate.run and gate.stop
    }
    symptoms.update(
        Subject.of(SubjectKind.CHECK, key)
        for change, result in newest
        for key in change.published.get(result.check, ())
    )
    failure = GateFailure(
        gate_ids=list(dict.fromkeys(gate.id for gate, _ in failures))[:LISTED_CHECKS],
        checks=[result.check for _, result in failures],
        table=worst_gate.table or worst.dataset,
        stopped=any(gate.stop for gate, _ in failures),
        run=run.label if run else None,
        latest_at=max(finished),
        causes=list(dict.fromkeys(Subject.parse(root) for _, result in failures for root in result.causes)),
        bad_rows=any(result.judges_content and result.status is CheckStatus.FAIL for _, result in failures),
    )
    symptoms.update(before.symptoms if before else ())
    runbook = before.runbook if before else new[0].runbook
    return FaultReport(cause, datasets, symptoms=sorted(symptoms), runbook=runbook, gate=failure)


def _line(gate: Gate, result: GateResult) -> str:
    scope = f" ({gate.scope})" if gate.scope else ""
    verb = " could not measure" if result.status is CheckStatus.ERROR else ""
    copied = f" {quarantine_of([result])}." if result.quarantined else ""
    message = shorten(first_line(result.message), 300)
    return f"{result.check} on {gate.table or result.dataset}{scope}{verb}: {message}{copied}"
