"""One number measured on the table, against limits."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, ClassVar, Literal

from lineage.timestamps import as_datetime, format_timestamp
from monitors.checks.base import CheckStatus, ColumnCheck, Verdict, without_rows
from monitors.checks.bounds import BoundedCheck
from monitors.checks.target import ROWS, Aggregate, Target
from monitors.validation.fields import Text
from monitors.warehouses.engine import WarehouseError


class RowCount(BoundedCheck):
    """Without limits, there must be rows."""

    needs_a_limit: ClassVar[bool] = False
    judges_content: ClassVar[bool] = False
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

    def judge(self, target: Target) -> Verdict:
        check = self if self.has_limits else self.model_copy(update={"min": 1})
        since = f" since {format_timestamp(_start(target))}" if self.since_interval else ""
        return check.against_limits(
            target, f"The row count{since}", *target.measure(*self.aggregates(target))
        )


def _start(target: Target) -> datetime:
    return as_datetime(target.parameters["data_interval_start"])


class Measurement(BoundedCheck):
    allow_empty: bool = False

    def judge_value(self, target: Target, what: str, value: Any, rows: int) -> Verdict:
        """On an empty day a count is 0, which is within most limits and shows nothing."""
        verdict = self.against_limits(target, what, value)
        if rows or (verdict.status is CheckStatus.FAIL and not self.allow_empty):
            return verdict
        message = f"There are no rows{target.in_period} to measure."
        return (
            Verdict(CheckStatus.PASS, verdict.value, message) if self.allow_empty else without_rows(message)
        )


class Extreme(Measurement, ColumnCheck):
    shares_scan: ClassVar[bool] = True

    type: Literal["min", "max"]

    def quoted_columns(self, time_column: str | None) -> Sequence[str | None]:
        return (self.column,)

    def aggregates(self, target: Target) -> Sequence[Aggregate]:
        return Aggregate(self.type, target.column(self.column)), ROWS

    def judge(self, target: Target) -> Verdict:
        return self.judge_value(
            target, f"The {self.type} of {self.column}", *target.measure(*self.aggregates(target))
        )


class DistinctCount(Measurement, ColumnCheck):
    """Not fused: one DISTINCT makes engines sort, which would slow the whole shared scan."""

    type: Literal["distinct_count"]

    def judge(self, target: Target) -> Verdict:
        ((count, rows),) = target.select(f"count(DISTINCT {target.column(self.column)}), count(*)")
        return self.judge_value(target, f"The number of distinct {self.column}", count, rows)


class Metric(Measurement):
    """Any aggregate. Without limits it must be true, as in `measure: sum(paid) <= sum(billed)`."""

    needs_a_limit: ClassVar[bool] = False

    type: Literal["metric"]
    measure: Text

    def quoted_sql(self) -> Sequence[str | None]:
        return self.measure, *self.limit_sql

    def judge(self, target: Target) -> Verdict:
        # A count(*) beside the measure would hide, on SQLite, that it is no aggregate.
        has_rows = f"SELECT count(*) FROM ({target.query('1 AS one', rest='LIMIT 1')}) AS first_row"
        rows = target.select(f"{target.fragment(self.measure)}, ({has_rows})", rest="LIMIT 2")
        if len(rows) != 1:
            raise WarehouseError("`measure` must be an aggregate, such as avg(amount)")
        return self.judge_value(target, " ".join(self.measure.split()), *rows[0])
