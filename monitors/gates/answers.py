"""What a gate answers, on the command line, in the API and on pages."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from lineage.names import Name
from lineage.text import counted, first_line, listed, shorten
from monitors.checks.base import CheckStatus
from monitors.gates.request import LINEAGE, Mode

NAMED_CHECKS = 5
# The name of the one result of a gate that could not run at all.
WHOLE_GATE = "gate"
# The worst first. A failure is known, so it outranks what could not be measured.
VERBS = {CheckStatus.FAIL: "failed", CheckStatus.ERROR: "could not measure", CheckStatus.WARN: "warned"}
FAILING = (CheckStatus.FAIL, CheckStatus.ERROR)


class GateState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"


@dataclass(frozen=True)
class TaskRun:
    namespace: str
    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    try_number: int = 1
    log_url: str | None = None

    @property
    def job(self) -> Name:
        return Name(self.namespace, f"{self.dag_id}.{self.task_id}")

    @property
    def label(self) -> str:
        """Of its scheduled run, for messages."""
        return f"{self.dag_id} ({self.run_id})"


@dataclass(frozen=True)
class GateResult:
    # The published table, also where a staging table was checked in its place.
    dataset: str
    check: str
    type: str
    status: CheckStatus
    value: float | None
    message: str
    failing_rows: int | None = None
    quarantined: int = 0
    anomaly: str | None = None
    severity: str = "error"
    column: str | None = None
    # The OpenLineage name of the table that was checked.
    namespace: str | None = None
    name: str | None = None
    # False where a load that failed would explain a failure.
    judges_content: bool = True
    # For lineage: the roots of the faults that it found.
    causes: list[str] = field(default_factory=list)
    sample: list[dict[str, Any]] | None = None
    # The data breaks the rule, but the rule is only a warning.
    failed_as_warning: bool = False

    @property
    def left_uncopied(self) -> int:
        """The failing rows that were past the limit of the quarantine."""
        return max((self.failing_rows or 0) - self.quarantined, 0) if self.quarantined else 0


@dataclass(frozen=True)
class Gate:
    id: str
    state: GateState
    mode: Mode
    dataset: str
    submitted_at: datetime
    contract: str | None = None
    table: str | None = None
    scope: str | None = None
    run: TaskRun | None = None
    url: str | None = None
    status: CheckStatus | None = None
    # Whether the pipeline must not go on.
    stop: bool | None = None
    summary: str = "It has not finished."
    finished_at: datetime | None = None
    results: list[GateResult] = field(default_factory=list)
    not_enforced: list[str] = field(default_factory=list)
    # It passes only because the rules that fail are warnings.
    passed_on_warnings: bool = False

    def finished(self, results: list[GateResult], now: datetime) -> "Gate":
        statuses = {result.status for result in results}
        # This is no pass, and no stop either: checks learn from the loads that a stop would hold back.
        is_learning = {result.status for result in results if result.type != LINEAGE} == {
            CheckStatus.LEARNING
        }
        best = CheckStatus.LEARNING if is_learning else CheckStatus.PASS
        status = next((worst for worst in VERBS if worst in statuses), best)
        warnings = [result.check for result in results if result.failed_as_warning and status not in FAILING]
        summary = summary_of(results, self.table or self.dataset) + _only_warnings(warnings)
        summary += " No check has judged these rows." * is_learning
        return replace(
            self,
            state=GateState.DONE,
            status=status,
            stop=self.mode is Mode.FAIL and status in FAILING,
            summary=summary + _unenforced(self.not_enforced),
            passed_on_warnings=bool(warnings),
            finished_at=now,
            results=results,
        )


@dataclass(frozen=True)
class GateList:
    gates: list[Gate]


def _only_warnings(checks: list[str]) -> str:
    names = listed([shorten(check, 80) for check in checks], NAMED_CHECKS)
    return f" The gate passes only because its failing rules are warnings: {names}." if checks else ""


def _unenforced(rules: list[str]) -> str:
    names = listed([shorten(rule, 80) for rule in rules], NAMED_CHECKS)
    return f" Not enforced: {names}; `hopwatch contract lint` says why." if rules else ""


def quarantine_of(results: list[GateResult]) -> str:
    copied = sum(result.quarantined for result in results)
    if left := sum(result.left_uncopied for result in results):
        return f"{copied:,} of {counted(copied + left, 'failing row')} quarantined"
    return f"{counted(copied, 'row')} quarantined"


def summary_of(results: list[GateResult], table: str) -> str:
    total = f"{counted(len(results), 'check')} on {table}"
    sentences = []
    for status, verb in (VERBS | {CheckStatus.LEARNING: "had too little history to evaluate"}).items():
        if found := [result for result in results if result.status is status]:
            names = listed([result.check for result in found], NAMED_CHECKS)
            detail = "" if found[1:] else f" ({shorten(first_line(found[0].message), 300).rstrip('.')})"
            sentences.append(f"{len(found):,} of {total} {verb}: {names}{detail}.")
    return " ".join(sentences) or f"{total} passed."
