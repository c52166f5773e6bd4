"""The geometry of a chart of values over time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

from collector.web.rendering import number

WIDTH, HEIGHT = 600, 120
# A pause this many times the usual one is drawn as a gap.
GAP = 2.5


@dataclass(frozen=True)
class ChartPoint:
    at: datetime
    value: float | None
    status: str
    text: str
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Mark:
    point: ChartPoint
    x: float
    # None for a point without a value.
    y: float | None
    # The strip that shows it on hover.
    left: float
    width: float


@dataclass(frozen=True)
class Chart:
    marks: list[Mark]
    line: str
    band: str
    # The labels of the axis.
    top: str
    bottom: str
    zero: float
    start: datetime
    end: datetime
    # Where it is drawn, and its label.
    limit: tuple[float, str] | None


def chart(
    points: Sequence[ChartPoint],
    end: datetime,
    limit: float | None = None,
    label: Callable[[float], str] = number,
) -> Chart | None:
    """None without any value. The axis runs to `end`, so that a series that stopped shows it."""
    values = [
        value for point in points for value in (point.value, point.low, point.high) if value is not None
    ]
    if not values:
        return None
    start, bottom, top = points[0].at, min(0, *values), max(0, limit or 0, *values) or 1
    # A lone point stands in the middle.
    start -= max(end - start, timedelta(hours=1)) * (len(points) == 1)
    span = max(end - start, timedelta(seconds=1))

    def x(point: ChartPoint) -> float:
        return round((point.at - start) / span * WIDTH, 1)

    def y(value: float | None) -> float:
        return round((top - (value or 0)) / (top - bottom) * HEIGHT, 1)

    line = "".join(
        "M" + "L".join(f"{x(point)},{y(point.value)}" for point in (stretch[0], *stretch))
        for stretch in _stretches(points, "value")
    )
    band = "".join(
        "M"
        + "L".join(
            [f"{x(point)},{y(point.high)}" for point in stretch]
            + [f"{x(point)},{y(point.low)}" for point in reversed(stretch)]
        )
        + "Z"
        for stretch in _stretches(points, "high")
    )
    width = min(WIDTH / len(points), 20)
    marks = [
        Mark(point, x(point), None if point.value is None else y(point.value), x(point) - width / 2, width)
        for point in points
    ]
    drawn_limit = None if limit is None else (y(limit), label(limit))
    return Chart(marks, line, band, label(top), label(bottom), y(0), start, end, drawn_limit)


def _stretches(points: Sequence[ChartPoint], field: str) -> list[list[ChartPoint]]:
    """The unbroken runs of points that have the field."""
    usual = median([(b.at - a.at).total_seconds() for a, b in pairwise(points)] or [0])
    stretches: list[list[ChartPoint]] = [[]]
    for point in points:
        is_missing = getattr(point, field) is None
        if is_missing or (stretches[-1] and (point.at - stretches[-1][-1].at).total_seconds() > GAP * usual):
            stretches.append([])
        if not is_missing:
            stretches[-1].append(point)
    return [stretch for stretch in stretches if stretch]
