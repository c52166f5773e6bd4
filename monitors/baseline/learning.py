"""What has been learned so far: a weekly shape, a level, and the size of past errors."""

from collections import defaultdict, deque
from datetime import datetime
from statistics import median

from lineage.timestamps import WEEK
from monitors.baseline.bands import FEW, Band, Errors, band_around

WEEKS_USED = 8
# The level is a median, so it follows a shift that has lasted half of this: four days, or two if hourly.
LEVEL_BUCKETS = {False: 7, True: 96}
# Smaller buckets are too coarse to tell the level.
LEAST_FOR_LEVEL = 5
# A busy hour tends to follow a busy hour.
HOURS_CARRIED, SHARE_CARRIED = 2, 0.6
COLLAPSE = 0.25
# This many separate gaps within the weeks used make a table an intermittent one.
GAPS_FOR_HABIT = 5


class Learned:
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
        self._gaps: dict[int, deque[datetime]] = defaultdict(lambda: deque(maxlen=GAPS_FOR_HABIT))
        self._collapse: list[tuple[datetime, float]] = []

    def peers(self, wall: datetime) -> deque[float]:
        """The same weekday and hour of earlier weeks."""
        return self._peers[wall.weekday(), wall.hour]

    def usual(self, wall: datetime) -> float:
        return self.level * median(self.peers(wall) or [0])

    def is_intermittent(self, wall: datetime) -> bool:
        gaps = self._gaps[wall.hour]
        return len(gaps) == GAPS_FOR_HABIT and wall - gaps[0] <= WEEKS_USED * WEEK

    def band(self, wall: datetime) -> Band:
        carried = sum(self._lately) / HOURS_CARRIED
        expected = self.usual(wall) * (1 + SHARE_CARRIED * carried)
        # Of two peers, either may be the odd one.
        ends = [self.level * each for each in self.peers(wall)] if len(self.peers(wall)) < 3 else []
        return self.around(wall, expected, *ends)

    def around(self, wall: datetime, expected: float, *others: float) -> Band:
        reach, often_empty = self.errors.reach(wall.hour, expected)
        least, most = min((expected, *others)), max((expected, *others))
        band = band_around(expected, least, most, reach, counts=self.counts, signed=self.signed)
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

    def _end_collapse(self, wall: datetime) -> None:
        # A short one may be a new habit, such as no more loads on Sundays. The median decides.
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
