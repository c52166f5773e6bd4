"""Finds a run's logical date in its SQL or its command, as templates write it there."""

import re
from collections.abc import Iterable
from datetime import timedelta

from lineage.facts import DataInterval

DAY, MONTH = "%Y%m%d", "%Y%m"
# These cannot be anything but a date.
WHOLE_DATES = (DAY, "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S")
PARTS_OF_DATES = (MONTH, "%H%M", "%m%d", "%d", "%H")
MOST_SEARCHED = 200_000

_NUMBER = re.compile(
    r"""(?x)(?<!\d)(?:
        year=\d{4}/month=\d\d/day=\d\d(?:/hour=\d\d)?
      | \d{4}[-/_]?\d\d(?:[-/_]?\d\d(?:[T _/-]?\d\d(?::?\d\d){0,2})?)?
      | \d\d(?::?\d\d)?
    )(?!\d)"""
)
_DATE = re.compile(r"(?:19|20)\d\d-?[01]\d-?[0-3]\d(?:[T ]?\d\d:?\d\d:?\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)?")
_SEPARATOR = re.compile(r"\D")


def date_formats_in(text: str, interval: DataInterval, formats: tuple[str, ...] = WHOLE_DATES) -> set[str]:
    """The formats in which the text holds the interval's start or end, or the day before its start."""
    numbers = {_SEPARATOR.sub("", number) for number in _NUMBER.findall(text[:MOST_SEARCHED])}
    # Midnight is how a date is written where a timestamp is wanted.
    numbers |= {number[:8] for number in numbers if number[8:] == "000000"}
    times = (interval.start, interval.end, interval.start - timedelta(days=1))
    return {form for form in formats if any(time.strftime(form) in numbers for time in times)}


def without_dates(text: str, intervals: Iterable[DataInterval] = ()) -> str:
    """Also without the hours of these intervals, which may stand alone, as in `hour = 6`."""
    text = _DATE.sub("", text)
    hours = "|".join(
        sorted({str(time.hour) for interval in intervals for time in (interval.start, interval.end)})
    )
    return " ".join((re.sub(rf"\b0?(?:{hours})\b", "", text) if hours else text).split())
