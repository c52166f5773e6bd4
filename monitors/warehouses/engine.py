"""What each warehouse engine must provide, with the types and the behaviour that most of them share."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import Any, ClassVar, Literal

from sqlalchemy import URL

from monitors.warehouses.quoting import quote_text, quote_value

# Broad kinds of column type, which mean the same on every engine.
Family = Literal["text", "number", "time", "boolean", "nested"]

_TYPE_NAMES: dict[Family, str] = {
    "nested": r".*\[\d*\]|(array|list|map|struct|row|tuple)\b.*",
    "text": r"(n?(var)?char(acter)?2?|bpchar|(tiny|medium|long|ci)?text|(fixed)?string"
    r"|clob|uuid|enum\d*)\b.*",
    "number": r"(u?(tiny|small|medium|big|huge)?(int(eger)?\d*|serial)|(big)?(numeric|decimal\d*)|number|dec"
    r"|double|real|float\d*|long|short)\b.*",
    "time": r"(date|time|timestamp|datetime)(\d*|_?[nl]?tz|_[mn]?s)\b.*",
    "boolean": r"bool(ean)?\b.*",
}
_WRAPPERS = re.compile(r"^(lowcardinality\(|nullable\()+")

Rows = list[tuple[Any, ...]]

# The steps of a table's name.
Parts = tuple[str, ...]
Parameters = Mapping[str, Any]
Unit = Literal["hour", "day"]

CONNECT_SECONDS = 10
# The most that we wait past a statement's timeout, for the engine to report it.
GRACE_SECONDS = 10
TIMED_OUT = "the statement ran past the warehouse's timeout"
# For engines that truncate a time by printing it.
TRUNCATED_FORMATS = {"hour": "%Y-%m-%d %H:00:00", "day": "%Y-%m-%d 00:00:00"}


class TimeKind(StrEnum):
    DATE = "date"
    # A wall-clock time in the dataset's time zone.
    NAIVE = "naive"
    AWARE = "aware"


@dataclass(frozen=True)
class TableColumn:
    name: str
    type: str
    # SQL for the few values that fill most rows, where the engine keeps them.
    common_values_sql: str | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class CatalogEntry:
    """What the engine knows of a table without scanning it. Engines offer different signals."""

    # The full name, as `Engine.full_name` gives it.
    parts: Parts
    columns: list[TableColumn]
    row_count: int | None = None
    modified_at: datetime | None = None
    # Any value that changes whenever the table is written.
    write_signal: str | None = None
    # Why the engine withheld the signals that it usually has.
    signals_error: str | None = None


class WarehouseError(Exception):
    """A query could not be answered. The message is fit to show."""


class NotFiniteError(WarehouseError):
    """The engine refuses an aggregate whose value is NaN or infinite, where others return it."""


class BusyError(WarehouseError):
    """A writer holds the lock, which is part of normal loading."""


class UnreachableError(WarehouseError):
    """No query can be answered."""

    def __init__(self, message: str, *, is_busy: bool = False) -> None:
        super().__init__(message)
        self.is_busy = is_busy


class Engine:
    """One instance per configured warehouse. Drivers are imported on connecting, since most are optional."""

    dialect: ClassVar[str]
    default_port: ClassVar[int | None] = None
    # Whether one connection can read the tables of other databases.
    spans_databases: ClassVar[bool] = False
    # Whether even a look at the catalog is billed, or wakes compute that is.
    is_metered: bool = False
    # Whether a writer that starts while we are connected fails.
    locks_out_writers: ClassVar[bool] = False
    # Whether the driver sends texts and times apart from the SQL. For the others we escape them.
    binds_values: ClassVar[bool] = False
    # Whether it refuses to compare a number or a date with a text such as 'N/A'.
    is_strict: ClassVar[bool] = True
    # Whether NaN equals itself, against the rules of floating point.
    nan_equals_itself: ClassVar[bool] = True
    # Whether a name that a table and its column share means the table's whole row.
    table_hides_column: ClassVar[bool] = False
    # Kinds of value that it keeps in a column of another kind.
    stand_ins: ClassVar[Mapping[Family, Family]] = {}
    # Columns that a check may name, though the catalog does not list them.
    pseudo_columns: ClassVar[tuple[TableColumn, ...]] = ()
    # How many queries `catalog` usually makes.
    catalog_queries: ClassVar[int] = 1
    literal_types: ClassVar[Mapping[TimeKind, str]] = {
        TimeKind.DATE: "DATE",
        TimeKind.NAIVE: "TIMESTAMP",
        TimeKind.AWARE: "TIMESTAMPTZ",
    }

    def __init__(self, url: URL) -> None:
        self.url = url

    @property
    def cost_of_watching(self) -> str | None:
        """Why its tables are watched only on request, if so."""
        if self.is_metered:
            return "each read of the catalog is billed or wakes the warehouse"
        return "a load that starts during a query of ours would fail" if self.locks_out_writers else None

    def namespace(self) -> str:
        """As OpenLineage producers would name it."""
        port = self.url.port or self.default_port
        return f"{self.dialect}://{self.url.host or 'localhost'}" + (f":{port}" if port else "")

    def full_name(self, parts: Sequence[str]) -> Sequence[str]:
        """The table's name as producers give it, from as many of its last parts as the config has."""
        return parts

    def connect(self, timeout: timedelta) -> Any:
        """A DB-API connection that cannot write, and whose statements stop after the timeout."""
        raise NotImplementedError

    def connect_seconds(self, timeout: timedelta) -> float:
        """Our deadline for all of `connect`: loading the driver, logging in and setting up."""
        return 3 * CONNECT_SECONDS

    def answer_seconds(self, timeout: timedelta) -> float:
        """Our deadline for a statement and all of its rows."""
        seconds = timeout.total_seconds()
        return seconds + min(max(seconds, 2), GRACE_SECONDS)

    def socket_seconds(self, timeout: timedelta) -> int:
        """For the driver's own timeout, which frees its thread after we have stopped waiting."""
        return round(self.answer_seconds(timeout)) + CONNECT_SECONDS

    def interrupt(self, connection: Any) -> None:
        """Ends, without blocking, the call that another thread is stuck in.

        Drivers that speak HTTP have no way to, and are left to their own timeouts.
        """

    def fetch(self, connection: Any, sql: str, parameters: Parameters | None = None) -> Rows:
        """With parameters, the SQL holds this engine's `placeholder`s."""
        cursor = connection.cursor()
        try:
            cursor.execute(sql, parameters) if parameters else cursor.execute(sql)
            return [tuple(row) for row in cursor.fetchall()]
        finally:
            cursor.close()

    def placeholder(self, name: str, value: date | datetime) -> str:
        """How the driver marks a bound parameter."""
        return f"%({name})s"

    def catalog(self, connection: Any) -> list[CatalogEntry]:
        """Every table, from metadata alone, in a number of queries that does not grow with the tables."""
        raise NotImplementedError

    def aggregate(self, function: str, argument: str, condition: str | None) -> str:
        """The function over only the rows that meet the condition."""
        if condition is None:
            return f"{function}({argument})"
        return f"{function}(CASE WHEN {condition} THEN {'1' if argument == '*' else argument} END)"

    def matches(self, column_sql: str, pattern: str) -> str:
        """True where the regular expression is found anywhere in the column's text."""
        raise NotImplementedError

    def column_matches(self, column_sql: str, column: TableColumn, pattern: str) -> str:
        """The same as `matches`, by any shortcut that the engine has for this column."""
        return self.matches(column_sql, pattern)

    def has_no_match(
        self, columns_sql: Sequence[str], parent_sql: str, parent_columns_sql: Sequence[str]
    ) -> str:
        """True where no row of the parent has the same values. NOT IN would be undone by one NULL there."""
        pairs = (
            f"the_parent.{theirs} = {own}"
            for own, theirs in zip(columns_sql, parent_columns_sql, strict=True)
        )
        return f"NOT EXISTS (SELECT 1 FROM {parent_sql} AS the_parent WHERE {' AND '.join(pairs)})"

    def qualified(self, table_sql: str, column_sql: str) -> str:
        """The outer table's column, as a subquery names it."""
        return f"{table_sql}.{column_sql}"

    def is_among(self, key_sql: str, query: str) -> str:
        """True where the key, of one column or several, is a row of the query."""
        return f"({key_sql}) IN (SELECT {key_sql} FROM ({query}) AS hopwatch_keys)"

    def text(self, text: str) -> str:
        return quote_text(text, self.dialect)

    def literal(self, value: object, column: TableColumn) -> str:
        """A value from the config, to compare with the column."""
        return quote_value(value, self.dialect)

    def as_float(self, sql: str) -> str:
        return f"CAST({sql} AS DOUBLE PRECISION)"

    def is_finite(self, sql: str) -> str:
        """Engines take NaN as above every number, or as comparable with none. It is false either way."""
        return f"abs({self.as_float(sql)}) <= {sys.float_info.max!r}"

    def is_nan(self, sql: str) -> str:
        nan = self.as_float("'NaN'")
        return f"{self.as_float(sql)} = {nan}" if self.nan_equals_itself else f"{sql} <> {sql}"

    def as_text(self, sql: str) -> str:
        return self._cast(sql, "text")

    def _cast(self, sql: str, type_name: str) -> str:
        from sqlglot import exp

        return exp.cast(exp.var(sql), type_name).sql(self.dialect)

    def primary_key_query(self, parts: Sequence[str]) -> str | None:
        """A query for the names of the key's columns, where the catalog answers it at no cost."""
        return None

    def view_query(self, parts: Sequence[str]) -> str:
        """A query for the view's definition, which finds no row for a table."""
        raise WarehouseError("the engine does not list its views")

    def functions_query(self, parts: Sequence[str]) -> str | None:
        """A query for the schema, name and SQL body of each user-defined function in the table's database.

        None where no function can read a table.
        """
        return None

    def length(self, sql: str) -> str:
        """Of a value as text, in characters and not bytes."""
        from sqlglot import exp

        return exp.Length(this=exp.cast(exp.var(sql), "text")).sql(self.dialect)

    def find_table(
        self, connection: Any, parts: Sequence[str]
    ) -> tuple[Sequence[str], list[TableColumn]] | None:
        """The table's name as the catalog spells it, and its columns."""
        raise NotImplementedError

    def time_kind(
        self, connection: Any, table_sql: str, column_sql: str, column: TableColumn
    ) -> TimeKind | None:
        """None for a column that holds no times."""
        raise NotImplementedError

    def comparable_time(self, column_sql: str, kind: TimeKind) -> str:
        return column_sql

    def time_literal(self, value: date | datetime, kind: TimeKind) -> str:
        """`value` is in UTC for an aware column, and has no zone for a naive one."""
        return f"{self.literal_types[kind]} '{value}'"

    def time_parameter(self, value: date | datetime, kind: TimeKind) -> str | date:
        """What to bind in place of `time_literal`."""
        return value

    def compare_time_in_text(self, column_sql: str, sign: str, local: datetime, utc: datetime) -> str:
        """Each ISO 8601 text is read by its own offset, or without one on the clock of `local`."""
        has_offset = " OR ".join(f"{column_sql} LIKE '{form}'" for form in ("%Z", "%:%+%", "%:%-%"))
        aware = (
            f"{self.parsed_time(column_sql, TimeKind.AWARE)} {sign} {self.time_literal(utc, TimeKind.AWARE)}"
        )
        wall = self.time_literal(local.replace(tzinfo=None), TimeKind.NAIVE)
        naive = f"{self.parsed_time(column_sql, TimeKind.NAIVE)} {sign} {wall}"
        return f"CASE WHEN {has_offset} THEN {aware} ELSE {naive} END"

    def parsed_time(self, text_sql: str, kind: TimeKind) -> str:
        return f"CAST({text_sql} AS {self.literal_types[kind]})"

    def compare_time_of_day(self, column_sql: str, column: TableColumn, sign: str, local: datetime) -> str:
        """With the time of day of `local`, on the clock of its zone."""
        if re.search(r"with time zone|timetz", column.type, re.I):
            column_sql = f"{column_sql} AT TIME ZONE {self.text(str(local.tzinfo))}"
        return f"{self._cast(column_sql, 'time')} {sign} {self._cast(self.text(str(local.time())), 'time')}"

    def truncated(self, column_sql: str, kind: TimeKind, unit: Unit, zone: str) -> str:
        """The wall-clock start, in the zone, of the hour or day that the value falls in."""
        local = f"{column_sql} AT TIME ZONE {self.text(zone)}" if kind is TimeKind.AWARE else column_sql
        return f"date_trunc('{unit}', CAST({local} AS TIMESTAMP))"


def family_of(type_name: str) -> Family | None:
    """None for a type that says nothing of its values, such as JSON or one that a user defined."""
    name = _WRAPPERS.sub("", type_name.strip().lower())
    return next((family for family, names in _TYPE_NAMES.items() if re.fullmatch(names, name, re.S)), None)
