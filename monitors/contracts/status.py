"""How each contract is doing, from the stored results of its rules."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from lineage.graph.identity import declared_dataset, shown
from lineage.names import Name
from lineage.snapshot import Snapshot
from monitors.checks.base import CheckStatus
from monitors.checks.monitor import Monitor
from monitors.checks.results import StoredCheck, latest_result
from monitors.contracts.catalog import Catalog, ContractProblem, Entry
from monitors.contracts.versions import Origin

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
        shown = {each.problem for each in self.contracts}
        return [each for each in self.problems if each.message not in shown]


def list_contracts(snapshot: Snapshot, catalog: Catalog) -> ContractList:
    return ContractList([status_of(snapshot, each) for each in catalog.entries.values()], catalog.problems)


def status_of(snapshot: Snapshot, entry: Entry) -> ContractStatus:
    bound, version, problem = entry.bound, entry.version, entry.problem
    monitors = bound.by_rule if bound else {}
    written = {rule.name: rule for rule in bound.compiled.rules} if bound else {}
    rules = [
        _rule_status(snapshot, monitor, written[name].column, is_sla=written[name].origin == "sla")
        for name, monitor in monitors.items()
    ]
    seen = {each.status for each in rules} | ({"error"} if problem and problem.is_fault else set())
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
            shown(snapshot, declared_dataset(snapshot, each))
            for each in dict.fromkeys(each.dataset for each in monitors.values())
        ],
        status=next((each for each in WORST_FIRST if each in seen), idle),
        problem=problem.message if problem else None,
        rules=rules,
        not_enforced=sum(not each.enforced for each in bound.compiled.rules) if bound else 0,
    )


def _rule_status(snapshot: Snapshot, monitor: Monitor, column: str | None, *, is_sla: bool) -> RuleStatus:
    rule = monitor.table, monitor.name, monitor.check.type, column, is_sla
    latest = latest_result(snapshot.connection, monitor, snapshot.at)
    if latest is None:
        return RuleStatus(*rule, "pending", None, "It has not run yet.", None)
    is_pass = latest.status == CheckStatus.PASS
    if is_pass and (too_old := StoredCheck(monitor).why_no_result(snapshot.connection, snapshot.at)):
        return RuleStatus(*rule, "pending", None, f"It is overdue: {too_old}.", latest.evaluated_at)
    return RuleStatus(*rule, latest.status, latest.value, latest.message, latest.evaluated_at)
