"""DuckDB. Even a reader locks writers out of the file, so it is open only for the length of a query."""

import re
import time
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from importlib import import_module
from pathlib import Path
from threading import Timer
from typing import Any

from monitors.warehouses.engine import (
    TIMED_OUT,
    BusyError,
    NotFiniteError,
    Parameters,
    Rows,
    TableColumn,
    WarehouseError,
)
from monitors.warehouses.standard import StandardEngine

LOCK_WAIT_SECONDS = 10
LOCKED = ("Could not set lock", "already open in")
_NOT_FINITE = re.compile(r"\b((?:STDDEV|VAR)\w*) is out of range")


class DuckDb(StandardEngine):
    dialect = "duckdb"
    binds_values = True
    locks_out_writers = True

    def namespace(self) -> str:
        return f"duckdb://{self.url.database}"

    def home(self) -> Sequence[str]:
        return Path(self.url.database or "").stem, "main"

    def connect(self, timeout: timedelta) -> Any:
        duckdb, path = self.driver("duckdb"), Path(self.url.database or "")
        if not path.is_file():
            raise WarehouseError(f"the file {path} does not exist")
        # Each query needs it, and it is too slow to load while we hold the lock.
        import_module("sqlglot.dialects.duckdb")
        self._timeout = timeout.total_seconds()
        deadline = time.monotonic() + min(LOCK_WAIT_SECONDS, self._timeout)
        config = {"autoinstall_known_extensions": False} | self.options()
        while True:
            try:
                connection = duckdb.connect(str(path), read_only=True, config=config)
                return connection.execute("SET TimeZone = 'UTC'")
            except duckdb.IOException as error:
                if not any(words in str(error) for words in LOCKED):
                    raise
                if time.monotonic() > deadline:
                    raise BusyError(f"a writer holds the lock on {path}") from error
                time.sleep(0.1)

    def interrupt(self, connection: Any) -> None:
        connection.interrupt()

    def run(self, connection: Any, sql: str, parameters: Parameters | None) -> Rows:
        alarm = Timer(self._timeout, connection.interrupt)
        alarm.start()
        try:
            rows: Rows = connection.execute(sql, parameters).fetchall()
            return rows
        except self.driver("duckdb").InterruptException:
            raise WarehouseError(TIMED_OUT) from None
        except self.driver("duckdb").OutOfRangeException as error:
            if statistic := _NOT_FINITE.search(str(error)):
                raise NotFiniteError(f"{statistic[1]} is not a finite number") from None
            raise
        finally:
            alarm.cancel()

    def placeholder(self, name: str, value: date | datetime) -> str:
        return f"${name}"

    def columns_source(self, name: Sequence[str] | None) -> str:
        # DuckDB names the database after the file, but not always as `home` does.
        return f"""
            SELECT {self.text(self.home()[0])} AS table_catalog, schema_name AS table_schema, table_name,
                   column_name, data_type, column_index AS ordinal_position
            FROM duckdb_columns() WHERE database_name = current_database() AND NOT internal"""

    def find_table(
        self, connection: Any, parts: Sequence[str]
    ) -> tuple[Sequence[str], list[TableColumn]] | None:
        found = super().find_table(connection, parts)
        if found is None:
            return None
        # Without the database, a schema that is named like the file is ambiguous.
        ((database,),) = self.fetch(connection, "SELECT current_database()")
        return (database, *found[0][1:]), found[1]

    def primary_key_query(self, parts: Sequence[str]) -> str | None:
        return (
            "SELECT unnest(constraint_column_names) FROM duckdb_constraints() "
            "WHERE constraint_type = 'PRIMARY KEY' AND database_name = current_database() "
            f"AND schema_name = {self.text(parts[-2])} AND table_name = {self.text(parts[-1])}"
        )

    def functions_query(self, parts: Sequence[str]) -> str | None:
        return (
            "SELECT schema_name, function_name, macro_definition FROM duckdb_functions() "
            "WHERE database_name = current_database() AND NOT internal"
        )

    def signals(self, connection: Any) -> Rows:
        return self.fetch(
            connection,
            f"SELECT {self.text(self.home()[0])}, schema_name, table_name, estimated_size, NULL, NULL "
            "FROM duckdb_tables() WHERE database_name = current_database()",
        )

    def matches(self, column_sql: str, pattern: str) -> str:
        return f"regexp_matches(CAST({column_sql} AS VARCHAR), {self.text(pattern)})"
