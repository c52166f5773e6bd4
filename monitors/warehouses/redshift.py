"""Amazon Redshift, through redshift_connector."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from math import ceil
from typing import Any

from monitors.warehouses.engine import CONNECT_SECONDS, Parameters, Rows
from monitors.warehouses.standard import StandardEngine, kind_of

MAY_SEE_SIZES = "SELECT has_table_privilege('pg_catalog.svv_table_info', 'select')"
# Its names are padded with spaces.
SIZES = """
    SELECT trim("database"), trim("schema"), trim("table"), estimated_visible_rows, NULL, NULL
    FROM svv_table_info
"""


class Redshift(StandardEngine):
    dialect = "redshift"
    default_port = 5439

    def home(self) -> Sequence[str]:
        return self.url.database or "dev", "public"

    def connect(self, timeout: timedelta) -> Any:
        defaults = {
            "database": self.home()[0],
            "port": self.default_port,
            "application_name": "hopwatch",
            # The socket's, so it must outlast a statement.
            "timeout": ceil(timeout.total_seconds()) + CONNECT_SECONDS,
        }
        address = self.url.translate_connect_args(username="user")
        connection = self.driver("redshift_connector").connect(**defaults | address | self.options())
        # Or the driver would begin each transaction itself, able to write.
        connection.autocommit = True
        with connection.cursor() as cursor:
            cursor.execute(f"SET statement_timeout TO {round(timeout.total_seconds() * 1000)}")
            cursor.execute("SET timezone TO 'UTC'")
        return connection

    def run(self, connection: Any, sql: str, parameters: Parameters | None) -> Rows:
        with connection.cursor() as cursor:
            cursor.execute("BEGIN READ ONLY")
            try:
                return super().run(connection, sql, None)
            finally:
                with suppress(Exception):
                    cursor.execute("ROLLBACK")

    def placeholder(self, name: str, value: date | datetime) -> str:
        # A typed literal needs no change to the driver's process-wide style of marks.
        return self.time_literal(value, kind_of(value))

    def columns_source(self, name: Sequence[str] | None) -> str:
        # Unlike the information schema, this has late-binding views and external tables.
        return (
            "SELECT * FROM svv_columns WHERE table_schema NOT IN ('pg_catalog', 'pg_internal', 'pg_automv')"
        )

    def signals(self, connection: Any) -> Rows:
        return self.fetch(connection, SIZES) if self.fetch(connection, MAY_SEE_SIZES) == [(True,)] else []

    def matches(self, column_sql: str, pattern: str) -> str:
        return f"CAST({column_sql} AS VARCHAR(65535)) ~ {self.text(pattern)}"
