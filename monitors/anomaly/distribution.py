"""Whether the last settled day's values are distributed like those of the four weeks before it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from datetime import date, datetime
from math import sqrt
from statistics import median
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from lineage.timestamps import DAY, as_datetime
from monitors.checks.base import Check, CheckStatus, ColumnCheck, Result, passed_if
from monitors.checks.limits import percent
from monitors.checks.periods import Period, period_at
from monitors.checks.target import Target
from monitors.warehouses.engine import TimeKind, WarehouseError

HISTORY = 28 * DAY
DAYS_NEEDED = 3
LEAST_ROWS = 20
SPREADS = 4
MOST_GROUPS = 20_000

Shares = Mapping[Any, float]


class Distribution(Check):
    """A day is odd if it lies further from the usual shares than chance, and its own history, explain."""

    needs_time_column: ClassVar[bool] = True

    # The least difference in shares that counts.
    min_shift: Annotated[float, Field(gt=0, le=1)] = 0.1

    def period(self, at: datetime, zone: ZoneInfo) -> Period | None:
        day = period_at("yesterday", at, zone, self.settle)
        return day and Period(day.start - HISTORY, day.end)

    def counts(self, target: Target) -> dict[date, Counter[Hashable]]:
        raise NotImplementedError

    def describe(self, target: Target, usual: Shares, found: Shares, is_odd: bool) -> str:
        raise NotImplementedError

    def value(self, usual: Shares, found: Shares) -> float:
        return _distance(usual, found)

    def is_often_harmless(self, usual: Shares, found: Shares) -> bool:
        """Such a shift only warns."""
        return False

    def evaluate(self, target: Target) -> Result:
        days = self.counts(target)
        last_day = (target.period.end if target.period else target.at).date() - DAY
        last = days.pop(last_day, Counter())
        history = {day: _shares(counts) for day, counts in days.items() if counts.total() >= LEAST_ROWS}
        if len(history) < DAYS_NEEDED:
            needed = f"{len(history)} of the {DAYS_NEEDED} earlier days with {LEAST_ROWS} rows that it needs"
            return Result(CheckStatus.LEARNING, None, f"Learning: {needed}.")
        if last.total() < LEAST_ROWS:
            return Result(
                CheckStatus.LEARNING,
                None,
                f"Learning: {last_day} has {last.total()} of the {LEAST_ROWS} rows that it needs.",
            )
        # Weekends often have a mix of their own.
        alike = [shares for day, shares in history.items() if (day.weekday() < 5) == (last_day.weekday() < 5)]
        peers, found = alike if len(alike) >= DAYS_NEEDED else list(history.values()), _shares(last)
        usual = _shares(
            {
                key: median(peer.get(key, 0) for peer in peers)
                for key in {key for peer in peers for key in peer}
            }
        )
        by_chance = sum(sqrt(share * (1 - share) / last.total()) for share in usual.values()) / 2
        noise = max(median(_distance(usual, peer) for peer in peers), by_chance)
        is_odd = _distance(usual, found) > max(
            self.min_shift, min(SPREADS * noise, 2 * noise + self.min_shift)
        )
        return Result(
            CheckStatus.WARN if is_odd and self.is_often_harmless(usual, found) else passed_if(not is_odd),
            self.value(usual, found),
            f"On {last_day} {self.describe(target, usual, found, is_odd)}.",
        )


class ColumnDistribution(Distribution, ColumnCheck):
    def counts_by(self, target: Target, group_sql: str) -> dict[date, Counter[Hashable]]:
        day = target.time.truncated("day")
        rows = target.select(f"{day}, {group_sql}, count(*)", rest=f"GROUP BY 1, 2 LIMIT {MOST_GROUPS}")
        if len(rows) == MOST_GROUPS:
            raise WarehouseError(f"{self.column} has too many values to be a category; choose another column")
        days: dict[date, Counter[Hashable]] = defaultdict(Counter)
        for start, group, count in rows:
            # In Python, each day's NaN would be a category of its own.
            days[as_datetime(start).date()][group if group == group else "NaN"] += count
        return days


class NullRate(ColumnDistribution):
    type: Literal["null_rate"]
    min_shift: Annotated[float, Field(gt=0, le=1)] = 0.05

    def counts(self, target: Target) -> dict[date, Counter[Hashable]]:
        return self.counts_by(target, f"CASE WHEN {target.column(self.column)} IS NULL THEN 1 ELSE 0 END")

    def value(self, usual: Shares, found: Shares) -> float:
        return found.get(1, 0)

    def is_often_harmless(self, usual: Shares, found: Shares) -> bool:
        return found.get(1, 0) < usual.get(1, 0)

    def describe(self, target: Target, usual: Shares, found: Shares, is_odd: bool) -> str:
        text = (
            f"{self.column} is NULL in {percent(found.get(1, 0))} of rows, and usually in "
            f"{percent(usual.get(1, 0))}"
        )
        has_risen = is_odd and found.get(1, 0) > usual.get(1, 0)
        return text + ("; a failed cast or a renamed field may have coerced it to NULL" if has_risen else "")


class Categories(ColumnDistribution):
    type: Literal["categories"]

    def quoted_columns(self, time_column: str | None) -> Sequence[str | None]:
        return (self.column,)

    def counts(self, target: Target) -> dict[date, Counter[Hashable]]:
        return self.counts_by(target, target.column(self.column))

    def describe(self, target: Target, usual: Shares, found: Shares, is_odd: bool) -> str:
        moved = sorted(
            {*usual, *found}, key=lambda key: (-abs(found.get(key, 0) - usual.get(key, 0)), str(key))
        )[:3]
        changes = (
            f"{'NULL' if key is None else target.shown(repr(str(key)[:60]))} "
            f"went from {percent(usual.get(key, 0))} to {percent(found.get(key, 0))}"
            for key in moved
        )
        return f"the shares of {self.column} " + (
            f"shifted: {', '.join(changes)}" if is_odd else "are as usual"
        )


class HourOfDay(Distribution):
    type: Literal["hour_of_day"]

    def counts(self, target: Target) -> dict[date, Counter[Hashable]]:
        if target.time.kind is TimeKind.DATE:
            raise WarehouseError(
                f"{target.time.name} holds dates, which have no hours; choose another time_column"
            )
        days: dict[date, Counter[Hashable]] = defaultdict(Counter)
        for start, count in target.select(f"{target.time.truncated('hour')}, count(*)", rest="GROUP BY 1"):
            days[as_datetime(start).date()][as_datetime(start).hour] += count
        return days

    def is_often_harmless(self, usual: Shares, found: Shares) -> bool:
        """Twice a year, people's habits move by an hour against UTC."""
        return abs(_hours_shifted(usual, found)) == 1

    def describe(self, target: Target, usual: Shares, found: Shares, is_odd: bool) -> str:
        if is_odd and (best := _hours_shifted(usual, found)):
            return (
                f"the rows fall {abs(best)} h {'later' if best > 0 else 'earlier'} in the day than usual, "
                "as after a time-zone shift"
            )
        return f"the rows' hours of day are {'not ' * is_odd}as usual"


def _hours_shifted(usual: Shares, found: Shares) -> int:
    """0 unless moving the usual day explains most of the difference."""
    fits = {
        hours: _distance({(hour + hours) % 24: share for hour, share in usual.items()}, found)
        for hours in range(-11, 13)
    }
    best = min(fits, key=lambda hours: (fits[hours], abs(hours)))
    return best if fits[best] < fits[0] / 2 else 0


def _shares(counts: Mapping[Any, float]) -> Shares:
    total = sum(counts.values())
    return {key: count / total for key, count in counts.items() if count}


def _distance(one: Shares, other: Shares) -> float:
    """The share of rows that would have to move to make the two alike."""
    return sum(abs(one.get(key, 0) - other.get(key, 0)) for key in {*one, *other}) / 2
