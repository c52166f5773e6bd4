"""A measure of the table against the same measure elsewhere: in its source, another table, or days ago."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from lineage.text import counted
from monitors.checks.base import CheckStatus, Result, WindowedCheck, passed_if, without_rows
from monitors.checks.limits import exactly, number, percent, plain
from monitors.checks.periods import Window
from monitors.checks.target import ROWS, Aggregate, Target
from monitors.validation import Text


class Completeness(WindowedCheck):
    """Whether the table has as many rows as its source."""

    default_window: ClassVar[Window | None] = "yesterday"
    is_about_content: ClassVar[bool] = False
    shares_scan: ClassVar[bool] = True

    type: Literal["completeness"]
    source: Text
    source_warehouse: Text | None = None
    source_time_column: Text | None = None
    source_where: Text | None = None
    min_ratio: Annotated[float, Field(ge=0)] = 1
    max_ratio: Annotated[float, Field(gt=0)] = 1.01

    @property
    def other_warehouse(self) -> str | None:
        return self.source_warehouse

    @property
    def other_table(self) -> str | None:
        return self.source

    @property
    def limit(self) -> float | None:
        return self.min_ratio

    def aggregates(self, target: Target) -> Sequence[Aggregate]:
        return (ROWS,)

    def queries(self) -> tuple[int, int]:
        return 0, 1

    def evaluate(self, target: Target) -> Result:
        source = target.other(
            self.source_warehouse, self.source, self.source_time_column, self.source_where or self.where
        )
        ours, theirs = (int(side.measure(ROWS)[0]) for side in (target, source))
        if theirs == 0:
            return Result(
                CheckStatus.FAIL,
                None,
                f"The source {self.source} has no rows{target.in_period}; the table has {ours:,}.",
            )
        ratio = Decimal(ours) / theirs
        message = (
            f"It has {ours:,} of the {counted(theirs, 'row')} that {self.source} has{target.in_period} "
            f"({percent(ratio)})"
        )
        if ratio > exactly(self.max_ratio):
            return Result(
                CheckStatus.FAIL, float(ratio), f"{message}. A join may have fanned out, or a load run twice."
            )
        if ratio < exactly(self.min_ratio):
            return Result(
                CheckStatus.FAIL,
                float(ratio),
                f"{message}; it must have {percent(self.min_ratio)}.",
                theirs - ours,
            )
        return Result(CheckStatus.PASS, float(ratio), f"{message}.")


class Reconciliation(WindowedCheck):
    type: Literal["reconciliation"]
    measure: Text = "count(*)"
    against: Text
    against_warehouse: Text | None = None
    against_measure: Text | None = None
    against_where: Text | None = None
    against_time_column: Text | None = None
    tolerance: Annotated[float, Field(ge=0)] = 0
    # What `{column}` in the measures stands for.
    column: Text | None = None
    # NULL counts as 0, and a difference from 0 is taken as a share of 1.
    null_as_zero: bool = False

    @property
    def other_warehouse(self) -> str | None:
        return self.against_warehouse

    @property
    def other_table(self) -> str | None:
        return self.against

    def queries(self) -> tuple[int, int]:
        return 1, 1

    def quoted_sql(self) -> Sequence[str | None]:
        return self.measure, self.against_measure

    def evaluate(self, target: Target) -> Result:
        other = target.other(
            self.against_warehouse, self.against, self.against_time_column, self.against_where or self.where
        )
        (count, ours), (other_count, truth) = (
            _measured(target, self.measure, self.column),
            _measured(other, self.against_measure or self.measure, self.column),
        )
        what = self.measure.replace("{column}", self.column or "") + target.in_period
        if self.null_as_zero:
            zero = Decimal(0)
            return compare(
                target, what, ours or zero, self.against, truth or zero, self.tolerance, zero_as_one=True
            )
        if count == other_count == 0:
            return without_rows(f"Neither table has rows{target.in_period} to compare.")
        return compare(target, what, ours, self.against, truth, self.tolerance)


class DaysAgo(WindowedCheck):
    """The value is larger over smaller with `max_ratio`, and the relative change with `max_change`."""

    default_window: ClassVar[Window | None] = "yesterday"
    is_about_content: ClassVar[bool] = False
    takes_scope: ClassVar[bool] = False

    type: Literal["days_ago"]
    measure: Text = "count(*)"
    days: Annotated[int, Field(ge=1, le=3660)] = 7
    max_ratio: Annotated[float, Field(ge=1)] | None = None
    max_change: Annotated[float, Field(ge=0)] | None = None

    def queries(self) -> tuple[int, int]:
        return 2, 0

    def quoted_sql(self) -> Sequence[str | None]:
        return (self.measure,)

    def evaluate(self, target: Target) -> Result:
        before = target.over(target.period and target.period.shifted(-self.days), self.where)
        (count, now), (past_count, past) = _measured(target, self.measure), _measured(before, self.measure)
        if count == 0:
            return Result(CheckStatus.FAIL, None, f"There are no rows{target.in_period}.")
        if past_count == 0:
            return Result(CheckStatus.WARN, None, f"There are no rows{before.in_period} to compare with.")
        what = f"{self.measure}{target.in_period}"
        if self.max_ratio is None or not (now and past and now.is_finite() and past.is_finite()):
            # Where one side is 0, NULL or not finite there is no ratio, and only 0 against 0 passes.
            return compare(target, what, now, str(before.period), past, self.max_change or 0)
        ratio = max(now / past, past / now, key=abs)
        ours, theirs = target.shown(plain(now)), target.shown(plain(past))
        message = (
            f"{what} is {ours} and {before.period} has {theirs}: a ratio of {target.shown(f'{ratio:.3g}')}"
        )
        return Result(
            passed_if(0 < ratio <= exactly(self.max_ratio)),
            target.kept(float(ratio)),
            f"{message}, and {self.max_ratio:g} is allowed.",
        )

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if (self.max_ratio is None) == (self.max_change is None):
            raise ValueError("give either max_ratio or max_change")
        if self.window == "all":
            raise ValueError("the whole table has no days ago; choose another window")
        return self


def compare(
    target: Target,
    what: str,
    ours: Decimal | None,
    other: str,
    truth: Decimal | None,
    tolerance: float,
    *,
    zero_as_one: bool = False,
) -> Result:
    """The value is |ours - truth| / |truth|."""
    text = ["NULL" if side is None else target.shown(plain(side)) for side in (ours, truth)]
    message = f"{what} is {text[0]} and {other} has {text[1]}"
    if ours is None or truth is None or not (ours.is_finite() and truth.is_finite()):
        return Result(CheckStatus.FAIL, None, f"{message}.")
    if truth == 0 and ours != 0 and not zero_as_one:
        return Result(CheckStatus.FAIL, None, f"{message}.")
    share = abs(ours - truth) / (abs(truth) or 1)
    apart = f": {target.shown(percent(share))} apart, and {percent(tolerance)} is allowed" if share else ""
    return Result(passed_if(share <= exactly(tolerance)), target.kept(float(share)), f"{message}{apart}.")


def _measured(target: Target, measure: str, column: str | None = None) -> tuple[int, Decimal | None]:
    ((count, value),) = target.select(f"count(*), {target.fragment(measure, column)} AS the_measure")
    return int(count), number(value)
