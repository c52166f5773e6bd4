"""A table's history, measured by the hour or by the day."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from monitors.checks.target import Target, as_datetime
from monitors.warehouses.engine import TimeKind, Unit, WarehouseError
from monitors.warehouses.quoting import fragment

STEPS = {"hour": timedelta(hours=1), "day": timedelta(days=1)}


@dataclass(frozen=True)
class Bucket:
    # On the dataset's wall clock, which is the one that people and their traffic keep.
    wall: datetime
    start: datetime
    value: float


def bucket_start(instant: datetime, unit: Unit, zone: ZoneInfo) -> datetime:
    """The start of the bucket that holds the instant, in the zone."""
    local = instant.astimezone(zone).replace(minute=0, second=0, microsecond=0, fold=0)
    return local.replace(hour=0) if unit == "day" else local


def read_buckets(target: Target, measure: str, unit: Unit, start: datetime, end: datetime) -> list[Bucket]:
    """Every bucket from the first that has rows up to `end`. Both bounds are bucket starts in the zone."""
    column = target.time
    if column.kind is TimeKind.DATE and unit == "hour":
        raise WarehouseError(f"{column.name} holds dates, which have no hours; use `bucket: 1d`")
    rows = target.select(
        f"{column.truncated(unit)}, {fragment(measure)}", column.within(start, end), rest="GROUP BY 1"
    )
    values = {as_datetime(wall).replace(tzinfo=None): float(value or 0) for wall, value in rows}
    buckets = []
    wall = min(values, default=None)
    while wall is not None and wall < end.replace(tzinfo=None):
        instant = wall.replace(tzinfo=target.zone).astimezone(UTC)
        # The hour that the clocks skip is no empty bucket.
        if unit == "day" or instant.astimezone(target.zone).replace(tzinfo=None) == wall:
            buckets.append(Bucket(wall, instant, values.get(wall, 0.0)))
        wall += STEPS[unit]
    return buckets
