"""The commands that can end an incident, besides a rerun."""

import shlex
from dataclasses import dataclass

from lineage.status.faults import CauseKind, Status
from monitors.incidents.records import Report


@dataclass(frozen=True)
class Remedy:
    purpose: str
    command: str


def remedies_for(report: Report) -> list[Remedy]:
    cause, excused = report.cause, "If the data is fine as it is"
    if report.gate or report.silence or cause.fixed or cause.kind is CauseKind.REPORTED:
        return []
    if cause.kind is not CauseKind.CHECK_FAILED and cause.job:
        job = "--namespace", cause.job.namespace, "--reason", "WHY"
        accept = Remedy(excused, _command("accept", cause.job.name, *job))
        retire = Remedy("If the job was removed for good", _command("retire", cause.job.name, *job))
        return [accept, retire] if cause.kind is CauseKind.MISSED else [accept]
    if cause.dataset is None or cause.check is None:
        return []
    if cause.check.endswith(" SLO"):
        return [Remedy("To see its budget", _command("slo"))]
    table = cause.dataset
    again = Remedy("Once it is mended, to measure again at once", _command("check", table.name))
    check = "--namespace", table.namespace, "--check", cause.check, "--reason", "WHY"
    is_error = cause.effect is Status.UNKNOWN
    return [again] if is_error else [again, Remedy(excused, _command("accept", table.name, *check))]


def _command(*words: str) -> str:
    return shlex.join(("hopwatch", *words))
