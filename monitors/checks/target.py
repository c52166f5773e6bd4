"""The table that a check runs on, and the ways to query it: alone, in a shared scan or by a user's SQL."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from lineage.graph.sql_inputs import parse_query
from monitors.checks.functions import calls_in
from monitors.checks.masking import MASK
from monitors.checks.open_buckets import Outstanding
from monitors.checks.periods import Parameters, Period, TimeColumn, period_at
from monitors.checks.templates import ALIAS, TABLE, Template, needs_alias, source_sql, spliced, with_alias
from monitors.checks.views import call_reads, is_view_of, table_named, tables_in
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
    outstanding: Outstanding | None = None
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
    # Reasons, found while it runs, why a pass may not be about these rows.
    doubts: list[str] = field(default_factory=list)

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
        return [self.fragment(condition) for condition in (self.where, self.partition) if condition] + period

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
        template = Template(self.session, self.table, self.zone, self.parameters, column, self.stands_for)
        return with_alias(self.session, self.table, template.filled(sql))

    def fragment(self, sql: str, column: str | None = None) -> str:
        """The same for an expression, which then goes into a query of ours."""
        return fragment(self.filled(sql, column))

    def is_named(self, parts: Sequence[str]) -> bool:
        """True for a spelling of this table, or of the one that it stands for."""
        theirs = [part.lower() for part in parts]
        for name in filter(None, (self.table.name, self.stands_for)):
            ours: Sequence[str] = table_parts(name)
            if len(theirs) > len(ours) and theirs[-1] == ours[-1].lower():
                # Only the warehouse knows whether `raw.orders` is the table that we call `orders`.
                ours = self.session.full_name(name)
            if [part.lower() for part in ours[-len(theirs) :]] == theirs:
                return True
        return False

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
        if missing := [
            aggregate for aggregate in dict.fromkeys(aggregates) if aggregate not in self.measured
        ]:
            (row,) = self.select(_columns(self, missing))
            self.measured.update(zip(missing, row, strict=True))
        return [self.measured[aggregate] for aggregate in aggregates]


Wanted = Sequence[tuple[Target, Sequence[Aggregate]]]


def scan_once(wanted: Wanted) -> None:
    """Measures what all of a table's checks need in one scan.

    A check that gets nothing from here asks for itself, so one bad expression spoils only its own.
    """
    if len(wanted) < 2 or _scan(wanted):
        return
    # A typo shows without reading a row, and should not cost every other check a scan of its own.
    valid = [pair for pair in wanted if _compiles(*pair)]
    if 1 < len(valid) < len(wanted):
        _scan(valid)


def run_query(target: Target, sql: str, warehouse: str | None = None, column: str | None = None) -> Rows:
    if warehouse and warehouse != target.warehouse:
        target = replace(target, warehouse=warehouse, table=replace(target.table, columns=[]))
    return _run(target, target.filled(sql.strip().removesuffix(";"), column))


def run_on_own_rows(target: Target, sql: str, column: str | None = None) -> Rows:
    """Wherever the query names the check's table, it reads only the rows that the check is limited to."""
    if not (target.where or target.partition or target.stands_for or target.is_period_imposed):
        return run_query(target, sql, None, column)
    has_placeholder = bool(TABLE.search(sql))
    sql = target.filled(sql.strip().removesuffix(";"), column)
    rows = target if target.is_period_imposed else target.over(None, target.where)
    return _run(target, _redirected(sql, target, rows.query("*"), has_placeholder=has_placeholder))


def _columns(target: Target, aggregates: Sequence[Aggregate]) -> str:
    return ", ".join(target.session.engine.aggregate(*astuple(aggregate)) for aggregate in aggregates)


def _compiles(target: Target, aggregates: Sequence[Aggregate]) -> bool:
    with suppress(WarehouseError):
        target.select(_columns(target, aggregates), "1 = 0")
        return True
    return False


