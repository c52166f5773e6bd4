"""The one line that says who is affected, and by what."""

from dataclasses import replace
from typing import Literal

from lineage.status.faults import CauseKind, SubjectKind
from lineage.text import counted, listed, shorten
from lineage.timestamps import format_timestamp
from monitors.alerts.messages import SloImpact, detail_of, headline
from monitors.incidents.records import GateFailure, Incident

Awaited = Literal["rebuild", "checks"]

NAMED = 3
DOWNTIME = "Hopwatch was down then, so events may have been lost."

# For the subjects whose cause is no run and no failing check.
HEADLINES = {
    SubjectKind.CONTRACT: "A contract cannot be used",
    SubjectKind.KAFKA: "Events are waiting in Kafka",
    SubjectKind.SCHEDULER_API: "Airflow cannot be asked",
    SubjectKind.WAREHOUSE: "Checks cannot run",
    SubjectKind.CHECK_ERROR: "Checks on {table} cannot measure",
    SubjectKind.SLO: "The {check} on {table} is at risk",
    SubjectKind.BUDGET: "The {check} on {table} has spent its budget",
}


def headline_of(incident: Incident) -> str:
    """What went wrong at the cause, in a few words."""
    cause, kind = incident.report.cause, incident.root.kind
    if kind is SubjectKind.GATE and incident.is_error:
        kind = SubjectKind.CHECK_ERROR
    if kind not in HEADLINES:
        return headline(replace(cause, job=incident.report.scheduled_job or cause.job))
    return HEADLINES[kind].format(
        check=cause.check, table=shorten(cause.dataset.name if cause.dataset else "a table", 200)
    )


def heading_of(incident: Incident) -> str:
    """For a list of incidents. A gate's or a scheduler's cause names only one of the things that failed."""
    report = incident.report
    if report.silence:
        return f"The scheduler of {shorten(report.silence.namespace, 200)} stopped starting runs"
    if report.gate:
        return f"A gate on {report.cause.dataset.name if report.cause.dataset else 'a table'} did not pass"
    return headline_of(incident)


def title_of(incident: Incident) -> str:
    report, slos = incident.report, incident.slos
    owner = (slos[0].owner if slos else None) or report.cause.owner
    owned = f" [{shorten(owner, 80)}]" if owner else ""
    if slos:
        more = f" (and {counted(len(slos) - 1, 'more SLO')})" if slos[1:] else ""
        title = f"{_impact(slos[0])}{more}{owned}: {slos[0].consequence.rstrip('.')}."
        title += "" if slos[0].root == str(incident.root) else f" Cause: {_cause(incident)}"
    else:
        title = (
            _cause(incident)
            + ("" if report.gate or incident.root.kind is SubjectKind.DEADLINE else _tables(incident))
            + owned
        )
    if runs := incident.stopped_runs:
        title = f"{title.rstrip('.')}. A gate stopped {listed([shorten(run, 200) for run in runs], 1)}."
    if (
        incident.deadlines
        and incident.root.kind is not SubjectKind.DEADLINE
        and not (slos or incident.resolved_at)
    ):
        first = min(incident.deadlines, key=lambda risk: (risk.is_late, risk.ready_by))
        title = f"{title.rstrip('.')}. {first.summary}."
    if incident.after_downtime:
        title = f"{title.rstrip('.')}. {DOWNTIME}"
    if awaited := waiting_for(incident):
        title = f"{'Waiting' if report.unfixed else 'Fixed, waiting'} for {awaited}: {title}"
    return " ".join(title.split())


def waiting_for(incident: Incident) -> Awaited | None:
    """What keeps it open although its cause is fixed. To name a rebuild in vain invites a second load."""
    report = incident.report
    if incident.resolved_at or not report.cause.fixed:
        return None
    has_work_left = report.rerun or report.silence or incident.stopped_runs
    return "checks" if report.symptoms and not has_work_left else "rebuild"


def _impact(slo: SloImpact) -> str:
    burning = f"burning at {slo.burn:,.{0 if slo.burn >= 100 else 1}f}x" if slo.burn else ""
    states = ", ".join(filter(None, ("budget spent" * slo.spent, burning)))
    otherwise = "broken" if slo.indicator == "lineage" else "failing"
    return f"{slo.dataset} {slo.indicator} {states or otherwise}"


def _cause(incident: Incident) -> str:
    report, cause = incident.report, incident.report.cause
    if report.gate:
        return _gate(report.gate, is_error=incident.is_error)
    due = f"due {format_timestamp(cause.since)}"
    if report.silence:
        return f"{heading_of(incident)} ({counted(len(report.silence.members), 'job')} missed, first {due})"
    detail = due if cause.kind is CauseKind.MISSED else detail_of(cause.message)
    return f"{headline_of(incident)} ({f'{cause.reason.words}; ' if cause.reason else ''}{detail})"


def _gate(gate: GateFailure, *, is_error: bool) -> str:
    checks = [shorten(check, 80) for check in dict.fromkeys(gate.checks)]
    run = shorten(gate.run or "a pipeline", 200)
    deed = f"A gate stopped {run}" if gate.stopped else f"A gate let {run} go on"
    found = "could not measure" if is_error else "failed"
    return f"{deed}: {listed(checks, NAMED)} {found} on {shorten(gate.table, 100)}"


def _tables(incident: Incident) -> str:
    datasets = incident.datasets
    # Every sweep builds the title, so the thousands that are only counted are not shortened.
    names = [shorten(dataset.name, 100) for dataset in datasets[:NAMED]] + [""] * (len(datasets) - NAMED)
    fate = "going stale" if incident.report.cause.kind is CauseKind.MISSED else "affected"
    if incident.root.kind is SubjectKind.WAREHOUSE:
        fate = "not checked"
    return f"; {fate}: {listed(names, NAMED)}" if names else ""
