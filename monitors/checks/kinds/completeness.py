"""Whether the table has as many rows as its source."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from lineage.text import counted
from monitors.checks.base import CheckStatus, Verdict, WindowedCheck
from monitors.checks.numbers import exactly, percent
from monitors.checks.periods import Window
from monitors.checks.target import ROWS, Aggregate, Target
from monitors.validation.fields import Text


class Completeness(WindowedCheck):
    default_window: ClassVar[Window | None] = "yesterday"
    judges_content: ClassVar[bool] = False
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
    def limit(self) -> float | None:
        return self.min_ratio

    def aggregates(self, target: Target) -> Sequence[Aggregate]:
        return (ROWS,)

    def queries(self) -> tuple[int, int]:
        return 0, 1

    def judge(self, target: Target) -> Verdict:
        source = target.other(
            self.source_warehouse, self.source, self.source_time_column, self.source_where or self.where
        )
        ours, theirs = (int(each.measure(ROWS)[0]) for each in (target, source))
        if theirs == 0:
            return Verdict(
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
            return Verdict(
                CheckStatus.FAIL, float(ratio), f"{message}. A join may have fanned out, or a load run twice."
            )
        if ratio < exactly(self.min_ratio):
            return Verdict(
                CheckStatus.FAIL,
                float(ratio),
                f"{message}; it must have {percent(self.min_ratio)}.",
                theirs - ours,
            )
        return Verdict(CheckStatus.PASS, float(ratio), f"{message}.")
