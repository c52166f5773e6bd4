"""The one line that says what is wrong."""

from lineage.instants import format_instant
from lineage.text import first_line, shorten
from lineage.tracing.answers import Cause, CauseKind
from monitors.incidents.records import Report

NAMED_TABLES = 3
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
    if cause.job is None and cause.dataset is None:
        return "Checks cannot run"
    subject = cause.job.name if cause.job else f"The {cause.check} check on {table}"
    return f"{shorten(subject, 200)} {VERBS[cause.kind]}"


def title_of(report: Report) -> str:
    cause = report.cause
    is_missed = cause.kind is CauseKind.MISSED
    detail = f"due {format_instant(cause.since)}" if is_missed else shorten(first_line(cause.message), 160)
    title = f"{headline(cause)} ({detail.rstrip('.')})"
    if silence := report.silence:
        jobs = f"{len(silence.members)} job{'s' * (len(silence.members) > 1)}"
        title = (
            f"The scheduler of {shorten(silence.namespace, 200)} fell silent ({jobs} missed, first {detail})"
        )
    if names := [shorten(each.name, 100) for each in report.datasets]:
        more = f" and {len(names) - NAMED_TABLES} more" if len(names) > NAMED_TABLES else ""
        title += f"; {'going stale' if is_missed else 'affected'}: {', '.join(names[:NAMED_TABLES])}{more}"
    return " ".join((f"Fixed, waiting for rebuild: {title}" if cause.fixed else title).split())
