"""Deadlines on a cron calendar that knows holidays and working days."""

from calendar import monthrange
from collections.abc import Container, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import islice, takewhile
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim
from pydantic import BeforeValidator, Field, model_validator

from lineage.timetables import PRESETS, Cron
from monitors.validation import Section, Text, as_list

# Two leap days lie within it.
LONGEST_SEARCH = timedelta(days=9 * 366)
# The usual gap is taken from a fixed time, so that it is the same on every day.
REFERENCE, GAPS_AVERAGED = datetime(2026, 1, 1, tzinfo=UTC), 60


class DaysOff(Section):
    # Dates, and countries such as DE or US-NY for their public holidays.
    holidays: Annotated[tuple[date | str, ...], BeforeValidator(as_list)] = ()
    # Only this working day of each month has a deadline. -1 is the last.
    working_day: Annotated[int, Field(ge=-15, le=15)] | None = None

    def calendar(self, expression: str, zone: ZoneInfo) -> "Calendar":
        return Calendar(expression, zone, tuple(map(str, self.holidays)), self.working_day)

    def check_calendar(self, key: str, expression: str | None) -> None:
        if expression is None and (self.holidays or self.working_day is not None):
            raise ValueError(f"holidays and working_day need a {key}, such as '0 7 * * *'")
        if expression:
            Cron((expression,))
        if expression and not self.calendar(expression, ZoneInfo("UTC")).after(REFERENCE):
            raise ValueError(f"no day is left that has a deadline; check {key}, holidays and working_day")

    @model_validator(mode="after")
    def _names_days(self) -> Self:
        if self.working_day == 0:
            raise ValueError("working_day counts from 1, or back from -1")
        for holiday in self.holidays:
            _holidays(str(holiday))
        return self


@dataclass(frozen=True)
class Calendar:
    expression: Text
    zone: ZoneInfo
    holidays: tuple[str, ...]
    working_day: int | None

    def before(self, timestamp: datetime) -> Iterator[datetime]:
        return self._deadlines(timestamp.replace(microsecond=0) + timedelta(seconds=1), reverse=True)

    def after(self, timestamp: datetime) -> datetime | None:
        return next(self._deadlines(timestamp, reverse=False), None)

    @cached_property
    def mean_gap(self) -> timedelta:
        times = list(islice(self._deadlines(REFERENCE, reverse=False), GAPS_AVERAGED + 1))
        return (times[-1] - times[0]) / (len(times) - 1) if times[1:] else LONGEST_SEARCH

    def _deadlines(self, start: datetime, *, reverse: bool) -> Iterator[datetime]:
        expression = PRESETS.get(self.expression, self.expression)
        ticks = CronSim(expression, start.astimezone(self.zone), reverse=reverse)
        near = takewhile(lambda tick: abs(tick - start) < LONGEST_SEARCH, ticks)
        return (tick.astimezone(UTC) for tick in near if _has_deadlines(self, tick.date()))


@lru_cache(maxsize=1024)
def _has_deadlines(calendar: Calendar, day: date) -> bool:
    def is_holiday(other: date) -> bool:
        return any(other in _holidays(holiday) for holiday in calendar.holidays)

    if (number := calendar.working_day) is None:
        return not is_holiday(day)
    month = (day.replace(day=index + 1) for index in range(monthrange(day.year, day.month)[1]))
    working = [other for other in month if other.weekday() < 5 and not is_holiday(other)]
    index = number - 1 if number > 0 else number
    return -len(working) <= index < len(working) and day == working[index]


@lru_cache(maxsize=1024)
def _holidays(text: str) -> Container[date]:
    if text[:1].isdigit():
        return {date.fromisoformat(text)}
    import holidays

    country, _, region = text.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdiv=region or None)
    except NotImplementedError:
        raise ValueError(f"{text!r} is neither a date nor a country such as DE or US-NY") from None
