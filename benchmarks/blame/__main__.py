"""`python -m benchmarks.blame` plays every deployment, with all events and with 1% of them dropped."""

import argparse
import gc
import logging
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.blame.report import by_kind, side_by_side
from benchmarks.blame.scoring import Score
from benchmarks.blame.simulator.deployment import DATABASE
from benchmarks.blame.simulator.world import Scenario
from benchmarks.blame.trial import PRODUCT, play
from benchmarks.servers import running_postgres

# Jobs; days of history, calm days and days with faults; faults a day. The largest starts first.
DEPLOYMENTS = [
    (2000, 3, 1, 1, 100),
    (1000, 3, 1, 1, 60),
    (500, 3, 1, 2, 30),
    (250, 16, 5, 3, 15),
    (200, 3, 1, 8, 12),
    (120, 16, 7, 10, 7),
    (100, 3, 7, 25, 7),
    (100, 3, 7, 25, 7),
    (100, 3, 7, 25, 7),
    (70, 3, 7, 30, 5),
    (50, 16, 14, 25, 4),
    (50, 3, 7, 25, 4),
]


def run(folder: Path, tick: int, scenario: Scenario) -> dict[str, Score]:
    name = f"{scenario.jobs}-{scenario.history_days}-{scenario.seed}-{scenario.dropped}"
    started = time.process_time()
    logging.disable()
    gc.set_threshold(50_000)
    with running_postgres() as server:
        scores = play(scenario, server.new_database(DATABASE), folder / f"{name}.db", tick)
    score = scores[PRODUCT]
    about = f"{score.counts['jobs']} jobs, {len(score.outcomes)} faults, {len(score.mistakes)} mistakes"
    print(f"{name}: {about}, {time.process_time() - started:.0f} s", file=sys.stderr, flush=True)
    return scores


def show(dropped: float, results: list[dict[str, Score]]) -> None:
    scores = {name: sum((result[name] for result in results), Score()) for name in results[0]}
    score, counts = scores[PRODUCT], scores[PRODUCT].counts
    print(
        f"\n{dropped:.0%} dropped: {len(score.outcomes):,} faults, {counts['sent']:,} events, "
        f"{counts['verdicts']:,} answers, {counts['calm_table_days']:,} fault-free table-days. "
        f"Opening alerts that named no culprit: {counts['stray_openings']}, of which pages: "
        f"{counts['stray_pages']}. Incidents left open: {counts['left_open']}. "
        f"Resolved while a table was still bad: {counts['early_resolutions']} of {counts['resolutions']:,}.\n"
    )
    print(*side_by_side(scores), "", *by_kind(score), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=3, help="each gives other deployments and faults")
    sizes = sorted({jobs for jobs, *_ in DEPLOYMENTS})
    parser.add_argument(
        "--jobs", type=int, nargs="+", choices=sizes, default=sizes, help="only these deployments"
    )
    parser.add_argument("--days", type=int, help="at most this many calm days, and as many with faults")
    parser.add_argument("--dropped", type=float, nargs="+", default=[0, 0.01], help="shares of events lost")
    parser.add_argument("--tick", type=int, default=60, choices=[15, 30, 60], help="seconds between sweeps")
    parser.add_argument("--api", action="store_true", help="Hopwatch polls a simulated Airflow API")
    parser.add_argument("--spool", action="store_true", help="what dbt cannot deliver waits in a folder")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a new folder for the stores, the alerts and the mistakes")
    options = parser.parse_args()
    scenarios = [
        Scenario(100 * options.seed + number, jobs, *rest, has_api=options.api, has_spool=options.spool)
        for number, (jobs, *rest) in enumerate(DEPLOYMENTS)
        if jobs in options.jobs
    ]
    if days := options.days:
        scenarios = [
            replace(
                scenario, calm_days=min(scenario.calm_days, days), fault_days=min(scenario.fault_days, days)
            )
            for scenario in scenarios
        ]
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(options.workers) as pool:
        if options.keep:
            options.keep.mkdir(parents=True)
        work = partial(run, options.keep or Path(scratch), options.tick)
        results = {
            share: pool.map(work, [replace(scenario, dropped=share) for scenario in scenarios])
            for share in options.dropped
        }
        for share, found in results.items():
            show(share, list(found))


if __name__ == "__main__":
    main()
