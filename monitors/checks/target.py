"""The table that a check runs on, as of the instant that it is judged at."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from monitors.warehouses.engine import Rows, TimeKind, Unit, WarehouseError
from monitors.warehouses.quoting import fragment
from monitors.warehouses.session import Session, Table


@dataclass(frozen=True)
class TimeColumn:
    """Converts our instants to the column's own clock, never the reverse, so that its index stays usable."""

    session: Session
    name: str
    kind: TimeKind
    zone: ZoneInfo

    @property
    def sql(self) -> str:
        return self.session.engine.comparable_time(self.session.quote(self.name), self.kind)

    def literal(self, instant: datetime) -> str:
        local = instant.astimezone(self.zone)
        value: date = local.date() if self.kind is TimeKind.DATE else local.replace(tzinfo=None)
        return self.session.engine.time_literal(
            instant.astimezone(UTC) if self.kind is TimeKind.AWARE else value, self.kind
        )

    def within(self, start: datetime, end: datetime) -> str:
        return f"{self.sql} >= {self.literal(start)} AND {self.sql} < {self.literal(end)}"

    def truncated(self, unit: Unit) -> str:
        return self.session.engine.truncated(self.session.quote(self.name), self.kind, unit, self.zone.key)

    def instant(self, value: Any) -> datetime:
        """A value of `sql` as an instant. A date is its first moment."""
        moment = as_datetime(value)
        if moment.tzinfo is None or self.kind is not TimeKind.AWARE:
            moment = moment.replace(tzinfo=UTC if self.kind is TimeKind.AWARE else self.zone)
        return moment.astimezone(UTC)


@dataclass(frozen=True)
class Target:
    session: Session
    table: Table
    at: datetime
    zone: ZoneInfo
    time_column: str | None
    where: str | None

    @cached_property
    def time(self) -> TimeColumn:
        if self.time_column is None:
            raise WarehouseError("the dataset has no time_column; add one to the config")
        column = self.table.column(self.time_column)
        return TimeColumn(self.session, column.name, self.session.time_kind(self.table, column), self.zone)

    def select(self, columns: str, *conditions: str, rest: str = "") -> Rows:
        """Runs a query on the rows within the check's scope."""
        filters = [*([fragment(self.where)] if self.where else []), *conditions]
        where = f" WHERE {' AND '.join(filters)}" if filters else ""
        return self.session.rows(f"SELECT {columns} FROM {self.table.sql}{where} {rest}".rstrip())


def as_datetime(value: Any) -> datetime:
    if isinstance(value, str):
        return datetime.fromisoformat(value)
    return value if isinstance(value, datetime) else datetime.combine(value, time())
