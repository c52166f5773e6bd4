"""What a bucket should hold, as a pure function of the buckets before it. `assess` is the way in."""

from calendar import monthrange
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import lru_cache
from math import copysign, sqrt
from statistics import median
from typing import NamedTuple

from lineage.timestamps import DAY, WEEK
from monitors.checks.base import CheckStatus

# Gross faults show after one week. The weekly shape needs two.
DAYS_TO_START, DAYS_TO_LEARN = 7, 14
# With room for noise, so that half of a slightly busy day still counts.
HALVED, DOUBLED = 0.6, 1.8
# Where the band itself reaches past those, an extreme bucket lies this many half-widths out.
FAR_OUT = 1.5
SHIFT_REMEMBERED = timedelta(days=14)
EMPTY_PRECEDENTS = 2


WEEKS_USED = 8
# The level is a median, so it follows a shift that has lasted half of this: four days, or two if hourly.
LEVEL_BUCKETS = {False: 7, True: 96}
# Smaller buckets are too coarse to tell the level.
LEAST_FOR_LEVEL = 5
# A busy hour tends to follow a busy hour.
HOURS_CARRIED, SHARE_CARRIED = 2, 0.6
COLLAPSE = 0.25
# This many separate gaps within the weeks used make a table an intermittent one.
GAPS_FOR_INTERMITTENT = 5

# With odd hours in a row on this many days, traffic is bursty, as when it follows the weather.
DAYS_FOR_BURSTY, BURSTS_REMEMBERED = 3, 16 * WEEK
# Its band is then this much wider, and also holds a burst that goes on.
BURSTY_REACH = 1.25

SPREADS = 4.0
# However steady the table, a smaller change is not worth a word.
LEAST_CHANGE = 0.22
# Three in four normal errors lie within 1.15 standard deviations. Past faults lie in the fourth.
QUANTILE, QUANTILE_IN_SPREADS = 0.75, 1.15
DAYS_POOLED = 56
LEAST_POOLED = 12
SIMILAR_SIZE = 3
# On square roots, counting noise does not grow with size (0) and proportional noise does (0.5).
GROWTH = 0.33
COUNTING_SPREAD = 0.5
# Up to this many, a few rows more mean nothing, and none at all may be chance.
FEW = 20

MONTHS_SEARCHED = 3


class Point(NamedTuple):
    # The bucket's start on the dataset's wall clock, which is the one that people and their traffic keep.
    wall: datetime
    value: float
    # Its length over the usual one: 2 for the hour that the clocks repeat.
    stretch: float = 1


@dataclass(frozen=True)
class Band:
    expected: float
    low: float
    high: float

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


@dataclass(frozen=True)
class Occasion:
    name: str
    # Newest first.
    earlier: tuple[date, ...]
    # How many of those must have stood out before today may.
    precedents: int = 1
    # True if a peak that has always come must come today too.
    binding: bool = False


@dataclass(frozen=True)
class BucketScore:
    point: Point
    status: CheckStatus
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
        return self.status in (CheckStatus.WARN, CheckStatus.FAIL)


def assess(
    points: Iterable[Point],
    *,
    hourly: bool = False,
    history: timedelta = timedelta.max,
    is_held: Callable[[BucketScore], bool] | None = None,
) -> Iterator[BucketScore]:
    """Takes buckets oldest first. Give an empty one as 0, and leave out any that is unknown or excluded.

    A date further back than `history` sets no precedent. A bucket that `is_held` is not learned from.
    """
    baseline, was_odd, is_down = Baseline(hourly=hourly), False, False
    levels: dict[datetime, float] = {}
    for point in points:
        wall = point.wall
        levels[wall] = baseline.level
        # Peers are missing for longer where buckets were left out, or the first weeks held an outage.
        is_young = wall - next(iter(levels)) < DAYS_TO_LEARN * DAY or not baseline.peers(wall)
        if is_young:
            found = _young(baseline, point)
        else:
            # No date excuses an outage that is already under way.
            searched = timedelta() if is_down and point.value == 0 else history
            found = _grown(baseline, point, levels.get(wall - SHIFT_REMEMBERED, baseline.level), searched)
        if (
            found.status is CheckStatus.WARN
            and was_odd
            and not (found.occasion or found.is_back_at_old_level)
        ):
            found = replace(found, status=CheckStatus.FAIL, is_second_in_a_row=True)
        yield found
        was_odd = found.is_odd
        is_down = point.value == 0 and (is_down or found.status is CheckStatus.FAIL)
        expected = found.band.expected if found.band and not is_young else None
        if is_young and baseline.peers(wall):
            expected = baseline.usual(wall)
        if (not hourly or point.stretch == 1) and not (is_held and is_held(found)):
            special = found.occasion is not None and not (found.is_odd and point.value == 0)
            baseline.add(wall, point.value, expected, odd=was_odd, special=special)


