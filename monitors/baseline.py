"""What a bucket should hold, learned from the same hour and weekday of earlier weeks."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import median

from monitors.checks.buckets import Bucket

WEEKS_NEEDED = 3
WEEKS_USED = 8
SPREADS = 4
LEAST_SPREAD = 0.05
# Scales a median absolute deviation to the standard deviation of a normal distribution.
MAD_SCALE = 1.4826


@dataclass(frozen=True)
class Band:
    expected: float
    low: float
    high: float


def expected_band(earlier: Sequence[Bucket], bucket: Bucket) -> Band | None:
    """None until enough weeks have been seen. Medians keep a past outage from moving it."""
    season = bucket.wall.weekday(), bucket.wall.hour
    alike = [each.value for each in earlier if (each.wall.weekday(), each.wall.hour) == season][-WEEKS_USED:]
    if len(alike) < WEEKS_NEEDED:
        return None
    expected = median(alike)
    deviation = MAD_SCALE * median(abs(value - expected) for value in alike)
    spread = max(deviation, LEAST_SPREAD * abs(expected), sqrt(abs(expected)))
    # Counting noise is only assumed, so it never excuses a halving that the history itself does not show.
    reach = min(SPREADS * spread, max(SPREADS * deviation, 0.45 * abs(expected), 3))
    return Band(expected, expected - reach, expected + reach)
