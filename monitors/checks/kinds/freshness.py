"""How old the newest row is, by business time."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import model_validator

from lineage.text import counted
from lineage.timestamps import DAY, format_duration, format_timestamp
from monitors.checks.base import Check, CheckStatus, Verdict, passed_if
from monitors.checks.calendars import Calendar
from monitors.checks.extremes import bounds_to_try, remember_extreme
from monitors.checks.target import Target
from monitors.validation.fields import Duration
from monitors.warehouses.engine import TimeKind

# Clocks differ a little. A row further ahead than this is wrong, and must not hide staleness.
FUTURE_SLACK = timedelta(hours=1)


class Freshness(Check, Calendar):
    """By the newest row's age, by a deadline on a calendar, or by the oldest row's age."""

    needs_time_column: ClassVar[bool] = True
    judges_content: ClassVar[bool] = False

    type: Literal["freshness"]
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

    def judge(self, target: Target) -> Verdict:
        column, due_since = target.time, self._due_since(target)
        scanned_at = target.memory.pop("found_none_at", None)
        # No older row could make it pass, so a table that had no time at all is searched only once a day.
        is_spared = bool(scanned_at) and timedelta() <= target.at - datetime.fromisoformat(scanned_at) < DAY
        found, future = self._search(target, due_since, whole_table=not is_spared)
        remember_extreme(target, found)
        ignored = f" Ignored {counted(future, 'row')} dated in the future." if future else ""
        if found is None and is_spared:
            target.memory["found_none_at"] = scanned_at
            why = f"No row has a time from {format_timestamp(due_since)} until now.{ignored}"
            return Verdict(CheckStatus.FAIL, None, why)
        if found is None:
            return self._without_a_time(target, ignored)
        until = column.instant(found)
        # History reaches back to the start of its first day.
        until = until if self.min_oldest_age else _counts_until(target, until)
        age = max(timedelta(), target.at - until)
        when = str(found)[:10] if column.kind is TimeKind.DATE else format_timestamp(column.instant(found))
        holds, rule = self._against_deadline(target, until) if self.deadline else self._against_ages(age)
        message = (
            f"The {'oldest' if self._is_about_oldest else 'newest'} row is "
            f"{target.shown(format_duration(age))} old ({target.shown(when)}); {rule}."
        )
        return Verdict(passed_if(holds), target.kept(age / timedelta(minutes=1)), message + ignored)

    @property
    def _is_about_oldest(self) -> bool:
        return self.max_oldest_age is not None or self.min_oldest_age is not None

    def _due_since(self, target: Target) -> datetime:
        """The newest row passes if it is no older."""
        if not self.deadline:
            return target.at - (self.max_age or timedelta())
        last, previous = islice(self.deadlines_before(target.at, target.zone), 2)
        return previous if self.max_age is None else last - self.max_age

    def _search(self, target: Target, due_since: datetime, *, whole_table: bool) -> tuple[Any, int]:
        """The newest or oldest time that has come, and the count of rows dated later."""
        column = target.time
        horizon = column.literal(target.at if column.kind is TimeKind.DATE else target.at + FUTURE_SLACK)
        measure = f"{'min' if self._is_about_oldest else 'max'}({column.sql})"
        later = target.query("count(*)", f"{column.sql} > {horizon}")
        bounds = [[bound] for bound in bounds_to_try(target, due_since, oldest=self._is_about_oldest)]
        for bound in [*bounds, []] if whole_table else bounds:
            extreme = target.query(measure, *bound, f"{column.sql} <= {horizon}")
            # Two subqueries, because each can then be answered from an index.
            ((found, future),) = target.session.rows(f"SELECT ({extreme}), ({later})")
            if found is not None:
                break
        return found, future

    def _without_a_time(self, target: Target, ignored: str) -> Verdict:
        has_rows = bool(ignored or target.select("1", rest="LIMIT 1"))
        # An empty table costs nothing to search.
        if (has_rows or target.where) and not self._is_about_oldest:
            target.memory["found_none_at"] = target.at.isoformat()
        if ignored:
            return Verdict(CheckStatus.FAIL, None, f"No row has a time that has come yet.{ignored}")
        if has_rows:
            why = f"The table has rows, but {target.time.name} holds no time in any of them."
            return Verdict(CheckStatus.FAIL, None, why)
        if not target.where:
            return Verdict(CheckStatus.FAIL, None, "The table is empty.")
        is_cleared_backlog = self.max_oldest_age is not None and self.min_oldest_age is None
        return Verdict(passed_if(is_cleared_backlog), None, "No row matches the check's `where`.")

    def _against_ages(self, age: timedelta) -> tuple[bool, str]:
        most = self.max_oldest_age if self._is_about_oldest else self.max_age
        if self.min_oldest_age is not None and (most is None or age < self.min_oldest_age):
            return (
                age >= self.min_oldest_age,
                f"history must reach back {format_duration(self.min_oldest_age)}",
            )
        return age <= (most or timedelta()), f"the limit is {format_duration(most or timedelta())}"

    def _against_deadline(self, target: Target, newest: datetime) -> tuple[bool, str]:
        last, since = next(self.deadlines_before(target.at, target.zone)), self._due_since(target)
        holds = newest > since or (self.max_age is not None and newest == since)
        return holds, f"rows from after {format_timestamp(since)} were due by {format_timestamp(last)}"

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if self._is_about_oldest == (self.max_age is not None or self.deadline is not None):
            raise ValueError(
                "give max_age or deadline; or, in a check of its own, max_oldest_age or min_oldest_age"
            )
        if self.after_write:
            raise ValueError("with after_write, freshness would never notice that writes stopped; use every")
        return self


def _counts_until(target: Target, newest: datetime) -> datetime:
    """A date counts to the end of its day, or a daily table would look stale every evening."""
    return newest.astimezone(target.zone) + timedelta(days=1) if target.time.kind is TimeKind.DATE else newest
