"""Counts the false failures of automatic freshness on simulated tables that are never at fault."""

import argparse
import random
from itertools import pairwise
from statistics import median

from monitors.anomaly.auto_freshness import WritePattern, Writes
from tests.support.events import at

DAYS, TABLES = 120, 10


def in_office(hour):
    return hour // 24 % 7 < 5 and 8 <= hour % 24 < 18


def at_random(chance, mean):
    hour = 0
    while (hour := hour + chance.expovariate(1 / mean)) < DAYS * 24:
        yield hour


KINDS = {
    "Hourly": lambda chance: [hour + chance.random() / 3 for hour in range(DAYS * 24)],
    "Hourly in office hours": lambda _: filter(in_office, range(DAYS * 24)),
    "Daily": lambda chance: [day * 24 + chance.gauss(6, 0.7) for day in range(DAYS)],
    "Weekdays": lambda chance: [day * 24 + chance.gauss(6, 0.7) for day in range(DAYS) if day % 7 < 5],
    "Weekly": lambda chance: [day * 24 + chance.gauss(6, 1) for day in range(0, DAYS, 7)],
    "Random, 1 h apart, in office hours": lambda chance: filter(in_office, at_random(chance, 1)),
    "Random, 3 h apart": lambda chance: at_random(chance, 3),
    "Random, 48 h apart": lambda chance: at_random(chance, 48),
    "Random bursts": lambda chance: [
        h + n for h in at_random(chance, 60) for n in range(chance.randint(1, 6))
    ],
}


def main(seed):
    for kind, hours in KINDS.items():
        limits, false = [], 0
        for table in range(TABLES):
            writes = Writes()
            for number, (hour, following) in enumerate(
                pairwise(sorted(hours(random.Random(f"{seed} {table}"))))
            ):
                writes.add(at(hour), is_sure=True)
                # No limit is under three hours, so shorter gaps are only sampled.
                if (following - hour > 3 or number % 101 == 0) and not (
                    pattern := WritePattern(writes.gaps())
                ).needs():
                    limits.append(pattern.limits()[1])
                    false += following - hour > limits[-1]
        print(f"| {kind} | {false} | {median(limits):.0f} h |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", nargs="?", default="301")
    main(parser.parse_args().seed)
