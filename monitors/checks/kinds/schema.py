"""Whether the table has the columns that were declared, or those that it had before."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lineage.graph.schemas import column_differences
from lineage.text import listed
from monitors.checks.base import Check, CheckStatus, Result
from monitors.checks.target import Target
from monitors.validation import Text
from monitors.warehouses.engine import Family, family_of
from monitors.warehouses.quoting import spelled_like

Columns = dict[str, str | None]


class DeclaredColumns(Check):
    """Further columns are no fault."""

    type: Literal["columns"]
    columns: Annotated[dict[str, Family | None], Field(min_length=1)]
    optional: tuple[Text, ...] = ()

    def queries(self) -> tuple[int, int]:
        return 0, 0

    def evaluate(self, target: Target) -> Result:
        types = {column.name: column.type for column in target.table.columns}
        faults = []
        for wanted, declared in self.columns.items():
            if (name := spelled_like(wanted, types)) is None:
                faults += [] if wanted in self.optional else [f"{wanted} is missing"]
            elif declared and (found := family_of(types[name])) not in (None, declared):
                is_usual = target.session.engine.stand_ins.get(declared) == found
                faults += [] if is_usual else [f"{name} is {types[name]} and not a {declared} type"]
        if not faults:
            return Result(CheckStatus.PASS, 0, "The columns are as declared.")
        return Result(CheckStatus.FAIL, len(faults), f"The column {listed(faults, 10)}.")


def _without_types(value: object) -> object:
    return dict.fromkeys(map(str, value)) if isinstance(value, list) else value


class SchemaDrift(Check):
    """Against `columns` if they are given, and otherwise against what the first run saw."""

    type: Literal["schema"]
    columns: Annotated[Columns, BeforeValidator(_without_types), Field(min_length=1)] | None = None

    def queries(self) -> tuple[int, int]:
        return 0, 0

    def evaluate(self, target: Target) -> Result:
        seen: Columns = {column.name: column.type for column in target.table.columns}
        if self.columns is None:
            return evaluate_drift(seen, target.memory, target.at, target.accepted_at)
        declared = {name.lower() for name in self.columns}
        found = column_differences(
            self.columns, {name: kind for name, kind in seen.items() if name.lower() in declared}
        )
        return _result(CheckStatus.FAIL if found else CheckStatus.PASS, found)


def evaluate_drift(
    seen: Columns, memory: dict[str, Any], at: datetime, accepted_at: datetime | None
) -> Result:
    """A new column warns once. One that is gone or has changed type fails until it is back, or accepted."""
    if "columns" not in memory:
        memory["columns"] = seen
        return Result(
            CheckStatus.LEARNING, None, f"Learning: noted {len(seen)} columns to compare the next run with."
        )
    if accepted_at and "since" in memory and accepted_at >= datetime.fromisoformat(memory["since"]):
        memory["columns"] = memory["drifted"]
    known = {name.lower() for name in memory["columns"]}
    found = column_differences(memory["columns"], seen)
    if column_differences(
        memory["columns"], {name: kind for name, kind in seen.items() if name.lower() in known}
    ):
        if memory.get("drifted") != seen:
            memory.update(drifted=seen, since=at.isoformat())
        return _result(CheckStatus.FAIL, found)
    memory.clear()
    memory["columns"] = seen
    return _result(CheckStatus.WARN if found else CheckStatus.PASS, found)


def _result(status: CheckStatus, found: list[str]) -> Result:
    message = f"The column {listed(found, 10)}." if found else "The columns are as expected."
    return Result(status, len(found), message)
