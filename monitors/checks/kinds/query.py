"""Checks that are whole queries: against limits, or against another truth."""

import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from monitors.checks.base import CheckStatus, Verdict, WindowedCheck
from monitors.checks.bounds import BoundedCheck
from monitors.checks.kinds.comparison import compare
from monitors.checks.numbers import single_number
from monitors.checks.periods import PARAMETERS, Period, period_at
from monitors.checks.target import Target
from monitors.checks.templates import TABLE
from monitors.checks.user_queries import run_on_own_rows, run_query
from monitors.validation.fields import Text
from monitors.warehouses.engine import WarehouseError

_PARAMETER = re.compile(rf"(?<!:):({'|'.join(PARAMETERS)})\b")
FALSE_TEXTS = ("", "0", "f", "false", "n", "no")


class OwnQuery(WindowedCheck):
    """Its period is bound to the query, not applied to the table."""

    query: Text

    @property
    def needs_time(self) -> bool:
        return False

    def period(self, at: datetime, zone: ZoneInfo) -> Period | None:
        is_used = _PARAMETER.search(self.query)
        return period_at(self.window or ("yesterday" if is_used else "all"), at, zone, self.settle)

    @model_validator(mode="after")
    def _has_no_where(self) -> Self:
        if self.where and not (self.type == "query" and TABLE.search(self.query)):
            raise ValueError("`where` does not apply to a query; write the condition into it")
        return self


class Query(OwnQuery, BoundedCheck):
    """Every cell of the first row must be within the limits. Without limits, each must be true."""

    needs_a_limit: ClassVar[bool] = False

    type: Literal["query"]
    # What `{column}` in the query stands for.
    column: Text | None = None
    # Any more than one row of one column is an error.
    one_value: bool = False

    def quoted_sql(self) -> Sequence[str | None]:
        return self.query, *self.limit_sql

    def judge(self, target: Target) -> Verdict:
        rows = run_on_own_rows(target, self.query, self.column)
        if self.one_value and rows and (len(rows), len(rows[0])) != (1, 1):
            raise WarehouseError("the query must return one row with one value; aggregate it")
        if not rows:
            return Verdict(CheckStatus.FAIL, None, f"The query{target.in_period} returned no row.")
        verdicts = []
        for index, cell in enumerate(rows[0], 1):
            what = "The query's result" if len(rows[0]) == 1 else f"The query's column {index}"
            verdicts.append(self.against_limits(target, what, cell if self.has_limits else _truth(cell)))
        return next((each for each in verdicts if each.status is CheckStatus.FAIL), verdicts[0])


def _truth(cell: Any) -> Any:
    is_number = cell is None or isinstance(cell, int | float | Decimal)
    return cell if is_number else str(cell).strip().lower() not in FALSE_TEXTS


class Consistency(OwnQuery):
    takes_scope: ClassVar[bool] = False

    type: Literal["consistency"]
    against: Text
    against_warehouse: Text | None = None
    tolerance: Annotated[float, Field(ge=0)] = 0

    @property
    def other_warehouse(self) -> str | None:
        return self.against_warehouse

    @property
    def limit(self) -> float | None:
        return self.tolerance

    def queries(self) -> tuple[int, int]:
        return 1, 1

    def quoted_sql(self) -> Sequence[str | None]:
        return self.query, self.against

    def judge(self, target: Target) -> Verdict:
        ours = single_number(run_on_own_rows(target, self.query), "`query`")
        truth = single_number(run_query(target, self.against, self.against_warehouse), "`against`")
        return compare(
            target, f"The query's result{target.in_period}", ours, "the truth", truth, self.tolerance
        )