class Baseline:
    """What has been learned so far: a weekly shape, a level, and the size of past errors."""

    def __init__(self, *, hourly: bool) -> None:
        self.level = 1.0
        self.errors = Errors()
        # Each value, and what was usual then if that was known.
        self.seen: dict[datetime, tuple[float, float | None]] = {}
        # Whether all values have been whole numbers, and whether any has been negative.
        self.counts, self.signed = True, False
        # Each value over the level of its time, so that old and new weeks compare.
        self._peers: dict[tuple[int, int], deque[float]] = defaultdict(lambda: deque(maxlen=WEEKS_USED))
        self._levels: deque[float] = deque(maxlen=LEVEL_BUCKETS[hourly])
        self._lately: deque[float] = deque(maxlen=HOURS_CARRIED if hourly else 0)
        self._gaps: dict[int, deque[datetime]] = defaultdict(lambda: deque(maxlen=GAPS_FOR_INTERMITTENT))
        self._collapse: list[tuple[datetime, float]] = []
        self._burst_days: deque[date] = deque(maxlen=DAYS_FOR_BURSTY if hourly else 0)
        # The last hour's value over its usual one, and whether the narrow band would have found it odd.
        self._last = 1.0, False

    def peers(self, wall: datetime) -> deque[float]:
        """The same weekday and hour of earlier weeks."""
        return self._peers[wall.weekday(), wall.hour]

    def usual(self, wall: datetime) -> float:
        return self.level * median(self.peers(wall) or [0])

    def is_intermittent(self, wall: datetime) -> bool:
        gaps = self._gaps[wall.hour]
        return len(gaps) == GAPS_FOR_INTERMITTENT and wall - gaps[0] <= WEEKS_USED * WEEK

    def is_bursty(self, wall: datetime) -> bool:
        days = self._burst_days
        return len(days) == DAYS_FOR_BURSTY and wall.date() - days[0] <= BURSTS_REMEMBERED

    def band(self, wall: datetime) -> Band:
        narrow = self._narrow_band(wall)
        if not self.is_bursty(wall):
            return narrow
        usual = self.usual(wall)
        return self.around(wall, narrow.expected, usual, usual * self._last[0], wider=BURSTY_REACH)

    def _narrow_band(self, wall: datetime) -> Band:
        carried = sum(self._lately) / HOURS_CARRIED
        expected = self.usual(wall) * (1 + SHARE_CARRIED * carried)
        # Of two peers, either may be the odd one.
        ends = [self.level * peer for peer in self.peers(wall)] if len(self.peers(wall)) < 3 else []
        return self.around(wall, expected, *ends)

    def around(self, wall: datetime, expected: float, *others: float, wider: float = 1) -> Band:
        reach, often_empty = self.errors.reach(wall.hour, expected)
        reach *= wider
        least, most = min((expected, *others)), max((expected, *others))
        band = _band_around(expected, least, most, reach, counts=self.counts, signed=self.signed)
        if self.signed:
            return band
        if self.counts and often_empty and 0 < least < LEAST_FOR_LEVEL:
            return Band(expected, 0, band.high)
        # However noisy a large table is, it is not empty by chance.
        return Band(expected, 1, band.high) if band.low < 1 and least >= FEW and not often_empty else band

    def add(self, wall: datetime, value: float, expected: float | None, *, odd: bool, special: bool) -> None:
        """`special` is a value that its date explains, and so says nothing of other days."""
        self.counts = self.counts and value == int(value)
        self.signed = self.signed or value < 0
        usual = self.usual(wall)
        self.seen[wall] = value, usual if len(self.peers(wall)) >= 3 else None
        if special:
            return
        if self._burst_days.maxlen and expected is not None:
            self._note_burst(wall, value, usual)
        if odd and expected and 0 <= value / expected < COLLAPSE:
            if not value and not self._collapse:
                self._gaps[wall.hour].append(wall)
            # Held back: a dead table must never become the norm, nor a trickle within a week.
            self._collapse.append((wall, value / self.level))
            if value and wall - self._collapse[0][0] >= WEEK:
                self._follow(wall, value)
            self._lately.append(0)
            return
        if value:
            self._end_collapse(wall)
        self._lately.append(min(value / usual - 1, 1) if usual >= FEW and not (odd or self.signed) else 0)
        if expected is not None:
            self.errors.add(wall.hour, expected, value)
        shape = value / self.level
        self._follow(wall, value)
        self.peers(wall).append(shape)

    def _note_burst(self, wall: datetime, value: float, usual: float) -> None:
        """An empty hour is an outage, and no burst."""
        is_odd = value > 0 and usual > 0 and not self._narrow_band(wall).holds(value)
        if is_odd and self._last[1] and wall.date() not in self._burst_days:
            self._burst_days.append(wall.date())
        self._last = max(value / usual, COLLAPSE) if value > 0 and usual >= LEAST_FOR_LEVEL else 1, is_odd

    def _end_collapse(self, wall: datetime) -> None:
        # A short one may be a new pattern, such as no more loads on Sundays. The median decides.
        if self._collapse and wall - self._collapse[0][0] < WEEK:
            for earlier, shape in self._collapse:
                self.peers(earlier).append(shape)
        else:
            # A long one says nothing of its dates either.
            for earlier, _ in self._collapse:
                del self.seen[earlier]
        self._collapse.clear()

    def _follow(self, wall: datetime, value: float) -> None:
        # Ratios mean nothing in a series that changes sign.
        usual = 0 if self.signed else self.usual(wall)
        if value > 0 and usual > 0 and (usual >= LEAST_FOR_LEVEL or not self.counts):
            if not self._levels:
                self._levels.extend([self.level] * (self._levels.maxlen or 0))
            self._levels.append(self.level * value / usual)
            self.level = median(self._levels)


