"""Rows whose value lies far from those of a baseline."""

from dataclasses import replace
from math import sqrt
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.row_rule import ColumnRule
from monitors.checks.target import Aggregate, Target
from monitors.validation.fields import Text
from monitors.warehouses.quoting import fragment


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
        return f"abs({self._value(target)} - ({mean!r})) > {reach!r}"

    def judge(self, target: Target) -> Verdict:
        count = self._baseline(target)[0]
        if count < self.min_baseline:
            return Verdict(
                CheckStatus.LEARNING,
                None,
                f"Learning: the baseline has {count} of the {self.min_baseline} values that it needs.",
            )
        return super().judge(target)

    def _value(self, target: Target) -> str:
        return target.session.engine.as_float(target.column(self.column))

    def _baseline_rows(self, target: Target) -> Target:
        whole = replace(target.over(None, self.baseline_where), partition=None)
        if self.baseline_where or not target.scope:
            return whole
        period = target.scope[-1] if target.period else None
        left_out = [fragment(each) for each in (target.partition, period) if each]
        # A `where` that picks the day is no filter to keep.
        is_kept = bool(left_out) and "{{" not in (target.where or "")
        left_out += [fragment(target.where)] if target.where and not is_kept else []
        outside = f"CASE WHEN {' AND '.join(left_out)} THEN 0 ELSE 1 END = 1"
        return replace(whole, where=target.where if is_kept else None, partition=outside)

    def _baseline(self, target: Target) -> tuple[int, float, float]:
        """In two passes: the one-pass formula loses all precision on large values that differ little."""
        key = Aggregate("baseline", self.column)
        if key not in target.measured:
            rows, value = self._baseline_rows(target), self._value(target)
            count, mean = rows.measure(Aggregate("count", value), Aggregate("avg", value))
            off = f"({value} - ({float(mean or 0)!r}))"
            (squares,) = rows.measure(Aggregate("sum", f"{off} * {off}"))
            target.measured[key] = int(count), float(mean or 0), sqrt(float(squares or 0) / max(count - 1, 1))
        found: tuple[int, float, float] = target.measured[key]
        return found
