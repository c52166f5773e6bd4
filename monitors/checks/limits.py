"""Measured numbers, and their limits. As decimals, so that limits are exactly inclusive."""

import operator
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, FiniteFloat, StrictBool, StrictInt, model_validator

from monitors.checks.base import CheckStatus, Result, WindowedCheck, passed_if
from monitors.checks.target import Target, run_query
from monitors.validation import Section, Text
from monitors.warehouses.engine import Rows, WarehouseError


class LimitQuery(Section):
    query: Text


Limit = StrictInt | FiniteFloat | LimitQuery

# Each limit's test, its words, and the way in which a tolerance moves it.
LIMITS: dict[str, tuple[Callable[[Decimal, Decimal], bool], str, int]] = {
    "min": (operator.ge, "at least", -1),
    "max": (operator.le, "at most", 1),
    "greater_than": (operator.gt, "more than", -1),
    "less_than": (operator.lt, "less than", 1),
}
KEYS = (*LIMITS, "equals", "not_equals")


class Limits(Section):
    min: Limit | None = None
    max: Limit | None = None
    greater_than: Limit | None = None
    less_than: Limit | None = None
    equals: StrictBool | Limit | str | date | None = Field(None, union_mode="smart")
    not_equals: StrictBool | Limit | None = None
    # The two ends themselves pass.
    not_between: tuple[StrictInt | FiniteFloat, StrictInt | FiniteFloat] | None = None
    # Moves each limit outward by this share of itself.
    tolerance: Annotated[float, Field(ge=0)] = 0

    @property
    def has_limits(self) -> bool:
        return any(getattr(self, key) is not None for key in (*KEYS, "not_between"))

    @property
    def limit_sql(self) -> list[str]:
        return [limit.query for key in KEYS if isinstance(limit := getattr(self, key), LimitQuery)]

    def broken_limit(self, target: Target, value: Decimal) -> str | None:
        if not self.has_limits:
            return None if value else "it must be true, or not 0"
        if self.not_between and exactly(self.not_between[0]) < value < exactly(self.not_between[1]):
            return f"it must not be between {' and '.join(map(plain, self.not_between))}"
        for key in KEYS:
            if (given := getattr(self, key)) is None:
                continue
            limit = (
                single_number(run_query(target, given.query), key)
                if isinstance(given, LimitQuery)
                else number(given)
            )
            if limit is None or not limit.is_finite():
                found = "nothing" if limit is None else "no finite number"
                return f"the query for `{key}` returned {found} to compare it with"
            slack = abs(limit) * exactly(self.tolerance)
            show = target.shown if isinstance(given, LimitQuery) else str
            if key == "equals" and abs(value - limit) > slack:
                return f"it must be {show(plain(limit))}" + (f" ± {show(plain(slack))}" if slack else "")
            if key == "not_equals" and value == limit:
                return f"it must not be {show(plain(limit))}"
            if key in LIMITS and not LIMITS[key][0](value, moved := limit + LIMITS[key][2] * slack):
                return f"it must be {LIMITS[key][1]} {show(plain(moved))}"
        return None


class BoundedCheck(WindowedCheck, Limits):
    needs_a_limit: ClassVar[bool] = True

    def queries(self) -> tuple[int, int]:
        return super().queries()[0] + len(self.limit_sql), 0

    def quoted_sql(self) -> Sequence[str | None]:
        return self.limit_sql

    def against_limits(self, target: Target, what: str, measured: Any) -> Result:
        what += target.in_period
        if isinstance(self.equals, str | date):
            holds = measured is not None and str(measured) == str(self.equals)
            message = f"{what} is {'NULL' if measured is None else target.shown(repr(str(measured)[:200]))}"
            return Result(passed_if(holds), None, f"{message}; it must be {str(self.equals)!r}.")
        value = number(measured)
        if value is None or value.is_nan():
            lacking = "NULL" if measured is None else "NaN"
            return Result(CheckStatus.FAIL, None, f"{what} is {lacking}, so there was nothing to measure.")
        kept, text = target.kept(float(value)), f"{what} is {target.shown(plain(value))}"
        if broken := self.broken_limit(target, value):
            return Result(CheckStatus.FAIL, kept, f"{text}; {broken}.")
        return Result(CheckStatus.PASS, kept, f"{text}.")

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.needs_a_limit and not self.has_limits:
            raise ValueError(f"give at least one of: {', '.join(LIMITS)}, equals")
        if isinstance(self.equals, str | date) and any(getattr(self, key) is not None for key in LIMITS):
            raise ValueError("equals with a text takes no other limit")
        return self


class NotANumberError(WarehouseError):
    """Its message quotes the value."""


def number(value: Any) -> Decimal | None:
    """None for NULL, which is not 0. It may be NaN or infinite."""
    try:
        return None if value is None else Decimal(int(value) if isinstance(value, bool) else str(value))
    except InvalidOperation:
        raise NotANumberError(f"{str(value)[:60]!r} is not a number") from None


def single_number(rows: Rows, what: str) -> Decimal | None:
    if len(rows) > 1 or (rows and len(rows[0]) != 1):
        raise WarehouseError(f"{what} must return one row with one number; aggregate it")
    return number(rows[0][0]) if rows else None


def exactly(limit: float) -> Decimal:
    """As it was written: the float nearest to 0.001 is a little more than that."""
    return Decimal(str(limit))


def plain(value: Decimal | float) -> str:
    return f"{value:.3g}" if 0 < abs(float(value)) < 1e-4 else f"{value:,.6f}".rstrip("0").rstrip(".")


def percent(share: Decimal | float) -> str:
    """With enough digits that almost all never reads as all."""
    scaled = float(share) * 100
    if scaled >= 1000:
        return f"{scaled:,.0f}%"
    texts = (f"{Decimal(f'{scaled:.{digits}g}'):f}" for digits in range(4, 18))
    return next(text for text in texts if text != "100" or scaled == 100) + "%"
