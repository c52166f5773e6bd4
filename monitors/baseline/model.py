"""Judges each bucket of a series on the earlier ones only."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from statistics import median
from typing import Literal, NamedTuple

from lineage.timestamps import DAY
from monitors.baseline.bands import COUNTING_SPREAD, SPREADS, Band, band_around, root
from monitors.baseline.dates import Occasion, occasions
from monitors.baseline.learning import Learned

# Gross faults show after one week. The weekly shape needs two.
DAYS_TO_START, DAYS_TO_LEARN = 7, 14
# With room for noise, so that half of a slightly busy day still counts.
HALVED, DOUBLED = 0.6, 1.8
# Where the band itself reaches past those, an extreme bucket lies this many half-widths out.
FAR_OUT = 1.5
SHIFT_REMEMBERED = timedelta(days=14)
SIGHTINGS_OF_EMPTY = 2

Status = Literal["pass", "warn", "fail", "learning"]


class Point(NamedTuple):
    # The bucket's start on the dataset's wall clock, which is the one that people and their traffic keep.
    wall: datetime
    value: float
    # Its length over the usual one: 2 for the hour that the clocks repeat.
    stretch: float = 1


@dataclass(frozen=True)
class Assessment:
    point: Point
    status: Status
    # None while learning.
    band: Band | None = None
    # The kind of date that set the band, or on which the same was seen before.
    occasion: str | None = None
    # The level now over the level two weeks ago.
    shift: float = 1
    is_back_at_old_level: bool = False
    is_second_in_a_row: bool = False
    days_needed: int = 0

    @property
    def is_odd(self) -> bool:
        return self.status in ("warn", "fail")


def assess(
    points: Iterable[Point], *, hourly: bool = False, history: timedelta = timedelta.max
) -> Iterator[Assessment]:
    """Takes buckets oldest first. Give an empty one as 0, and leave out any that is unknown or excluded.

    A date further back than `history` sets no precedent.
    """
    learned, was_odd, is_down = Learned(hourly=hourly), False, False
    levels: dict[datetime, float] = {}
    for point in points:
        wall = point.wall
        levels[wall] = learned.level
        # Peers are missing for longer where buckets were left out, or the first weeks held an outage.
        is_young = wall - next(iter(levels)) < DAYS_TO_LEARN * DAY or not learned.peers(wall)
        if is_young:
            found = _young(learned, point)
        else:
            # No date excuses an outage that is already under way.
            searched = timedelta() if is_down and point.value == 0 else history
            found = _grown(learned, point, levels.get(wall - SHIFT_REMEMBERED, learned.level), searched)
        if found.status == "warn" and was_odd and not (found.occasion or found.is_back_at_old_level):
            found = replace(found, status="fail", is_second_in_a_row=True)
        yield found
        was_odd = found.is_odd
        is_down = point.value == 0 and (is_down or found.status == "fail")
        expected = found.band.expected if found.band and not is_young else None
        if is_young and learned.peers(wall):
            expected = learned.usual(wall)
        if not hourly or point.stretch == 1:
            special = found.occasion is not None and not (found.is_odd and point.value == 0)
            learned.add(wall, point.value, expected, odd=was_odd, special=special)


def _young(learned: Learned, point: Point) -> Assessment:
    """Before the weekly shape is known, a bucket is odd only if it is unlike every day so far."""
    days = (point.wall - back * DAY for back in range(1, 2 * DAYS_TO_LEARN))
    seen = [each for each in days if each in learned.seen]
    waiting = Assessment(point, "learning", days_needed=max(DAYS_TO_LEARN - len(seen), 1))
    if len(seen) < DAYS_TO_START or not learned.peers(point.wall):
        return waiting
    # From the peers, which an outage that is still going on has not entered.
    weekdays = [learned.peers(point.wall - back * DAY) for back in range(7)]
    values = [learned.level * peers[0] for peers in weekdays if peers]
    middle = median(values)
    spread = median(abs(root(each) - root(middle)) for each in values) * 1.5
    reach = SPREADS * max(spread, min(COUNTING_SPREAD, root(max(values)) - root(min(values))))
    band = band_around(middle, min(values), max(values), reach, counts=learned.counts, signed=learned.signed)
    expected = learned.level * learned.peers(point.wall)[0]
    band = _stretched(replace(band, expected=expected), point)
    if band.holds(point.value) and not (HALVED * expected < band.low and band.high < DOUBLED * expected):
        # So wide a band would also hold a halved or a doubled load, so it vouches for nothing.
        return waiting
    return Assessment(point, _status(point.value, band), band)


def _grown(learned: Learned, point: Point, old_level: float, history: timedelta) -> Assessment:
    wall, value, shift = point.wall, point.value, learned.level / old_level
    band = _stretched(learned.band(wall), point)
    plain = Assessment(point, _status(value, band), band, shift=shift)
    for occasion in occasions(wall.date()):
        if (plain.is_odd or occasion.binding) and (found := _on_occasion(learned, plain, occasion, history)):
            return found
    if plain.is_odd and value == 0 and learned.is_intermittent(wall):
        return replace(plain, status="warn")
    before = learned.usual(wall) / shift
    if (
        plain.is_odd
        and value
        and not band.holds(before)
        and (old := learned.around(wall, before)).holds(value)
    ):
        # The end of a dip or a fault that lasted long enough to be learned must not page.
        if HALVED < shift < 1:
            return replace(plain, status="pass", band=old, is_back_at_old_level=True)
        return replace(plain, status="warn", is_back_at_old_level=True)
    return plain


def _on_occasion(
    learned: Learned, plain: Assessment, occasion: Occasion, history: timedelta
) -> Assessment | None:
    wall, value = plain.point.wall, plain.point.value
    earlier = [datetime.combine(day, wall.time()) for day in occasion.earlier if wall.date() - day <= history]
    seen = [_precedent(learned, wall, each) for each in earlier if each in learned.seen]
    bands = [each for each in seen if each]
    if occasion.binding and len(bands) == len(seen) >= 2:
        least = min(each.low for each in bands)
        if plain.band and least > plain.band.high:
            band = Band(median(each.expected for each in bands), least, max(each.high for each in bands))
            return replace(plain, status=_status(value, band), band=band, occasion=occasion.name)
    matching = [each for each in bands if each.holds(value) and (value == 0) == (each.expected == 0)]
    if not plain.is_odd or len(matching) < occasion.sightings:
        return None
    if value == 0 and len(matching) < SIGHTINGS_OF_EMPTY:
        # That one may have been an outage too.
        return replace(plain, status="warn", occasion=occasion.name)
    return replace(plain, status="pass", band=matching[0], occasion=occasion.name)


def _precedent(learned: Learned, wall: datetime, earlier: datetime) -> Band | None:
    """The band for today if it goes as the earlier day went, provided that that day stood out."""
    (then, usual_then), usual = learned.seen[earlier], learned.usual(earlier)
    then *= usual / usual_then if usual_then else 1
    if learned.around(earlier, usual).holds(then):
        return None
    # The weekday differs, and the date may either scale the usual load or replace it.
    return learned.around(wall, learned.usual(wall) * then / usual if usual else then, then)


def _stretched(band: Band, point: Point) -> Band:
    """A longer bucket may hold more, but a scheduled load does not grow with it."""
    if point.stretch == 1:
        return band
    return Band(band.expected, band.low * min(point.stretch, 1), band.high * max(point.stretch, 1))


def _status(value: float, band: Band) -> Status:
    if band.holds(value):
        return "pass"
    if value == 0:
        return "fail"
    if band.expected <= 0:
        return "warn"
    edge = band.low if value < band.low else band.high
    is_noisy = not HALVED * band.expected < edge < DOUBLED * band.expected
    is_far_out = abs(value - band.expected) >= FAR_OUT * abs(edge - band.expected)
    # The same room either way: twice a quiet day is less than DOUBLED.
    is_extreme = not HALVED < value / band.expected < 1 / HALVED
    is_gone = value < band.expected / 4
    return "fail" if is_gone or (is_extreme and (is_far_out or not is_noisy)) else "warn"
