"""Scores learned schedules on simulated jobs: python -m benchmarks.schedules [SEED...] [--scale JOBS]

Events go through the real write path into SQLite. A miss lasts until the job next starts, so asking
just before each start finds every miss that `hopwatch missed` would ever have listed.
"""

import argparse
import json
import random
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import median

from lineage.ingest import log
from lineage.ingest.parse import entry_from_bytes
from lineage.names import Name
from lineage.schedules.cadences import LEAST_RUNS, fit
from lineage.schedules.learned import RUNS_FITTED
from lineage.schedules.missed import count_missed, first_unfilled
from lineage.schedules.sources import due_times_after
from lineage.settings import Settings
from lineage.snapshot import open_snapshot
from lineage.timestamps import TICK
from lineage.timetables import Cron
from lineage.trace.missed import missed_jobs
from sql.store import Store, open_store

# The 90 days take in the autumn clock changes of Europe and America, and Australia's spring one.
START = datetime(2026, 9, 1, tzinfo=UTC)
END = START + timedelta(days=90)
ZONES = ("UTC", "UTC", "Europe/London", "America/Los_Angeles", "Asia/Tokyo", "Australia/Sydney")
DROPPED, MANUAL = 0.02, 0.02
# For each kind: how many jobs, the cron, and the most jitter in seconds.
REGULAR = {
    "every 30 minutes": (2, "*/30 * * * *", 180),
    "hourly": (12, "{minute} * * * *", 400),
    "office hours": (6, "{minute} 8-18 * * 1-5", 400),
    "every 6 hours": (20, "{minute} */6 * * *", 1200),
    "daily": (60, "{minute} {hour} * * *", 2700),
    "weekdays": (35, "{minute} {hour} * * 1-5", 2700),
    "weekly": (20, "{minute} {hour} * * {weekday}", 2700),
    "monthly": (5, "{minute} {hour} L * *", 2700),
}
IRREGULAR_JOBS = 40


@dataclass
class Job:
    kind: str
    starts: list[datetime] = field(default_factory=list)
    dropped: list[datetime] = field(default_factory=list)
    # Slots dropped before seven runs were seen, which nothing could catch.
    dropped_early: list[datetime] = field(default_factory=list)


def regular_job(rng: random.Random, kind: str) -> Job:
    _, pattern, most = REGULAR[kind]
    cron = pattern.format(minute=rng.randrange(60), hour=rng.randrange(24), weekday=rng.randrange(7))
    timetable, scale = Cron((cron,), rng.choice(ZONES)), most * rng.choice((0.01, 0.1, 0.5, 1))
    delays: list[Callable[[], float]] = [
        lambda: rng.uniform(-scale, scale),
        lambda: rng.gauss(0, scale / 2),
        lambda: rng.expovariate(2 / scale),
    ]
    job, delay = Job(kind), rng.choice(delays)
    for slot in due_times_after(timetable, START):
        if slot >= END:
            break
        if rng.random() < DROPPED:
            (job.dropped if len(job.starts) >= LEAST_RUNS else job.dropped_early).append(slot)
        else:
            job.starts.append(slot + timedelta(seconds=delay()))
    job.starts += [START + rng.random() * (END - START) for _ in job.starts if rng.random() < MANUAL]
    job.starts.sort()
    return job


def irregular_job(rng: random.Random) -> Job:
    mean = rng.choice((4, 12, 24, 72))
    gaps: list[Callable[[], float]] = [
        lambda: rng.expovariate(1 / mean),
        lambda: rng.uniform(0.3 * mean, 1.7 * mean),
        lambda: rng.uniform(0.05, 0.5) if rng.random() < 0.6 else rng.expovariate(0.4 / mean),
    ]
    job, gap, start = Job("irregular"), rng.choice(gaps), START
    while (start := start + timedelta(hours=gap())) < END:
        job.starts.append(start)
    return job


