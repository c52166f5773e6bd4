"""The earlier days that a date may take after: month ends and starts, and the same date a year ago."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

from lineage.timestamps import DAY

MONTHS_SEARCHED = 3


@dataclass(frozen=True)
class Occasion:
    name: str
    # Newest first.
    earlier: tuple[date, ...]
    # How many of those must have stood out before today may.
    sightings: int = 1
    # True if a peak that has always come must come today too.
    binding: bool = False


@lru_cache(maxsize=1024)
def occasions(day: date) -> tuple[Occasion, ...]:
    months = [_month(day, back) for back in range(MONTHS_SEARCHED + 1)]
    working = [[each for each in month if each.weekday() < 5] for month in months]
    found = [
        # On a weekend nobody can tell whether the peak keeps to the calendar or to working days.
        Occasion(name, tuple(month[edge] for month in days[1:]), binding=days is months and day in working[0])
        for name, edge in (("a month's start", 0), ("a month's end", -1))
        for days in (months, working)
        if day == days[0][edge]
    ]
    same_day = tuple(month[day.day - 1] for month in months[1:] if day.day <= len(month))
    found.append(Occasion("this day of the month", same_day, sightings=2))
    year_ago = _month(day, 12)
    # Some holidays keep a date, and others a place such as the fourth Thursday or the last Monday.
    weekdays = [each for each in year_ago if each.weekday() == day.weekday()]
    places = {*year_ago[day.day - 1 : day.day], *weekdays[(day.day - 1) // 7 :][:1]}
    places |= {weekdays[-1]} if day.day + 7 > len(months[0]) else set()
    return (*found, Occasion("this day of the year", tuple(sorted(places, reverse=True))))


def _month(day: date, back: int) -> list[date]:
    year, month = divmod(day.year * 12 + day.month - 1 - back, 12)
    return [date(year, month + 1, 1) + each * DAY for each in range(monthrange(year, month + 1)[1])]
