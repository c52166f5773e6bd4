"""Business time: the periods that checks cover, their SQL parameters, and the column that they filter."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator

from lineage.timestamps import DAY, HOUR, LONGEST_DURATION, as_datetime, parse_duration
from monitors.warehouses.engine import TimeKind, Unit, WarehouseError
from monitors.warehouses.session import Session, Table

SETTLE = {DAY: timedelta(hours=6), HOUR: timedelta(minutes=15)}

PARAMETERS = ("start", "end", "start_date", "end_date", "local_start", "local_end")

Named = Literal["all", "today", "yesterday", "since_yesterday", "last_hour", "last_month", "this_month"]

Parameter = str | int | float | bool | date | datetime | None
Parameters = Mapping[str, Parameter]

TIME_PARAMETERS = ("data_interval_start", "data_interval_end", "logical_date")
BUILT_IN = ("ds", "ds_nodash", *TIME_PARAMETERS)


def _window(value: object) -> object:
    if value in get_args(Named):
        return value
    with suppress(ValueError):
        if timedelta() < (length := parse_duration(str(value))) <= LONGEST_DURATION:
            return length
    raise ValueError(f"must be a duration such as 7d, or one of: {', '.join(get_args(Named))}")


Window = Annotated[Named | timedelta, BeforeValidator(_window)]


@dataclass(frozen=True)
class Period:
    """From `start` up to but not including `end`, both in the dataset's zone."""

    start: datetime
    end: datetime

    def __str__(self) -> str:
        if self.start.time() != time() or self.end.time() != time():
            return f"{self.start:%Y-%m-%d %H:%M} to {self.end:%Y-%m-%d %H:%M}"
        first, last = self.start.date(), self.end.date() - DAY
        return f"{first}" if first == last else f"{first} to {last}"

    def shifted(self, days: int) -> "Period":
        return Period(self.start + days * DAY, self.end + days * DAY)

    @property
    def parameters(self) -> dict[str, date]:
        """`start` and `end` carry the zone, and the `local_` pair suits columns that have none."""
        bounds = (self.start, self.end)
        values = (
            *bounds,
            *(bound.date() for bound in bounds),
            *(bound.replace(tzinfo=None) for bound in bounds),
        )
        return dict(zip(PARAMETERS, values, strict=True))


def period_at(
    window: Named | timedelta, at: datetime, zone: ZoneInfo, settle: timedelta | None
) -> Period | None:
    """A closed period is due only `settle` after its end. Until then the one before it is."""

    def settled(unit: timedelta) -> datetime:
        wait = SETTLE[unit] if settle is None else settle
        local = (at - wait).astimezone(zone).replace(minute=0, second=0, microsecond=0)
        return local.replace(hour=0) if unit == DAY else local

    def before(end: datetime, length: timedelta) -> Period:
        # Hours are elapsed time: on the wall clock, the hour before a clock change may not exist.
        return Period((end.astimezone(UTC) - length).astimezone(zone) if length % DAY else end - length, end)

    now = (at - (settle or timedelta())).astimezone(zone)
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if isinstance(window, timedelta):
        if window % HOUR:
            return before(now, window)
        return before(settled(HOUR if window % DAY else DAY), window)
    month = settled(DAY).replace(day=1)
    return {
        "today": Period(today, today + DAY),
        "yesterday": Period(settled(DAY) - DAY, settled(DAY)),
        "since_yesterday": Period(today - DAY, today + DAY),
        "last_hour": before(settled(HOUR), HOUR),
        "last_month": Period((month - DAY).replace(day=1), month),
        "this_month": Period(today.replace(day=1), today + DAY),
    }.get(window)


def with_defaults(given: Parameters, usual: Period, zone: ZoneInfo) -> dict[str, Parameter]:
    """Airflow's names that were not given follow from those that were, or else from the usual period."""
    known = {
        name: _in_zone(name, given[name], zone)
        for name in ("ds", *TIME_PARAMETERS)
        if given.get(name) is not None
    }
    length, end = usual.end - usual.start, known.get("data_interval_end")
    start = known.get("data_interval_start") or known.get("logical_date") or known.get("ds")
    start = start or (end - length if end else usual.start)
    logical = known.get("logical_date", start)
    day = known.get("ds", logical).date()
    return {
        "ds_nodash": f"{day:%Y%m%d}",
        **given,
        "ds": day,
        "logical_date": logical,
        "data_interval_start": start,
        "data_interval_end": end or start + (DAY if set(known) == {"ds"} else length),
    }


@dataclass(frozen=True)
class TimeColumn:
    """Converts our times to the column's own clock, never the reverse, so that its index stays usable."""

    session: Session
    name: str
    kind: TimeKind
    zone: ZoneInfo
    # For times that a caller gave.
    binds: bool = False

    @classmethod
    def of(cls, session: Session, table: Table, name: str, zone: ZoneInfo, *, binds: bool) -> Self:
        column = table.column(name)
        return cls(session, column.name, session.time_kind(table, column), zone, binds)

    @property
    def sql(self) -> str:
        return self.session.engine.comparable_time(self.session.quote(self.name), self.kind)

    def literal(self, timestamp: datetime) -> str:
        value, engine = self._on_own_clock(timestamp), self.session.engine
        literal = engine.time_literal(value, self.kind)
        return self.session.bind(engine.time_parameter(value, self.kind), literal) if self.binds else literal

    def _on_own_clock(self, timestamp: datetime) -> date:
        if self.kind is TimeKind.AWARE:
            return timestamp.astimezone(UTC)
        local = timestamp.astimezone(self.zone)
        return local.date() if self.kind is TimeKind.DATE else local.replace(tzinfo=None)

    def within(self, start: datetime, end: datetime) -> str:
        if self.kind is TimeKind.NAIVE and self._on_own_clock(end) <= self._on_own_clock(start):
            # The hour that a clock change repeats: the column cannot tell its two passes apart.
            end = start.astimezone(self.zone) + (end.astimezone(UTC) - start.astimezone(UTC))
        ends_mid_day = self.kind is TimeKind.DATE and end.astimezone(self.zone).time() != time()
        return (
            f"{self.sql} >= {self.literal(start)} AND {self.sql} {'<=' if ends_mid_day else '<'} "
            f"{self.literal(end)}"
        )

    def truncated(self, unit: Unit) -> str:
        return self.session.engine.truncated(self.session.quote(self.name), self.kind, unit, self.zone.key)

    def to_utc(self, value: Any) -> datetime:
        """A value of `sql` as a timestamp. A date is its first moment."""
        moment = as_datetime(value)
        if moment.tzinfo is None or self.kind is not TimeKind.AWARE:
            moment = moment.replace(tzinfo=UTC if self.kind is TimeKind.AWARE else self.zone)
        return moment.astimezone(UTC)


def _in_zone(name: str, value: Parameter, zone: ZoneInfo) -> datetime:
    try:
        moment = as_datetime(value)
    except ValueError:
        raise WarehouseError(f"the parameter {name} must be a date or time such as 2026-03-01") from None
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
