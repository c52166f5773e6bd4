"""Finds the hours that are missing from a day whose total may look normal."""

from collections.abc import Callable
from datetime import datetime, timedelta
from statistics import median

from lineage.timestamps import DAY, HOUR
from monitors.checks.buckets import Series

SEARCHED = timedelta(weeks=4)
LEAST_DAYS = 4
# Rows that arrive in a few batches may well come an hour late.
LEAST_BUSY_HOURS = 6
# A random count this large is nought about once in 160,000 hours.
BUSY = 12
MOST_EMPTY_SHARE = 0.02


def missing_hours(hours: Series, day: datetime, counts: Callable[[datetime], bool]) -> list[datetime]:
    """Those that are empty, but busy on days of this kind. `counts` says whether an hour is to be used."""
    empty = [wall for wall in _hours_of(day) if not hours.get(wall, 0) and counts(wall)]
    if not empty or len(empty) == 24:
        return []
    earlier = (day - back * DAY for back in range(1, SEARCHED.days + 1))
    alike = [each for each in earlier if (each.weekday() < 5) == (day.weekday() < 5)]
    days = [_hours_of(each) for each in alike if any(hours.get(wall) for wall in _hours_of(each))]
    if len(days) < LEAST_DAYS:
        return []
    by_hour = [[hours.get(each[hour]) or 0 for each in days if counts(each[hour])] for hour in range(24)]
    busy = {hour: values for hour, values in enumerate(by_hour) if _is_busy(values)}
    pooled = [value for values in busy.values() for value in values]
    if len(busy) < LEAST_BUSY_HOURS or pooled.count(0) > MOST_EMPTY_SHARE * len(pooled):
        return []
    # A shop that closes early on Fridays has had that hour empty on the last two.
    return [
        wall
        for wall in empty
        if wall.hour in busy and any(hours.get(wall - weeks * 7 * DAY) for weeks in (1, 2))
    ]


def _hours_of(day: datetime) -> list[datetime]:
    return [day + hour * HOUR for hour in range(24)]


def _is_busy(values: list[float]) -> bool:
    if len(values) < LEAST_DAYS:
        return False
    usual = median(values)
    is_steady = len(values) >= 2 * LEAST_DAYS and values.count(usual) >= len(values) - 1
    return usual >= BUSY or (usual > 0 and is_steady)
