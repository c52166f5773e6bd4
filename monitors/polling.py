"""Runs checks when they fall due, whether or not any event arrives."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import datetime
from queue import Empty, SimpleQueue

from lineage.identity import declared_dataset
from lineage.settings import Settings
from lineage.tracing.writers import latest_build
from lineage.view import View, open_view
from monitors.checks.base import CheckStatus
from monitors.checks.memory import recall
from monitors.checks.monitor import Monitor
from monitors.checks.results import latest_result, save_results
from monitors.checks.runner import by_table, judge_table
from monitors.warehouses.outages import note_reachability, open_outages
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Sessions
from sql.columns import EPOCH
from sql.store import Store


def poll(
    store: Store,
    settings: Settings,
    warehouses: Mapping[str, WarehouseConfig],
    monitors: Sequence[Monitor],
    clock: Callable[[], datetime],
) -> None:
    """Due times come from the stored results, so a restart neither skips nor repeats a check."""
    with open_view(store, settings, clock()) as view:
        due = [monitor for monitor in monitors if _is_due(view, monitor)]
        memories, outages = recall(view, due), open_outages(view.connection)
    tables: SimpleQueue[list[Monitor]] = SimpleQueue()
    for group in by_table(due):
        tables.put(group)

    def work() -> None:
        with closing(Sessions(warehouses)) as sessions, suppress(Empty):
            try:
                while True:
                    group = tables.get_nowait()
                    save_results(store, judge_table(sessions, group, clock(), memories))
            finally:
                for session in sessions.opened.values():
                    note_reachability(store, session, clock())

    count = min([tables.qsize(), *(warehouses[each.warehouse].concurrency for each in due)])
    with ThreadPoolExecutor(max(count, 1)) as pool:
        for worker in [pool.submit(work) for _ in range(count)]:
            worker.result()
    # Its checks may not be due for hours, and the outage should end as soon as it does.
    for name in outages.keys() & {each.warehouse for each in monitors} - {each.warehouse for each in due}:
        with closing(Sessions(warehouses)) as sessions:
            sessions[name].try_to_connect()
            note_reachability(store, sessions[name], clock())


def slot_of(monitor: Monitor, instant: datetime) -> int:
    """Cadences keep to the clock, so that checks with one cadence fall due together and share a scan."""
    return (instant - EPOCH) // monitor.every


def _is_due(view: View, monitor: Monitor) -> bool:
    latest = latest_result(view.connection, monitor, view.at)
    if latest is None:
        return True
    is_on_the_clock = not monitor.check.after_write or latest.status == CheckStatus.ERROR
    if is_on_the_clock and slot_of(monitor, view.now) > slot_of(monitor, latest.evaluated_at):
        return True
    # Whoever has just repaired a table should not wait a whole cadence to hear that it worked.
    if latest.status != CheckStatus.FAIL and not monitor.check.after_write:
        return False
    build = latest_build(view, declared_dataset(view, monitor.dataset), view.at)
    return build is not None and latest.evaluated_at < max(build.ended_at, build.event.arrived_at) <= view.now
