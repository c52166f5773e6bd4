"""One connection to a warehouse, held for one poll. Every failure leaves as a WarehouseError."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from functools import cache
from threading import BoundedSemaphore
from typing import Any

from lineage.redaction import redact
from lineage.text import first_line, shorten, storable
from monitors.validation.wording import misspelling_of
from monitors.warehouses.engine import (
    UNREACHABLE,
    CatalogEntry,
    Column,
    Parameters,
    Rows,
    TimeKind,
    UnreachableError,
    WarehouseError,
)
from monitors.warehouses.families import family_of
from monitors.warehouses.quoting import quote_name, spelled_like, with_placeholders
from monitors.warehouses.registry import WarehouseConfig, table_parts


@dataclass(frozen=True)
class Table:
    """A table that the catalog has. `sql` is its quoted name."""

    name: str
    sql: str
    columns: list[Column]

    def column(self, wanted: str) -> Column:
        names = [each.name for each in self.columns]
        if found := spelled_like(wanted, names):
            return self.columns[names.index(found)]
        close = misspelling_of(wanted, names, 0.6)
        raise WarehouseError(
            f"{self.name} has no column {wanted}" + (f"; did you mean {close}?" if close else "")
        )


@cache
def _turns(warehouse: str, concurrency: int) -> BoundedSemaphore:
    """One per warehouse, since checks on other warehouses query it too."""
    return BoundedSemaphore(concurrency)


class Session:
    def __init__(self, name: str, config: WarehouseConfig) -> None:
        self.name = name
        self.engine = config.engine
        self._config = config
        self._connection: Any = None
        self.unreachable: UnreachableError | None = None
        self._tables: dict[str, Table] = {}
        self._time_kinds: dict[tuple[str, Column], TimeKind | None] = {}
        self._bound: dict[str, Any] = {}

    def bind(self, value: str | date, literal: str) -> str:
        """SQL that stands for a caller's value in this session's queries. Equal values get equal SQL."""
        if not self.engine.binds_values:
            return literal
        name = next((name for name, each in self._bound.items() if repr(each) == repr(value)), None)
        self._bound[name := name or f"hopwatch_{len(self._bound)}"] = value
        return f":{name}"

    def rows(self, sql: str, parameters: Parameters | None = None) -> Rows:
        """Each `:name` in the SQL is bound to the parameter of that name."""
        with self._asking() as connection:
            used: set[str] = set()
            parameters = {**self._bound, **(parameters or {})}
            if parameters and ":" in sql:
                marks = {name: self.engine.placeholder(name, value) for name, value in parameters.items()}
                sql, used = with_placeholders(sql, self.engine.dialect, marks)
            return self.engine.fetch(
                connection, sql, {name: parameters[name] for name in used} if parameters and used else None
            )

    def catalog(self) -> list[CatalogEntry]:
        with self._asking() as connection:
            return self.engine.catalog(connection)

    def quote(self, name: str) -> str:
        return quote_name([name], self.engine.dialect)

    def literal(self, value: object, column: Column) -> str:
        """YAML reads the code 404 as a number, which strict engines will not compare with a text."""
        if isinstance(value, int | float) and family_of(column.type) == "text":
            value = str(value).lower()
        return self.engine.literal(value, column)

    def table(self, name: str) -> Table:
        if name not in self._tables:
            with self._asking() as connection:
                found = self.engine.find_table(connection, table_parts(name))
            if found is None:
                raise WarehouseError(
                    f"the warehouse {self.name} has no table {name}, or our user may not see it"
                )
            self._tables[name] = Table(name, quote_name(found[0], self.engine.dialect), found[1])
        return self._tables[name]

    def time_kind(self, table: Table, column: Column) -> TimeKind:
        if (table.sql, column) not in self._time_kinds:
            with self._asking() as connection:
                found = self.engine.time_kind(connection, table.sql, self.quote(column.name), column)
            self._time_kinds[table.sql, column] = found
        kind = self._time_kinds[table.sql, column]
        if kind is None:
            raise WarehouseError(
                f"{column.name} ({column.type}) holds no dates or times; choose another time_column"
            )
        return kind

    def try_to_connect(self) -> None:
        """Sets `unreachable` if it is, and runs no query."""
        with suppress(WarehouseError), self._asking():
            return

    def close(self) -> None:
        if self._connection is not None:
            with suppress(Exception):
                self._connection.close()
            self._connection = None

    @contextmanager
    def _asking(self) -> Iterator[Any]:
        if self._connection is None:
            self._connection = self._connect()
        try:
            with _turns(self.name, self._config.concurrency):
                yield self._connection
        except Exception as error:
            # Drivers share no base error, and some leave the connection unusable after one.
            self.close()
            raise WarehouseError(self._reason(error)) from error

    def _connect(self) -> Any:
        if self.unreachable is None:
            try:
                return self.engine.connect(self._config.timeout)
            except Exception as error:
                # Remembered, so that twenty checks do not each wait out a connection timeout.
                self.unreachable = UnreachableError(
                    f"the warehouse {self.name}{UNREACHABLE}{self._reason(error)}"
                )
        raise self.unreachable

    def _reason(self, error: Exception) -> str:
        text = redact(first_line(str(error))) or type(error).__name__
        password = self.engine.url.password
        return shorten(storable(text.replace(password, "***") if password else text), 500)


class Sessions:
    """At most one session per warehouse, opened when first asked for."""

    def __init__(self, warehouses: Mapping[str, WarehouseConfig]) -> None:
        self._warehouses = warehouses
        self.opened: dict[str, Session] = {}

    def __getitem__(self, name: str) -> Session:
        if name not in self.opened:
            self.opened[name] = Session(name, self._warehouses[name])
        return self.opened[name]

    def close(self) -> None:
        for session in self.opened.values():
            session.close()
