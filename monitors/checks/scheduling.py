"""Runs checks when they fall due, whether or not any event arrives, and says how many queries that takes."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from math import lcm
from queue import Empty, SimpleQueue
from zoneinfo import ZoneInfo

from lineage.graph.identity import declared_dataset
from lineage.settings import Settings
from lineage.snapshot import Snapshot, open_snapshot
from lineage.status.writers import latest_build, recent_writes
from lineage.timestamps import DAY
from monitors.checks.base import CheckStatus, Unmeasured
from monitors.checks.history import latest_result
from monitors.checks.monitor import Memory, Monitor, is_redefined, located, recall
from monitors.checks.periods import SETTLE
from monitors.checks.results import save_results
from monitors.checks.runner import Evaluation, by_table, evaluate_table
from monitors.warehouses.engine import UnreachableError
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
    on_results: Callable[[list[Evaluation]], None] = lambda _: None,
    *,
    is_first: bool = False,
) -> None:
    """Due times come from the stored results, so a restart neither skips nor repeats a check.

    `is_first` is for the first poll of a process or of a config, which also runs the checks that it changed.
    """
    for name in {monitor.warehouse for monitor in monitors if monitor.warehouse}:
        probe(store, warehouses, name, clock)
    with open_snapshot(store, settings, clock()) as snapshot:
        outages = open_outages(snapshot.connection)
        due = [
            monitor
            for monitor in monitors
            if _is_due(snapshot, monitor, outages) or (is_first and _is_outdated(snapshot, monitor))
        ]
        memories = {
            monitor: _with_last_sample(snapshot, monitor, memory)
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
                    group, now = tables.get_nowait(), clock()
                    events = partial(open_snapshot, store, settings, now)
                    evaluations = evaluate_table(sessions, group, now, memories, events=events)
                    on_results(save_results(store, evaluations))
            finally:
                for session in sessions.opened.values():
                    if session.unreachable and session.name not in outages:
                        note_reachability(store, session, clock())

    limits = [warehouses[monitor.warehouse].concurrency for monitor in due if monitor.warehouse]
    count = min(tables.qsize(), *limits or [1])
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


def tick_of(monitor: Monitor, timestamp: datetime) -> int:
    """Cadences keep to the clock, so that checks with one cadence fall due together and share a scan."""
    if monitor.every % DAY:
        return (timestamp - EPOCH) // monitor.every
    # At midnight yesterday has not settled, and a daily check would always evaluate it a day late.
    settle = SETTLE[DAY] if monitor.check.settle is None else monitor.check.settle
    return (timestamp - settle).astimezone(ZoneInfo(monitor.timezone)).toordinal() // monitor.every.days


@dataclass
class Cost:
    """The queries that checks make on one warehouse, while they pass."""

    daily: float = 0
    per_write: int = 0
    # Each poll reads a table's columns from the catalog, once for all of its checks.
    lookups_daily: float = 0
    lookups_per_write: int = 0


def queries_per_day(monitors: Sequence[Monitor]) -> dict[str, Cost]:
    costs: dict[str, Cost] = defaultdict(Cost)
    scans: dict[tuple[str, str, bool], set[timedelta]] = defaultdict(set)
    lookups: dict[tuple[str, str, bool], set[timedelta]] = defaultdict(set)
    for monitor in monitors:
        if monitor.warehouse is None:
            continue
        check, (own, other) = monitor.check, monitor.check.queries()
        second = check.other_warehouse or monitor.warehouse
        lookups[monitor.warehouse, monitor.table, check.after_write].add(monitor.every)
        if check.other_table:
            lookups[second, check.other_table, check.after_write].add(monitor.every)
        if check.shares_scan:
            scans[monitor.warehouse, monitor.table, check.after_write].add(monitor.every)
        for warehouse, count in ((monitor.warehouse, own), (second, other)):
            if check.after_write:
                costs[warehouse].per_write += count
            else:
                costs[warehouse].daily += count * (timedelta(days=1) / monitor.every)
    for (warehouse, _, after_write), cadences in scans.items():
        if after_write:
            costs[warehouse].per_write += 1
        else:
            costs[warehouse].daily += _ticks_per_day(cadences)
    for (warehouse, _, after_write), cadences in lookups.items():
        if after_write:
            costs[warehouse].lookups_per_write += 1
        else:
            costs[warehouse].lookups_daily += _ticks_per_day(cadences)
    return dict(costs)


def _is_due(snapshot: Snapshot, monitor: Monitor, outages: Container[str]) -> bool:
    """By its cadence, by a write, or by the end of an outage."""
    check, latest = monitor.check, latest_result(snapshot.connection, monitor, snapshot.at)
    if latest is None:
        return True
    is_next_tick = tick_of(monitor, snapshot.now) > tick_of(monitor, latest.evaluated_at)
    if latest.status == CheckStatus.ERROR:
        needed = filter(None, (monitor.warehouse, check.other_warehouse))
        is_back = latest.unmeasured == Unmeasured.UNREACHABLE and not any(name in outages for name in needed)
        if is_back or is_next_tick:
            return True
    if is_next_tick and not check.after_write:
        return True
    # Whoever has just repaired a table should not wait a whole cadence to hear that it worked.
    follows_writes = (
        monitor.on_write
        or latest.status == CheckStatus.FAIL
        or (check.after_write and (is_next_tick or check.every is None))
    )
    return follows_writes and _has_new_write(snapshot, monitor, latest.evaluated_at)


def _is_outdated(snapshot: Snapshot, monitor: Monitor) -> bool:
    """Whether a new config may have changed its answer."""
    latest = latest_result(snapshot.connection, monitor, snapshot.at)
    return latest is None or latest.status == CheckStatus.ERROR or is_redefined(snapshot.connection, monitor)


def _has_new_write(snapshot: Snapshot, monitor: Monitor, evaluated_at: datetime) -> bool:
    dataset = declared_dataset(snapshot, located(snapshot, monitor).dataset)
    build = latest_build(snapshot, dataset, snapshot.at)
    if build is None:
        return False
    writes = recent_writes(snapshot, dataset, snapshot.at)
    if any(evaluated_at < max(write.ended_at, write.event.arrived_at) <= snapshot.now for write in writes):
        return True
    # The run after a load at 03:00 could not evaluate yesterday, which settles at 06:00.
    then, now = (
        monitor.check.period(moment, ZoneInfo(monitor.timezone)) for moment in (evaluated_at, snapshot.now)
    )
    return now is not None and now != then and now.end <= build.ended_at <= snapshot.now


def _ticks_per_day(cadences: set[timedelta]) -> float:
    """Checks that fall due together share one scan, so ticks that coincide count once."""
    signs: Counter[int] = Counter()
    for length in (cadence // timedelta.resolution for cadence in cadences):
        for common, sign in list(signs.items()):
            signs[lcm(common, length)] -= sign
        signs[length] += 1
    return sum(sign * (timedelta(days=1) // timedelta.resolution) / length for length, sign in signs.items())


def _with_last_sample(snapshot: Snapshot, monitor: Monitor, memory: Memory) -> Memory:
    latest = latest_result(snapshot.connection, monitor, snapshot.at)
    if latest is None:
        return memory
    return replace(memory, last_status=latest.status, last_sample=json.loads(latest.sample or "null"))
