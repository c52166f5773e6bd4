"""A contract that has been read: its rules, its tables, and what can be wrong with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from monitors.checks.base import Check
from monitors.validation import Location
from sql.errors import InputError

Level = Literal["error", "warning"]
# A problem before its line has been looked up.
Diagnostic = tuple[Location, Level, str]

MOST_LISTED = 50

Node = dict[str, Any]
RuleOrigin = Literal["schema", "quality", "sla"]


@dataclass(frozen=True, order=True)
class LintProblem:
    line: int
    level: Level
    message: str


class ContractError(InputError):
    def __init__(self, source: str, problems: Sequence[LintProblem]) -> None:
        errors = [
            f"{source}:{problem.line}: {problem.message}" for problem in problems if problem.level == "error"
        ]
        more = [f"and {len(errors) - MOST_LISTED} more errors"] * (len(errors) > MOST_LISTED)
        super().__init__("\n".join(errors[:MOST_LISTED] + more))
        self.problems = list(problems)


def has_error(diagnostics: Sequence[Diagnostic]) -> bool:
    return any(level == "error" for _, level, _ in diagnostics)


@dataclass(frozen=True)
class ContractRule:
    # Also the name of its check.
    name: str
    table: str | None
    column: str | None
    origin: RuleOrigin
    # As the contract calls it: required, nullValues, latency.
    kind: str
    line: int
    enforced: bool
    # What is checked, or why nothing is.
    reason: str
    check_type: str | None = None
    severity: str | None = None


@dataclass(frozen=True)
class TablePlan:
    """A table's checks and settings, before a warehouse is chosen."""

    table: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Contract:
    source: str
    text: str = field(repr=False)
    document: Node = field(repr=False)
    rules: list[ContractRule] = field(repr=False)
    plans: list[TablePlan] = field(repr=False)
    warnings: list[LintProblem] = field(repr=False)

    @property
    def id(self) -> str:
        return str(self.document["id"])

    @property
    def name(self) -> str:
        return str(self.document.get("name") or self.id)

    @property
    def version(self) -> str:
        return str(self.document.get("version", ""))

    @property
    def status(self) -> str:
        return str(self.document.get("status", "active"))

    @property
    def tables(self) -> list[str]:
        return [plan.table for plan in self.plans]

    @property
    def custom(self) -> Node:
        return custom_of(self.document)

    @property
    def owner(self) -> str | None:
        team = self.document.get("team") or {}
        members = team if isinstance(team, list) else team.get("members", [])
        present = [member for member in members if "dateOut" not in member]
        candidates = [
            self.custom.get("owner"),
            self.document.get("owner"),
            *(member["username"] for member in present if "owner" in str(member.get("role")).lower()),
            team.get("name") if isinstance(team, dict) else None,
            *(member["username"] for member in present),
        ]
        return next((str(name) for name in candidates if name), None)


def entries(node: Node, key: str) -> list[tuple[int, Node]]:
    """A list's mappings with their positions. Validation reports whatever else is there."""
    listed = node.get(key)
    pairs = enumerate(listed) if isinstance(listed, list) else ()
    return [(index, node) for index, node in pairs if isinstance(node, dict)]


def nodes(node: Node, key: str) -> list[Node]:
    return [inner for _, inner in entries(node, key)]


def custom_of(node: Node) -> Node:
    return {str(entry.get("property")): entry.get("value") for _, entry in entries(node, "customProperties")}