class Errors:
    """Recent forecast errors by hour of day: nights are noisier than days."""

    def __init__(self) -> None:
        self._by_hour: dict[int, deque[tuple[float, float, bool]]] = defaultdict(
            lambda: deque(maxlen=DAYS_POOLED)
        )

    def add(self, hour: int, expected: float, value: float) -> None:
        size = abs(expected) + 1
        self._by_hour[hour].append((size, abs(_root(value) - _root(expected)) / size**GROWTH, value == 0))

    def reach(self, hour: int, expected: float) -> tuple[float, bool]:
        """The band's half-width on square roots, and whether such buckets are often empty."""
        size = abs(expected) + 1
        pool = [error for near in (hour - 1, hour, hour + 1) for error in self._by_hour[near % 24]]
        least, most = size / SIMILAR_SIZE, size * SIMILAR_SIZE
        similar = [error for error in pool if least <= error[0] <= most]
        pool = similar if len(similar) >= LEAST_POOLED else pool
        if not pool:
            return 0, False
        errors = sorted([error[1] for error in pool])
        spread = errors[int(QUANTILE * len(errors))] / QUANTILE_IN_SPREADS
        # Few errors give a rough estimate, so the band starts wider.
        reach = SPREADS * spread * (1 + 3 / len(errors))
        if expected == 0 and len(similar) >= LEAST_POOLED:
            # Most of these errors are nought, and the rest show the size of an occasional batch.
            reach = max(reach, 1.5 * errors[-2])
        return reach * size**GROWTH, sum([error[2] for error in pool]) > 0.05 * len(pool)


