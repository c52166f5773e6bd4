"""A column of dates or times, and how instants are compared with it."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any, Self
from zoneinfo import ZoneInfo

from lineage.timestamps import as_datetime
from monitors.warehouses.engine import TimeKind, Unit
from monitors.warehouses.session import Session, Table


@dataclass(frozen=True)
class TimeColumn:
    """Converts our instants to the column's own clock, never the reverse, so that its index stays usable."""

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

    def literal(self, instant: datetime) -> str:
        value, engine = self._on_own_clock(instant), self.session.engine
        literal = engine.time_literal(value, self.kind)
        return self.session.bind(engine.time_parameter(value, self.kind), literal) if self.binds else literal

    def _on_own_clock(self, instant: datetime) -> date:
        if self.kind is TimeKind.AWARE:
            return instant.astimezone(UTC)
        local = instant.astimezone(self.zone)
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

    def instant(self, value: Any) -> datetime:
        """A value of `sql` as an instant. A date is its first moment."""
        moment = as_datetime(value)
        if moment.tzinfo is None or self.kind is not TimeKind.AWARE:
            moment = moment.replace(tzinfo=UTC if self.kind is TimeKind.AWARE else self.zone)
        return moment.astimezone(UTC)
