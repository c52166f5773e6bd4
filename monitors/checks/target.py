"""The table that a check runs on, as of the instant that it is judged at."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from monitors.checks.aliasing import ALIAS, needs_alias, source_sql, with_alias
from monitors.checks.masking import MASK
from monitors.checks.parameters import Parameters
from monitors.checks.periods import Period
from monitors.checks.templates import Template
from monitors.checks.time_column import TimeColumn
from monitors.warehouses.engine import Rows, WarehouseError
from monitors.warehouses.quoting import fragment
from monitors.warehouses.registry import table_parts
from monitors.warehouses.session import Session, Sessions, Table


@dataclass(frozen=True)
class Aggregate:
    """A function such as `count` or `max` of an expression, over the rows that meet a condition."""

    function: str
    argument: str = "*"
    condition: str | None = None


ROWS = Aggregate("count")
# In a check's memory: whether its masked value was under (-1), at (0) or over (1) each SLO threshold.
AGAINST_LIMITS = "against_limits"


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
    # The monitor's settings of the same names.
    samples: bool = True
    sample_columns: tuple[str, ...] = ()
    masked: frozenset[str] = frozenset()
    slo_limits: tuple[float, ...] = ()
    # True if what the check measures may be the value of a masked column.
    hides_values: bool = False

    @property
    def session(self) -> Session:
        return self.sessions[self.warehouse]

    @cached_property
    def time(self) -> TimeColumn:
        if self.time_column is None:
            raise WarehouseError("the dataset has no time_column; add one to the config")
        return TimeColumn.of(
            self.session, self.table, self.time_column, self.zone, binds=self.is_period_imposed
        )

    @cached_property
    def scope(self) -> list[str]:
        """The conditions that limit the check to its rows."""
        period = [self.time.within(self.period.start, self.period.end)] if self.period else []
        return [self.fragment(each) for each in (self.where, self.partition) if each] + period

    @property
    def in_period(self) -> str:
        """For the end of a message."""
        return f" in {self.period}" if self.period else ""

    @property
    def source(self) -> str:
        return source_sql(self.session, self.table)

    @property
    def qualifier(self) -> str:
        """What a subquery calls the table."""
        return ALIAS if needs_alias(self.session, self.table) else self.table.sql

    def shown(self, value: str) -> str:
        """A measured value, for a message."""
        return MASK if self.hides_values else value

    def kept(self, value: float) -> float | None:
        """A measured value, or one that is worked out from it, for a result."""
        if not self.hides_values:
            return value
        self.memory[AGAINST_LIMITS] = {
            repr(float(limit)): (value > limit) - (value < limit) for limit in self.slo_limits
        }
        return None

    def column(self, name: str) -> str:
        return self.session.quote(self.table.column(name).name)

    def filled(self, sql: str, column: str | None = None) -> str:
        """A user's SQL, with its holes filled."""
        filled = Template(self.session, self.table, self.zone, self.parameters, column).filled(sql)
        return with_alias(self.session, self.table, filled)

    def fragment(self, sql: str, column: str | None = None) -> str:
        """The same for an expression, which then goes into a query of ours."""
        return fragment(self.filled(sql, column))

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
        if (home, found.sql) == (self.warehouse, self.table.sql) and not self.is_named(table_parts(table)):
            # SQLite has no schemas, and a table always agrees with itself.
            raise WarehouseError(f"in this warehouse {table} is {self.table.name} itself; name another table")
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
        return f"SELECT {columns} FROM {self.source}{where} {rest}".rstrip()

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