def _young(baseline: Baseline, point: Point) -> BucketScore:
    """Before the weekly shape is known, a bucket is odd only if it is unlike every day so far."""
    days = (point.wall - back * DAY for back in range(1, 2 * DAYS_TO_LEARN))
    seen = [day for day in days if day in baseline.seen]
    waiting = BucketScore(point, CheckStatus.LEARNING, days_needed=max(DAYS_TO_LEARN - len(seen), 1))
    if len(seen) < DAYS_TO_START or not baseline.peers(point.wall):
        return waiting
    # From the peers, which an outage that is still going on has not entered.
    weekdays = [baseline.peers(point.wall - back * DAY) for back in range(7)]
    values = [baseline.level * peers[0] for peers in weekdays if peers]
    middle = median(values)
    spread = median(abs(_root(value) - _root(middle)) for value in values) * 1.5
    reach = SPREADS * max(spread, min(COUNTING_SPREAD, _root(max(values)) - _root(min(values))))
    band = _band_around(
        middle, min(values), max(values), reach, counts=baseline.counts, signed=baseline.signed
    )
    expected = baseline.level * baseline.peers(point.wall)[0]
    band = _stretched(replace(band, expected=expected), point)
    if band.holds(point.value) and not (HALVED * expected < band.low and band.high < DOUBLED * expected):
        # So wide a band would also hold a halved or a doubled load, so it vouches for nothing.
        return waiting
    return BucketScore(point, _status(point.value, band), band)


def _grown(baseline: Baseline, point: Point, old_level: float, history: timedelta) -> BucketScore:
    wall, value, shift = point.wall, point.value, baseline.level / old_level
    band = _stretched(baseline.band(wall), point)
    plain = BucketScore(point, _status(value, band), band, shift=shift)
    for occasion in _occasions(wall.date()):
        if (plain.is_odd or occasion.binding) and (found := _on_occasion(baseline, plain, occasion, history)):
            return found
    if plain.is_odd and value == 0 and baseline.is_intermittent(wall):
        return replace(plain, status=CheckStatus.WARN)
    before = baseline.usual(wall) / shift
    if (
        plain.is_odd
        and value
        and not band.holds(before)
        and (old := baseline.around(wall, before)).holds(value)
    ):
        # The end of a dip or a fault that lasted long enough to be learned must not page.
        if HALVED < shift < 1:
            return replace(plain, status=CheckStatus.PASS, band=old, is_back_at_old_level=True)
        return replace(plain, status=CheckStatus.WARN, is_back_at_old_level=True)
    return plain


def _on_occasion(
    baseline: Baseline, plain: BucketScore, occasion: Occasion, history: timedelta
) -> BucketScore | None:
    wall, value = plain.point.wall, plain.point.value
    earlier = [datetime.combine(day, wall.time()) for day in occasion.earlier if wall.date() - day <= history]
    seen = [_precedent(baseline, wall, moment) for moment in earlier if moment in baseline.seen]
    bands = [band for band in seen if band]
    if occasion.binding and len(bands) == len(seen) >= 2:
        least = min(band.low for band in bands)
        if plain.band and least > plain.band.high:
            band = Band(median(band.expected for band in bands), least, max(band.high for band in bands))
            return replace(plain, status=_status(value, band), band=band, occasion=occasion.name)
    matching = [band for band in bands if band.holds(value) and (value == 0) == (band.expected == 0)]
    if not plain.is_odd or len(matching) < occasion.precedents:
        return None
    if value == 0 and len(matching) < EMPTY_PRECEDENTS:
        # That one may have been an outage too.
        return replace(plain, status=CheckStatus.WARN, occasion=occasion.name)
    return replace(plain, status=CheckStatus.PASS, band=matching[0], occasion=occasion.name)


