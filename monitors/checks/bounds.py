"""What all checks of one number against limits share. A limit may itself be a query."""

import operator
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, FiniteFloat, StrictBool, StrictInt, model_validator

from monitors.checks.base import CheckStatus, Verdict, WindowedCheck
from monitors.checks.numbers import exactly, number, plain, single_number
from monitors.checks.periods import period_at
from monitors.checks.target import Target
from monitors.config.fields import Section, Text
from monitors.warehouses.engine import Rows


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


def run_query(target: Target, sql: str, warehouse: str | None = None) -> Rows:
    """A query from the config, with the check's period bound to it. That is yesterday if it has none."""
    period = target.period or period_at("yesterday", target.at, target.zone, None)
    session = target.sessions[warehouse or target.warehouse]
    return session.rows(sql.strip().removesuffix(";"), period.parameters if period else None)


class BoundedCheck(WindowedCheck):
    needs_a_limit: ClassVar[bool] = True

    min: Limit | None = None
    max: Limit | None = None
    greater_than: Limit | None = None
    less_than: Limit | None = None
    equals: StrictBool | Limit | str | date | None = Field(None, union_mode="smart")
    # Moves each limit outward by this share of itself.
    tolerance: Annotated[float, Field(ge=0)] = 0

    @property
    def has_limits(self) -> bool:
        return any(getattr(self, key) is not None for key in (*LIMITS, "equals"))

    @property
    def limit_queries(self) -> int:
        return sum(isinstance(getattr(self, key), LimitQuery) for key in (*LIMITS, "equals"))

    def queries(self) -> tuple[int, int]:
        return super().queries()[0] + self.limit_queries, 0

    def against_limits(self, target: Target, what: str, measured: Any) -> Verdict:
        what += target.in_period
        if isinstance(self.equals, str | date):
            holds = measured is not None and str(measured) == str(self.equals)
            message = f"{what} is {'NULL' if measured is None else repr(str(measured)[:200])}"
            return Verdict(
                CheckStatus.PASS if holds else CheckStatus.FAIL,
                None,
                f"{message}; it must be {str(self.equals)!r}.",
            )
        value = number(measured)
        if value is None:
            return Verdict(CheckStatus.FAIL, None, f"{what} is NULL, so there was nothing to measure.")
        if broken := self._broken_limit(target, value):
            return Verdict(CheckStatus.FAIL, float(value), f"{what} is {plain(value)}; {broken}.")
        return Verdict(CheckStatus.PASS, float(value), f"{what} is {plain(value)}.")

    def _broken_limit(self, target: Target, value: Decimal) -> str | None:
        if not self.has_limits:
            return None if value else "it must be true, or not 0"
        for key in (key for key in (*LIMITS, "equals") if getattr(self, key) is not None):
            given = getattr(self, key)
            limit = (
                single_number(run_query(target, given.query), key)
                if isinstance(given, LimitQuery)
                else number(given)
            )
            if limit is None:
                return f"the query for `{key}` returned nothing to compare it with"
            slack = abs(limit) * exactly(self.tolerance)
            if key == "equals" and abs(value - limit) > slack:
                return f"it must be {plain(limit)}" + (f" ± {plain(slack)}" if slack else "")
            if key in LIMITS and not LIMITS[key][0](value, moved := limit + LIMITS[key][2] * slack):
                return f"it must be {LIMITS[key][1]} {plain(moved)}"
        return None

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.needs_a_limit and not self.has_limits:
            raise ValueError(f"give at least one of: {', '.join(LIMITS)}, equals")
        if isinstance(self.equals, str | date) and any(getattr(self, key) is not None for key in LIMITS):
            raise ValueError("equals with a text takes no other limit")
        return self
