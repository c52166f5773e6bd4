"""A table's history, measured by the hour or by the day, and kept so that a poll reads only its end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import Any
from zoneinfo import ZoneInfo

from lineage.names import key_of
from lineage.timestamps import DAY, HOUR, as_datetime
from monitors.checks.masking import MASK
from monitors.checks.numbers import number
from monitors.checks.target import Target
from monitors.warehouses.engine import TimeKind, Unit, WarehouseError

# Late rows and repairs are looked for this far back.
REREAD = timedelta(days=3)
# A history shorter than this is read whole, in case it is being backfilled.
YOUNG = timedelta(days=15)
MOST_GROUPS = 1_000_000
WHOLE = ""

# By wall-clock start. An empty bucket is absent, and None is one whose value is unknown.
Series = dict[datetime, float | None]
# Takes wall-clock bounds. Gives a series per segment, or one under WHOLE.
Reader = Callable[[datetime, datetime], dict[str, Series]]


@dataclass(frozen=True)
class Grid:
    """The hours or days of a zone's wall clock."""

    unit: Unit
    zone: ZoneInfo

    @property
    def step(self) -> timedelta:
        return HOUR if self.unit == "hour" else DAY

    def wall(self, instant: datetime) -> datetime:
        """The start of the bucket that holds the instant."""
        local = instant.astimezone(self.zone).replace(minute=0, second=0, microsecond=0, fold=0, tzinfo=None)
        return local.replace(hour=0) if self.unit == "day" else local

    def instant(self, wall: datetime) -> datetime:
        return wall.replace(tzinfo=self.zone).astimezone(UTC)

    def stretch(self, wall: datetime) -> float:
        """The bucket's length over the usual one. Clock changes make it differ from 1."""
        return (self.instant(wall + self.step) - self.instant(wall)) / self.step

    def walls(self, start: datetime, end: datetime) -> Iterator[datetime]:
        """The hour that the clocks skip is no bucket."""
        every = (start + index * self.step for index in range((end - start) // self.step))
        return (wall for wall in every if self.stretch(wall) > 0)


def table_reader(target: Target, measure: str, grid: Grid, by: str | None = None) -> Reader:
    column = target.time
    if column.kind is TimeKind.DATE and grid.unit == "hour":
        raise WarehouseError(f"{column.name} holds dates, which have no hours; use `bucket: 1d`")
    keys = ", ".join([column.truncated(grid.unit), *([target.column(by)] if by else [])])

    def label(value: Any) -> str:
        """Masked segments must still be told apart from one run to the next."""
        return f"{MASK}{key_of(str(value))}" if (by or "").lower() in target.masked else str(value)

    def read(start: datetime, end: datetime) -> dict[str, Series]:
        rows = target.select(
            f"{keys}, {target.fragment(measure)}",
            column.within(grid.instant(start), grid.instant(end)),
            rest=f"GROUP BY {'1, 2' if by else '1'} LIMIT {MOST_GROUPS + 1}",
        )
        if len(rows) > MOST_GROUPS:
            raise WarehouseError(f"{by} has too many values; shorten `history`, or narrow it with `where`")
        found: dict[str, Series] = {}
        for row in rows:
            segment = WHOLE if not by else "NULL" if row[1] is None else label(row[1])
            value, wall = float(number(row[-1]) or 0), as_datetime(row[0]).replace(tzinfo=None)
            found.setdefault(segment, {})[wall] = value if isfinite(value) else None
        return found

    return read


def remembering(reader: Reader, memory: dict[str, Any], name: str, least: float | None = None) -> Reader:
    """Keeps what was read in `memory[name]`, except for segments that never reached `least`."""

    def read(start: datetime, end: datetime) -> dict[str, Series]:
        kept, since = _recalled(memory.get(name), start, end)
        for segment, series in reader(since, end).items():
            kept.setdefault(segment, {}).update(series)
        if least is not None:
            kept = {key: each for key, each in kept.items() if any((v or 0) >= least for v in each.values())}
        memory[name] = {
            "start": start.isoformat(),
            "end": end.isoformat(),
            "series": {
                segment: [[(wall - start) // HOUR, value] for wall, value in sorted(series.items())]
                for segment, series in kept.items()
                if series
            },
        }
        return kept

    return read


def _recalled(stored: Any, start: datetime, end: datetime) -> tuple[dict[str, Series], datetime]:
    """What need not be read again, and where reading resumes."""
    if not stored or (origin := datetime.fromisoformat(stored["start"])) > start:
        return {}, start
    since = min(datetime.fromisoformat(stored["end"]), end) - REREAD
    kept = {
        segment: {wall: value for hours, value in pairs if start <= (wall := origin + hours * HOUR) < since}
        for segment, pairs in stored["series"].items()
    }
    oldest = min((min(series) for series in kept.values() if series), default=end)
    return (kept, since) if end - oldest >= YOUNG else ({}, start)
