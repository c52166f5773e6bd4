"""One number against limits: a measure of the table, or the result of a whole query."""

import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from lineage.timestamps import as_datetime, format_timestamp
from monitors.checks.base import CheckStatus, ColumnCheck, Result, WindowedCheck, without_rows
from monitors.checks.kinds.comparison import compare
from monitors.checks.limits import BoundedCheck, single_number
from monitors.checks.periods import PARAMETERS, Period, period_at
from monitors.checks.target import ROWS, Aggregate, Target, run_on_own_rows, run_query
from monitors.checks.templates import TABLE
from monitors.validation import Text
from monitors.warehouses.engine import WarehouseError

_PARAMETER = re.compile(rf"(?<!:):({'|'.join(PARAMETERS)})\b")
FALSE_TEXTS = ("", "0", "f", "false", "n", "no")


class RowCountCheck(BoundedCheck):
    """Without limits, there must be rows."""

    needs_a_limit: ClassVar[bool] = False
    is_about_content: ClassVar[bool] = False
    shares_scan: ClassVar[bool] = True

    type: Literal["row_count"]
    # Counts only the rows from the start of the data interval on.
    since_interval: bool = False

    @property
    def needs_time(self) -> bool:
        return super().needs_time or self.since_interval

    def aggregates(self, target: Target) -> Sequence[Aggregate]:
        if not self.since_interval:
            return (ROWS,)
        return (Aggregate("count", "*", f"{target.time.sql} >= {target.time.literal(_start(target))}"),)

    def evaluate(self, target: Target) -> Result:
        check = self if self.has_limits else self.model_copy(update={"min": 1})
        since = f" since {format_timestamp(_start(target))}" if self.since_interval else ""
        return check.against_limits(
            target, f"The row count{since}", *target.measure(*self.aggregates(target))
        )


class Measurement(BoundedCheck):
    allow_empty: bool = False

    def evaluate_value(self, target: Target, what: str, value: Any, rows: int) -> Result:
        """On an empty day a count is 0, which is within most limits and shows nothing."""
        result = self.against_limits(target, what, value)
        if rows or (result.status is CheckStatus.FAIL and not self.allow_empty):
            return result
        message = f"There are no rows{target.in_period} to measure."
        return Result(CheckStatus.PASS, result.value, message) if self.allow_empty else without_rows(message)


class Extreme(Measurement, ColumnCheck):
    shares_scan: ClassVar[bool] = True

    type: Literal["min", "max"]

    def quoted_columns(self, time_column: str | None) -> Sequence[str | None]:
        return (self.column,)

    def aggregates(self, target: Target) -> Sequence[Aggregate]:
        return Aggregate(self.type, target.column(self.column)), ROWS

    def evaluate(self, target: Target) -> Result:
        return self.evaluate_value(
            target, f"The {self.type} of {self.column}", *target.measure(*self.aggregates(target))
        )


class DistinctCount(Measurement, ColumnCheck):
    """Not fused: one DISTINCT makes engines sort, which would slow the whole shared scan."""

    type: Literal["distinct_count"]

    def evaluate(self, target: Target) -> Result:
        ((count, rows),) = target.select(f"count(DISTINCT {target.column(self.column)}), count(*)")
        return self.evaluate_value(target, f"The number of distinct {self.column}", count, rows)


class Metric(Measurement):
    """Any aggregate. Without limits it must be true, as in `measure: sum(paid) <= sum(billed)`."""

    needs_a_limit: ClassVar[bool] = False

    type: Literal["metric"]
    measure: Text

    def quoted_sql(self) -> Sequence[str | None]:
        return self.measure, *self.limit_sql

    def evaluate(self, target: Target) -> Result:
        # A count(*) beside the measure would hide, on SQLite, that it is no aggregate.
        has_rows = f"SELECT count(*) FROM ({target.query('1 AS one', rest='LIMIT 1')}) AS first_row"
        rows = target.select(f"{target.fragment(self.measure)}, ({has_rows})", rest="LIMIT 2")
        if len(rows) != 1:
            raise WarehouseError("`measure` must be an aggregate, such as avg(amount)")
        return self.evaluate_value(target, " ".join(self.measure.split()), *rows[0])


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


class QueryCheck(OwnQuery, BoundedCheck):
    """Every cell of the first row must be within the limits. Without limits, each must be true."""

    needs_a_limit: ClassVar[bool] = False

    type: Literal["query"]
    # What `{column}` in the query stands for.
    column: Text | None = None
    # Any more than one row of one column is an error.
    one_value: bool = False

    def quoted_sql(self) -> Sequence[str | None]:
        return self.query, *self.limit_sql

    def evaluate(self, target: Target) -> Result:
        rows = run_on_own_rows(target, self.query, self.column)
        if self.one_value and rows and (len(rows), len(rows[0])) != (1, 1):
            raise WarehouseError("the query must return one row with one value; aggregate it")
        if not rows:
            return Result(CheckStatus.FAIL, None, f"The query{target.in_period} returned no row.")
        results = []
        for index, cell in enumerate(rows[0], 1):
            what = "The query's result" if len(rows[0]) == 1 else f"The query's column {index}"
            results.append(self.against_limits(target, what, cell if self.has_limits else _truth(cell)))
        return next((result for result in results if result.status is CheckStatus.FAIL), results[0])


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

    def evaluate(self, target: Target) -> Result:
        ours = single_number(run_on_own_rows(target, self.query), "`query`")
        truth = single_number(run_query(target, self.against, self.against_warehouse), "`against`")
        return compare(
            target, f"The query's result{target.in_period}", ours, "the truth", truth, self.tolerance
        )


def _start(target: Target) -> datetime:
    return as_datetime(target.parameters["data_interval_start"])


def _truth(cell: Any) -> Any:
    is_number = cell is None or isinstance(cell, int | float | Decimal)
    return cell if is_number else str(cell).strip().lower() not in FALSE_TEXTS
