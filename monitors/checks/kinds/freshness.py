"""How old a table's rows are by business time: in minutes, by a deadline, or in whole days or hours."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from math import ceil
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from lineage.text import counted
from lineage.timestamps import DAY, HOUR, format_duration, format_timestamp
from monitors.checks.base import Check, CheckStatus, Result, passed_if
from monitors.checks.calendars import DaysOff
from monitors.checks.late_loads import counts_after, forget_loads
from monitors.checks.row_rule import RowRule
from monitors.checks.target import Target
from monitors.validation import Duration, Section, Text
from monitors.warehouses.engine import TimeKind, WarehouseError

# Clocks differ a little. A row further ahead than this is wrong, and must not hide staleness.
FUTURE_SLACK = timedelta(hours=1)

Span = Annotated[float, Field(ge=0, le=500_000)]

# Tried between the recent rows and the whole table.
WIDER = timedelta(days=35)
# Covers a clock change, and digits that a driver drops.
MARGIN = HOUR
_LAST_FOUND = "extreme"


class Freshness(Check, DaysOff):
    """By the newest row's age, by a deadline on a calendar, or by the oldest row's age."""

    needs_time_column: ClassVar[bool] = True
    is_about_content: ClassVar[bool] = False

    type: Literal["freshness"]
    deadline: Text | None = None
    # With a deadline, this is the age allowed at the deadline.
    max_age: Duration | None = None
    max_oldest_age: Duration | None = None
    min_oldest_age: Duration | None = None

    @property
    def indicator(self) -> str | None:
        """How far history reaches, as in a contract's retention, says nothing of how new the rows are."""
        return self.type if self.min_oldest_age is None else None

    @property
    def limit(self) -> float | None:
        return None if self.max_age is None else self.max_age / timedelta(minutes=1)

    def lacking_since(self, value: float | None, at: datetime, zone: ZoneInfo) -> datetime | None:
        return None if value is None or self._is_about_oldest else at - timedelta(minutes=value)

    def quoted_columns(self, time_column: str | None) -> Sequence[str | None]:
        return (time_column,)

    def evaluate(self, target: Target) -> Result:
        column, due_since = target.time, self._due_since(target)
        scanned_at = target.memory.pop("found_none_at", None)
        # No older row could make it pass, so a table that had no time at all is searched only once a day.
        is_spared = bool(scanned_at) and timedelta() <= target.at - datetime.fromisoformat(scanned_at) < DAY
        latest = target.at if column.kind is TimeKind.DATE else target.at + FUTURE_SLACK
        found, future = _extreme_time(
            target, due_since, latest, oldest=self._is_about_oldest, whole_table=not is_spared
        )
        ignored = f" Ignored {counted(future, 'row')} dated in the future." if future else ""
        if found is None and self.deadline:
            # An empty table misses its deadline too.
            self._counts_after(target, None)
        if found is None and is_spared:
            target.memory["found_none_at"] = scanned_at
            why = f"No row has a time from {format_timestamp(due_since)} until now.{ignored}"
            return Result(CheckStatus.FAIL, None, why)
        if found is None:
            return self._without_a_time(target, ignored)
        until = column.to_utc(found)
        # History reaches back to the start of its first day.
        until = until if self.min_oldest_age else _counts_until(target, until)
        age = max(timedelta(), target.at - until)
        when = str(found)[:10] if column.kind is TimeKind.DATE else format_timestamp(column.to_utc(found))
        holds, rule = self._against_deadline(target, until) if self.deadline else self._against_ages(age)
        message = (
            f"The {'oldest' if self._is_about_oldest else 'newest'} row is "
            f"{target.shown(format_duration(age))} old ({target.shown(when)}); {rule}."
        )
        return Result(passed_if(holds), target.kept(age / timedelta(minutes=1)), message + ignored)

    @property
    def _is_about_oldest(self) -> bool:
        return self.max_oldest_age is not None or self.min_oldest_age is not None

    def _due_since(self, target: Target) -> datetime:
        """No older row can make it pass."""
        if not self.deadline:
            return target.at - (self.max_age or timedelta())
        last, previous = self._last_deadlines(target)
        return previous if self.max_age is None else last - self.max_age

    def _last_deadlines(self, target: Target) -> list[datetime]:
        found = list(islice(self.calendar(self.deadline or "", target.zone).before(target.at), 2))
        if len(found) < 2:
            raise WarehouseError(
                "its calendar has no recent deadline; check deadline, holidays and working_day"
            )
        return found

    def _without_a_time(self, target: Target, ignored: str) -> Result:
        has_rows = bool(ignored or target.select("1", rest="LIMIT 1"))
        # An empty table costs nothing to search.
        if (has_rows or target.where) and not self._is_about_oldest:
            target.memory["found_none_at"] = target.at.isoformat()
        if ignored:
            return Result(CheckStatus.FAIL, None, f"No row has a time that has come yet.{ignored}")
        if has_rows:
            why = f"The table has rows, but {target.time.name} holds no time in any of them."
            return Result(CheckStatus.FAIL, None, why)
        if not target.where:
            return Result(CheckStatus.FAIL, None, "The table is empty.")
        is_cleared_backlog = self.max_oldest_age is not None and self.min_oldest_age is None
        return Result(passed_if(is_cleared_backlog), None, "No row matches the check's `where`.")

    def _against_ages(self, age: timedelta) -> tuple[bool, str]:
        most = self.max_oldest_age if self._is_about_oldest else self.max_age
        if self.min_oldest_age is not None and (most is None or age < self.min_oldest_age):
            return (
                age >= self.min_oldest_age,
                f"history must reach back {format_duration(self.min_oldest_age)}",
            )
        return age <= (most or timedelta()), f"the limit is {format_duration(most or timedelta())}"

    def _against_deadline(self, target: Target, newest: datetime) -> tuple[bool, str]:
        last, since = self._last_deadlines(target)[0], self._counts_after(target, newest)
        holds = newest > since or (self.max_age is not None and newest == since)
        rule = f"rows from after {format_timestamp(since)} were due by {format_timestamp(last)}"
        if not holds and newest > self._due_since(target):
            rule += (
                ". Earlier rows are the late load for the deadline before; "
                "if the load has moved on purpose, accept this failure"
            )
        return holds, rule

    def _counts_after(self, target: Target, newest: datetime | None) -> datetime:
        # The times of a masked column are never stored.
        if self.max_age is not None or target.hides_values:
            forget_loads(target.memory)
            return self._due_since(target)
        last, previous = self._last_deadlines(target)
        return counts_after(target.memory, newest, last, previous, target.accepted_at)

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        self.check_calendar("deadline", self.deadline)
        if self._is_about_oldest == (self.max_age is not None or self.deadline is not None):
            raise ValueError(
                "give max_age or deadline; or, in a check of its own, max_oldest_age or min_oldest_age"
            )
        if self.after_write:
            raise ValueError("with after_write, freshness would never notice that writes stopped; use every")
        return self


