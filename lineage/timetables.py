"""The forms that a schedule can take. Each names the first due time after a time."""

import re
from bisect import bisect_right
from copy import copy
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as fixed_zone
from enum import StrEnum
from functools import lru_cache
from zoneinfo import ZoneInfo

from croniter import CroniterBadDateError, croniter
from cronsim import CronSim, CronSimError
from dateutil import relativedelta
from msgspec import Struct
from msgspec.structs import force_setattr

from lineage.timestamps import LATEST, LONGEST_DURATION, format_duration, format_timestamp
from sql.columns import to_json

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
CALENDAR_FIELDS = {
    *("years", "months", "days", "leapdays", "hours", "minutes", "seconds"),
    *("month", "day", "hour", "minute", "second"),
}
_ANY_TIME = datetime(2001, 1, 1, tzinfo=UTC)
_RANDOM_FIELD = re.compile(r"(?i)(?<![a-z])r(?![a-z])")


class Dialect(StrEnum):
    """They differ on the place of seconds, on `L` and `W`, and on how a day and a weekday combine."""

    CRONTAB = "crontab"
    CRONITER = "croniter"


def zone_named(name: str | int) -> tzinfo:
    """A fixed zone comes as its offset in seconds."""
    try:
        return fixed_zone(timedelta(seconds=name)) if isinstance(name, int) else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; use a name such as Europe/Berlin") from None


class Assets(Struct, frozen=True, omit_defaults=True):
    """The updates that trigger a job: one asset, or any or all of several conditions."""

    uri: str | None = None
    parts: tuple["Assets", ...] = ()
    needs_all: bool = False

    def __str__(self) -> str:
        parts = (f"({part})" if len(part.parts) > 1 else str(part) for part in self.parts)
        return self.uri or (" and " if self.needs_all else " or ").join(parts) or "an alias"

    def has_alias(self) -> bool:
        return any(part.has_alias() for part in self.parts) if self.parts else self.uri is None

    def uris(self) -> set[str]:
        return {self.uri} if self.uri else {uri for part in self.parts for uri in part.uris()}


class Base(Struct, frozen=True, tag=True, omit_defaults=True, kw_only=True):
    starts_at: datetime | None = None
    assets: Assets | None = None
    # A run needs both its due time and its assets, where otherwise either will do.
    waits_for_assets: bool = False
    # Why some or all of the job's due times are not known.
    unread: str | None = None

    def after(self, timestamp: datetime) -> datetime | None:
        return None

    def first_after(self, timestamp: datetime) -> datetime | None:
        """The first due time of a job that has filled none, and was known to be waiting at `timestamp`."""
        return self.after(max(timestamp, self.starts_at or timestamp))

    def latest_reading(self, due_time: datetime) -> datetime:
        """The last time at which some scheduler would start this due time."""
        return due_time


class Unscheduled(Base, frozen=True):
    def __str__(self) -> str:
        return "none"


class Cron(Base, frozen=True):
    """Follows the wall clock: a repeated hour has its due times once, and a skipped time moves forward."""

    expressions: tuple[str, ...]
    timezone: str | int = "UTC"
    at_interval_end: bool = False
    dialect: Dialect = Dialect.CRONTAB

    def __post_init__(self) -> None:
        zone_named(self.timezone)
        if not self.expressions:
            raise ValueError("the schedule lists no cron expression")
        for expression in self.expressions:
            _check_cron(expression, self.dialect)

    def __str__(self) -> str:
        return "; ".join(self.expressions) + (
            "" if self.timezone == "UTC" else f" ({zone_named(self.timezone)})"
        )

    def after(self, timestamp: datetime) -> datetime | None:
        zone = zone_named(self.timezone)
        wall = timestamp.astimezone(zone).replace(tzinfo=None)
        while (next_wall := self._next_wall(wall)) is not None:
            wall = next_wall
            if (due_time := _first_real_time(wall, zone)) > timestamp:
                return due_time
        return None

    def first_after(self, timestamp: datetime) -> datetime | None:
        if self.at_interval_end and self.starts_at:
            first_interval_start = self.after(self.starts_at - timedelta(seconds=1))
            return self.after(max(timestamp, first_interval_start or timestamp))
        return super().first_after(timestamp)

    def latest_reading(self, due_time: datetime) -> datetime:
        # Schedulers disagree at a clock change: some take the second 01:30, and run 02:30 at 03:30.
        zone = zone_named(self.timezone)
        latest = due_time.astimezone(zone).replace(fold=1).astimezone(UTC)
        just_before = (due_time - timedelta(seconds=1)).astimezone(zone)
        # Where clocks go forward by half an hour, some wait for the full hour.
        jump = due_time.astimezone(zone).replace(tzinfo=None) - just_before.replace(tzinfo=None)
        latest = max(latest, due_time + (jump - timedelta(seconds=1)) % timedelta(hours=1))
        meant = self._next_wall(just_before.replace(tzinfo=None))
        return max(latest, meant.replace(tzinfo=zone).astimezone(UTC)) if meant else latest

    def _next_wall(self, wall: datetime) -> datetime | None:
        ticks = (_next_tick(cron, self.dialect, wall.replace(microsecond=0)) for cron in self.expressions)
        return min((tick for tick in ticks if tick and tick.year < LATEST.year), default=None)


