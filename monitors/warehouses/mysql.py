"""MySQL and MariaDB, through PyMySQL."""

import socket
from bisect import bisect_left
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from monitors.warehouses.engine import CONNECT_SECONDS, TRUNCATED_FORMATS, Parameters, Rows, TimeKind, Unit
from monitors.warehouses.standard import StandardEngine, in_utc

OWN_SCHEMAS = "('mysql', 'sys', 'performance_schema')"
WEEK = 7 * 86400


class MySql(StandardEngine):
    dialect = "mysql"
    nan_equals_itself = False
    default_port = 3306
    stand_ins = {"boolean": "number"}
    levels = ("table_schema", "table_name")
    time_types = {"timestamp": TimeKind.AWARE, "datetime": TimeKind.NAIVE, "date": TimeKind.DATE}

    def connect(self, timeout: timedelta) -> Any:
        seconds = timeout.total_seconds()
        defaults = {
            "connect_timeout": CONNECT_SECONDS,
            "read_timeout": self.socket_seconds(timeout),
            "write_timeout": self.socket_seconds(timeout),
        }
        address = self.url.translate_connect_args(username="user")
        # An open transaction would keep its metadata locks, and so block a loader's ALTER or DROP.
        connection = self.driver("pymysql").connect(**defaults | address | self.options(), autocommit=True)
        is_maria = "mariadb" in connection.get_server_info().lower()
        limit = (
            f"max_statement_time = {seconds}" if is_maria else f"max_execution_time = {seconds * 1000:.0f}"
        )
        with connection.cursor() as cursor:
            cursor.execute("SET SESSION TRANSACTION READ ONLY")
            cursor.execute(
                f"SET SESSION time_zone = '+00:00', {limit}, "
                "sql_mode = REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', '')"
            )
            # MySQL 8 would otherwise answer from statistics up to a day old.
            if not is_maria and not connection.get_server_info().startswith("5."):
                cursor.execute("SET SESSION information_schema_stats_expiry = 0")
        return connection

    def interrupt(self, connection: Any) -> None:
        connection._sock.shutdown(socket.SHUT_RDWR)

    def run(self, connection: Any, sql: str, parameters: Parameters | None) -> Rows:
        return super().run(connection, sql, {key: in_utc(value) for key, value in (parameters or {}).items()})

    def columns_source(self, name: Sequence[str] | None) -> str:
        return (
            "SELECT table_schema, table_name, column_name, column_type AS data_type, ordinal_position "
            "FROM information_schema.columns" + ("" if name else f" WHERE table_schema NOT IN {OWN_SCHEMAS}")
        )

    def primary_key_query(self, parts: Sequence[str]) -> str | None:
        return (
            "SELECT column_name FROM information_schema.statistics WHERE index_name = 'PRIMARY' "
            f"AND table_schema = {self.text(parts[-2])} AND table_name = {self.text(parts[-1])}"
        )

    def functions_query(self, parts: Sequence[str]) -> str | None:
        return (
            "SELECT routine_schema, routine_name, routine_definition FROM information_schema.routines "
            f"WHERE routine_type = 'FUNCTION' AND routine_schema NOT IN {OWN_SCHEMAS}"
        )

    def signals(self, connection: Any) -> Rows:
        # InnoDB's row count is a sample that swings by tens of percent, which would read as lost rows.
        return self.fetch(
            connection,
            "SELECT table_schema, table_name, CASE WHEN engine IN ('MyISAM', 'Aria') THEN table_rows END, "
            f"update_time, NULL FROM information_schema.tables WHERE table_schema NOT IN {OWN_SCHEMAS}",
        )

    def matches(self, column_sql: str, pattern: str) -> str:
        # The usual collations would make the pattern ignore case.
        return f"CAST({column_sql} AS CHAR) REGEXP {self.text(f'(?-i){pattern}')}"

    def as_float(self, sql: str) -> str:
        return f"({sql} + 0e0)"

    def time_literal(self, value: date | datetime, kind: TimeKind) -> str:
        return f"{'DATE' if kind is TimeKind.DATE else 'TIMESTAMP'} '{in_utc(value)}'"

    def parsed_time(self, text_sql: str, kind: TimeKind) -> str:
        # MariaDB would ignore the offset, and MySQL reads only some. The session is in UTC.
        text = f"REPLACE({text_sql}, 'Z', '')"
        sign = f"GREATEST(LOCATE('+', {text}, 17), LOCATE('-', {text}, 17))"
        wall = f"CAST(IF({sign} > 0, LEFT({text}, {sign} - 1), {text}) AS DATETIME(6))"
        # As a number, such as -530.
        offset = f"CAST(RPAD(REPLACE(SUBSTRING({text}, {sign}), ':', ''), 5, '0') AS SIGNED)"
        return f"TIMESTAMPADD(MINUTE, -({offset} DIV 100 * 60 + MOD({offset}, 100)), {wall})"

    def truncated(self, column_sql: str, kind: TimeKind, unit: Unit, zone: str) -> str:
        if kind is TimeKind.AWARE and zone != "UTC":
            # CONVERT_TZ gives NULL unless the server's zone tables were loaded, so the offsets come from us.
            starts, offsets = (", ".join(map(str, numbers)) for numbers in _clock_changes(zone))
            offset = f"ELT(INTERVAL(UNIX_TIMESTAMP({column_sql}), {starts}), {offsets})"
            column_sql = f"TIMESTAMPADD(SECOND, {offset}, {column_sql})"
        return f"DATE_FORMAT({column_sql}, '{TRUNCATED_FORMATS[unit]}')"


@cache
def _clock_changes(zone: str) -> tuple[list[int], list[int]]:
    """When each of the zone's offsets begins, from 1970 to about 2050, and the offsets. All in seconds."""

    def offset(second: int) -> int:
        return int(
            (datetime.fromtimestamp(second, ZoneInfo(zone)).utcoffset() or timedelta()).total_seconds()
        )

    def has_changed(second: int) -> bool:
        return offset(second) != offset(starts[-1])

    starts = [0]
    for week in range(0, 80 * 52 * WEEK, WEEK):
        if offset(week) != offset(week + WEEK):
            starts.append(week + bisect_left(range(week, week + WEEK), True, key=has_changed))
    return starts, [offset(start) for start in starts]
