"""Snowflake. It has no read-only session: the role's grants are what protects the data."""

import os
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from math import ceil
from typing import Any

from monitors.warehouses.engine import Rows, TimeKind, Unit
from monitors.warehouses.standard import NOT_OWN_SCHEMA, StandardEngine, kind_of

LOGIN_SECONDS = 30
# The information schema's refusal of a query that is not selective enough.
TOO_MUCH_DATA = 90030


class Snowflake(StandardEngine):
    dialect = "snowflake"
    spans_databases = True
    is_metered = True
    time_types = {"timestamp_ntz": TimeKind.NAIVE, "timestamp": TimeKind.AWARE, "date": TimeKind.DATE}
    literal_types = {TimeKind.DATE: "DATE", TimeKind.NAIVE: "TIMESTAMP_NTZ", TimeKind.AWARE: "TIMESTAMP_TZ"}

    @property
    def account(self) -> str:
        return (self.url.host or "").removesuffix(".snowflakecomputing.com")

    def namespace(self) -> str:
        return f"snowflake://{self.account}"

    def home(self) -> Sequence[str]:
        return [*map(str.upper, self.path), "PUBLIC"][:2] if self.path else []

    def connect(self, timeout: timedelta) -> Any:
        # The driver would ask each cloud's metadata service where it runs.
        os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        options, seconds = self.options(), ceil(timeout.total_seconds())
        session = {
            "QUERY_TAG": options.pop("query_tag", "hopwatch"),
            "STATEMENT_TIMEOUT_IN_SECONDS": seconds,
            "TIMEZONE": "UTC",
            "CLIENT_TELEMETRY_ENABLED": False,
        }
        login = (
            {"authenticator": "SNOWFLAKE_JWT", "private_key_password": self.url.password or None}
            if "private_key_file" in options
            else {"password": self.url.password}
        )
        defaults = {
            "account": self.account,
            "user": self.url.username,
            "login_timeout": LOGIN_SECONDS,
            "query_timeout": self.socket_seconds(timeout),
            "request_timeout": self.socket_seconds(timeout),
            # Or the process could not exit before a silent server had taken its logout.
            "auto_cleanup": False,
            # We leave no query running. Without a choice here, the driver warns on each login.
            "enable_server_session_keep_alive_auto_detection": False,
            **dict(zip(("database", "schema"), self.home(), strict=False)),
        }
        return self.driver("snowflake.connector").connect(
            **defaults | login | options, session_parameters=session
        )

    def connect_seconds(self, timeout: timedelta) -> float:
        return LOGIN_SECONDS + super().connect_seconds(timeout)

    def placeholder(self, name: str, value: date | datetime) -> str:
        return f"%({name})s::{self.literal_types[kind_of(value)]}"

    def columns_source(self, name: Sequence[str] | None) -> str:
        database = [name[0].upper()] if name else None
        return f"""
            SELECT table_catalog, table_schema, table_name, column_name, ordinal_position,
                   CASE WHEN data_type = 'NUMBER'
                        THEN 'NUMBER(' || numeric_precision || ',' || numeric_scale || ')'
                        ELSE data_type END AS data_type
            FROM {self.within_database(database, "information_schema.columns")}"""

    def column_rows(self, connection: Any, name: Sequence[str] | None) -> Rows:
        if name is None:
            return self._in_all_schemas(connection, lambda where: self.columns_query(None, where))
        # Only plain equality spares Snowflake from listing the whole database, which it may refuse.
        in_schema, is_table = (
            f"{level} IN ({self.text(part)}, {self.text(part.upper())})"
            for level, part in zip(self.levels[-2:], name[-2:], strict=True)
        )
        if rows := self.fetch(connection, self.columns_query(name, f"{in_schema} AND {is_table}")):
            return rows
        try:
            return super().column_rows(connection, name)
        except Exception as error:
            if not _is_too_much(error):
                raise
            return []

    def functions_query(self, parts: Sequence[str]) -> str | None:
        return (
            "SELECT function_schema, function_name, "
            "CASE WHEN function_language = 'SQL' THEN function_definition END "
            f"FROM {self.within_database(parts, 'information_schema.functions')}"
        )

    def signals(self, connection: Any) -> Rows:
        # A view's last_altered is that of its definition.
        query = (
            "SELECT table_catalog, table_schema, table_name, row_count, last_altered, NULL "
            f"FROM {self.within_database(None, 'information_schema.tables')} WHERE table_type <> 'VIEW'"
        )
        return self._in_all_schemas(connection, lambda where: f"{query} AND {where}")

    def _in_all_schemas(self, connection: Any, query: Callable[[str], str]) -> Rows:
        """In one query, or in one for each schema where the database is too large for that."""
        try:
            return self.fetch(connection, query(NOT_OWN_SCHEMA))
        except Exception as error:
            if not _is_too_much(error):
                raise
        listing = f"SELECT schema_name FROM {self.within_database(None, 'information_schema.schemata')}"
        return [
            row
            for (schema,) in self.fetch(connection, listing)
            if schema != "INFORMATION_SCHEMA"
            for row in self.fetch(connection, query(f"table_schema = {self.text(schema)}"))
        ]

    def matches(self, column_sql: str, pattern: str) -> str:
        # REGEXP_LIKE would have to match the whole value.
        return f"REGEXP_INSTR(CAST({column_sql} AS VARCHAR), {self.text(pattern)}) > 0"

    def truncated(self, column_sql: str, kind: TimeKind, unit: Unit, zone: str) -> str:
        local = f"CONVERT_TIMEZONE({self.text(zone)}, {column_sql})" if kind is TimeKind.AWARE else column_sql
        return f"DATE_TRUNC('{unit}', CAST({local} AS TIMESTAMP_NTZ))"


def _is_too_much(error: Exception) -> bool:
    return getattr(error, "errno", None) == TOO_MUCH_DATA
