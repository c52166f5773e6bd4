"""Databricks SQL with Unity Catalog, whose information schema shows nothing about writes."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from math import ceil
from typing import Any

from monitors.warehouses.engine import Parameters, Rows, TimeKind, Unit, WarehouseError
from monitors.warehouses.standard import StandardEngine, kind_of

START_SECONDS = 60


class Databricks(StandardEngine):
    dialect = "databricks"
    spans_databases = True
    is_metered = True
    catalog_queries = 1
    has_lower_case_names = True
    time_types = {"timestamp_ntz": TimeKind.NAIVE, "timestamp": TimeKind.AWARE, "date": TimeKind.DATE}
    literal_types = {TimeKind.DATE: "DATE", TimeKind.NAIVE: "TIMESTAMP_NTZ", TimeKind.AWARE: "TIMESTAMP"}

    def namespace(self) -> str:
        return f"unitycatalog://{self.url.host}"

    def home(self) -> Sequence[str]:
        named = [self.url.query[key] for key in ("catalog", "schema") if key in self.url.query]
        path = self.path or [str(part) for part in named]
        return [*path, "default"][:2] if path else []

    def connect(self, timeout: timedelta) -> Any:
        # Without a token the driver would wait for a login in a browser.
        if not self.url.password or "http_path" not in self.url.query:
            raise WarehouseError("the url needs a token as its password, and ?http_path=")
        seconds = ceil(timeout.total_seconds())
        defaults = {
            "server_hostname": self.url.host,
            "access_token": self.url.password,
            "user_agent_entry": "hopwatch",
            "enable_telemetry": False,
            # By default it retries for 15 minutes. A stopped warehouse needs a few to start.
            "_retry_stop_after_attempts_duration": max(seconds, START_SECONDS),
            "_socket_timeout": max(self.socket_seconds(timeout), START_SECONDS),
            **dict(zip(("catalog", "schema"), self.home(), strict=False)),
        }
        return self.driver("databricks.sql").connect(
            **defaults | self.options(),
            session_configuration={"STATEMENT_TIMEOUT": str(seconds), "TIMEZONE": "UTC"},
        )

    def connect_seconds(self, timeout: timedelta) -> float:
        return max(timeout.total_seconds(), START_SECONDS) + super().connect_seconds(timeout)

    def run(self, connection: Any, sql: str, parameters: Parameters | None) -> Rows:
        as_text = {
            name: str(value.astimezone(UTC) if kind_of(value) is TimeKind.AWARE else value)
            for name, value in (parameters or {}).items()
        }
        return super().run(connection, sql, as_text)

    def placeholder(self, name: str, value: date | datetime) -> str:
        # The driver would bind every datetime as a TIMESTAMP, with a zone or without.
        return f"CAST(:{name} AS {self.literal_types[kind_of(value)]})"

    def columns_source(self, name: Sequence[str] | None) -> str:
        return (
            "SELECT table_catalog, table_schema, table_name, column_name, full_data_type AS data_type, "
            f"ordinal_position FROM {self.within_database(name, 'information_schema.columns')}"
        )

    def functions_query(self, parts: Sequence[str]) -> str | None:
        return (
            "SELECT routine_schema, routine_name, CASE WHEN routine_body = 'SQL' THEN routine_definition END "
            f"FROM {self.within_database(parts, 'information_schema.routines')}"
        )

    def matches(self, column_sql: str, pattern: str) -> str:
        return f"CAST({column_sql} AS STRING) RLIKE {self.text(pattern)}"

    def as_float(self, sql: str) -> str:
        return f"CAST({sql} AS DOUBLE)"

    def truncated(self, column_sql: str, kind: TimeKind, unit: Unit, zone: str) -> str:
        local = (
            f"from_utc_timestamp({column_sql}, {self.text(zone)})" if kind is TimeKind.AWARE else column_sql
        )
        return f"CAST(date_trunc('{unit}', {local}) AS TIMESTAMP_NTZ)"
