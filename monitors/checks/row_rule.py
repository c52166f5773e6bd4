"""What all rules on single rows share: one predicate gives both the count and the sample."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field

from monitors.checks.base import CheckStatus, Verdict, WindowedCheck
from monitors.checks.numbers import exactly, percent, rows_text
from monitors.checks.target import ROWS, Aggregate, Target
from monitors.config.fields import Text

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

    def judge(self, target: Target) -> Verdict:
        predicate = f"({self.bad_rows(target)})"
        total, bad = map(int, target.measure(ROWS, Aggregate("count", "*", predicate)))
        status = self.status(total, bad)
        sample = target.sample(predicate, self.sample) if bad and status is not CheckStatus.PASS else None
        return Verdict(status, self.value(total, bad), self.message(target, total, bad), bad, sample)

    def value(self, total: int, bad: int) -> float | None:
        return bad

    def most_share(self) -> Decimal | None:
        return None if self.max_percent is None else exactly(self.max_percent) / 100

    def status(self, total: int, bad: int) -> CheckStatus:
        if total == 0:
            # Nothing was checked. Whether there should be rows is for other checks to say.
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
        return f"{bad:,} of {rows_text(total)}{share}{target.in_period} {self.fault()}."


class ColumnRule(RowRule):
    column: Text

    @property
    def label(self) -> str:
        return self.name or f"{self.type}({self.column})"


def _limits(total: int, rows: int | None, share: Decimal | None) -> list[Decimal]:
    return ([] if rows is None else [Decimal(rows)]) + ([] if share is None else [share * total])
