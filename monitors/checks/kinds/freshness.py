"""How old the newest row is, by business time."""

from datetime import datetime, timedelta
from itertools import islice
from typing import ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import model_validator

from lineage.instants import format_duration, format_instant
from lineage.text import counted
from monitors.checks.base import Check, CheckStatus, Verdict, passed_if
from monitors.checks.calendars import Calendar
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

    def judge(self, target: Target) -> Verdict:
        column = target.time
        horizon = column.literal(target.at if column.kind is TimeKind.DATE else target.at + FUTURE_SLACK)
        # Two subqueries, because each can then be answered from an index.
        extreme = target.query(
            f"{'min' if self._is_about_oldest else 'max'}({column.sql})", f"{column.sql} <= {horizon}"
        )
        ((found, future),) = target.session.rows(
            f"SELECT ({extreme}), ({target.query('count(*)', f'{column.sql} > {horizon}')})"
        )
        ignored = f" Ignored {counted(future, 'row')} dated in the future." if future else ""
        if found is None:
            return self._without_a_time(target, ignored)
        until = column.instant(found)
        # History reaches back to the start of its first day.
        until = until if self.min_oldest_age else _counts_until(target, until)
        age = max(timedelta(), target.at - until)
        when = str(found)[:10] if column.kind is TimeKind.DATE else format_instant(column.instant(found))
        holds, rule = self._against_deadline(target, until) if self.deadline else self._against_ages(age)
        message = (
            f"The {'oldest' if self._is_about_oldest else 'newest'} row is {format_duration(age)} old "
            f"({when}); {rule}."
        )
        return Verdict(passed_if(holds), age / timedelta(minutes=1), message + ignored)

    @property
    def _is_about_oldest(self) -> bool:
        return self.max_oldest_age is not None or self.min_oldest_age is not None

    def _without_a_time(self, target: Target, ignored: str) -> Verdict:
        if ignored:
            return Verdict(CheckStatus.FAIL, None, f"No row has a time that has come yet.{ignored}")
        if target.select("1", rest="LIMIT 1"):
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
        last, previous = islice(self.deadlines_before(target.at, target.zone), 2)
        since = previous if self.max_age is None else last - self.max_age
        holds = newest > since or (self.max_age is not None and newest == since)
        return holds, f"rows from after {format_instant(since)} were due by {format_instant(last)}"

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
