"""Snowflake. It has no read-only session: the role's grants are what protects the data."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from math import ceil
from typing import Any

from monitors.warehouses.engine import Rows, TimeKind, Unit
from monitors.warehouses.standard import StandardEngine, kind_of

LOGIN_SECONDS = 30


class Snowflake(StandardEngine):
    dialect = "snowflake"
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
        options, seconds = self.options(), ceil(timeout.total_seconds())
        session = {
            "QUERY_TAG": options.pop("query_tag", "hopwatch"),
            "STATEMENT_TIMEOUT_IN_SECONDS": seconds,
            "TIMEZONE": "UTC",
            "CLIENT_TELEMETRY_ENABLED": False,
        }
        login = (
            {"authenticator": "SNOWFLAKE_JWT", "private_key_file_pwd": self.url.password or None}
            if "private_key_file" in options
            else {"password": self.url.password}
        )
        defaults = {
            "account": self.account,
            "user": self.url.username,
            "login_timeout": LOGIN_SECONDS,
            "network_timeout": seconds + LOGIN_SECONDS,
            # The driver would ask each cloud's metadata service where it is running.
            "platform_detection_timeout_seconds": 0.0,
            **dict(zip(("database", "schema"), self.home(), strict=False)),
        }
        return self.driver("snowflake.connector").connect(
            **defaults | login | options, session_parameters=session
        )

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

    def signals(self, connection: Any) -> Rows:
        # A view's last_altered is that of its definition.
        return self.fetch(
            connection,
            "SELECT table_catalog, table_schema, table_name, row_count, last_altered, NULL "
            f"FROM {self.within_database(None, 'information_schema.tables')} WHERE table_type <> 'VIEW'",
        )

    def matches(self, column_sql: str, pattern: str) -> str:
        # REGEXP_LIKE would have to match the whole value.
        return f"REGEXP_INSTR(CAST({column_sql} AS VARCHAR), {self.text(pattern)}) > 0"

    def truncated(self, column_sql: str, kind: TimeKind, unit: Unit, zone: str) -> str:
        local = f"CONVERT_TIMEZONE({self.text(zone)}, {column_sql})" if kind is TimeKind.AWARE else column_sql
        return f"DATE_TRUNC('{unit}', CAST({local} AS TIMESTAMP_NTZ))"
