"""Rules on the value of one column. NULL breaks only `not_null`, so that one fault is counted once."""

import re
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, field_validator, model_validator

from lineage.column_types import plain_type
from monitors.checks.row_rule import ColumnRule
from monitors.checks.target import Target
from monitors.config.fields import Text

Value = StrictBool | StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)] | str | date

# For each bound, the comparison that breaks it.
BREAKS = {"min": "<", "max": ">", "greater_than": "<=", "less_than": ">="}


class NotNull(ColumnRule):
    type: Literal["not_null"]
    sentinels: tuple[Value, ...] = ()

    def bad_rows(self, target: Target) -> str:
        column = target.column(self.column)
        return f"{column} IS NULL" + (
            f" OR {column} IN ({_listed(target, self.column, self.sentinels)})" if self.sentinels else ""
        )

    def fault(self) -> str:
        stand_ins = f", or one of {', '.join(repr(str(each)) for each in self.sentinels[:5])}"
        return f"have NULL in {self.column}{stand_ins if self.sentinels else ''}"


class Range(ColumnRule):
    type: Literal["range"]
    min: Value | None = None
    max: Value | None = None
    greater_than: Value | None = None
    less_than: Value | None = None

    @property
    def _limits(self) -> list[tuple[str, Value]]:
        return [(sign, limit) for key, sign in BREAKS.items() if (limit := getattr(self, key)) is not None]

    def bad_rows(self, target: Target) -> str:
        return " OR ".join(
            f"{target.column(self.column)} {sign} {_listed(target, self.column, (limit,))}"
            for sign, limit in self._limits
        )

    def fault(self) -> str:
        return f"have {self.column} " + " or ".join(f"{sign} {limit}" for sign, limit in self._limits)

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self._limits:
            raise ValueError(f"give at least one of: {', '.join(BREAKS)}")
        return self


class AcceptedValues(ColumnRule):
    type: Literal["accepted_values"]
    values: Annotated[tuple[Value, ...], Field(min_length=1)]

    def bad_rows(self, target: Target) -> str:
        return f"{target.column(self.column)} NOT IN ({_listed(target, self.column, self.values)})"

    def fault(self) -> str:
        return f"have a {self.column} that is not accepted"


class Pattern(ColumnRule):
    type: Literal["pattern"]
    pattern: Text

    def bad_rows(self, target: Target) -> str:
        column = target.column(self.column)
        matches = target.session.engine.column_matches(column, target.table.column(self.column), self.pattern)
        return f"{column} IS NOT NULL AND NOT ({matches})"

    def fault(self) -> str:
        return f"have a {self.column} that does not match {self.pattern}"

    @field_validator("pattern")
    @classmethod
    def _is_a_regular_expression(cls, pattern: str) -> str:
        try:
            # Unicode classes are fine in warehouses, and unknown to Python.
            re.compile(re.sub(r"\\[pP]\{\w+\}|\[:\w+:\]", "x", pattern))
        except re.error as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        return pattern


def _listed(target: Target, column: str, values: tuple[Value, ...]) -> str:
    """YAML reads the code 404 as a number, which strict engines will not compare with a text."""
    found = target.table.column(column)
    if plain_type(found.type) in ("text", "char"):
        values = tuple(str(each).lower() if isinstance(each, int | float) else each for each in values)
    return ", ".join(target.session.engine.literal(each, found) for each in values)
