"""What compiling works on: the tables that a contract describes, and a rule on its way to being a check."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

from monitors.contracts.contract import Node, RuleOrigin, custom_of, nodes
from monitors.validation import Location, nearest

# A check's settings, as in the config.
Settings = dict[str, Any]

SEVERITIES = {
    **dict.fromkeys(("error", "blocking", "blocker", "critical", "fatal", "fail", "high", "major"), "error"),
    **dict.fromkeys(("warning", "warn", "info", "information", "low", "medium", "minor"), "warn"),
}


@dataclass(frozen=True, eq=False)
class ContractTable:
    # In the contract, and in the warehouse.
    name: str
    physical: str
    node: Node

    def column(self, name: object) -> str:
        found = self.find_column(name)
        return physical_name(found) if found else str(name)

    def find_column(self, name: object) -> Node | None:
        return _named(name, nodes(self.node, "properties"))

    def is_called(self, name: str) -> bool:
        spellings = (self.name, self.physical, self.physical.rpartition(".")[2], *_spellings(self.node))
        return name.lower() in (spelling.lower() for spelling in spellings)


def physical_name(node: Node) -> str:
    return str(node.get("physicalName") or node.get("name"))


def tables_of(document: Node) -> list[ContractTable]:
    """One for each schema object. Without any, the one that `dataset` names."""
    objects = nodes(document, "schema")
    if (dataset := dataset_of(document)) and len(objects) <= 1:
        return [ContractTable(str(node.get("name", dataset)), dataset, node) for node in objects or [{}]]
    return [ContractTable(str(node.get("name")), physical_name(node), node) for node in objects]


def dataset_of(document: Node) -> str | None:
    dataset = document.get("dataset") or custom_of(document).get("dataset")
    return dataset if isinstance(dataset, str) else None


def only_table(tables: list[ContractTable]) -> ContractTable | None:
    """Several objects may describe one table."""
    return tables[0] if len({table.physical for table in tables}) == 1 else None


def find_table(name: str, tables: list[ContractTable]) -> ContractTable | None:
    exact = next((table for table in tables if table.name == name), None)
    return exact or next((table for table in tables if table.is_called(name)), None)


def _spellings(node: Node) -> list[str]:
    return [str(node[key]) for key in ("name", "physicalName", "id") if key in node]


def _named(name: object, columns: list[Node]) -> Node | None:
    exact = next((node for node in columns if node.get("name") == name), None)
    return exact or next(
        (node for node in columns if str(name).lower() in map(str.lower, _spellings(node))), None
    )


class UnsupportedError(Exception):
    """The rule may be right, but nothing here can enforce it."""


class MistakeError(Exception):
    """The rule is wrong as written. `key` is the part of it at fault."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


@dataclass
class RuleDraft:
    location: Location
    origin: RuleOrigin
    kind: str
    table: ContractTable | None
    column: str | None
    # Raises UnsupportedError or MistakeError.
    build: Callable[[], Settings]
    # Its own name, if it has one.
    name: str | None = None
    entry: Node = field(default_factory=dict)
    # A rule of airflow-dq takes the place of the same one that the schema implies.
    replaces: str | None = None
    # It departs from ODCS, so it is not built.
    is_malformed: bool = False


def refused(reason: str) -> Callable[[], Settings]:
    def build() -> Settings:
        raise UnsupportedError(reason)

    return build


def mistaken(reason: str) -> Callable[[], Settings]:
    def build() -> Settings:
        raise MistakeError(reason)

    return build


def severity_of(written: object, default: str) -> str:
    """ODCS leaves the words open, so one that we do not know never weakens a rule."""
    return default if written is None else SEVERITIES.get(str(written).lower(), "error")


def number_of(value: object, key: str) -> int | float:
    try:
        number = value if isinstance(value, int | float) else float(str(value))
        if isfinite(number) and not isinstance(value, bool):
            return int(number) if number == int(number) else number
    except (ValueError, OverflowError):
        pass
    raise MistakeError(f"{key} must be a number, not {str(value)[:60]!r}", key)


def one_of(value: object, allowed: Iterable[str], key: str) -> str:
    names = list(allowed)
    if value not in names:
        raise MistakeError(f"unknown {key} {str(value)[:60]!r}; {nearest(value, names)}", key)
    return str(value)


def only_keys(given: object, allowed: Iterable[str], what: str) -> Node:
    if not isinstance(given, dict):
        raise MistakeError(f"{what} must be a mapping")
    names = list(allowed)
    for key in given:
        if key not in names:
            raise MistakeError(f"unknown key {key[:100]!r} in {what}; {nearest(key, names)}", key)
    return given


def values_of(listed: object, key: str) -> list[Any]:
    """Without NULL, which every rule treats in a way of its own."""
    if not isinstance(listed, list) or any(isinstance(value, list | dict) for value in listed):
        raise MistakeError(f"{key} must be a list of plain values", key)
    return [value for value in listed if value is not None]


def need_column(column: str | None, kind: str) -> str:
    if not column:
        raise MistakeError(f"{kind} is about a column; put the rule under a property")
    return column
