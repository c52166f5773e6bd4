"""One incident for each DAG run whose gates found trouble."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, select

from lineage.status.faults import CauseKind, Status
from lineage.text import first_line, listed, shorten
from lineage.trace.answers import Cause
from monitors.checks.base import CheckStatus
from monitors.checks.monitor import Monitor
from monitors.config.sections import Config
from monitors.gates.answers import Gate, GateResult
from monitors.gates.history import find_gate
from monitors.gates.subjects import Subject
from monitors.incidents.announcer import Deputy
from monitors.incidents.records import (
    GATE,
    GateTrouble,
    Incident,
    Report,
    Severity,
    check_root,
    job_root,
    last_with_root,
    open_incidents,
    save,
)
from monitors.incidents.timeline import TimelineEntry, add_entry
from monitors.incidents.titles import title_of
from sql.schema.gates import gate_results

LISTED_CHECKS = 30

_result = gate_results.c

Trouble = tuple[Gate, GateResult]


def bring_up_to_date(
    connection: Connection,
    config: Config,
    groups: Collection[int],
    own_group: int,
    gate: Gate,
    subject: Subject,
    published: list[Monitor],
    now: datetime,
) -> None:
    """The sweep announces a new incident after `group_wait`, by when its sibling tasks have joined it."""
    incidents = open_incidents(connection, lock=True)
    for group in groups:
        root, troubles = f"{GATE}{group}", _troubles(connection, group)
        incident = incidents.get(root) or _joined(connection, root)
        is_ours = any(each.id == gate.id for each, _ in troubles)
        if incident and incident.dismissed and (not troubles or (is_ours and gate.run is None)):
            incident.dismissed = False
            save(connection, incident)
            incident = None
        if incident and not troubles:
            by = f" in {gate.run.run_id}" if gate.run and group != own_group else ""
            entry = TimelineEntry(now, "resolved", note=f"No check fails any more{by}.")
            Deputy(connection, config, now).resolve(incident, entry)
        elif incident or is_ours:
            report = _report(troubles, incident.report if incident else None, subject, gate, published, now)
            if incident and incident.merged_into and _causes_in(report) != _causes_in(incident.report):
                # The sweep decides anew whether another incident explains it.
                incident.merged_into, incident.announce_at = None, now + config.alerts.group_wait
            is_new = incident is None
            incident = incident or Incident(
                None, root, "", Severity.WARN, report, now, announce_at=now + config.alerts.group_wait
            )
            incident.report = report
            incident.title = title_of(incident)
            save(connection, incident)
            if is_new:
                add_entry(connection, incident.id, TimelineEntry(now, "detected", note=incident.title))


def _joined(connection: Connection, root: str) -> Incident | None:
    last = last_with_root(connection, root)
    return last if last and last.merged_into and not last.resolved_at else None


def _causes_in(report: Report) -> set[str]:
    return set(report.gate.causes if report.gate else ())


def _causes(troubles: list[Trouble]) -> list[str]:
    """Empty if bad rows were found as well. Missing rows are what a fault upstream leaves behind."""
    if any(each.judges_content and each.status is CheckStatus.FAIL for _, each in troubles):
        return []
    return list(dict.fromkeys(cause for _, each in troubles for cause in each.causes))


def _troubles(connection: Connection, group: int) -> list[Trouble]:
    """Failures before errors."""
    query = select(_result.gate_id, _result.dataset, _result.check_name)
    query = query.where(_result.group_key == group, _result.alerting)
    rows = connection.execute(query.order_by(_result.submitted_at.desc(), _result.id)).all()
    gates = {gate_id: find_gate(connection, gate_id) for gate_id in {row.gate_id for row in rows}}
    latest: dict[tuple[object, ...], Trouble] = {}
    for gate_id, dataset, check in rows:
        gate = gates[gate_id]
        for result in (each for each in gate.results if (each.dataset, each.check) == (dataset, check)):
            task = gate.run and gate.run.task_id
            latest.setdefault((dataset, check, gate.table, gate.scope, task), (gate, result))
    return sorted(latest.values(), key=lambda each: (each[1].status is not CheckStatus.FAIL, each[1].check))


def _report(
    troubles: list[Trouble],
    before: Report | None,
    subject: Subject,
    latest: Gate,
    published: list[Monitor],
    now: datetime,
) -> Report:
    (gate, worst), run = troubles[0], troubles[0][0].run
    names = {each.table: each.name for each in subject.tables}
    newest = [result for each, result in troubles if each.id == latest.id]
    failing = {each.check for each in newest}
    touched = (names[each.dataset] for each in newest if each.dataset in names)
    datasets = list(dict.fromkeys([*(before.datasets if before else ()), *touched]))
    owners = (before and before.cause.owner, subject.owner if failing else None)
    cause = Cause(
        kind=CauseKind.CHECK_FAILED,
        job=run.job if run else None,
        run_id=None,
        dataset=names.get(worst.dataset) or next(iter(datasets), None),
        since=before.cause.since if before else now,
        fixed=False,
        message=listed([_line(*each) for each in troubles], LISTED_CHECKS, "\n"),
        owner=", ".join(dict.fromkeys(name for each in owners if each for name in each.split(", "))) or None,
        log_url=run.log_url if run else None,
        path=datasets[:1],
        effect=Status.AT_RISK if worst.status is CheckStatus.FAIL else Status.UNKNOWN,
        check=worst.check,
    )
    # The task that we stopped fails in Airflow, and a check on the published table fails in our own results.
    symptoms = {check_root(each.key) for each in published if each.name in failing}
    symptoms |= {job_root(each.run.job.key) for each, _ in troubles if each.run and each.stop}
    trouble = GateTrouble(
        gate_ids=list(dict.fromkeys(each.id for each, _ in troubles))[:LISTED_CHECKS],
        checks=[result.check for _, result in troubles],
        table=gate.table or worst.dataset,
        stopped=any(each.stop for each, _ in troubles),
        run=f"{run.dag_id} ({run.run_id})" if run else None,
        latest_at=max(each.finished_at or now for each, _ in troubles),
        causes=_causes(troubles),
    )
    report = before or Report(cause, datasets, [], runbook=subject.runbook)
    return replace(
        report, cause=cause, datasets=datasets, symptoms=sorted(symptoms | set(report.symptoms)), gate=trouble
    )


def _line(gate: Gate, result: GateResult) -> str:
    scope = f" ({gate.scope})" if gate.scope else ""
    verb = " could not measure" if result.status is CheckStatus.ERROR else ""
    copied = f" Rows quarantined: {result.quarantined:,}." if result.quarantined else ""
    message = shorten(first_line(result.message), 300)
    return f"{result.check} on {gate.table or result.dataset}{scope}{verb}: {message}{copied}"
