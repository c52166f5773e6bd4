"""Deadlines on a cron calendar that knows holidays and working days."""

from calendar import monthrange
from collections.abc import Container, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import islice
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim
from pydantic import BeforeValidator, Field, model_validator

from lineage.timetables import PRESETS, Cron
from monitors.validation.fields import Section, Text, as_list

TICKS_SEARCHED = 200_000


class Calendar(Section):
    deadline: Text | None = None
    # Dates, and countries such as DE or US-NY for their public holidays.
    holidays: Annotated[tuple[date | str, ...], BeforeValidator(as_list)] = ()
    # Only this working day of each month has a deadline. -1 is the last.
    working_day: Annotated[int, Field(ge=-15, le=15)] | None = None

    def deadlines_before(self, instant: datetime, zone: ZoneInfo) -> Iterator[datetime]:
        """Those at or before the instant, the latest first."""
        expression = PRESETS.get(self.deadline or "", self.deadline or "")
        ticks = CronSim(
            expression, (instant.replace(microsecond=0) + timedelta(seconds=1)).astimezone(zone), reverse=True
        )
        return (
            tick.astimezone(UTC) for tick in islice(ticks, TICKS_SEARCHED) if self._has_deadlines(tick.date())
        )

    def _has_deadlines(self, day: date) -> bool:
        if self.working_day is None:
            return not self._is_holiday(day)
        month = (day.replace(day=number + 1) for number in range(monthrange(day.year, day.month)[1]))
        working = [each for each in month if each.weekday() < 5 and not self._is_holiday(each)]
        index = self.working_day - 1 if self.working_day > 0 else self.working_day
        return -len(working) <= index < len(working) and day == working[index]

    def _is_holiday(self, day: date) -> bool:
        return any(day in _holidays(str(each)) for each in self.holidays)

    @model_validator(mode="after")
    def _is_a_calendar(self) -> Self:
        if self.deadline is None and (self.holidays or self.working_day is not None):
            raise ValueError("holidays and working_day need a deadline, such as '0 7 * * *'")
        if self.working_day == 0:
            raise ValueError("working_day counts from 1, or back from -1")
        if self.deadline:
            Cron((self.deadline,))
        for each in self.holidays:
            _holidays(str(each))
        return self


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
