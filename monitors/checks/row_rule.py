"""What all rules on single rows share: one predicate gives both the count and the sample."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from lineage.text import counted
from monitors.checks.base import CheckStatus, ColumnCheck, Result, WindowedCheck, without_rows
from monitors.checks.limits import Limits, exactly, percent
from monitors.checks.samples import Sample, columns_in, sample_rows, sampled_columns
from monitors.checks.target import ROWS, Aggregate, Target

SAMPLED_ROWS = 10

Count = Annotated[int, Field(ge=0)]
Percent = Annotated[float, Field(ge=0, le=100)]
SampleSize = Annotated[
    int, Field(ge=0, le=1000), BeforeValidator(lambda value: SAMPLED_ROWS if value is True else value)
]


class RowRule(WindowedCheck):
    shares_scan: ClassVar[bool] = True

    max_rows: Count | None = None
    max_percent: Percent | None = None
    warn_rows: Count | None = None
    warn_percent: Percent | None = None
    # In place of those four: any limits on the value.
    expect: Limits | None = None
    value_in: Literal["rows", "percent"] = "rows"
    sample: SampleSize = SAMPLED_ROWS
    allow_empty: bool = False

    def bad_rows(self, target: Target) -> str:
        """SQL that is true for a row that breaks the rule."""
        raise NotImplementedError

    def fault(self) -> str:
        """Completes "3 of 100 rows ..."."""
        raise NotImplementedError

    def aggregates(self, target: Target) -> Sequence[Aggregate]:
        return ROWS, Aggregate("count", "*", f"({self.bad_rows(target)})")

    def failing_condition(self, target: Target) -> str:
        return f"({self.bad_rows(target)})"

    def evaluate(self, target: Target) -> Result:
        total, bad = map(int, target.measure(ROWS, Aggregate("count", "*", self.failing_condition(target))))
        return self.result(target, total, bad)

    def columns_read(self, target: Target) -> Sequence[str]:
        return columns_in(target, self.failing_condition(target))

    def take_sample(self, target: Target) -> Sample:
        if not (self.sample and target.samples):
            return Sample()
        columns = sampled_columns(target, self.columns_read(target))
        return Sample(sample_rows(target, columns, self.failing_condition(target), self.sample))

    def quoted_sql(self) -> Sequence[str | None]:
        return self.expect.limit_sql if self.expect else ()

    def result(self, target: Target, total: int, bad: int) -> Result:
        status, message = self.status(total, bad), self.message(target, total, bad)
        if self.expect:
            if broken := self.expect.broken_limit(target, self._measure(total, bad)):
                status = CheckStatus.FAIL
                message += f" As {'a percentage' if self.value_in == 'percent' else 'a count'}, {broken}."
            elif total:
                status = CheckStatus.PASS
        if total == 0 and status is CheckStatus.WARN:
            return without_rows(message)
        return Result(status, self.value(total, bad), message, bad)

    def value(self, total: int, bad: int) -> float | None:
        return float(self._measure(total, bad))

    def _measure(self, total: int, bad: int) -> Decimal:
        return Decimal(100 * bad) / total if total and self.value_in == "percent" else Decimal(bad)

    def most_share(self) -> Decimal | None:
        return None if self.max_percent is None else exactly(self.max_percent) / 100

    def status(self, total: int, bad: int) -> CheckStatus:
        if total == 0:
            return CheckStatus.PASS if self.allow_empty else CheckStatus.WARN
        limits = _limits(total, self.max_rows, self.most_share())
        warn_limits = _limits(
            total, self.warn_rows, None if self.warn_percent is None else exactly(self.warn_percent) / 100
        )
        if any(bad > limit for limit in limits or ([] if warn_limits else [Decimal(0)])):
            return CheckStatus.FAIL
        return CheckStatus.WARN if any(bad > limit for limit in warn_limits) else CheckStatus.PASS

    def message(self, target: Target, total: int, bad: int) -> str:
        if total == 0:
            return f"There are no rows{target.in_period} to check."
        share = f" ({percent(bad / total)})" if bad else ""
        return f"{bad:,} of {counted(total, 'row')}{share}{target.in_period} {self.fault()}."

    @model_validator(mode="after")
    def _has_one_kind_of_limit(self) -> Self:
        others = (self.max_rows, self.max_percent, self.warn_rows, self.warn_percent)
        if self.expect and (not self.expect.has_limits or any(limit is not None for limit in others)):
            raise ValueError("give `expect` a limit, and no max_ or warn_ limit beside it")
        return self


class ColumnRule(RowRule, ColumnCheck):
    """A rule on the values of one column."""

    def columns_read(self, target: Target) -> Sequence[str]:
        return (self.column,)


def _limits(total: int, rows: int | None, share: Decimal | None) -> list[Decimal]:
    return ([] if rows is None else [Decimal(rows)]) + ([] if share is None else [share * total])
