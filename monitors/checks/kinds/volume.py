"""Whether the last closed hour or day holds about as much as usual."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from lineage.timestamps import DAY
from monitors.baseline.model import DAYS_TO_LEARN
from monitors.checks.base import Check, Verdict
from monitors.checks.buckets import Grid, remembering, table_reader
from monitors.checks.periods import SETTLE, Period, period_at
from monitors.checks.target import Target
from monitors.validation.fields import Duration, Text
from monitors.volume.exclusions import Exclusions
from monitors.volume.judging import Rules, Sources, judge_buckets
from monitors.volume.wording import ROWS, describe_masked
from monitors.warehouses.engine import TimeKind

# Enough days to see a yearly date again, and enough hours for two month ends.
HISTORY = {"1d": timedelta(days=400), "1h": timedelta(days=70)}


def _long_enough(history: timedelta) -> timedelta:
    if history < DAYS_TO_LEARN * DAY:
        raise ValueError(f"must be at least {DAYS_TO_LEARN}d, which it takes to learn the weekdays")
    return history


class Volume(Check):
    needs_time_column: ClassVar[bool] = True
    judges_content: ClassVar[bool] = False

    type: Literal["volume"]
    bucket: Literal["1h", "1d"] = "1d"
    measure: Text = ROWS
    history: Annotated[Duration, AfterValidator(_long_enough)] | None = None
    exclude: Exclusions = ()
    missing_hours: bool = True
    by: Text | None = None
    min_segment_size: float = Field(30, ge=0)
    min_segment_drop: float = Field(0.4, gt=0, le=1)

    @property
    def can_use_events(self) -> bool:
        return self.measure == ROWS and not (self.by or self.where)

    @property
    def reads_hours(self) -> bool:
        return self.missing_hours and self.bucket == "1d"

    def queries(self) -> tuple[int, int]:
        return 1 + self.reads_hours + bool(self.by), 0

    def quoted_sql(self) -> Sequence[str | None]:
        return (self.measure,)

    def period(self, at: datetime, zone: ZoneInfo) -> Period | None:
        return period_at("last_hour" if self.bucket == "1h" else "yesterday", at, zone, self.settle)

    def rules(self, zone: ZoneInfo) -> Rules:
        grid = Grid("hour" if self.bucket == "1h" else "day", zone)
        return Rules(
            grid=grid,
            measure=self.measure,
            history=(self.history or HISTORY[self.bucket]) // grid.step * grid.step,
            settle=SETTLE[grid.step] if self.settle is None else self.settle,
            exclude=self.exclude,
            by=self.by,
            min_segment_size=self.min_segment_size,
            min_segment_drop=self.min_segment_drop,
        )

    def sources(self, target: Target) -> Sources:
        # The history lies outside the period that is judged.
        target, grid = target.over(None, target.where), self.rules(target.zone).grid
        has_hours = self.reads_hours and target.time.kind is not TimeKind.DATE
        return Sources(
            total=table_reader(target, self.measure, grid),
            hours=table_reader(target, self.measure, replace(grid, unit="hour")) if has_hours else None,
            segments=table_reader(target, self.measure, grid, self.by) if self.by else None,
        )

    def judge(self, target: Target) -> Verdict:
        if self.by and target.memory.get("masks_segments", False) != (self.by.lower() in target.masked):
            # The segments that it remembers are labelled in the other way.
            target.memory.pop("segments", None)
            target.memory["masks_segments"] = self.by.lower() in target.masked
        verdict = self.judge_latest(self.sources(target), target.at, target.zone, target.memory)
        return (
            Verdict(verdict.status, None, describe_masked(self.measure)) if target.hides_values else verdict
        )

    def judge_latest(self, sources: Sources, at: datetime, zone: ZoneInfo, memory: dict[str, Any]) -> Verdict:
        rules = self.rules(zone)
        end = sources.closed_before(rules.settled_until(at))
        *_, last = rules.grid.walls(end - 3 * rules.grid.step, end)
        remembered = Sources(
            remembering(sources.total, memory, "total"),
            sources.hours and remembering(sources.hours, memory, "hours"),
            sources.segments and remembering(sources.segments, memory, "segments", self.min_segment_size),
        )
        (bucket,) = judge_buckets(rules, remembered, last, end)
        return Verdict(bucket.status, bucket.value, bucket.message, low=bucket.low, high=bucket.high)
