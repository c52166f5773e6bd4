"""Judges the size of each load against the same job's loads at that time on earlier days."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import log, sqrt
from statistics import median
from typing import NamedTuple

from lineage.timestamps import DAY, TICK

HALVED, DOUBLED = 0.6, 1.7
# Some warehouses report 1 for any statement, and a small count halves by chance.
LEAST_ROWS = 50
DAYS_BACK, MOST_COMPARED, LEAST_COMPARED = 49, 28, 5
# In standard deviations of the earlier loads' logarithms.
LEAST_DISTANCE = 4
CAUTION = 8
RERUNS_SKIPPED = 5
# More odd loads than this share are the job's habit.
MOST_ODD = 0.15
# A size that has lasted so long is the new normal.
LASTS = timedelta(days=7)
# The days of the week that may be quieter than the rest. A Monday's run loads Sunday's rows.
WEEKENDS = ((), (5, 6), (6, 0), (4, 5))


class Load(NamedTuple):
    at: datetime
    run_key: int
    rows: int


@dataclass(frozen=True)
class Outlier:
    usual: float
    is_excess: bool
    # When the loads in a row that were odd in this way began.
    since: datetime


class LoadHistory:
    def __init__(self, loads: Sequence[Load], *, grows_with_gap: bool) -> None:
        """Oldest first. `grows_with_gap` is for loads that bring whatever has come since the one before."""
        self.loads, self._grows_with_gap = loads, grows_with_gap
        self._times = [load.at for load in loads]
        self._odd: dict[int, Outlier] = {}

    def outliers(self, since: datetime) -> dict[int, Outlier]:
        """By their places among the loads."""
        self._odd = {}
        for index in range(max(bisect_left(self._times, since - LASTS), 1), len(self.loads)):
            if outlier := self._judge(index):
                self._odd[index] = outlier
        return {
            index: outlier
            for index, outlier in self._odd.items()
            if self._times[index] - outlier.since < LASTS
        }

    def _judge(self, index: int) -> Outlier | None:
        load, before = self.loads[index], self._odd.get(index - 1)
        if load.rows < 0:
            return None  # Rows were deleted, which the table's total shows if it matters.
        week_ago = self._days_before(index, 7)
        if week_ago is not None and is_near(load.rows, self.loads[week_ago].rows) and not before:
            return None
        found = (self._days_before(index, days) for days in range(1, DAYS_BACK + 1))
        earlier = [self.loads[other] for other in found if other is not None and other not in self._odd]
        alike = [other for other in earlier if (load.at - other.at + DAY / 2).days % 7 == 0]
        monthly = [
            other
            for other in earlier
            if other.at.day == load.at.day or (other.at + DAY).day == (load.at + DAY).day == 1
        ]
        if not alike or any(is_near(load.rows, other.rows) for other in (*alike[:2], *monthly)):
            return None
        if (usual := _usual_size(load, earlier[:MOST_COMPARED])) is None:
            return None
        is_excess = load.rows > usual
        if self._grows_with_gap and self._evens_out(index, usual):
            return None
        return Outlier(
            usual, is_excess, before.since if before and before.is_excess == is_excess else load.at
        )

    def _evens_out(self, index: int, usual: float) -> bool:
        """Whether it catches up on the load before, or takes back what that had too much."""
        previous, week_ago = self.loads[index - 1], self._days_before(index - 1, 7) if index > 1 else None
        if week_ago is None and self.loads[index].rows > usual:
            return False  # A run at an unusual time was not expected to bring anything.
        expected = usual if week_ago is None else self.loads[week_ago].rows
        is_opposite = (previous.rows > expected) != (self.loads[index].rows > usual)
        return is_opposite and not is_near(previous.rows, expected)

    def _days_before(self, index: int, days: int) -> int | None:
        wanted, gap = self._times[index] - days * DAY, self._gap(index)
        place = bisect_left(self._times, wanted)
        other = min((max(place - 1, 0), place), key=lambda neighbour: abs(self._times[neighbour] - wanted))
        if abs(self._times[other] - wanted) >= min(gap, DAY) / 2:
            return None
        return other if not (self._grows_with_gap and other) or self._is_comparable(index, other) else None

    def _is_comparable(self, index: int, other: int) -> bool:
        """A shorter gap since the load before accounts for fewer rows, but neither for more nor for none."""
        rows, share = self.loads[index].rows, self._gathered(index) / max(self._gathered(other), TICK)
        is_no_excuse = rows == 0 or rows >= DOUBLED * self.loads[other].rows
        return (0.5 if is_no_excuse else 0.8) <= share and (share <= 1.33 or rows == 0)

    def _gathered(self, index: int) -> timedelta:
        """Since the last load that brought any rows. A rerun in between that added none changes nothing."""
        earlier = (
            other
            for other in range(index - 1, max(index - 1 - RERUNS_SKIPPED, 0), -1)
            if self.loads[other].rows > 0
        )
        return self._times[index] - self._times[next(earlier, index - 1)]

    def _gap(self, index: int) -> timedelta:
        return self._times[index] - self._times[index - 1]


def is_near(rows: float, usual: float) -> bool:
    return rows == usual or HALVED * usual < rows < DOUBLED * usual


def _usual_size(load: Load, earlier: list[Load]) -> float | None:
    """None unless the load is far from it. Days are told apart in the way that leaves the least spread."""
    splits = [[int(day in weekend) for day in range(7)] for weekend in WEEKENDS] + [list(range(7))]
    estimates = list(filter(None, (_estimate(load, earlier, split) for split in splits)))
    if not estimates:
        return None
    odd_share, spread, usual, empty_share = min(
        estimates, key=lambda estimate: (estimate[0] > MOST_ODD, estimate[0] + estimate[1])
    )
    if usual < LEAST_ROWS or is_near(load.rows, usual) or empty_share > MOST_ODD:
        return None
    if load.rows <= 0:
        # Nothing at all is far from most sizes, so a wider spread will do.
        return usual if odd_share <= 2 * MOST_ODD else None
    return usual if odd_share <= MOST_ODD and abs(log(load.rows / usual)) >= LEAST_DISTANCE * spread else None


def _estimate(
    load: Load, earlier: list[Load], kinds: Sequence[int]
) -> tuple[float, float, float, float] | None:
    """The share of odd loads, the spread of the rest, and such a day's usual size and share of empty ones."""
    groups: dict[int, list[int]] = defaultdict(list)
    for other in earlier:
        groups[kinds[(load.at.weekday() - (load.at - other.at + DAY / 2).days) % 7]].append(other.rows)
    own = groups[kinds[load.at.weekday()]]
    middles = [(sizes, median(sizes)) for sizes in groups.values() if len(sizes) > 2]
    ratios = [size / middle for sizes, middle in middles if middle > 0 for size in sizes]
    if len(own) < 2 or len(ratios) < LEAST_COMPARED:
        return None
    logs = [log(ratio) for ratio in ratios if is_near(ratio, 1)]
    spread = sqrt(sum(distance**2 for distance in logs) / max(len(logs) - len(middles), 1))
    # A few loads may agree by chance, the more so as the best of several splits is taken.
    spread *= 1 + CAUTION / len(logs or [0])
    return 1 - len(logs) / len(ratios), spread, median(own), sum(size <= 0 for size in own) / len(own)
