"""How each contract is doing, and how one that cannot be used shows wherever its checks would have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection

from lineage.doctor.advice import Advice
from lineage.facts import DataInterval
from lineage.graph.identity import declared_dataset, shown
from lineage.names import Name, key_of, name_parts
from lineage.settings import DeclaredDataset, Settings
from lineage.snapshot import Snapshot
from monitors.checks.base import CheckStatus, InvalidRule
from monitors.checks.history import CheckResult, StoredCheck, latest_result
from monitors.checks.monitor import Monitor
from monitors.contracts.catalog import Catalog, ContractEntry, ContractProblem
from monitors.contracts.registry import Origin

Standing = Literal["fail", "error", "warn", "pending", "learning", "pass", "unmonitored", "retired"]
WORST_FIRST: tuple[Standing, ...] = ("fail", "error", "warn", "pending", "learning", "pass")


@dataclass(frozen=True)
class RuleStatus:
    table: str
    check: str
    type: str
    column: str | None
    is_sla: bool
    # `pending` until it has run, and again once its last pass is too old to vouch for the table.
    status: Standing
    value: float | None
    message: str
    evaluated_at: datetime | None


@dataclass(frozen=True)
class ContractStatus:
    id: str
    version: int | None
    origin: Origin
    source: str
    name: str | None
    owner: str | None
    warehouse: str | None
    datasets: list[Name]
    status: Standing
    problem: str | None
    rules: list[RuleStatus]
    not_enforced: int


@dataclass(frozen=True)
class ContractList:
    contracts: list[ContractStatus]
    problems: list[ContractProblem]

    @property
    def other_problems(self) -> list[ContractProblem]:
        """Those that no contract in the list shows as its own."""
        shown = {contract.problem for contract in self.contracts}
        return [problem for problem in self.problems if problem.message not in shown]


def list_contracts(snapshot: Snapshot, catalog: Catalog) -> ContractList:
    return ContractList([status_of(snapshot, entry) for entry in catalog.entries.values()], catalog.problems)


def status_of(snapshot: Snapshot, entry: ContractEntry) -> ContractStatus:
    bound, version, problem = entry.bound, entry.version, entry.problem
    monitors = bound.by_rule if bound else {}
    written = {rule.name: rule for rule in bound.compiled.rules} if bound else {}
    rules = [
        _rule_status(snapshot, monitor, written[name].column, is_sla=written[name].origin == "sla")
        for name, monitor in monitors.items()
    ]
    seen = {rule.status for rule in rules} | ({"error"} if problem and problem.is_fault else set())
    idle: Standing = "retired" if entry.is_retired else "unmonitored"
    return ContractStatus(
        id=entry.id,
        version=version.version if version else None,
        origin=version.origin if version else "folder",
        source=problem.source if problem else version.source if version else entry.id,
        name=bound.contract.name if bound else None,
        owner=bound.contract.owner if bound else problem.owner if problem else None,
        warehouse=bound.warehouse if bound else None,
        datasets=[
            shown(snapshot, declared_dataset(snapshot, dataset))
            for dataset in dict.fromkeys(monitor.dataset for monitor in monitors.values())
        ],
        status=next((status for status in WORST_FIRST if status in seen), idle),
        problem=problem.message if problem else None,
        rules=rules,
        not_enforced=sum(not rule.enforced for rule in bound.compiled.rules) if bound else 0,
    )


def with_gaps(settings: Settings, catalog: Catalog) -> Settings:
    gaps = []
    for problem in catalog.problems:
        name = f"of contract {problem.id or problem.source}"
        unusable = _Unusable(key_of(problem.source), name, problem.message, problem.is_fault)
        entry = catalog.entries.get(problem.id or "")
        # A table that no event names is known only by its full name.
        placed = (
            {monitor.table: monitor.dataset for monitor in entry.bound.monitors}
            if entry and entry.bound
            else {}
        )
        tables = placed or dict.fromkeys(problem.tables)
        gaps += [DeclaredDataset(table, known, checks=[unusable]) for table, known in tables.items()]
    key = key_of(str(settings.key), *(problem.message for problem in catalog.problems))
    return replace(settings, datasets=[*settings.datasets, *gaps], key=key) if gaps else settings


def as_results(problems: Sequence[ContractProblem], dataset: str | None, now: datetime) -> list[CheckResult]:
    return [
        CheckResult(problem.id or problem.source, "contract", CheckStatus.ERROR, None, problem.message, now)
        for problem in problems
        if problem.is_fault and (dataset is None or concerns(problem, dataset))
    ]


def as_advice(problems: Sequence[ContractProblem]) -> list[Advice]:
    fix = "Correct it, then see `hopwatch contract list`. A running server needs no restart."
    return [Advice("unusable_contract", problem.message, fix) for problem in problems]


def concerns(problem: ContractProblem, table: str) -> bool:
    """Names are compared as far as both go, so `raw.orders` is not `marts.orders`."""
    steps = name_parts(table)[::-1]
    return any(
        all(ours == theirs for ours, theirs in zip(steps, name_parts(name)[::-1], strict=False))
        for name in problem.tables
    )


def _rule_status(snapshot: Snapshot, monitor: Monitor, column: str | None, *, is_sla: bool) -> RuleStatus:
    rule = monitor.table, monitor.name, monitor.check.type, column, is_sla
    latest = latest_result(snapshot.connection, monitor, snapshot.at)
    if isinstance(monitor.check, InvalidRule):
        return RuleStatus(*rule, "error", None, monitor.check.message, latest and latest.evaluated_at)
    if latest is None:
        return RuleStatus(*rule, "pending", None, "It has not run yet.", None)
    is_pass = latest.status == CheckStatus.PASS
    if is_pass and (too_old := StoredCheck(monitor).why_no_result(snapshot.connection, snapshot.at)):
        return RuleStatus(*rule, "pending", None, f"It is overdue: {too_old}.", latest.evaluated_at)
    return RuleStatus(*rule, latest.status, latest.value, latest.message, latest.evaluated_at)


@dataclass(frozen=True)
class _Unusable:
    """A `lineage.settings.CheckHistory` that never has a result."""

    key: int
    name: str
    reason: str
    is_fault: bool
    is_about_content = True
    is_automatic = False

    def state(self, connection: Connection, at: datetime) -> None:
        return None

    def why_no_result(self, connection: Connection, at: datetime) -> str:
        return self.reason

    def overdue_at(self, connection: Connection, at: datetime) -> None:
        return None

    def has_recovered_since(self, connection: Connection, since: datetime, at: datetime) -> bool:
        return False

    def wrong_buckets(self, connection: Connection, at: datetime) -> dict[DataInterval, datetime]:
        return {}

    def is_learning(self, connection: Connection, at: datetime) -> bool:
        return False

    def cannot_run(self, connection: Connection, at: datetime) -> bool:
        return self.is_fault