class Interval(Base, frozen=True):
    """A fixed time after the last run, not aligned to the clock."""

    seconds: float = 0
    calendar: tuple[tuple[str, int], ...] = ()
    weekday: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        bounded = 0 <= self.seconds <= LONGEST_DURATION.total_seconds()
        if not bounded or not timedelta(seconds=1) <= self._step(_ANY_TIME) - _ANY_TIME <= LONGEST_DURATION:
            raise ValueError("the interval must be between one second and ten years")

    def __str__(self) -> str:
        steps = ", ".join(f"{amount} {unit}" for unit, amount in self.calendar)
        return f"every {steps or format_duration(self._step(_ANY_TIME) - _ANY_TIME)}"

    def after(self, timestamp: datetime) -> datetime | None:
        due_time = self._step(timestamp)
        return due_time if timestamp < due_time < LATEST else None

    def _step(self, timestamp: datetime) -> datetime:
        if not self.calendar and not self.weekday:
            return timestamp + timedelta(seconds=self.seconds)
        weekday = relativedelta.weekday(*self.weekday) if self.weekday else None
        return timestamp + relativedelta.relativedelta(weekday=weekday, **dict(self.calendar))  # type: ignore[arg-type]


class Dates(Base, frozen=True):
    dates: tuple[datetime, ...]

    def __str__(self) -> str:
        return (
            f"at {format_timestamp(self.dates[0])}"
            if len(self.dates) == 1
            else f"{len(self.dates)} listed dates"
        )

    def after(self, timestamp: datetime) -> datetime | None:
        index = bisect_right(self.dates, timestamp)
        return self.dates[index] if index < len(self.dates) else None


Timetable = Unscheduled | Cron | Interval | Dates


def stored_forms(timetable: Base) -> tuple[str, ...]:
    """Each JSON that stands for this timetable. The first names no dialect, as the first release wrote it."""
    if not isinstance(timetable, Cron):
        return (to_json(timetable),)
    forms = [copy(timetable) for _ in Dialect]
    for form, dialect in zip(forms, Dialect, strict=True):
        # Not through `replace`, which would check the expressions in the other dialect.
        force_setattr(form, "dialect", dialect)
    return tuple(map(to_json, forms))


@lru_cache(maxsize=8192)
def _next_tick(expression: str, dialect: Dialect, wall: datetime) -> datetime | None:
    expression = PRESETS.get(expression, expression)
    if dialect is Dialect.CRONTAB:
        return next(CronSim(expression, wall), None)
    try:
        return croniter(expression, wall).get_next(datetime)
    except CroniterBadDateError:
        return None


@lru_cache(maxsize=1024)
def _check_cron(expression: str, dialect: Dialect) -> None:
    try:
        if _RANDOM_FIELD.search(expression):
            raise ValueError("a random time cannot be followed")
        _next_tick(expression, dialect, _ANY_TIME.replace(tzinfo=None))
    except (CronSimError, ValueError) as error:
        raise ValueError(
            f"{expression[:80]!r} is not a cron expression such as '0 6 * * 1-5': {error}"
        ) from None


def _first_real_time(wall: datetime, zone: tzinfo) -> datetime:
    while True:
        timestamp = wall.replace(tzinfo=zone, fold=0).astimezone(UTC)
        if timestamp.astimezone(zone).replace(tzinfo=None) == wall:
            return timestamp
        wall = wall.replace(second=0) + timedelta(minutes=1)
