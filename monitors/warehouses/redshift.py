"""Amazon Redshift, through redshift_connector."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import URL

from monitors.warehouses.engine import Parameters, Rows
from monitors.warehouses.standard import StandardEngine, kind_of

# A session's first use of a shared or external table writes to the local catalog. The refusal has no code
# that sets it apart from others.
NEEDS_CATALOG_WRITE = "Failed to incorporate external table"
MAY_SEE_SIZES = "SELECT has_table_privilege('pg_catalog.svv_table_info', 'select')"
# Its names are padded with spaces.
SIZES = """
    SELECT trim("database"), trim("schema"), trim("table"), estimated_visible_rows, NULL, NULL
    FROM svv_table_info
"""


class Redshift(StandardEngine):
    dialect = "redshift"
    default_port = 5439
    catalog_queries = 3

    def __init__(self, url: URL) -> None:
        super().__init__(url)
        options = self.options()
        is_declared = options.get("is_serverless") or options.get("serverless_work_group")
        self.is_metered = bool(is_declared) or "redshift-serverless" in (self.url.host or "").lower()

    def home(self) -> Sequence[str]:
        return self.url.database or "dev", "public"

    def connect(self, timeout: timedelta) -> Any:
        defaults = {
            "database": self.home()[0],
            "port": self.default_port,
            "application_name": "hopwatch",
            # The socket's, so it must outlast a statement.
            "timeout": self.socket_seconds(timeout),
        }
        address = self.url.translate_connect_args(username="user")
        connection = self.driver("redshift_connector").connect(**defaults | address | self.options())
        # Or the driver would begin each transaction itself, able to write.
        connection.autocommit = True
        with connection.cursor() as cursor:
            cursor.execute(f"SET statement_timeout TO {round(timeout.total_seconds() * 1000)}")
            cursor.execute("SET timezone TO 'UTC'")
        return connection

    def interrupt(self, connection: Any) -> None:
        connection._usock.shutdown(socket.SHUT_RDWR)

    def run(self, connection: Any, sql: str, parameters: Parameters | None) -> Rows:
        try:
            return self._rolled_back(connection, "BEGIN READ ONLY", sql)
        except Exception as error:
            if NEEDS_CATALOG_WRITE not in str(error):
                raise
        return self._rolled_back(connection, "BEGIN", sql)

    def _rolled_back(self, connection: Any, begin: str, sql: str) -> Rows:
        with connection.cursor() as cursor:
            cursor.execute(begin)
            try:
                return super().run(connection, sql, None)
            finally:
                with suppress(Exception):
                    cursor.execute("ROLLBACK")

    def placeholder(self, name: str, value: date | datetime) -> str:
        # A typed literal needs no change to the driver's process-wide style of marks.
        return self.time_literal(value, kind_of(value))

    def columns_source(self, name: Sequence[str] | None) -> str:
        if name and name[0].lower() != self.home()[0].lower():
            # Slower, but it has other databases, those of data shares among them.
            return (
                "SELECT database_name AS table_catalog, schema_name AS table_schema, table_name, "
                "column_name, data_type, ordinal_position FROM svv_all_columns "
                f"WHERE {self.is_named('database_name', name[0])}"
            )
        # Unlike the information schema, this has late-binding views and external tables.
        return (
            "SELECT * FROM svv_columns WHERE table_schema NOT IN ('pg_catalog', 'pg_internal', 'pg_automv')"
        )

    def view_query(self, parts: Sequence[str]) -> str:
        # The information schema shows a definition only to its owner.
        return (
            "SELECT definition FROM pg_views "
            f"WHERE schemaname = {self.text(parts[-2])} AND viewname = {self.text(parts[-1])}"
        )

    def signals(self, connection: Any) -> Rows:
        return self.fetch(connection, SIZES) if self.fetch(connection, MAY_SEE_SIZES) == [(True,)] else []

    def matches(self, column_sql: str, pattern: str) -> str:
        return f"CAST({column_sql} AS VARCHAR(65535)) ~ {self.text(pattern)}"
