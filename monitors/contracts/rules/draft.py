"""A rule on its way to becoming a check."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

from monitors.contracts.contract import Node, Origin
from monitors.contracts.rules.tables import Table
from monitors.validation.wording import nearest
from monitors.validation.yaml_files import Location

# A check's settings, as in the config.
Settings = dict[str, Any]

SEVERITIES = {
    **dict.fromkeys(("error", "blocking", "blocker", "critical", "fatal", "fail", "high", "major"), "error"),
    **dict.fromkeys(("warning", "warn", "info", "information", "low", "medium", "minor"), "warn"),
}


class UnsupportedError(Exception):
    """The rule may be sound, but nothing here can enforce it."""


class MistakeError(Exception):
    """The rule is wrong as written. `key` is the part of it at fault."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


@dataclass
class Draft:
    location: Location
    origin: Origin
    kind: str
    table: Table | None
    column: str | None
    # Raises one of the errors above.
    build: Callable[[], Settings]
    # Its own name, if it has one.
    name: str | None = None
    entry: Node = field(default_factory=dict)
    # A rule of airflow-dq takes the place of the same one that the schema implies.
    replaces: str | None = None


def refused(reason: str) -> Callable[[], Settings]:
    def build() -> Settings:
        raise UnsupportedError(reason)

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
    for key in (each for each in given if each not in names):
        raise MistakeError(f"unknown key {key[:100]!r} in {what}; {nearest(key, names)}", key)
    return given


def values_of(listed: object, key: str) -> list[Any]:
    """Without NULL, which every rule treats in a way of its own."""
    if not isinstance(listed, list) or any(isinstance(each, list | dict) for each in listed):
        raise MistakeError(f"{key} must be a list of plain values", key)
    return [each for each in listed if each is not None]


def need_column(column: str | None, kind: str) -> str:
    if not column:
        raise MistakeError(f"{kind} is about a column; put the rule under a property")
    return column
