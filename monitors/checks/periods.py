"""The spans of business time that checks cover."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator

from lineage.timestamps import DAY, HOUR, LONGEST_DURATION, parse_duration

SETTLE = {DAY: timedelta(hours=6), HOUR: timedelta(minutes=15)}

PARAMETERS = ("start", "end", "start_date", "end_date", "local_start", "local_end")

Named = Literal["all", "today", "yesterday", "since_yesterday", "last_hour", "last_month", "this_month"]


def _window(value: object) -> object:
    if value in get_args(Named):
        return value
    with suppress(ValueError):
        if timedelta() < (length := parse_duration(str(value))) <= LONGEST_DURATION:
            return length
    raise ValueError(f"must be a duration such as 7d, or one of: {', '.join(get_args(Named))}")


Window = Annotated[Named | timedelta, BeforeValidator(_window)]


@dataclass(frozen=True)
class Period:
    """From `start` up to but not including `end`, both in the dataset's zone."""

    start: datetime
    end: datetime

    def __str__(self) -> str:
        if self.start.time() != time() or self.end.time() != time():
            return f"{self.start:%Y-%m-%d %H:%M} to {self.end:%Y-%m-%d %H:%M}"
        first, last = self.start.date(), self.end.date() - DAY
        return f"{first}" if first == last else f"{first} to {last}"

    def shifted(self, days: int) -> "Period":
        return Period(self.start + days * DAY, self.end + days * DAY)

    @property
    def parameters(self) -> dict[str, date]:
        """`start` and `end` carry the zone, and the `local_` pair suits columns that have none."""
        bounds = (self.start, self.end)
        values = (*bounds, *(each.date() for each in bounds), *(each.replace(tzinfo=None) for each in bounds))
        return dict(zip(PARAMETERS, values, strict=True))


def period_at(
    window: Named | timedelta, at: datetime, zone: ZoneInfo, settle: timedelta | None
) -> Period | None:
    """A closed period is due only `settle` after its end. Until then the one before it is."""

    def settled(unit: timedelta) -> datetime:
        wait = SETTLE[unit] if settle is None else settle
        local = (at - wait).astimezone(zone).replace(minute=0, second=0, microsecond=0)
        return local.replace(hour=0) if unit == DAY else local

    def before(end: datetime, length: timedelta) -> Period:
        # Hours are elapsed time: on the wall clock, the hour before a clock change may not exist.
        return Period((end.astimezone(UTC) - length).astimezone(zone) if length % DAY else end - length, end)

    now = (at - (settle or timedelta())).astimezone(zone)
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if isinstance(window, timedelta):
        if window % HOUR:
            return before(now, window)
        return before(settled(HOUR if window % DAY else DAY), window)
    month = settled(DAY).replace(day=1)
    return {
        "today": Period(today, today + DAY),
        "yesterday": Period(settled(DAY) - DAY, settled(DAY)),
        "since_yesterday": Period(today - DAY, today + DAY),
        "last_hour": before(settled(HOUR), HOUR),
        "last_month": Period((month - DAY).replace(day=1), month),
        "this_month": Period(today.replace(day=1), today + DAY),
    }.get(window)
