"""One number measured on the table, against limits."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from monitors.checks.base import Verdict
from monitors.checks.bounds import BoundedCheck
from monitors.checks.target import ROWS, Aggregate, Target
from monitors.config.fields import Text
from monitors.warehouses.quoting import fragment


class RowCount(BoundedCheck):
    """Without limits, there must be rows."""

    needs_a_limit: ClassVar[bool] = False
    judges_content: ClassVar[bool] = False
    shares_scan: ClassVar[bool] = True

    type: Literal["row_count"]

    def aggregates(self, target: Target) -> Sequence[Aggregate]:
        return (ROWS,)

    def judge(self, target: Target) -> Verdict:
        check = self if self.has_limits else self.model_copy(update={"min": 1})
        return check.against_limits(target, "The row count", *target.measure(ROWS))


class ColumnMetric(BoundedCheck):
    column: Text

    @property
    def label(self) -> str:
        return self.name or f"{self.type}({self.column})"


class Extreme(ColumnMetric):
    shares_scan: ClassVar[bool] = True

    type: Literal["min", "max"]

    def aggregates(self, target: Target) -> Sequence[Aggregate]:
        return (Aggregate(self.type, target.column(self.column)),)

    def judge(self, target: Target) -> Verdict:
        return self.against_limits(
            target, f"The {self.type} of {self.column}", *target.measure(*self.aggregates(target))
        )


class DistinctCount(ColumnMetric):
    """Not fused: one DISTINCT makes engines sort, which would slow the whole shared scan."""

    type: Literal["distinct_count"]

    def judge(self, target: Target) -> Verdict:
        ((count,),) = target.select(f"count(DISTINCT {target.column(self.column)})")
        return self.against_limits(target, f"The number of distinct {self.column}", count)


class Metric(BoundedCheck):
    """Any aggregate. Without limits it must be true, as in `measure: sum(paid) <= sum(billed)`."""

    needs_a_limit: ClassVar[bool] = False

    type: Literal["metric"]
    measure: Text

    def judge(self, target: Target) -> Verdict:
        rows = target.select(fragment(self.measure), rest="LIMIT 2")
        if len(rows) != 1:
            raise ValueError("`measure` must be an aggregate, such as avg(amount)")
        return self.against_limits(target, " ".join(self.measure.split()), rows[0][0])
