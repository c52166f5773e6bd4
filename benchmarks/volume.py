"""Scores the volume model on seeded synthetic series with injected faults: python -m benchmarks.volume.

After four weeks, 5% of days or 2% of hours are emptied, cut to 50% or 70%, or doubled.
"""

import math
import random
import time
from collections import Counter
from datetime import datetime, timedelta

from monitors.anomaly.baseline import Point, assess

START = datetime.fromisoformat("2025-01-06")
FACTORS = (0, 0.5, 0.7, 2)
WEEKDAYS = (1, 1.05, 1.05, 1, 0.95, 0.5, 0.4)

# Each gives a mean size for the day, and the standard deviation of its logarithm.
SERIES = {
    "steady, 3% noise": lambda day: (10_000, 0.03),
    "noisy, 10%": lambda day: (10_000, 0.1),
    "very noisy, 30%": lambda day: (10_000, 0.3),
    "growing 1% a day": lambda day: (1_000 * 1.01**day, 0.03),
    "level shifts every 90 days": lambda day: (10_000 * (1, 1.6, 0.8)[day // 90 % 3], 0.03),
    "tripled on each 1st": lambda day: (10_000 * (3 if (START + timedelta(day)).day == 1 else 1), 0.03),
    "about 30 rows": lambda day: (30, 0),
    "about 3 rows": lambda day: (3, 0),
}


def count_around(draw, mean):
    """Poisson."""
    if mean > 100:
        return round(draw.gauss(mean, math.sqrt(mean)))
    count, elapsed = 0, draw.expovariate(1)
    while elapsed < mean:
        count, elapsed = count + 1, elapsed + draw.expovariate(1)
    return count


def series(name, seed, days, *, hourly):
    draw, points = random.Random(seed), []
    for index in range(days * (24 if hourly else 1)):
        wall = START + timedelta(hours=index * (1 if hourly else 24))
        size, noise = SERIES[name]((wall - START).days)
        size *= WEEKDAYS[wall.weekday()] * (1 - 0.7 * math.cos(wall.hour / 24 * math.tau) if hourly else 1)
        points.append(Point(wall, count_around(draw, size * draw.lognormvariate(0, noise))))
    return points


def score(name, *, hourly, seeds=range(3), days=None):
    """F1, then the shares of healthy buckets that were flagged at all, and that failed."""
    tally, first = Counter(), 28 * (24 if hourly else 1)
    for seed in seeds:
        points = series(name, seed, days or (210 if hourly else 730), hourly=hourly)
        draw, rate = random.Random(f"faults {seed}"), 0.02 if hourly else 0.05
        faults = {i: draw.choice(FACTORS) for i in range(first, len(points)) if draw.random() < rate}
        points = [Point(point.wall, round(point.value * faults.get(i, 1))) for i, point in enumerate(points)]
        for index, found in list(enumerate(assess(points, hourly=hourly)))[first:]:
            tally[index in faults, found.is_odd] += 1
            tally["pages"] += found.status == "fail" and index not in faults
    healthy = tally[False, True] + tally[False, False]
    f1 = 2 * tally[True, True] / (2 * tally[True, True] + tally[True, False] + tally[False, True])
    return f1, tally[False, True] / healthy, tally["pages"] / healthy


if __name__ == "__main__":
    print("| Series | Daily F1 | False alarms | False `fail` | Hourly F1 | False alarms | False `fail` |")
    print("|---" * 7 + "|")
    for name in SERIES:
        cells = ("{:.2f} | {:.1%} | {:.1%}".format(*score(name, hourly=hourly)) for hourly in (False, True))
        print(f"| {name} | {' | '.join(cells)} |")
    sample, began = series("noisy, 10%", 0, 210, hourly=True), time.process_time()
    print(
        f"\n{len(list(assess(sample, hourly=True))):,} hourly buckets in {time.process_time() - began:.2f} s"
    )