class Counting(Section):
    """Ages in whole calendar days or whole hours, where `freshness` counts elapsed minutes."""

    unit: Literal["day", "hour"] = "day"
    # Ages are counted to the start of this day, or of a run's logical date. Without either, to now.
    as_of: date | None = None

    def until(self, target: Target) -> datetime:
        day = self.as_of or (target.parameters["ds"] if target.has_logical_date else None)
        moment = datetime.combine(day, time(), target.zone) if isinstance(day, date) else target.at
        return moment.astimezone(target.zone)

    def length(self, count: float) -> str:
        return f"{count:g} {self.unit}{'s' * (count != 1)}"


class Age(Check, Counting):
    needs_time_column: ClassVar[bool] = True
    is_about_content: ClassVar[bool] = False

    type: Literal["age"]
    of: Literal["newest", "oldest"] = "newest"
    less_than: Span | None = None
    min: Span | None = None

    def quoted_columns(self, time_column: str | None) -> Sequence[str | None]:
        return (time_column,)

    def evaluate(self, target: Target) -> Result:
        found, _ = _extreme_time(target, target.at - 2 * DAY, None, oldest=self.of == "oldest")
        if found is None:
            return Result(CheckStatus.FAIL, None, f"No row has a time in {target.time.name}.")
        timestamp, until = target.time.to_utc(found), self.until(target)
        days = (until.date() - timestamp.astimezone(target.zone).date()).days
        age = days if self.unit == "day" else (until - timestamp) // HOUR
        holds, rule = (
            (age >= self.min, f"at least {self.length(self.min)}")
            if self.min is not None
            else (age < (self.less_than or 0), f"less than {self.length(self.less_than or 0)}")
        )
        length, when = target.shown(self.length(age)), target.shown(str(found))
        text = f"The {self.of} {target.time.name} is {length} old ({when})"
        return Result(passed_if(holds), target.kept(age), f"{text}; it must be {rule}.")

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if (self.less_than is None) == (self.min is None):
            raise ValueError("give either less_than or min")
        return self