def _scan(wanted: Wanted) -> bool:
    session, source = wanted[0][0].session, wanted[0][0].source
    scopes = list(dict.fromkeys(" AND ".join(target.scope) for target, _ in wanted))

    def column(target: Target, aggregate: Aggregate) -> str:
        condition = aggregate.condition
        if target.scope and len(scopes) > 1:
            # CASE, because AND need not skip a condition that would fail outside the scope.
            scope = " AND ".join(target.scope)
            condition = f"(CASE WHEN {scope} THEN {condition} ELSE FALSE END)" if condition else scope
        return session.engine.aggregate(aggregate.function, aggregate.argument, condition)

    columns = {
        (index, aggregate): column(target, aggregate)
        for index, (target, aggregates) in enumerate(wanted)
        for aggregate in aggregates
    }
    distinct = list(dict.fromkeys(columns.values()))
    # Keeps the engine's pruning of partitions, unless some check needs the whole table anyway.
    where = f" WHERE {' OR '.join(f'({scope})' for scope in scopes)}" if all(scopes) else ""
    with suppress(WarehouseError):
        (row,) = session.rows(f"SELECT {', '.join(distinct)} FROM {source}{where}")
        values = dict(zip(distinct, row, strict=True))
        for (index, aggregate), sql in columns.items():
            wanted[index][0].measured[aggregate] = values[sql]
        return True
    return False


def _run(target: Target, sql: str) -> Rows:
    """With the check's period bound to it. That is yesterday if it has none."""
    period = target.period or period_at("yesterday", target.at, target.zone, None)
    return target.session.rows(sql, period.parameters if period else None)


def _redirected(sql: str, target: Target, rows: str, *, has_placeholder: bool) -> str:
    """A query that reads `rows` wherever it names the check's table, or the one that it stands for."""
    import sqlglot
    from sqlglot import exp

    try:
        tree = parse_query(sql, target.session.engine.dialect)
    except sqlglot.errors.SqlglotError:
        raise WarehouseError(
            "the query cannot be parsed, so it cannot be limited to a partition or a staging table"
        ) from None
    ctes = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    tables = list(tree.find_all(exp.Table))

    def written(parts: Sequence[exp.Expr]) -> str | None:
        if not parts or any("start" not in part.meta for part in parts):
            return None
        return sql[parts[0].meta["start"] : parts[-1].meta["end"] + 1]

    is_staged = target.stands_for not in (None, target.table.name)
    # Beside `{object}`, the published table's own name is what the staging table is compared with.
    is_compared = (
        is_staged and has_placeholder and any(written(table.parts) == target.table.sql for table in tables)
    )

    def is_ours(parts: Sequence[exp.Expr]) -> bool:
        if is_compared:
            return written(parts) == target.table.sql
        names = [part.name for part in parts]
        return bool(written(parts)) and ".".join(names).lower() not in ctes and target.is_named(names)

    edits = []
    for table in tables:
        if is_ours(table.parts):
            alias = "" if table.alias else f" AS {written(table.parts[-1:])}"
            start, end = table.parts[0].meta["start"], table.parts[-1].meta["end"] + 1
            edits.append((start, end, f"({rows}){alias}"))
    if is_staged and not edits:
        # A view would give the published rows, whose pass or failure says nothing of the staged ones.
        raise WarehouseError(
            f"the query does not name {target.stands_for}, so it cannot read {target.table.name} in its "
            "place. Select from {table} and not from a view, or leave this check out of the gate"
        )
    if is_staged:
        _refuse_published_rows(sql, target)
    for column in tree.find_all(exp.Column):
        # An alias has no schema, so `marts.orders.id` becomes `orders.id`.
        if column.parts[2:] and is_ours(column.parts[:-1]):
            edits.append((column.parts[0].meta["start"], column.parts[-2].meta["start"], ""))
    return spliced(sql, edits)


def _refuse_published_rows(sql: str, target: Target) -> None:
    """A view or a function goes on reading the published table, whatever we put into the query."""
    session, name, dialect = target.session, target.stands_for or "", target.session.engine.dialect
    # Before its first load there is no published table to read.
    if (published := table_named(session, table_parts(name))) is None:
        return
    readers = [
        (".".join(parts), "a view of", is_view_of(session, relation, published))
        for parts in tables_in(sql, dialect) or ()
        if not target.is_named(parts) and (relation := table_named(session, parts))
    ] + [
        (f"{'.'.join(call)}()", "a function that reads", call_reads(session, call, published))
        for call in calls_in(sql, dialect)
    ]
    for reader, kind, reads_published in readers:
        if reads_published:
            raise WarehouseError(
                f"the query reads {reader}, {kind} {name}, which cannot show the rows of "
                f"{target.table.name}. Select from {{table}} instead, or leave this check out of the gate"
            )
        if reads_published is None:
            target.doubts.append(
                f"The warehouse does not tell our user whether {reader} shows the published rows."
            )
