"""ClickHouse, over HTTP through clickhouse-connect."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from math import ceil
from typing import Any

from monitors.warehouses.engine import (
    CONNECT_SECONDS,
    TRUNCATED_FORMATS,
    Parameters,
    Rows,
    TableColumn,
    TimeKind,
    Unit,
)
from monitors.warehouses.standard import StandardEngine, in_utc, kind_of

SECURE_PORT = 8443
UTC_TIME = "DateTime64(6, 'UTC')"
_WRAPPERS = re.compile(r"^(?:LowCardinality\(|Nullable\(|SimpleAggregateFunction\(\w+, )+")

# Merges rewrite parts and their times, but only inserts and mutations raise a partition's block number.
SIGNALS = """
    SELECT t.database, t.name, t.total_rows, NULL, nullIf(p.blocks, '')
    FROM system.tables AS t
    LEFT JOIN (
        SELECT database, table, toString(sum(cityHash64(partition_id, block))) AS blocks
        FROM (
            SELECT database, table, partition_id, max(greatest(max_block_number, data_version)) AS block
            FROM system.parts WHERE active GROUP BY database, table, partition_id
        ) GROUP BY database, table
    ) AS p ON p.database = t.database AND p.table = t.name
    WHERE t.database <> 'system'
"""


class ClickHouse(StandardEngine):
    dialect = "clickhouse"
    nan_equals_itself = False
    default_port = 8123
    stand_ins = {"boolean": "number"}
    levels = ("table_schema", "table_name")
    # Every DateTime is a timestamp. Its zone only says how it is printed.
    time_types = {"datetime": TimeKind.AWARE, "date": TimeKind.DATE}
    literal_types = {TimeKind.DATE: "Date32", TimeKind.NAIVE: UTC_TIME, TimeKind.AWARE: UTC_TIME}

    def namespace(self) -> str:
        options = self.options()
        is_secure = options.get("secure") or options.get("interface") == "https"
        port = self.url.port or (SECURE_PORT if is_secure else self.default_port)
        return f"clickhouse://{self.url.host or 'localhost'}:{port}"

    def home(self) -> Sequence[str]:
        return self.path or ["default"]

    def connect(self, timeout: timedelta) -> Any:
        defaults = {
            "connect_timeout": CONNECT_SECONDS,
            "send_receive_timeout": self.socket_seconds(timeout),
            "client_name": "hopwatch",
            "autogenerate_session_id": False,
        }
        client = self.driver("clickhouse_connect").get_client(
            **defaults | self.url.translate_connect_args() | self.options()
        )
        settings = {
            "max_execution_time": ceil(timeout.total_seconds()),
            # Without it the sum of no rows is 0, and their newest time is 1970.
            "aggregate_functions_null_for_empty": 1,
            "readonly": 1,
        }
        for name, value in settings.items():
            # A user whose profile is already read-only may be refused any change.
            if name in client.server_settings and not client.server_settings[name].readonly:
                client.set_client_setting(name, value)
        return client

    def run(self, connection: Any, sql: str, parameters: Parameters | None) -> Rows:
        as_text = {name: str(in_utc(value)) for name, value in (parameters or {}).items()}
        return [tuple(row) for row in connection.query(sql, as_text or None).result_rows]

    def placeholder(self, name: str, value: date | datetime) -> str:
        return f"{{{name}:{self.literal_types[kind_of(value)]}}}"

    def columns_source(self, name: Sequence[str] | None) -> str:
        return (
            "SELECT database AS table_schema, table AS table_name, name AS column_name, type AS data_type, "
            "position AS ordinal_position FROM system.columns"
            + ("" if name else " WHERE database <> 'system' AND NOT startsWith(table, '.inner')")
        )

    def functions_query(self, parts: Sequence[str]) -> str | None:
        return "SELECT '', name, create_query FROM system.functions WHERE create_query <> ''"

    def signals(self, connection: Any) -> Rows:
        return self.fetch(connection, SIGNALS)

    def time_kind(
        self, connection: Any, table_sql: str, column_sql: str, column: TableColumn
    ) -> TimeKind | None:
        bare = TableColumn(column.name, _WRAPPERS.sub("", column.type))
        return super().time_kind(connection, table_sql, column_sql, bare)

    def matches(self, column_sql: str, pattern: str) -> str:
        return f"match(toString({column_sql}), {self.text(pattern)})"

    def has_no_match(
        self, columns_sql: Sequence[str], parent_sql: str, parent_columns_sql: Sequence[str]
    ) -> str:
        # Most versions have no correlated subqueries.
        is_whole = " AND ".join(f"{column} IS NOT NULL" for column in parent_columns_sql)
        keys = f"SELECT {', '.join(parent_columns_sql)} FROM {parent_sql} WHERE {is_whole}"
        return f"({', '.join(columns_sql)}) GLOBAL NOT IN ({keys})"

    def as_float(self, sql: str) -> str:
        return f"toFloat64({sql})"

    def time_literal(self, value: date | datetime, kind: TimeKind) -> str:
        # Later times overflow.
        return super().time_literal(in_utc(value.replace(2299) if value.year > 2299 else value), kind)

    def parsed_time(self, text_sql: str, kind: TimeKind) -> str:
        return f"parseDateTime64BestEffort({text_sql}, 6, 'UTC')"

    def truncated(self, column_sql: str, kind: TimeKind, unit: Unit, zone: str) -> str:
        if kind is TimeKind.DATE:
            return f"toString({column_sql})"
        return f"formatDateTime({column_sql}, '{TRUNCATED_FORMATS[unit]}', {self.text(zone)})"
