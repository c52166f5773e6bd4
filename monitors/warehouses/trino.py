"""Trino. Its connectors share no metadata about writes, so the catalog has columns only."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

from monitors.warehouses.engine import Parameters, Rows, TableColumn, TimeKind, Unit
from monitors.warehouses.standard import StandardEngine, in_utc, kind_of


class Trino(StandardEngine):
    dialect = "trino"
    spans_databases = True
    nan_equals_itself = False
    catalog_queries = 1
    has_lower_case_names = True

    @property
    def port(self) -> int:
        return self.url.port or (443 if self.url.password else 8080)

    def namespace(self) -> str:
        return f"trino://{self.url.host or 'localhost'}:{self.port}"

    def connect(self, timeout: timedelta) -> Any:
        user, password = self.url.username or "hopwatch", self.url.password
        defaults = {
            "host": self.url.host or "localhost",
            "port": self.port,
            "user": user,
            "http_scheme": "https" if password or self.port == 443 else "http",
            "auth": self.driver("trino.auth").BasicAuthentication(user, password) if password else None,
            "source": "hopwatch",
            **dict(zip(("catalog", "schema"), self.path, strict=False)),
        }
        limit = {"query_max_run_time": f"{timeout.total_seconds()}s"}
        connection = self.driver("trino.dbapi").connect(
            **defaults | self.options(), timezone="UTC", session_properties=limit
        )
        # The driver connects lazily, and an outage must show here to count as one.
        super().run(connection, "SELECT 1", None)
        _follow_transactions(connection)
        return connection

    def run(self, connection: Any, sql: str, parameters: Parameters | None) -> Rows:
        super().run(connection, "START TRANSACTION READ ONLY", None)
        try:
            return super().run(connection, sql, None)
        finally:
            with suppress(Exception):
                super().run(connection, "ROLLBACK", None)

    def placeholder(self, name: str, value: date | datetime) -> str:
        # The driver has no named parameters, and sends the others as typed literals too.
        return self.time_literal(value, kind_of(value))

    def columns_source(self, name: Sequence[str] | None) -> str:
        return f"SELECT * FROM {self.within_database(name, 'information_schema.columns')}"

    def literal(self, value: object, column: TableColumn) -> str:
        # Trino does not compare text with times.
        is_time = column.type.startswith(("date", "time", "uuid")) and isinstance(value, str | date)
        text = super().literal(value, column)
        return f"CAST({text} AS {column.type})" if is_time else text

    def parsed_time(self, text_sql: str, kind: TimeKind) -> str:
        # Trino's cast takes no T between the date and the time.
        spaced = f"regexp_replace({text_sql}, '^(.{{10}})T', '$1 ')"
        return f"CAST({spaced} AS TIMESTAMP(6){' WITH TIME ZONE' * (kind is TimeKind.AWARE)})"

    def matches(self, column_sql: str, pattern: str) -> str:
        return f"regexp_like(CAST({column_sql} AS VARCHAR), {self.text(pattern)})"

    def time_literal(self, value: date | datetime, kind: TimeKind) -> str:
        zone = " UTC" if kind is TimeKind.AWARE else ""
        return f"{'DATE' if kind is TimeKind.DATE else 'TIMESTAMP'} '{in_utc(value)}{zone}'"

    def truncated(self, column_sql: str, kind: TimeKind, unit: Unit, zone: str) -> str:
        local = f"at_timezone({column_sql}, {self.text(zone)})" if kind is TimeKind.AWARE else column_sql
        # Truncated first, because the cast rounds 23:59:59.9999 into the next day.
        return f"CAST(date_trunc('{unit}', {local}) AS TIMESTAMP)"


def _follow_transactions(connection: Any) -> None:
    """The driver forgets a transaction that it did not begin itself, and its own are never read-only."""

    def follow(response: Any, **_: Any) -> None:
        if started := response.headers.get("X-Trino-Started-Transaction-Id"):
            connection._client_session.transaction_id = started
        elif "X-Trino-Clear-Transaction-Id" in response.headers:
            connection._client_session.transaction_id = "NONE"

    connection._http_session.hooks["response"].append(follow)
