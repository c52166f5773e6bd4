"""The volume check: whether the last closed hour or day holds about as much as usual, and its backtest."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from lineage.snapshot import Snapshot
from lineage.timestamps import DAY, TICK, parse_timestamp
from monitors.anomaly.baseline import DAYS_TO_LEARN
from monitors.anomaly.buckets import (
    ROW_COUNT,
    BucketResult,
    Exclusions,
    VolumeRules,
    bucket_label,
    describe_masked,
    evaluate_buckets,
)
from monitors.anomaly.review import Review
from monitors.anomaly.series import BucketGrid, Sources, reported_sources, table_reader
from monitors.checks.base import Check, CheckStatus, Result
from monitors.checks.masking import masked_error
from monitors.checks.monitor import Memory, Monitor
from monitors.checks.open_buckets import Outstanding
from monitors.checks.periods import SETTLE, Period, period_at
from monitors.checks.runner import SnapshotOpener, target_of
from monitors.checks.target import Target
from monitors.validation import Duration, Text
from monitors.warehouses.engine import TimeKind, UnreachableError, WarehouseError
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Sessions
from sql.errors import AmbiguousError, InputError, NotFoundError, StoreUnavailableError

# Enough days to see a yearly date again, and enough hours for two month ends.
HISTORY = {"1d": timedelta(days=400), "1h": timedelta(days=70)}

# A new installation hears of a daily table within this time. After it, the name is likelier wrong.
FIRST_EVENT_WAIT = timedelta(days=2)

MOST_BUCKETS = 50_000


def _long_enough(history: timedelta) -> timedelta:
    if history < DAYS_TO_LEARN * DAY:
        raise ValueError(f"must be at least {DAYS_TO_LEARN}d, which it takes to learn the weekdays")
    return history


class Volume(Check):
    needs_time_column: ClassVar[bool] = True
    is_about_content: ClassVar[bool] = False
    keeps_buckets_open: ClassVar[bool] = True

    type: Literal["volume"]
    bucket: Literal["1h", "1d"] = "1d"
    measure: Text = ROW_COUNT
    history: Annotated[Duration, AfterValidator(_long_enough)] | None = None
    exclude: Exclusions = ()
    missing_hours: bool = True
    by: Text | None = None
    min_segment_size: float = Field(30, ge=0)
    min_segment_drop: float = Field(0.4, gt=0, le=1)

    @property
    def can_use_events(self) -> bool:
        return self.measure == ROW_COUNT and not (self.by or self.where)

    @property
    def reads_hours(self) -> bool:
        return self.missing_hours and self.bucket == "1d"

    def queries(self) -> tuple[int, int]:
        return 1 + self.reads_hours + bool(self.by), 0

    def quoted_sql(self) -> Sequence[str | None]:
        return (self.measure,)

    def period(self, at: datetime, zone: ZoneInfo) -> Period | None:
        return period_at("last_hour" if self.bucket == "1h" else "yesterday", at, zone, self.settle)

    def rules(self, zone: ZoneInfo) -> VolumeRules:
        grid = BucketGrid("hour" if self.bucket == "1h" else "day", zone)
        return VolumeRules(
            grid=grid,
            measure=self.measure,
            history=(self.history or HISTORY[self.bucket]) // grid.step * grid.step,
            settle=SETTLE[grid.step] if self.settle is None else self.settle,
            exclude=self.exclude,
            by=self.by,
            min_segment_size=self.min_segment_size,
            min_segment_drop=self.min_segment_drop,
        )

    def sources(self, target: Target) -> Sources:
        # The history lies outside the period that is evaluated.
        target, grid = target.over(None, target.where), self.rules(target.zone).grid
        has_hours = self.reads_hours and target.time.kind is not TimeKind.DATE
        return Sources(
            total=table_reader(target, self.measure, grid),
            hours=table_reader(target, self.measure, replace(grid, unit="hour")) if has_hours else None,
            segments=table_reader(target, self.measure, grid, self.by) if self.by else None,
            masks_segments=(self.by or "").lower() in target.masked,
        )

    def evaluate(self, target: Target) -> Result:
        if self.by and target.memory.get("masks_segments", False) != (self.by.lower() in target.masked):
            # The segments that it remembers are labelled in the other way.
            target.memory.pop("segments", None)
            target.memory["masks_segments"] = self.by.lower() in target.masked
        review = Review(self.rules(target.zone), self.sources(target), target.at, target.memory)
        result = self._reviewed(review, None if target.stands_for else target.outstanding)
        return self._masked(result) if target.hides_values else result

    def evaluate_events(
        self,
        snapshot: Snapshot,
        table: str,
        zone: ZoneInfo,
        memory: dict[str, Any],
        outstanding: Outstanding | None,
    ) -> Result:
        try:
            sources = reported_sources(snapshot, table, self.rules(zone).grid)
        except NotFoundError as error:
            message = " ".join(str(error).split())
            if memory.keys() <= {"sought_since"} and not isinstance(error, AmbiguousError):
                since = datetime.fromisoformat(memory.setdefault("sought_since", snapshot.now.isoformat()))
                if snapshot.now - since < FIRST_EVENT_WAIT:
                    return Result(CheckStatus.LEARNING, None, f"Learning: it needs a first event. {message}")
            return Result(CheckStatus.ERROR, None, message)
        return self._reviewed(Review(self.rules(zone), sources, snapshot.now, memory), outstanding)

    def _reviewed(self, review: Review, outstanding: Outstanding | None) -> Result:
        """A check that only warns is no cause, so nobody could accept a bucket that it kept open."""
        if outstanding is None or self.severity == "warn":
            return review.latest_bucket()
        return review.all_buckets(outstanding)

    def _masked(self, result: Result) -> Result:
        latest = result.latest_bucket and self._masked(result.latest_bucket)
        message = describe_masked(self.measure)
        return Result(result.status, None, message, backlog=result.backlog, latest_bucket=latest)


@dataclass(frozen=True)
class Backtest:
    dataset: str
    check: str
    bucket: str
    timezone: str
    buckets: list[BucketResult]


def run_backtest(
    warehouses: Mapping[str, WarehouseConfig],
    monitors: Sequence[Monitor],
    name: str | None,
    span: tuple[str, str],
    now: datetime,
    events: SnapshotOpener,
) -> Backtest:
    """What a volume check would have said of each past bucket. The monitors are those of one table."""
    monitor, check = _volume_named(monitors, name)
    rules = check.rules(ZoneInfo(monitor.timezone))
    start, end = _walls_of(span, rules.grid)
    if monitor.warehouse is None:
        with events() as snapshot:
            buckets = _replay(rules, reported_sources(snapshot, monitor.table, rules.grid), start, end, now)
        return Backtest(monitor.table, monitor.name, check.bucket, monitor.timezone, buckets)
    with closing(Sessions(warehouses)) as sessions:
        try:
            target = target_of(sessions, monitor, now, Memory())
            buckets = _replay(rules, check.sources(target), start, end, now)
        except (WarehouseError, ValueError, TypeError, ArithmeticError) as error:
            is_open = isinstance(error, UnreachableError) or not monitor.masked
            reason = str(error) if is_open else masked_error(str(error), check.own_text)
            raise StoreUnavailableError(f"Cannot measure {monitor.table}: {reason}") from None
    if target.hides_values:
        message = describe_masked(check.measure)
        buckets = [BucketResult(bucket.start, None, bucket.status, message) for bucket in buckets]
    return Backtest(monitor.table, monitor.name, check.bucket, monitor.timezone, buckets)


def _volume_named(monitors: Sequence[Monitor], name: str | None) -> tuple[Monitor, Volume]:
    """Without a name, the first."""
    volumes = [(monitor, monitor.check) for monitor in monitors if isinstance(monitor.check, Volume)]
    if not volumes:
        raise InputError(f"{monitors[0].table} has no volume check. Add `{{type: volume}}` to its checks.")
    if found := [(monitor, check) for monitor, check in volumes if name in (None, monitor.name)]:
        return found[0]
    names = ", ".join(monitor.name for monitor, _ in volumes)
    raise InputError(f"No volume check is named {name!r}. Choose from: {names}")


def _walls_of(span: tuple[str, str], grid: BucketGrid) -> tuple[datetime, datetime]:
    """A date means the dataset's own day, as it does under `exclude`."""
    try:
        start, end = (parse_timestamp(text, grid.zone) for text in span)
    except ValueError:
        raise InputError("from and to must be ISO 8601 times such as 2026-10-01T06:00:00Z") from None
    if end <= start:
        raise InputError("The end must come after the start. Check --from and --to.")
    if (end - start) / grid.step > MOST_BUCKETS:
        raise InputError(f"That is more than {MOST_BUCKETS:,} {grid.unit}s. Bring --from and --to closer.")
    return grid.wall(start), grid.wall(end - TICK) + grid.step


def _replay(
    rules: VolumeRules, sources: Sources, start: datetime, end: datetime, now: datetime
) -> list[BucketResult]:
    grid, settled = rules.grid, max(start, min(end, sources.closed_before(rules.settled_until(now))))
    buckets = list(evaluate_buckets(rules, sources, start, settled)) if start < settled else []
    for wall in grid.walls(settled, end):
        message = f"{bucket_label(wall, grid)} has not settled yet."
        buckets.append(BucketResult(grid.to_utc(wall), None, CheckStatus.LEARNING, message))
    return buckets
