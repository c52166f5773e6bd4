"""Known events, which are neither judged nor learned from."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, PlainValidator

from lineage.timestamps import DAY

FORMS = "a date (2026-11-27), a yearly date (12-25) or a span (2026-11-27 14:00 to 2026-11-30)"


class Exclusion(NamedTuple):
    """On the dataset's wall clock, up to but not including `end`."""

    start: datetime
    end: datetime
    yearly: bool = False

    def overlaps(self, start: datetime, end: datetime) -> bool:
        if self.yearly:
            return (start.month, start.day) == (self.start.month, self.start.day)
        return start < self.end and self.start < end


def is_excluded(exclusions: Sequence[Exclusion], wall: datetime, length: timedelta) -> bool:
    return any(each.overlaps(wall, wall + length) for each in exclusions)


def _exclusion(value: object) -> Exclusion:
    text = str(value).strip()
    is_yearly = re.fullmatch(r"\d\d-\d\d", text) is not None
    # A leap year, so that 02-29 is a date.
    first, _, last = (f"2000-{text}" if is_yearly else text).partition(" to ")
    try:
        start, end = (datetime.fromisoformat(each.strip()) for each in (first, last or first))
        if len((last or first).strip()) <= len(str(date.min)):
            end += DAY
        elif not last:
            end += timedelta(seconds=1)
    except (ValueError, OverflowError):
        raise ValueError(f"must be {FORMS}") from None
    if start.tzinfo or end.tzinfo:
        raise ValueError("is read in the dataset's timezone; leave the offset out")
    if end <= start:
        raise ValueError("must end after it starts")
    return Exclusion(start, end, is_yearly)


Exclusions = Annotated[
    tuple[Annotated[Exclusion, PlainValidator(_exclusion)], ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