@contextmanager
def stored(jobs: Iterable[Job]) -> Iterator[Store]:
    with tempfile.TemporaryDirectory() as folder:
        store = open_store(f"sqlite:///{folder}/store.db")
        entries = []
        for number, job in enumerate(jobs):
            for start in job.starts:
                run = {"run": {"runId": str(uuid.uuid4())}, "job": {"namespace": "sim", "name": str(number)}}
                for kind, at in (("START", start), ("COMPLETE", start + timedelta(seconds=20))):
                    event = run | {"eventType": kind, "eventTime": at.isoformat()}
                    entries.append(entry_from_bytes(json.dumps(event).encode(), at))
            if len(entries) > 5000:
                log.append(store, entries)
                entries = []
        log.append(store, entries)
        yield store
        store.close()


def may_be_overdue(starts: tuple[float, ...], at: datetime) -> bool:
    """Spares the store the questions whose answer the fitted cadence already settles."""
    cadence = fit(starts)
    if cadence is None:
        return False
    slot = cadence.after(datetime.fromtimestamp(starts[-1] + cadence.early, UTC))
    return slot + timedelta(seconds=cadence.grace) <= at


def score(store: Store, number: int, job: Job, delays: list[float]) -> Counter[str]:
    tally = Counter(runs=len(job.starts), dropped=len(job.dropped), early=len(job.dropped_early))
    seconds = tuple(started.timestamp() for started in job.starts)
    for seen, (previous, start) in enumerate(pairwise([*job.starts, END]), 1):
        dropped = [slot for slot in job.dropped if previous < slot < start]
        if not dropped and not may_be_overdue(seconds[max(seen - RUNS_FITTED, 0) : seen], start):
            continue
        with open_snapshot(store, Settings(), start - TICK, start - TICK) as snapshot:
            miss = first_unfilled(snapshot, Name("sim", str(number)).key)
            if miss is None:
                continue
            # A miss counts only if it names the dropped slot, give or take the jitter and a clock change.
            if dropped and abs(miss.due_at - dropped[0]) <= timedelta(hours=2):
                tally["caught"] += min(count_missed(snapshot, miss), len(dropped))
                delays.append((miss.missed_at - dropped[0]).total_seconds() / 60)
            elif dropped and miss.due_at > dropped[0]:
                tally["caught"] += len(dropped) > 1
                tally["false"] += len(dropped) == 1
            else:
                tally["false"] += 1
    return tally


def simulate(seed: int) -> bool:
    rng = random.Random(seed)
    jobs = [regular_job(rng, kind) for kind, (count, _, _) in REGULAR.items() for _ in range(count)]
    jobs += [irregular_job(rng) for _ in range(IRREGULAR_JOBS)]
    tallies: dict[str, Counter[str]] = {}
    delays: list[float] = []
    with stored(jobs) as store:
        for number, job in enumerate(jobs):
            tallies.setdefault(job.kind, Counter()).update(score(store, number, job, delays))
    total = tallies["all"] = sum(tallies.values(), Counter())
    for kind, tally in tallies.items():
        found = f"{tally['caught']:>5}/{tally['dropped']:<5} caught"
        print(f"{kind:<18}{tally['runs']:>7} runs {found} {tally['false']:>3} false")
    caught, false = total["caught"] / total["dropped"], 1000 * total["false"] / total["runs"]
    print(
        f"seed {seed}: {caught:.1%} caught ({total['caught'] / (total['dropped'] + total['early']):.1%} with "
        f"drops before the seventh run), {false:.2f} false per 1,000 runs, "
        f"median delay {median(delays):.0f} min"
    )
    return caught >= 0.95 and false <= 1


def time_missed(count: int) -> None:
    """Daily root jobs with ten runs each, of which one in a hundred has stopped."""
    rng = random.Random(0)
    jobs = []
    for number in range(count):
        first = START + timedelta(days=rng.random() - (number % 100 == 0))
        jobs.append(
            Job("daily", [first + timedelta(days=day, seconds=rng.uniform(0, 600)) for day in range(10)])
        )
    with stored(jobs) as store, open_snapshot(store, Settings(), START + timedelta(days=10)) as snapshot:
        began = time.perf_counter()
        found = len(missed_jobs(snapshot).missed)
        print(f"missed: {found} of {count} jobs in {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[201])
    parser.add_argument("--scale", type=int, metavar="JOBS", help="time `missed` with this many jobs instead")
    arguments = parser.parse_args()
    if arguments.scale:
        time_missed(arguments.scale)
    else:
        passed = [simulate(seed) for seed in arguments.seeds]
        raise SystemExit(not all(passed))
