"""The geometry of a chart of values over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

WIDTH, HEIGHT = 600, 120
# A pause this many times the usual one is drawn as a gap.
GAP = 2.5


@dataclass(frozen=True)
class Reading:
    at: datetime
    value: float | None
    status: str
    text: str
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Mark:
    reading: Reading
    x: float
    # None for a reading without a value.
    y: float | None
    # The strip that shows it on hover.
    left: float
    width: float


@dataclass(frozen=True)
class Chart:
    marks: list[Mark]
    line: str
    band: str
    top: float
    bottom: float
    zero: float
    start: datetime
    end: datetime


def chart(readings: Sequence[Reading], end: datetime) -> Chart | None:
    """None without any value. The axis runs to `end`, so that a series that stopped shows it."""
    values = [value for each in readings for value in (each.value, each.low, each.high) if value is not None]
    if not values:
        return None
    start, bottom, top = readings[0].at, min(0, *values), max(0, *values) or 1
    span = max(end - start, timedelta(seconds=1))

    def x(reading: Reading) -> float:
        return round((reading.at - start) / span * WIDTH, 1)

    def y(value: float | None) -> float:
        return round((top - (value or 0)) / (top - bottom) * HEIGHT, 1)

    line = "".join(
        "M" + "L".join(f"{x(each)},{y(each.value)}" for each in (stretch[0], *stretch))
        for stretch in _stretches(readings, "value")
    )
    band = "".join(
        "M"
        + "L".join(
            [f"{x(each)},{y(each.high)}" for each in stretch]
            + [f"{x(each)},{y(each.low)}" for each in reversed(stretch)]
        )
        + "Z"
        for stretch in _stretches(readings, "high")
    )
    width = min(WIDTH / len(readings), 20)
    marks = [
        Mark(each, x(each), None if each.value is None else y(each.value), x(each) - width / 2, width)
        for each in readings
    ]
    return Chart(marks, line, band, top, bottom, y(0), start, end)


def _stretches(readings: Sequence[Reading], field: str) -> list[list[Reading]]:
    """The unbroken runs of readings that have the field."""
    usual = median([(b.at - a.at).total_seconds() for a, b in pairwise(readings)] or [0])
    stretches: list[list[Reading]] = [[]]
    for each in readings:
        is_missing = getattr(each, field) is None
        if is_missing or (stretches[-1] and (each.at - stretches[-1][-1].at).total_seconds() > GAP * usual):
            stretches.append([])
        if not is_missing:
            stretches[-1].append(each)
    return [each for each in stretches if each]
