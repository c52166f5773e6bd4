"""A contract that has been read, and what became of each of its rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from monitors.checks.base import Check
from monitors.contracts.problems import Problem

Node = dict[str, Any]
Origin = Literal["schema", "quality", "sla"]


@dataclass(frozen=True)
class Rule:
    # Also the name of its check.
    name: str
    table: str | None
    column: str | None
    origin: Origin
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
    rules: list[Rule] = field(repr=False)
    plans: list[TablePlan] = field(repr=False)
    warnings: list[Problem] = field(repr=False)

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
    def custom(self) -> Node:
        return custom_of(self.document)

    @property
    def owner(self) -> str | None:
        team = self.document.get("team") or {}
        members = team if isinstance(team, list) else team.get("members", [])
        present = [each for each in members if "dateOut" not in each]
        candidates = [
            self.custom.get("owner"),
            self.document.get("owner"),
            *(each["username"] for each in present if "owner" in str(each.get("role")).lower()),
            team.get("name") if isinstance(team, dict) else None,
            *(each["username"] for each in present),
        ]
        return next((str(each) for each in candidates if each), None)


def entries(node: Node, key: str) -> list[tuple[int, Node]]:
    """A list's mappings with their positions. Validation reports whatever else is there."""
    listed = node.get(key)
    return (
        [each for each in enumerate(listed) if isinstance(each[1], dict)] if isinstance(listed, list) else []
    )


def custom_of(node: Node) -> Node:
    return {str(each.get("property")): each.get("value") for _, each in entries(node, "customProperties")}


def is_airflow_dq(document: Node) -> bool:
    """Written by that plugin, in its present layout or its older one."""
    return "dqVersion" in custom_of(document) or isinstance(document.get("dataset"), str)
