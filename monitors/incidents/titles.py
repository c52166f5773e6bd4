"""The one line that says who is harmed, and by what."""

from lineage.status.faults import CauseKind, Status
from lineage.text import counted, first_line, listed, shorten
from lineage.timestamps import format_timestamp
from lineage.trace.answers import Cause
from monitors.incidents.records import GateTrouble, Harm, Incident, Report

NAMED_TABLES = 3
DOWNTIME = "Hopwatch was down then, so events may have been lost."
# The `check` of a cause that is a contract which cannot be read or run.
CONTRACT = "contract"
# And of one that is a backlog of events.
KAFKA = "kafka"
# How that of an SLO ends.
SLO = " SLO"
VERBS = {
    CauseKind.FAILED: "failed",
    CauseKind.LOST: "started and never ended",
    CauseKind.MISSED: "did not start",
    CauseKind.TEST_FAILED: "found bad data",
    CauseKind.CHECK_FAILED: "failed",
    CauseKind.SKIPPED: "was skipped",
    CauseKind.MARKED_SUCCESS: "was marked successful by hand",
}


def headline(cause: Cause) -> str:
    table = cause.dataset.name if cause.dataset else ""
    if cause.kind is CauseKind.REPORTED:
        return "A consumer reported a fault"
    if cause.check == CONTRACT and not table:
        return "A contract cannot be used"
    if cause.check == KAFKA and not table:
        return "Events are waiting in Kafka"
    if cause.effect is Status.UNKNOWN:
        return f"Checks on {shorten(table, 200)} cannot measure" if table else "Checks cannot run"
    if cause.check and cause.check.endswith(SLO):
        return f"The {cause.check} on {shorten(table, 200)} is in trouble"
    job = None if cause.kind is CauseKind.CHECK_FAILED else cause.job
    subject = job.name if job else f"The {cause.check} check on {table}"
    return f"{shorten(subject, 200)} {VERBS[cause.kind]}"


def title_of(incident: Incident) -> str:
    report, harms = incident.report, incident.harms
    owner = next(filter(None, (*(each.owner for each in harms[:1]), report.cause.owner)), None)
    owned = f" [{shorten(owner, 80)}]" if owner else ""
    if report.gate and not harms:
        title = _cause(report) + owned
    elif not harms:
        title = _cause(report) + _tables(report) + owned
    else:
        more = f" (and {counted(len(harms) - 1, 'more SLO')})" if harms[1:] else ""
        title = f"{_trouble(harms[0])}{more}{owned}: {harms[0].consequence.rstrip('.')}."
        title += "" if harms[0].root == incident.root else f" Cause: {_cause(report)}"
    if runs := incident.stopped_runs:
        title = f"{title.rstrip('.')}. A gate stopped {listed([shorten(each, 200) for each in runs], 1)}."
    if incident.after_downtime:
        title = f"{title.rstrip('.')}. {DOWNTIME}"
    is_waiting = report.cause.fixed and incident.resolved_at is None
    return " ".join((f"Fixed, waiting for rebuild: {title}" if is_waiting else title).split())


def _trouble(harm: Harm) -> str:
    burning = f"burning at {harm.burn:,.{0 if harm.burn >= 100 else 1}f}x" if harm.burn else ""
    states = ", ".join(filter(None, ("budget spent" * harm.spent, burning)))
    otherwise = "broken" if harm.indicator == "lineage" else "failing"
    return f"{harm.dataset} {harm.indicator} {states or otherwise}"


def detail_of(message: str) -> str:
    """As much of a cause's message as a title quotes."""
    return shorten(first_line(message), 160).rstrip(".")


def _cause(report: Report) -> str:
    cause = report.cause
    if report.gate:
        return _gate(report.gate, is_error=cause.effect is Status.UNKNOWN)
    is_missed = cause.kind is CauseKind.MISSED or report.silence is not None
    detail = f"due {format_timestamp(cause.since)}" if is_missed else detail_of(cause.message)
    if silence := report.silence:
        jobs = counted(len(silence.members), "job")
        return (
            f"The scheduler of {shorten(silence.namespace, 200)} fell silent ({jobs} missed, first {detail})"
        )
    return f"{headline(cause)} ({detail})"


def _gate(gate: GateTrouble, *, is_error: bool) -> str:
    checks = [shorten(each, 80) for each in dict.fromkeys(gate.checks)]
    run = shorten(gate.run or "a pipeline", 200)
    deed = f"A gate stopped {run}" if gate.stopped else f"A gate let {run} go on"
    found = "could not measure" if is_error else "failed"
    return f"{deed}: {listed(checks, NAMED_TABLES)} {found} on {shorten(gate.table, 100)}"


def _tables(report: Report) -> str:
    names = [shorten(each.name, 100) for each in report.datasets]
    fate = "going stale" if report.cause.kind is CauseKind.MISSED else "affected"
    if report.cause.effect is Status.UNKNOWN and report.cause.dataset is None:
        fate = "not checked"
    return f"; {fate}: {listed(names, NAMED_TABLES)}" if names else ""
