"""How old the newest row is, by business time."""

from datetime import datetime, timedelta
from typing import ClassVar, Literal

from lineage.instants import format_duration, format_instant
from monitors.checks.base import Check, CheckStatus, Verdict
from monitors.checks.target import Target
from monitors.config.fields import Duration
from monitors.warehouses.engine import TimeKind

# Clocks differ a little. A row further ahead than this is wrong, and must not hide staleness.
FUTURE_SLACK = timedelta(hours=1)


class Freshness(Check):
    needs_time_column: ClassVar[bool] = True
    judges_content: ClassVar[bool] = False

    type: Literal["freshness"]
    max_age: Duration

    def judge(self, target: Target) -> Verdict:
        column = target.time
        horizon = column.literal(target.at if column.kind is TimeKind.DATE else target.at + FUTURE_SLACK)
        ((newest,),) = target.select(f"max({column.sql})", f"{column.sql} <= {horizon}")
        ((future,),) = target.select("count(*)", f"{column.sql} > {horizon}")
        ignored = f" Ignored {future:,} row{'s' * (future != 1)} dated in the future." if future else ""
        if newest is None:
            return Verdict(
                CheckStatus.FAIL, None, _why_no_time(target, has_future_rows=bool(future)) + ignored
            )
        lag = max(timedelta(), target.at - _counts_until(target, column.instant(newest)))
        when = str(newest)[:10] if column.kind is TimeKind.DATE else format_instant(column.instant(newest))
        age, limit = format_duration(lag), format_duration(self.max_age)
        message = f"The newest row is {age} old ({when}); the limit is {limit}."
        status = CheckStatus.PASS if lag <= self.max_age else CheckStatus.FAIL
        return Verdict(status, lag / timedelta(minutes=1), message + ignored)


def _counts_until(target: Target, newest: datetime) -> datetime:
    """A date counts to the end of its day, or a daily table would look stale every evening."""
    return newest.astimezone(target.zone) + timedelta(days=1) if target.time.kind is TimeKind.DATE else newest


def _why_no_time(target: Target, *, has_future_rows: bool) -> str:
    if has_future_rows:
        return "No row has a time that has come yet."
    if target.select("1", rest="LIMIT 1"):
        return f"The table has rows, but {target.time.name} holds no time in any of them."
    return "No row matches the check's `where`." if target.where else "The table is empty."
