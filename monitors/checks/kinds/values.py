"""Rules on the values in a row. NULL breaks only `not_null`, so that one fault is counted once."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import sqrt
from typing import Annotated, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, StrictBool, StrictFloat, StrictInt, model_validator

from lineage.text import counted
from monitors.checks.base import CheckStatus, Result
from monitors.checks.limits import exactly
from monitors.checks.periods import Window
from monitors.checks.row_rule import ColumnRule, Count, RowRule
from monitors.checks.target import Aggregate, Target
from monitors.checks.time_limits import beyond_time_limit
from monitors.validation import Duration, Text, ZoneName
from monitors.warehouses.engine import Family, family_of
from monitors.warehouses.quoting import fragment

Value = StrictBool | StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)] | str | date

# For each bound, the comparison that breaks it.
BREAKS = {"min": "<", "max": ">", "greater_than": "<=", "less_than": ">="}
SHAPES: dict[Family | None, str] = {
    "number": r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?",
    "time": r"\d+[-:]\d.*|-?infinity",
    "boolean": r"true|false",
    "nested": r"[\[{].*",
}
# PostgreSQL's numeric can too.
MAY_HOLD_NAN = re.compile(r"(?i:float|double|real)[^\[]*$|^numeric[^\[]*$")

PER_SECOND = {"s": 1, "ms": 1000, "us": 1_000_000}
# Seconds read as milliseconds land in January 1970, and the reverse lands tens of thousands of years ahead.
NEAR_EPOCH = datetime(1969, 12, 31, tzinfo=UTC), datetime(1970, 2, 15, tzinfo=UTC)
NEAR_EPOCH_TEXT = "in early 1970, as when an epoch is 0, or its seconds are read as milliseconds"
ABSURD = datetime(3000, 1, 1, tzinfo=UTC)


class NotNull(ColumnRule):
    type: Literal["not_null"]
    sentinels: tuple[Value, ...] = ()

    def bad_rows(self, target: Target) -> str:
        column = target.column(self.column)
        possible = [sentinel for sentinel in self.sentinels if _could_hold(target, self.column, sentinel)]
        return f"{column} IS NULL" + (
            f" OR {column} IN ({_literals(target, self.column, possible)})" if possible else ""
        )

    def fault(self) -> str:
        stand_ins = f", or one of {', '.join(repr(str(sentinel)) for sentinel in self.sentinels[:5])}"
        return f"have NULL in {self.column}{stand_ins if self.sentinels else ''}"


class Range(ColumnRule):
    type: Literal["range"]
    min: Value | datetime | None = None
    max: Value | datetime | None = None
    greater_than: Value | datetime | None = None
    less_than: Value | datetime | None = None
    # Of the limits and the values that have no offset, in place of the dataset's.
    timezone: ZoneName | None = None

    @property
    def _limits(self) -> list[tuple[str, Value]]:
        return [(sign, limit) for key, sign in BREAKS.items() if (limit := getattr(self, key)) is not None]

    def bad_rows(self, target: Target) -> str:
        column, zone = target.column(self.column), ZoneInfo(self.timezone) if self.timezone else target.zone
        conditions = [
            beyond_time_limit(target, self.column, sign, limit, zone)
            or f"{column} {sign} {_literals(target, self.column, (limit,))}"
            for sign, limit in self._limits
        ]
        # NaN is in no range, though engines sort it above every number or compare it with none.
        if MAY_HOLD_NAN.search(target.table.column(self.column).type):
            conditions.append(target.session.engine.is_nan(column))
        return " OR ".join(conditions)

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
        is_off = f"abs({times} - round({times})) > 1e-9 + 1e-15 * abs({times})"
        return _not_finite_or(target, self.column, is_off)

    def fault(self) -> str:
        return f"have a {self.column} that is not a multiple of {self.factor:g}"


class SqlRule(RowRule):
    invalid_when: Text | None = None
    # Unlike `invalid_when`, this counts a row as bad when it is NULL.
    valid_when: Text | None = None

    def bad_rows(self, target: Target) -> str:
        if self.invalid_when:
            return target.fragment(self.invalid_when)
        return f"CASE WHEN {target.fragment(self.valid_when or '')} THEN 0 ELSE 1 END = 1"

    def fault(self) -> str:
        sql = " ".join((self.invalid_when or self.valid_when or "").split())
        return f"{'have' if self.invalid_when else 'do not have'} {sql}"

    @model_validator(mode="after")
    def _has_one_expression(self) -> Self:
        if bool(self.invalid_when) == bool(self.valid_when):
            raise ValueError("give either invalid_when or valid_when")
        return self


class Expression(SqlRule):
    type: Literal["expression"]


class Validity(SqlRule):
    default_window: ClassVar[Window | None] = "since_yesterday"

    type: Literal["validity"]
    max_ratio: Annotated[float, Field(ge=0, le=1)] | None = None

    @property
    def limit(self) -> float | None:
        return float(self.most_share() or 0)

    def most_share(self) -> Decimal | None:
        return super().most_share() if self.max_ratio is None else exactly(self.max_ratio)

    def value(self, total: int, bad: int) -> float | None:
        return bad / total if total else None

    @model_validator(mode="after")
    def _has_one_share(self) -> Self:
        if self.max_ratio is not None and (self.max_percent is not None or self.expect):
            raise ValueError("max_ratio takes no max_percent or expect beside it; keep one")
        return self


class Timestamps(RowRule):
    """Times that cannot be right: in the future, or read in the wrong epoch unit."""

    type: Literal["timestamps"]
    column: Text | None = None
    # For a column of numbers: what they count since 1970.
    epoch: Literal["s", "ms", "us"] | None = None
    future_slack: Duration = timedelta(hours=1)

    @property
    def needs_time(self) -> bool:
        return super().needs_time or self.column is None

    def fault(self) -> str:
        return "have a time that cannot be right"

    def bad_rows(self, target: Target) -> str:
        return " OR ".join(self._kinds(target).values())

    def evaluate(self, target: Target) -> Result:
        result, kinds = super().evaluate(target), self._kinds(target)
        if not result.failing_rows:
            return result
        counts = target.measure(*(Aggregate("count", "*", condition) for condition in kinds.values()))
        found = "".join(
            f" {counted(count, 'row')}: {kind}." for kind, count in zip(kinds, counts, strict=True) if count
        )
        return replace(result, message=result.message + found)

    def _kinds(self, target: Target) -> dict[str, str]:
        bounds = (*NEAR_EPOCH, target.at + self.future_slack, ABSURD)
        unreadable = {}
        if self.epoch and self.column:
            column = target.column(self.column)
            literals = [str(int(bound.timestamp() * PER_SECOND[self.epoch])) for bound in bounds]
        else:
            time = replace(target, time_column=self.column or target.time_column).time
            column, literals = time.sql, [time.literal(bound) for bound in bounds]
            # Where times are kept as text, one that does not parse compares as NULL.
            if column != (stored := target.column(time.name)):
                unreadable = {"not readable as a time": f"({stored} IS NOT NULL AND {column} IS NULL)"}
        low, high, now, absurd = literals
        return {
            NEAR_EPOCH_TEXT: f"({column} >= {low} AND {column} < {high})",
            "in the future, as after a time-zone shift": f"({column} > {now} AND {column} < {absurd})",
            "millennia ahead, as when epoch milliseconds are read as seconds": f"({column} >= {absurd})",
        } | unreadable

    @model_validator(mode="after")
    def _epoch_has_a_column(self) -> Self:
        if self.epoch and not self.column:
            raise ValueError("epoch needs the column that holds the numbers")
        return self


class ZScore(ColumnRule):
    """The baseline is `baseline_where`, or else the rows outside the window, outside `where`, or all."""

    # Its predicate is not known until the baseline has been measured.
    shares_scan: ClassVar[bool] = False

    type: Literal["zscore"]
    sigma: Annotated[float, Field(gt=0)] = 3
    baseline_where: Text | None = None
    min_baseline: Annotated[int, Field(ge=2)] = 5

    def fault(self) -> str:
        return f"have a {self.column} more than {self.sigma:g} standard deviations from the baseline's mean"

    def queries(self) -> tuple[int, int]:
        return 3, 0

    def bad_rows(self, target: Target) -> str:
        _, mean, deviation = self._baseline(target)
        # Without the allowance, rounding in the mean would set a constant column apart from itself.
        reach = self.sigma * deviation + 1e-9 * abs(mean)
        return _not_finite_or(target, self.column, f"abs({self._value(target)} - ({mean!r})) > {reach!r}")

    def evaluate(self, target: Target) -> Result:
        count = self._baseline(target)[0]
        if count < self.min_baseline:
            return Result(
                CheckStatus.LEARNING,
                None,
                f"Learning: the baseline has {count} of the {self.min_baseline} values that it needs.",
            )
        return super().evaluate(target)

    def _value(self, target: Target) -> str:
        return target.session.engine.as_float(target.column(self.column))

    def _baseline_rows(self, target: Target) -> Target:
        whole = replace(target.over(None, self.baseline_where), partition=None)
        if self.baseline_where or not target.scope:
            return whole
        period = target.scope[-1] if target.period else None
        left_out = [fragment(condition) for condition in (target.partition, period) if condition]
        # A `where` that picks the day is no filter to keep.
        is_kept = bool(left_out) and "{{" not in (target.where or "")
        left_out += [fragment(target.where)] if target.where and not is_kept else []
        outside = f"CASE WHEN {' AND '.join(left_out)} THEN 0 ELSE 1 END = 1"
        return replace(whole, where=target.where if is_kept else None, partition=outside)

    def _baseline(self, target: Target) -> tuple[int, float, float]:
        """In two passes: the one-pass formula loses all precision on large values that differ little."""
        key = Aggregate("baseline", self.column)
        if key not in target.measured:
            rows, is_finite = self._baseline_rows(target), target.session.engine.is_finite
            value = f"(CASE WHEN {is_finite(target.column(self.column))} THEN {self._value(target)} END)"
            count, mean = rows.measure(Aggregate("count", value), Aggregate("avg", value))
            off = f"({value} - ({float(mean or 0)!r}))"
            (squares,) = rows.measure(Aggregate("sum", f"{off} * {off}"))
            target.measured[key] = int(count), float(mean or 0), sqrt(float(squares or 0) / max(count - 1, 1))
        found: tuple[int, float, float] = target.measured[key]
        return found


def _not_finite_or(target: Target, name: str, condition: str) -> str:
    """NaN and infinity break a rule of arithmetic, whatever the engine would compute from them."""
    return f"NOT ({target.session.engine.is_finite(target.column(name))}) OR {condition}"


def _differs(target: Target, name: str, pattern: str) -> str:
    column = target.column(name)
    matches = target.session.engine.column_matches(column, target.table.column(name), pattern)
    return f"{column} IS NOT NULL AND NOT ({matches})"


def _literals(target: Target, column: str, values: Sequence[Value]) -> str:
    return ", ".join(target.session.literal(value, target.table.column(column)) for value in values)


def _could_hold(target: Target, column: str, value: Value) -> bool:
    shape = SHAPES.get(family_of(target.table.column(column).type))
    is_strict = target.session.engine.is_strict
    return shape is None or not is_strict or re.fullmatch(shape, str(value), re.I) is not None
