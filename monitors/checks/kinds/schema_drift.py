"""Whether the table's columns have changed."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lineage.graph.schemas import column_differences
from lineage.text import listed
from monitors.checks.base import Check, CheckStatus, Verdict
from monitors.checks.target import Target

Columns = dict[str, str | None]


def _without_types(value: object) -> object:
    return dict.fromkeys(map(str, value)) if isinstance(value, list) else value


class SchemaDrift(Check):
    """Against `columns` if they are given, and otherwise against what the first run saw."""

    type: Literal["schema"]
    columns: Annotated[Columns, BeforeValidator(_without_types), Field(min_length=1)] | None = None

    def queries(self) -> tuple[int, int]:
        return 0, 0

    def judge(self, target: Target) -> Verdict:
        seen: Columns = {each.name: each.type for each in target.table.columns}
        if self.columns is None:
            return judge_drift(seen, target.memory, target.at, target.accepted_at)
        declared = {name.lower() for name in self.columns}
        found = column_differences(
            self.columns, {name: kind for name, kind in seen.items() if name.lower() in declared}
        )
        return _verdict(CheckStatus.FAIL if found else CheckStatus.PASS, found)


def judge_drift(seen: Columns, memory: dict[str, Any], at: datetime, accepted_at: datetime | None) -> Verdict:
    """A new column warns once. One that is gone or has changed type fails until it is back, or accepted."""
    if "columns" not in memory:
        memory["columns"] = seen
        return Verdict(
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
        return _verdict(CheckStatus.FAIL, found)
    memory.clear()
    memory["columns"] = seen
    return _verdict(CheckStatus.WARN if found else CheckStatus.PASS, found)


def _verdict(status: CheckStatus, found: list[str]) -> Verdict:
    return Verdict(
        status,
        len(found),
        f"The column {listed(found, 10)}." if found else "The columns are as expected.",
    )
