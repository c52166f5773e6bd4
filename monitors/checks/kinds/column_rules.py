"""Rules on the value of one column. NULL breaks only `not_null`, so that one fault is counted once."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    model_validator,
)

from monitors.checks.row_rule import ColumnRule, Count
from monitors.checks.target import Target
from monitors.validation.fields import Text
from monitors.warehouses.families import Family, family_of

Value = StrictBool | StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)] | str | date

# For each bound, the comparison that breaks it.
BREAKS = {"min": "<", "max": ">", "greater_than": "<=", "less_than": ">="}
SHAPES: dict[Family | None, str] = {
    "number": r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?",
    "time": r"\d+[-:]\d.*|-?infinity",
    "boolean": r"true|false",
    "nested": r"[\[{].*",
}


class NotNull(ColumnRule):
    type: Literal["not_null"]
    sentinels: tuple[Value, ...] = ()

    def bad_rows(self, target: Target) -> str:
        column = target.column(self.column)
        possible = [each for each in self.sentinels if _could_hold(target, self.column, each)]
        return f"{column} IS NULL" + (
            f" OR {column} IN ({_literals(target, self.column, possible)})" if possible else ""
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
            f"{target.column(self.column)} {sign} {_literals(target, self.column, (limit,))}"
            for sign, limit in self._limits
        )

    def fault(self) -> str:
        return f"have {self.column} " + " or ".join(f"{sign} {limit}" for sign, limit in self._limits)

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self._limits:
            raise ValueError(f"give at least one of: {', '.join(BREAKS)}")
        return self


def _regular_expression(pattern: str) -> str:
    try:
        # Unicode classes are fine in warehouses, and unknown to Python.
        re.compile(re.sub(r"\\[pP]\{\w+\}|\[:\w+:\]", "x", pattern))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


RegularExpression = Annotated[Text, AfterValidator(_regular_expression)]


class AcceptedValues(ColumnRule):
    type: Literal["accepted_values"]
    values: Annotated[tuple[Value, ...], Field(min_length=1)]
    # A value must match this as well.
    pattern: RegularExpression | None = None

    def bad_rows(self, target: Target) -> str:
        unlisted = f"{target.column(self.column)} NOT IN ({_literals(target, self.column, self.values)})"
        return f"{unlisted} OR {_differs(target, self.column, self.pattern)}" if self.pattern else unlisted

    def fault(self) -> str:
        return f"have a {self.column} that is not accepted"


class Pattern(ColumnRule):
    type: Literal["pattern"]
    pattern: RegularExpression

    def bad_rows(self, target: Target) -> str:
        return _differs(target, self.column, self.pattern)

    def fault(self) -> str:
        return f"have a {self.column} that does not match {self.pattern}"


class Length(ColumnRule):
    """In characters."""

    type: Literal["length"]
    min: Count = 0
    max: Count | None = None

    def bad_rows(self, target: Target) -> str:
        length = target.session.engine.length(target.column(self.column))
        return f"{length} < {self.min}" + ("" if self.max is None else f" OR {length} > {self.max}")

    def fault(self) -> str:
        faults = [f"fewer than {self.min}"] if self.min else []
        faults += [] if self.max is None else [f"more than {self.max}"]
        return f"have a {self.column} of {' or '.join(faults)} characters"

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self.min and self.max is None:
            raise ValueError("give max, or a min above 0")
        return self


class MultipleOf(ColumnRule):
    type: Literal["multiple_of"]
    factor: Annotated[float, Field(gt=0, allow_inf_nan=False)]

    def bad_rows(self, target: Target) -> str:
        times = f"({target.session.engine.as_float(target.column(self.column))} / {self.factor!r})"
        # In floating point, 0.3 is not quite three times 0.1.
        return f"abs({times} - round({times})) > 1e-9 + 1e-15 * abs({times})"

    def fault(self) -> str:
        return f"have a {self.column} that is not a multiple of {self.factor:g}"


def _differs(target: Target, name: str, pattern: str) -> str:
    column = target.column(name)
    matches = target.session.engine.column_matches(column, target.table.column(name), pattern)
    return f"{column} IS NOT NULL AND NOT ({matches})"


def _literals(target: Target, column: str, values: Sequence[Value]) -> str:
    return ", ".join(target.session.literal(each, target.table.column(column)) for each in values)


def _could_hold(target: Target, column: str, value: Value) -> bool:
    shape = SHAPES.get(family_of(target.table.column(column).type))
    is_strict = target.session.engine.is_strict
    return shape is None or not is_strict or re.fullmatch(shape, str(value), re.I) is not None
