"""What a volume check would have said of each past bucket."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from zoneinfo import ZoneInfo

from lineage.snapshot import Snapshot
from lineage.timestamps import TICK, parse_timestamp
from monitors.checks.base import CheckStatus
from monitors.checks.kinds.volume import Volume
from monitors.checks.masking import masked_error
from monitors.checks.memory import Memory
from monitors.checks.monitor import Monitor, monitors_on
from monitors.checks.runner import target_of
from monitors.volume.judging import JudgedBucket, Sources, judge_buckets
from monitors.volume.reported import reported_sources
from monitors.volume.wording import describe_masked, when
from monitors.warehouses.engine import UnreachableError, WarehouseError
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Sessions
from sql.errors import InputError, StoreUnavailableError

MOST_BUCKETS = 50_000


@dataclass(frozen=True)
class Backtest:
    dataset: str
    check: str
    bucket: str
    timezone: str
    buckets: list[JudgedBucket]


def volume_monitor(monitors: Sequence[Monitor], dataset: str, name: str | None) -> Monitor:
    """The table's volume check of this name, or its first."""
    on_table = monitors_on(monitors, dataset)
    volumes = [each for each in on_table if isinstance(each.check, Volume)]
    if not volumes:
        raise InputError(f"{on_table[0].table} has no volume check. Add `{{type: volume}}` to its checks.")
    if found := next((each for each in volumes if name in (None, each.name)), None):
        return found
    raise InputError(f"No volume check is named {name!r}. Choose from: {', '.join(m.name for m in volumes)}")


def span_of(monitor: Monitor, start: str, end: str) -> tuple[datetime, datetime]:
    """A date means the dataset's own day, as it does under `exclude`."""
    zone = ZoneInfo(monitor.timezone)
    try:
        return parse_timestamp(start, zone), parse_timestamp(end, zone)
    except ValueError:
        raise InputError("from and to must be ISO 8601 times such as 2026-10-01T06:00:00Z") from None


def backtest_table(
    warehouses: Mapping[str, WarehouseConfig], monitor: Monitor, start: datetime, end: datetime, now: datetime
) -> Backtest:
    with closing(Sessions(warehouses)) as sessions:
        try:
            target = target_of(sessions, monitor, now, Memory())
            found = _backtest(monitor, _check(monitor).sources(target), start, end, now)
        except (WarehouseError, ValueError, TypeError, ArithmeticError) as error:
            is_open = isinstance(error, UnreachableError) or not monitor.masked
            reason = str(error) if is_open else masked_error(str(error), monitor.check.own_text)
            raise StoreUnavailableError(f"Cannot measure {monitor.table}: {reason}") from None
    if not target.hides_values:
        return found
    message = describe_masked(_check(monitor).measure)
    return replace(found, buckets=[JudgedBucket(b.start, None, b.status, message) for b in found.buckets])


def backtest_events(snapshot: Snapshot, monitor: Monitor, start: datetime, end: datetime) -> Backtest:
    grid = _check(monitor).rules(ZoneInfo(monitor.timezone)).grid
    return _backtest(monitor, reported_sources(snapshot, monitor.table, grid), start, end, snapshot.now)


def _check(monitor: Monitor) -> Volume:
    assert isinstance(monitor.check, Volume)
    return monitor.check


def _backtest(monitor: Monitor, sources: Sources, start: datetime, end: datetime, now: datetime) -> Backtest:
    check = _check(monitor)
    rules = check.rules(ZoneInfo(monitor.timezone))
    grid = rules.grid
    if end <= start:
        raise InputError("The end must come after the start. Check --from and --to.")
    if (end - start) / grid.step > MOST_BUCKETS:
        raise InputError(f"That is more than {MOST_BUCKETS:,} {grid.unit}s. Bring --from and --to closer.")
    first, last = grid.wall(start), grid.wall(end - TICK) + grid.step
    settled = max(first, min(last, sources.closed_before(rules.settled_until(now))))
    buckets = list(judge_buckets(rules, sources, first, settled)) if first < settled else []
    buckets += [
        JudgedBucket(
            grid.instant(wall), None, CheckStatus.LEARNING, f"{when(wall, grid)} has not settled yet."
        )
        for wall in grid.walls(settled, last)
    ]
    return Backtest(monitor.table, monitor.name, check.bucket, monitor.timezone, buckets)
