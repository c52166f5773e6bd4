"""Shows a contract that cannot be used wherever its checks would have shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection

from lineage.doctor import Advice
from lineage.names import key_of, name_parts
from lineage.settings import DeclaredDataset, Settings
from monitors.checks.base import CheckStatus
from monitors.checks.results import CheckResult
from monitors.contracts.catalog import Catalog, ContractProblem
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Incident, Report
from monitors.incidents.titles import CONTRACT
from monitors.incidents.untraced import untraced_cause

PREFIX = "contract:"


@dataclass(frozen=True)
class _Unusable:
    """A `lineage.settings.CheckHistory` that never has a verdict."""

    key: int
    name: str
    reason: str
    is_fault: bool
    judges_content = True
    is_automatic = False

    def verdict(self, connection: Connection, at: datetime) -> None:
        return None

    def why_no_result(self, connection: Connection, at: datetime) -> str:
        return self.reason

    def overdue_at(self, connection: Connection, at: datetime) -> None:
        return None

    def cannot_run(self, connection: Connection, at: datetime) -> bool:
        return self.is_fault


def with_gaps(settings: Settings, catalog: Catalog) -> Settings:
    gaps = []
    for problem in catalog.problems:
        name = f"of contract {problem.id or problem.source}"
        unusable = _Unusable(key_of(problem.source), name, problem.message, problem.is_fault)
        entry = catalog.entries.get(problem.id or "")
        # A table that no event names is known only by its full name.
        placed = {each.table: each.dataset for each in entry.bound.monitors} if entry and entry.bound else {}
        tables = placed or dict.fromkeys(problem.tables)
        gaps += [DeclaredDataset(table, known, checks=[unusable]) for table, known in tables.items()]
    key = key_of(str(settings.key), *(problem.message for problem in catalog.problems))
    return replace(settings, datasets=[*settings.datasets, *gaps], key=key) if gaps else settings


def as_results(problems: Sequence[ContractProblem], dataset: str | None, now: datetime) -> list[CheckResult]:
    return [
        CheckResult(each.id or each.source, CONTRACT, CheckStatus.ERROR, None, each.message, now)
        for each in problems
        if each.is_fault and (dataset is None or concerns(each, dataset))
    ]


def concerns(problem: ContractProblem, table: str) -> bool:
    """Names are compared as far as both go, so `raw.orders` is not `marts.orders`."""
    steps = name_parts(table)[::-1]
    return any(
        all(ours == theirs for ours, theirs in zip(steps, name_parts(each)[::-1], strict=False))
        for each in problem.tables
    )


def as_advice(problems: Sequence[ContractProblem]) -> list[Advice]:
    fix = "Correct it, then see `hopwatch contract list`. A running server needs no restart."
    return [Advice("unusable_contract", each.message, fix) for each in problems]


def assess_contracts(
    problems: Sequence[ContractProblem], incidents: dict[str, Incident], now: datetime
) -> dict[str, Assessment | None]:
    found: dict[str, Assessment | None] = {root: None for root in incidents if root.startswith(PREFIX)}
    for problem in (each for each in problems if each.is_fault):
        root = f"{PREFIX}{key_of(problem.source)}"
        cause = untraced_cause(
            problem.message,
            incidents[root].report.cause.since if root in incidents else now,
            check=CONTRACT,
            owner=problem.owner,
        )
        found[root] = Assessment(Report(cause, [], []), is_fault=True, is_news=True)
    return found
