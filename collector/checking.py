"""Runs checks on demand, for the command line and the API."""

from datetime import datetime

from collector import clock
from collector.installation import Installation
from monitors.checks.memory import Memory, recall
from monitors.checks.monitor import EVENTS
from monitors.checks.results import CheckResults, as_answer, save_results
from monitors.checks.runner import run_checks
from monitors.contracts.faults import as_results
from monitors.volume.backtest import Backtest, backtest_events, backtest_table, span_of, volume_monitor
from monitors.volume.reported import judge_reported
from monitors.watching.on_demand import check_watched
from sql.errors import InputError


def check_now(site: Installation, dataset: str | None, at: datetime | None) -> CheckResults:
    unusable = as_results(site.catalog.problems, dataset, clock.now())
    try:
        monitors, automatic = check_watched(
            site.store, site.settings, site.config, site.monitors, dataset, at, clock.now
        )
    except InputError:
        if not unusable:
            raise
        return CheckResults(unusable)
    with site.snapshot(at) as snapshot:
        # The table as it is now, judged as of another time, is no fact about that time.
        memories = recall(snapshot, monitors) if at is None else {}
        reported = [
            judge_reported(snapshot, each, memories.get(each, Memory()))
            for each in monitors
            if each.warehouse == EVENTS
        ]
    polled = [each for each in monitors if each.warehouse != EVENTS]
    judged = run_checks(site.config.warehouses, polled, at or clock.now(), memories) + reported
    if at is None:
        save_results(site.store, judged)
    return CheckResults(as_answer(judged).results + automatic + unusable)


def backtest_volume(site: Installation, dataset: str, check: str | None, since: str, until: str) -> Backtest:
    monitor = volume_monitor(site.monitors, dataset, check)
    start, end = span_of(monitor, since, until)
    if monitor.warehouse != EVENTS:
        return backtest_table(site.config.warehouses, monitor, start, end, clock.now())
    with site.snapshot() as snapshot:
        return backtest_events(snapshot, monitor, start, end)