class RowAge(RowRule, Counting):
    type: Literal["row_age"]
    less_than: Span

    @property
    def needs_time(self) -> bool:
        return True

    def fault(self) -> str:
        return f"are {self.length(self.less_than)} old or more"

    def bad_rows(self, target: Target) -> str:
        column, until, whole = target.time, self.until(target), ceil(self.less_than)
        if self.unit == "hour":
            return f"{column.sql} <= {column.literal(until.astimezone(UTC) - whole * HOUR)}"
        first_good = datetime.combine(until.date() - (whole - 1) * DAY, time(), target.zone)
        return f"{column.sql} < {column.literal(first_good)}"


def _counts_until(target: Target, newest: datetime) -> datetime:
    """A date counts to the end of its day, or a daily table would look stale every evening."""
    return newest.astimezone(target.zone) + timedelta(days=1) if target.time.kind is TimeKind.DATE else newest


def _extreme_time(
    target: Target, recent: datetime, latest: datetime | None, *, oldest: bool, whole_table: bool = True
) -> tuple[Any, int]:
    """The newest or oldest time up to `latest`, and the count of rows that are dated later.

    Bounds let the engine skip most partitions. A time that is found within one is the table's own, so a
    bound can cost a query but never the answer.
    """
    column, bounds = target.time, [[bound] for bound in _bounds_to_try(target, recent, oldest=oldest)]
    measure = f"{'min' if oldest else 'max'}({column.sql})"
    has_come = [f"{column.sql} <= {column.literal(latest)}"] if latest else []
    later = target.query("count(*)", f"{column.sql} > {column.literal(latest)}") if latest else "0"
    for bound in [*bounds, []] if whole_table else bounds:
        extreme = target.query(measure, *bound, *has_come)
        # Two subqueries, because each can then be answered from an index.
        ((found, future),) = target.session.rows(f"SELECT ({extreme}), ({later})")
        if found is not None:
            break
    moment = None if found is None or target.hides_values else column.to_utc(found)
    # Placeholders such as the year 1 leave no room for the margin.
    if moment and moment.year > 1 and moment < target.at + 365 * DAY:
        target.memory[_LAST_FOUND] = moment.isoformat()
    else:
        target.memory.pop(_LAST_FOUND, None)
    return found, future


def _bounds_to_try(target: Target, recent: datetime, *, oldest: bool) -> list[str]:
    """Conditions that let ever more rows in. The first starts from what the last run found, however old."""
    column, remembered = target.time, target.memory.get(_LAST_FOUND)
    last = datetime.fromisoformat(remembered) if remembered else None
    if oldest:
        return [f"{column.sql} <= {column.literal(last + MARGIN)}"] if last else []
    starts = [last - MARGIN] if last else []
    for start in (recent - MARGIN, recent - WIDER):
        starts += [start] if not starts or start < starts[-1] else []
    return [f"{column.sql} >= {column.literal(start)}" for start in starts]
