"""Times that cannot be right: in the future, or read in the wrong epoch unit."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Literal, Self

from pydantic import model_validator

from lineage.text import counted
from monitors.checks.base import Verdict
from monitors.checks.row_rule import RowRule
from monitors.checks.target import Aggregate, Target
from monitors.validation.fields import Duration, Text

PER_SECOND = {"s": 1, "ms": 1000, "us": 1_000_000}
# Seconds read as milliseconds land in January 1970, and the reverse lands tens of thousands of years ahead.
NEAR_EPOCH = datetime(1969, 12, 31, tzinfo=UTC), datetime(1970, 2, 15, tzinfo=UTC)
NEAR_EPOCH_TEXT = "in early 1970, as when an epoch is 0, or its seconds are read as milliseconds"
ABSURD = datetime(3000, 1, 1, tzinfo=UTC)


class Timestamps(RowRule):
    type: Literal["timestamps"]
    column: Text | None = None
    # For a column of numbers: what they count since 1970.
    epoch: Literal["s", "ms", "us"] | None = None
    future_slack: Duration = timedelta(hours=1)

    @property
    def needs_time(self) -> bool:
        return super().needs_time or self.column is None

    def fault(self) -> str:
        return "have a time that cannot be right"

    def bad_rows(self, target: Target) -> str:
        return " OR ".join(self._kinds(target).values())

    def judge(self, target: Target) -> Verdict:
        verdict, kinds = super().judge(target), self._kinds(target)
        if not verdict.failing_rows:
            return verdict
        counts = target.measure(*(Aggregate("count", "*", each) for each in kinds.values()))
        found = "".join(
            f" {counted(count, 'row')}: {kind}." for kind, count in zip(kinds, counts, strict=True) if count
        )
        return replace(verdict, message=verdict.message + found)

    def _kinds(self, target: Target) -> dict[str, str]:
        bounds = (*NEAR_EPOCH, target.at + self.future_slack, ABSURD)
        unreadable = {}
        if self.epoch and self.column:
            column = target.column(self.column)
            literals = [str(int(each.timestamp() * PER_SECOND[self.epoch])) for each in bounds]
        else:
            time = replace(target, time_column=self.column or target.time_column).time
            column, literals = time.sql, [time.literal(each) for each in bounds]
            # Where times are kept as text, one that does not parse compares as NULL.
            if column != (stored := target.column(time.name)):
                unreadable = {"not readable as a time": f"({stored} IS NOT NULL AND {column} IS NULL)"}
        low, high, now, absurd = literals
        return {
            NEAR_EPOCH_TEXT: f"({column} >= {low} AND {column} < {high})",
            "in the future, as after a time-zone shift": f"({column} > {now} AND {column} < {absurd})",
            "millennia ahead, as when epoch milliseconds are read as seconds": f"({column} >= {absurd})",
        } | unreadable

    @model_validator(mode="after")
    def _epoch_has_a_column(self) -> Self:
        if self.epoch and not self.column:
            raise ValueError("epoch needs the column that holds the numbers")
        return self
