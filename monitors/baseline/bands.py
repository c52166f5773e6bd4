"""How far from its expected value a bucket may lie, learned from how far earlier ones did."""

from collections import defaultdict, deque
from dataclasses import dataclass
from math import copysign, sqrt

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
# Up to this many, a few rows more are no news, and none at all may be chance.
FEW = 20


@dataclass(frozen=True)
class Band:
    expected: float
    low: float
    high: float

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


def root(value: float) -> float:
    return copysign(sqrt(abs(value)), value)


def band_around(
    expected: float, least: float, most: float, reach: float, *, counts: bool, signed: bool
) -> Band:
    """From `reach` below `least` to `reach` above `most`, on square roots."""
    below, above = root(least) - reach, root(most) + reach
    if counts and most < FEW:
        above = max(above, min(root(most) + SPREADS * COUNTING_SPREAD, root(max(1.75 * most, most + 5))))
    low = min(below * abs(below), least - LEAST_CHANGE * abs(least))
    high = max(above * abs(above), most + LEAST_CHANGE * abs(most))
    if counts and least >= 2:
        low = min(low, least - 1)
    return Band(expected, low if signed else max(low, 0), high)


class Errors:
    """Recent forecast errors by hour of day: nights are noisier than days."""

    def __init__(self) -> None:
        self._by_hour: dict[int, deque[tuple[float, float, bool]]] = defaultdict(
            lambda: deque(maxlen=DAYS_POOLED)
        )

    def add(self, hour: int, expected: float, value: float) -> None:
        size = abs(expected) + 1
        self._by_hour[hour].append((size, abs(root(value) - root(expected)) / size**GROWTH, value == 0))

    def reach(self, hour: int, expected: float) -> tuple[float, bool]:
        """The band's half-width on square roots, and whether such buckets are often empty."""
        size = abs(expected) + 1
        pool = [each for near in (hour - 1, hour, hour + 1) for each in self._by_hour[near % 24]]
        least, most = size / SIMILAR_SIZE, size * SIMILAR_SIZE
        similar = [each for each in pool if least <= each[0] <= most]
        pool = similar if len(similar) >= LEAST_POOLED else pool
        if not pool:
            return 0, False
        errors = sorted([each[1] for each in pool])
        spread = errors[int(QUANTILE * len(errors))] / QUANTILE_IN_SPREADS
        # Few errors give a rough estimate, so the band starts wider.
        reach = SPREADS * spread * (1 + 3 / len(errors))
        if expected == 0 and len(similar) >= LEAST_POOLED:
            # Most of these errors are nought, and the rest show the size of an occasional batch.
            reach = max(reach, 1.5 * errors[-2])
        return reach * size**GROWTH, sum([each[2] for each in pool]) > 0.05 * len(pool)
