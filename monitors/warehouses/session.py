"""One connection to a warehouse, held for one poll. Every failure leaves as a WarehouseError."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from lineage.text import first_line, redact, shorten, storable
from monitors.warehouses.engine import Column, Rows, TimeKind, UnreachableError, WarehouseError
from monitors.warehouses.quoting import quote_name, spelled_like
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
        close = difflib.get_close_matches(wanted, names, n=1)
        raise WarehouseError(
            f"{self.name} has no column {wanted}" + (f"; did you mean {close[0]}?" if close else "")
        )


class Session:
    def __init__(self, name: str, config: WarehouseConfig) -> None:
        self.name = name
        self.engine = config.engine
        self._config = config
        self._connection: Any = None
        self._unreachable: UnreachableError | None = None
        self._tables: dict[str, Table] = {}

    def rows(self, sql: str) -> Rows:
        with self._asking() as connection:
            return self.engine.fetch(connection, sql)

    def quote(self, name: str) -> str:
        return quote_name([name], self.engine.dialect)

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
        with self._asking() as connection:
            kind = self.engine.time_kind(connection, table.sql, self.quote(column.name), column)
        if kind is None:
            raise WarehouseError(
                f"{column.name} ({column.type}) holds no dates or times; choose another time_column"
            )
        return kind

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
            yield self._connection
        except Exception as error:
            # Drivers share no base error, and some leave the connection unusable after one.
            self.close()
            raise WarehouseError(self._reason(error)) from error

    def _connect(self) -> Any:
        if self._unreachable is None:
            try:
                return self.engine.connect(self._config.timeout)
            except Exception as error:
                # Remembered, so that twenty checks do not each wait out a connection timeout.
                self._unreachable = UnreachableError(
                    f"the warehouse {self.name} is unreachable: {self._reason(error)}"
                )
        raise self._unreachable

    def _reason(self, error: Exception) -> str:
        text = redact(first_line(str(error))) or type(error).__name__
        password = self.engine.url.password
        return shorten(storable(text.replace(password, "***") if password else text), 500)
