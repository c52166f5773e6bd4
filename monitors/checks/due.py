"""When a check is due: by its cadence, by a write, or by the end of an outage."""

from collections.abc import Container
from datetime import datetime
from zoneinfo import ZoneInfo

from lineage.graph.identity import declared_dataset
from lineage.snapshot import Snapshot
from lineage.status.versions import latest_build
from lineage.timestamps import DAY
from monitors.checks.base import CheckStatus
from monitors.checks.memory import is_redefined
from monitors.checks.monitor import Monitor
from monitors.checks.periods import SETTLE
from monitors.checks.results import latest_result
from monitors.warehouses.engine import UNREACHABLE
from sql.columns import EPOCH


def slot_of(monitor: Monitor, instant: datetime) -> int:
    """Cadences keep to the clock, so that checks with one cadence fall due together and share a scan."""
    if monitor.every % DAY:
        return (instant - EPOCH) // monitor.every
    # At midnight yesterday has not settled, and a daily check would always judge it a day late.
    settle = SETTLE[DAY] if monitor.check.settle is None else monitor.check.settle
    return (instant - settle).astimezone(ZoneInfo(monitor.timezone)).toordinal() // monitor.every.days


def is_due(snapshot: Snapshot, monitor: Monitor, outages: Container[str]) -> bool:
    check, latest = monitor.check, latest_result(snapshot.connection, monitor, snapshot.at)
    if latest is None:
        return True
    is_next_slot = slot_of(monitor, snapshot.now) > slot_of(monitor, latest.evaluated_at)
    if latest.status == CheckStatus.ERROR:
        needed = filter(None, (monitor.warehouse, check.other_warehouse))
        is_back = UNREACHABLE in latest.message and not any(each in outages for each in needed)
        if is_back or is_next_slot:
            return True
    if is_next_slot and not check.after_write:
        return True
    # Whoever has just repaired a table should not wait a whole cadence to hear that it worked.
    follows_writes = (
        monitor.on_write
        or latest.status == CheckStatus.FAIL
        or (check.after_write and (is_next_slot or check.every is None))
    )
    return follows_writes and _has_unjudged_write(snapshot, monitor, latest.evaluated_at)


def is_outdated(snapshot: Snapshot, monitor: Monitor) -> bool:
    """Whether a new config may have changed its answer."""
    latest = latest_result(snapshot.connection, monitor, snapshot.at)
    return latest is None or latest.status == CheckStatus.ERROR or is_redefined(snapshot.connection, monitor)


def _has_unjudged_write(snapshot: Snapshot, monitor: Monitor, judged_at: datetime) -> bool:
    build = latest_build(snapshot, declared_dataset(snapshot, monitor.dataset), snapshot.at)
    if build is None:
        return False
    if judged_at < max(build.ended_at, build.event.arrived_at) <= snapshot.now:
        return True
    # The run after a load at 03:00 could not judge yesterday, which settles at 06:00.
    then, now = (monitor.check.period(each, ZoneInfo(monitor.timezone)) for each in (judged_at, snapshot.now))
    return now is not None and now != then and now.end <= build.ended_at <= snapshot.now
