"""The table that a check runs on, as of the instant that it is judged at."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time
from functools import cached_property
from math import isfinite
from typing import Any
from zoneinfo import ZoneInfo

from lineage.facets import prose
from lineage.instants import as_datetime
from lineage.text import storable
from monitors.checks.families import family_of
from monitors.checks.parameters import Parameters
from monitors.checks.periods import Period
from monitors.checks.templates import filled
from monitors.warehouses.engine import Rows, TimeKind, Unit, WarehouseError
from monitors.warehouses.quoting import fragment
from monitors.warehouses.registry import table_parts
from monitors.warehouses.session import Session, Sessions, Table

MOST_SAMPLED_COLUMNS = 100
MOST_SAMPLED_CHARACTERS = 200


@dataclass(frozen=True)
class TimeColumn:
    """Converts our instants to the column's own clock, never the reverse, so that its index stays usable."""

    session: Session
    name: str
    kind: TimeKind
    zone: ZoneInfo
    # For times that a caller gave.
    binds: bool = False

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


@dataclass(frozen=True)
class Aggregate:
    """A function such as `count` or `max` of an expression, over the rows that meet a condition."""

    function: str
    argument: str = "*"
    condition: str | None = None


ROWS = Aggregate("count")


@dataclass(frozen=True)
class Target:
    sessions: Sessions
    warehouse: str
    table: Table
    at: datetime
    zone: ZoneInfo
    time_column: str | None
    where: str | None
    period: Period | None = None
    # Kept between runs. A check may change it.
    memory: dict[str, Any] = field(default_factory=dict)
    # When a person last accepted this check's failure.
    accepted_at: datetime | None = None
    measured: dict[Aggregate, Any] = field(default_factory=dict)
    parameters: Parameters = field(default_factory=dict)
    # The monitor's `scope` and `stands_for`.
    partition: str | None = None
    stands_for: str | None = None
    is_period_imposed: bool = False
    # False when `ds` is only our default.
    has_logical_date: bool = False

    @property
    def session(self) -> Session:
        return self.sessions[self.warehouse]

    @cached_property
    def time(self) -> TimeColumn:
        if self.time_column is None:
            raise WarehouseError("the dataset has no time_column; add one to the config")
        column = self.table.column(self.time_column)
        kind = self.session.time_kind(self.table, column)
        return TimeColumn(self.session, column.name, kind, self.zone, binds=self.is_period_imposed)

    @cached_property
    def scope(self) -> list[str]:
        """The conditions that limit the check to its rows."""
        period = [self.time.within(self.period.start, self.period.end)] if self.period else []
        return [self.fragment(each) for each in (self.where, self.partition) if each] + period

    @property
    def in_period(self) -> str:
        """For the end of a message."""
        return f" in {self.period}" if self.period else ""

    def column(self, name: str) -> str:
        return self.session.quote(self.table.column(name).name)

    def fragment(self, sql: str, column: str | None = None) -> str:
        """A user's expression, with its holes filled."""
        return fragment(filled(sql, self, column))

    def literal(self, value: object, column: str) -> str:
        """YAML reads the code 404 as a number, which strict engines will not compare with a text."""
        found = self.table.column(column)
        if isinstance(value, int | float) and family_of(found.type) == "text":
            value = str(value).lower()
        return self.session.engine.literal(value, found)

    def is_named(self, parts: Sequence[str]) -> bool:
        """True for a spelling of this table, or of the one that it stands for."""
        names = (table_parts(each) for each in (self.table.name, self.stands_for) if each)
        return any(
            all(ours.lower() == theirs.lower() for ours, theirs in zip(name[::-1], parts[::-1], strict=False))
            for name in names
        )

    def over(self, period: Period | None, where: str | None) -> "Target":
        return replace(self, period=period, where=where, measured={})

    def other(
        self, warehouse: str | None, table: str, time_column: str | None, where: str | None
    ) -> "Target":
        """Another table, over the same period. Also in the same partition, unless `where` picks its own."""
        home = warehouse or self.warehouse
        found = self.sessions[home].table(table)
        return replace(
            self.over(self.period, where),
            warehouse=home,
            table=found,
            time_column=time_column or self.time_column,
            partition=None if where != self.where and "{{" in (where or "") else self.partition,
            stands_for=None,
        )

    def query(self, columns: str, *conditions: str, rest: str = "") -> str:
        filters = [*self.scope, *conditions]
        where = f" WHERE {' AND '.join(filters)}" if filters else ""
        return f"SELECT {columns} FROM {self.table.sql}{where} {rest}".rstrip()

    def select(self, columns: str, *conditions: str, rest: str = "") -> Rows:
        """Runs a query on the rows within the check's scope."""
        return self.session.rows(self.query(columns, *conditions, rest=rest))

    def measure(self, *aggregates: Aggregate) -> list[Any]:
        """From the table's shared scan if that has run, or else by a query of their own."""
        if missing := [each for each in dict.fromkeys(aggregates) if each not in self.measured]:
            engine = self.session.engine
            (row,) = self.select(
                ", ".join(engine.aggregate(each.function, each.argument, each.condition) for each in missing)
            )
            self.measured.update(zip(missing, row, strict=True))
        return [self.measured[each] for each in aggregates]

    def sample(self, condition: str, size: int, rest: str = "") -> list[dict[str, Any]] | None:
        # A sample that cannot be had must not turn a failure into an error.
        with suppress(WarehouseError):
            if size:
                return self._rows(condition, f"{rest} LIMIT {size}", MOST_SAMPLED_COLUMNS, _short) or None
        return None

    def whole_rows(self, condition: str, limit: int) -> list[dict[str, Any]]:
        return self._rows(condition, f"LIMIT {limit:d}", None, _whole)

    def _rows(
        self, condition: str, rest: str, most_columns: int | None, as_text: Callable[[Any], str]
    ) -> list[dict[str, Any]]:
        names = [each.name for each in self.table.columns[:most_columns]]
        columns = [self.session.quote(name) for name in names]
        try:
            rows = self.select(", ".join(columns), condition, rest=rest)
        except WarehouseError:
            # Drivers refuse some of the very values that rules find, such as the year 58,000.
            rows = self.select(
                ", ".join(f"CAST({each} AS VARCHAR)" for each in columns), condition, rest=rest
            )
        return [
            {name: cell if _is_json(cell) else as_text(cell) for name, cell in zip(names, row, strict=True)}
            for row in rows
        ]


def _is_json(value: Any) -> bool:
    return value is None or isinstance(value, int) or (isinstance(value, float) and isfinite(value))


def _short(value: Any) -> str:
    return prose(value, MOST_SAMPLED_CHARACTERS) or ""


def _whole(value: Any) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        return f"\\x{value.hex()}"
    if isinstance(value, dict | list):
        with suppress(TypeError):
            value = json.dumps(value, default=str, ensure_ascii=False)
    return storable(str(value))
