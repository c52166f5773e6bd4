"""Runs checks when they fall due, whether or not any event arrives."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import datetime
from queue import Empty, SimpleQueue

from lineage.settings import Settings
from lineage.snapshot import open_snapshot
from monitors.checks.due import is_due, is_outdated
from monitors.checks.memory import recall
from monitors.checks.monitor import Monitor
from monitors.checks.results import save_results, with_last_sample
from monitors.checks.runner import Judged, by_table, judge_table
from monitors.volume.reported import judge_reported, located
from monitors.warehouses.engine import UnreachableError
from monitors.warehouses.outages import note_reachability, open_outages
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Sessions
from sql.store import Store


def poll(
    store: Store,
    settings: Settings,
    warehouses: Mapping[str, WarehouseConfig],
    monitors: Sequence[Monitor],
    clock: Callable[[], datetime],
    on_results: Callable[[list[Judged]], None] = lambda _: None,
    *,
    is_first: bool = False,
) -> None:
    """Due times come from the stored results, so a restart neither skips nor repeats a check.

    `is_first` is for the first poll of a process or of a config, which also runs the checks that it changed.
    """
    for name in {each.warehouse for each in monitors}:
        probe(store, warehouses, name, clock)
    with open_snapshot(store, settings, clock()) as snapshot:
        outages = open_outages(snapshot.connection)
        due = [
            each
            for each in monitors
            if is_due(snapshot, each, outages) or (is_first and is_outdated(snapshot, each))
        ]
        memories = {
            monitor: with_last_sample(snapshot.connection, monitor, memory, snapshot.at)
            for monitor, memory in recall(snapshot, due).items()
        }
    tables: SimpleQueue[list[Monitor]] = SimpleQueue()
    for group in by_table(due):
        tables.put(group)

    def work() -> None:
        with closing(Sessions(warehouses)) as sessions, suppress(Empty):
            # Only `probe` waits on a warehouse that is down, so that checks on others are not held up.
            for name in outages.keys() & warehouses.keys():
                sessions[name].unreachable = UnreachableError(outages[name].reason)
            try:
                while True:
                    group = tables.get_nowait()
                    judged = judge_table(sessions, group, clock(), memories)
                    on_results(save_results(store, judged))
            finally:
                for session in sessions.opened.values():
                    if session.unreachable and session.name not in outages:
                        note_reachability(store, session, clock())

    count = min([tables.qsize(), *(warehouses[each.warehouse].concurrency for each in due)])
    with ThreadPoolExecutor(max(count, 1)) as pool:
        for worker in [pool.submit(work) for _ in range(count)]:
            worker.result()


def probe(
    store: Store, warehouses: Mapping[str, WarehouseConfig], name: str, clock: Callable[[], datetime]
) -> None:
    """Ends an outage as soon as it is over, though no check may be due for hours."""
    with store.read() as connection:
        if name not in open_outages(connection):
            return
    with closing(Sessions(warehouses)) as sessions:
        sessions[name].try_to_connect()
        note_reachability(store, sessions[name], clock())


def poll_events(
    store: Store, settings: Settings, monitors: Sequence[Monitor], clock: Callable[[], datetime]
) -> None:
    """For the monitors that have no warehouse."""
    with open_snapshot(store, settings, clock()) as snapshot:
        due = [monitor for monitor in monitors if is_due(snapshot, located(snapshot, monitor), ())]
        judged = [
            judge_reported(snapshot, monitor, memory) for monitor, memory in recall(snapshot, due).items()
        ]
    if judged:
        save_results(store, judged)