def _precedent(baseline: Baseline, wall: datetime, earlier: datetime) -> Band | None:
    """The band for today if it goes as the earlier day went, provided that that day stood out."""
    (then, usual_then), usual = baseline.seen[earlier], baseline.usual(earlier)
    then *= usual / usual_then if usual_then else 1
    if baseline.around(earlier, usual).holds(then):
        return None
    # The weekday differs, and the date may either scale the usual load or replace it.
    return baseline.around(wall, baseline.usual(wall) * then / usual if usual else then, then)


def _stretched(band: Band, point: Point) -> Band:
    """A longer bucket may hold more, but a scheduled load does not grow with it."""
    if point.stretch == 1:
        return band
    return Band(band.expected, band.low * min(point.stretch, 1), band.high * max(point.stretch, 1))


def _status(value: float, band: Band) -> CheckStatus:
    if band.holds(value):
        return CheckStatus.PASS
    if value == 0:
        return CheckStatus.FAIL
    if band.expected <= 0:
        return CheckStatus.WARN
    edge = band.low if value < band.low else band.high
    is_noisy = not HALVED * band.expected < edge < DOUBLED * band.expected
    is_far_out = abs(value - band.expected) >= FAR_OUT * abs(edge - band.expected)
    # The same room either way: twice a quiet day is less than DOUBLED.
    is_extreme = not HALVED < value / band.expected < 1 / HALVED
    is_gone = value < band.expected / 4
    return CheckStatus.FAIL if is_gone or (is_extreme and (is_far_out or not is_noisy)) else CheckStatus.WARN


def _root(value: float) -> float:
    return copysign(sqrt(abs(value)), value)


def _band_around(
    expected: float, least: float, most: float, reach: float, *, counts: bool, signed: bool
) -> Band:
    """From `reach` below `least` to `reach` above `most`, on square roots."""
    below, above = _root(least) - reach, _root(most) + reach
    if counts and most < FEW:
        above = max(above, min(_root(most) + SPREADS * COUNTING_SPREAD, _root(max(1.75 * most, most + 5))))
    low = min(below * abs(below), least - LEAST_CHANGE * abs(least))
    high = max(above * abs(above), most + LEAST_CHANGE * abs(most))
    if counts and least >= 2:
        low = min(low, least - 1)
    return Band(expected, low if signed else max(low, 0), high)


@lru_cache(maxsize=1024)
def _occasions(day: date) -> tuple[Occasion, ...]:
    """The earlier days that a date may take after: month ends and starts, and the same date a year ago."""
    months = [_month(day, back) for back in range(MONTHS_SEARCHED + 1)]
    working = [[other for other in month if other.weekday() < 5] for month in months]
    found = [
        # On a weekend nobody can tell whether the peak keeps to the calendar or to working days.
        Occasion(name, tuple(month[edge] for month in days[1:]), binding=days is months and day in working[0])
        for name, edge in (("a month's start", 0), ("a month's end", -1))
        for days in (months, working)
        if day == days[0][edge]
    ]
    same_day = tuple(month[day.day - 1] for month in months[1:] if day.day <= len(month))
    found.append(Occasion("this day of the month", same_day, precedents=2))
    year_ago = _month(day, 12)
    # Some holidays keep a date, and others a place such as the fourth Thursday or the last Monday.
    weekdays = [other for other in year_ago if other.weekday() == day.weekday()]
    places = {*year_ago[day.day - 1 : day.day], *weekdays[(day.day - 1) // 7 :][:1]}
    places |= {weekdays[-1]} if day.day + 7 > len(months[0]) else set()
    return (*found, Occasion("this day of the year", tuple(sorted(places, reverse=True))))


def _month(day: date, back: int) -> list[date]:
    year, month = divmod(day.year * 12 + day.month - 1 - back, 12)
    return [date(year, month + 1, 1) + offset * DAY for offset in range(monthrange(year, month + 1)[1])]
