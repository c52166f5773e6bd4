"""SQLite, whose columns have no time type: a stored value shows how the times are written."""

import re
import sqlite3
import time
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, timezone
from functools import lru_cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from monitors.warehouses.engine import (
    TIMED_OUT,
    TRUNCATED_FORMATS,
    CatalogEntry,
    Engine,
    Parameters,
    Rows,
    TableColumn,
    TimeKind,
    Unit,
    WarehouseError,
)

LOCK_WAIT_SECONDS = 30
STEPS_BETWEEN_CLOCK_READS = 100_000
MOST_UNROLLED = 100_000
_PATTERN_TOKEN = re.compile(r"\{(?P<least>\d+)(,\d*)?\}|\\.|\[\^?\]?(\\.|[^\]\\])*+\]|.", re.DOTALL)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ][\d:.]+(?P<zone>Z|[+-]\d\d:\d\d)?)?")

# One broken view, or a virtual table whose module we lack, would fail the whole query.
CATALOG = """
    SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_xinfo(t.name) c
    WHERE t.type = 'table' AND t.rootpage > 0 ORDER BY t.name, c.cid
"""


class Sqlite(Engine):
    dialect = "sqlite"
    nan_equals_itself = False
    binds_values = True
    is_strict = False
    stand_ins = {"time": "text", "nested": "text", "boolean": "number"}

    def namespace(self) -> str:
        return f"sqlite://{self.url.database}"

    def connect(self, timeout: timedelta) -> Any:
        path = Path(self.url.database or "")
        if not path.is_file():
            raise WarehouseError(f"the file {path} does not exist")
        lock_wait = min(LOCK_WAIT_SECONDS, timeout.total_seconds())
        connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=lock_wait)
        connection.execute("PRAGMA query_only = ON")
        connection.create_function("wall_clock", 2, _wall_clock, deterministic=True)
        connection.create_function("sortable_time", 2, _sortable_time, deterministic=True)
        connection.create_function("sortable_time_of_day", 2, _sortable_time_of_day, deterministic=True)
        self._timeout = timeout
        return connection

    def interrupt(self, connection: Any) -> None:
        connection.interrupt()

    def fetch(self, connection: Any, sql: str, parameters: Parameters | None = None) -> Rows:
        as_text = {name: _as_stored(value) for name, value in (parameters or {}).items()}
        deadline = time.monotonic() + self._timeout.total_seconds()
        connection.set_progress_handler(lambda: time.monotonic() > deadline, STEPS_BETWEEN_CLOCK_READS)
        search = _PatternSearch(deadline)
        connection.create_function("regexp", 2, search, deterministic=True)
        try:
            return super().fetch(connection, sql, as_text)
        except sqlite3.OperationalError:
            if search.problem:
                raise WarehouseError(search.problem) from None
            if time.monotonic() > deadline:
                raise WarehouseError(TIMED_OUT) from None
            raise

    def catalog(self, connection: Any) -> list[CatalogEntry]:
        """SQLite keeps no current row counts or times. Only AUTOINCREMENT leaves a trace, of inserts."""
        tables: dict[str, list[TableColumn]] = {}
        for table, *column in self.fetch(connection, CATALOG):
            tables.setdefault(table, []).append(TableColumn(*column))
        counters = "SELECT name, CAST(seq AS TEXT) FROM sqlite_sequence"
        signals: dict[str, str] = (
            dict(self.fetch(connection, counters)) if "sqlite_sequence" in tables else {}
        )
        return [
            CatalogEntry((table,), columns, write_signal=signals.get(table))
            for table, columns in tables.items()
            if not table.startswith("sqlite_")
        ]

    def find_table(
        self, connection: Any, parts: Sequence[str]
    ) -> tuple[Sequence[str], list[TableColumn]] | None:
        # A file has no schemas, so `raw.orders` is a table of that whole name, or else `orders`.
        for name in (".".join(parts), parts[-1]):
            if rows := connection.execute("SELECT name, type FROM pragma_table_xinfo(?)", [name]).fetchall():
                return [name], [TableColumn(*row) for row in rows]
        return None

    def time_kind(
        self, connection: Any, table_sql: str, column_sql: str, column: TableColumn
    ) -> TimeKind | None:
        rows = self.fetch(
            connection, f"SELECT {column_sql} FROM {table_sql} WHERE {column_sql} <> '' LIMIT 1"
        )
        if not rows:
            return TimeKind.NAIVE
        match = _ISO_TIME.fullmatch(str(rows[0][0]))
        if match is None:
            return None
        is_date = not match["time"] and "time" not in column.type.lower()
        return TimeKind.AWARE if match["zone"] else TimeKind.DATE if is_date else TimeKind.NAIVE

    def primary_key_query(self, parts: Sequence[str]) -> str | None:
        return f"SELECT name FROM pragma_table_info({self.text(parts[-1])}) WHERE pk > 0"

    def view_query(self, parts: Sequence[str]) -> str:
        name = self.text(parts[-1])
        return f"SELECT sql FROM sqlite_master WHERE type = 'view' AND name = {name} COLLATE NOCASE"

    def placeholder(self, name: str, value: date | datetime) -> str:
        return f":{name}"

    def matches(self, column_sql: str, pattern: str) -> str:
        return f"{column_sql} REGEXP {self.text(pattern)}"

    def comparable_time(self, column_sql: str, kind: TimeKind) -> str:
        # As text, 2026-10-01T01:00 would sort after 2026-10-01 23:00.
        return (
            f"date({column_sql})" if kind is TimeKind.DATE else f"strftime('%Y-%m-%d %H:%M:%f', {column_sql})"
        )

    def time_literal(self, value: date | datetime, kind: TimeKind) -> str:
        return f"'{self.time_parameter(value, kind)}'"

    def time_parameter(self, value: date | datetime, kind: TimeKind) -> str:
        return f"{value:%Y-%m-%d %H:%M:%S.%f}"[:23] if isinstance(value, datetime) else str(value)

    def compare_time_in_text(self, column_sql: str, sign: str, local: datetime, utc: datetime) -> str:
        # SQLite's own functions drop microseconds, and know neither zones nor an offset such as +02.
        value = f"sortable_time({column_sql}, {self.text(str(local.tzinfo))})"
        return _or_unreadable(f"{value} {sign} {_sortable_time(local.isoformat(), 'UTC')}", column_sql)

    def compare_time_of_day(self, column_sql: str, column: TableColumn, sign: str, local: datetime) -> str:
        value = f"sortable_time_of_day({column_sql}, {(local.utcoffset() or timedelta()).total_seconds()})"
        return _or_unreadable(f"{value} {sign} '{local:%H:%M:%S.%f}'", column_sql)

    def truncated(self, column_sql: str, kind: TimeKind, unit: Unit, zone: str) -> str:
        if kind is TimeKind.AWARE and zone != "UTC":
            column_sql = f"wall_clock(datetime({column_sql}), {self.text(zone)})"
        return f"strftime('{TRUNCATED_FORMATS[unit]}', {column_sql})"


def _or_unreadable(comparison: str, column_sql: str) -> str:
    """A value that is no time keeps no limit on times."""
    return f"coalesce({comparison}, {column_sql} IS NOT NULL)"


def _sortable_time(text: Any, zone: str) -> int | None:
    """In microseconds since 1970."""
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC") + "Z" * text.endswith(" UTC"))
    except (ValueError, TypeError, AttributeError):
        return None
    aware = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))
    return (aware - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta.resolution


def _sortable_time_of_day(text: Any, offset_seconds: float) -> str | None:
    """On the clock that is so far ahead of UTC."""
    try:
        moment = datetime.fromisoformat(f"2000-01-02T{text}")
    except ValueError:
        return None
    local = moment.astimezone(timezone(timedelta(seconds=offset_seconds))) if moment.tzinfo else moment
    return f"{local:%H:%M:%S.%f}"


def _wall_clock(utc: str | None, zone: str) -> str | None:
    return (
        utc
        and f"{datetime.fromisoformat(utc).replace(tzinfo=UTC).astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}"
    )


class _PatternSearch:
    """REGEXP for one statement. Unlike `re`, `regex` can be timed out, and lets other threads run."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        # SQLite reports no more than that the function raised.
        self.problem: str | None = None

    def __call__(self, pattern: str, value: Any) -> bool | None:
        if value is None:
            return None
        try:
            # A negative timeout would mean none.
            left = max(self._deadline - time.monotonic(), 0)
            if not left:
                raise TimeoutError
            return _compiled(pattern).search(str(value), timeout=left, concurrent=True) is not None
        except TimeoutError:
            self.problem = f"{TIMED_OUT} in the pattern {pattern}; a repeat inside a repeat can take for ever"
            raise
        except Exception as error:
            self.problem = f"the pattern {pattern} cannot be used: {str(error) or type(error).__name__}"
            raise


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> Any:
    import regex

    if _unrolled_size(pattern) > MOST_UNROLLED:
        raise ValueError(f"its counted repeats come to more than {MOST_UNROLLED:,} steps")
    return regex.compile(pattern, cache_pattern=False)


def _unrolled_size(pattern: str) -> int:
    """Compiling copies a part for each time that it must repeat, with no timeout."""
    sizes, last = [0], 0
    for token in _PATTERN_TOKEN.finditer(pattern):
        if token["least"]:
            repeated = last * max(int(token["least"]), 1)
            sizes[-1] += repeated - last
            last = repeated
        elif token[0] == "(":
            sizes.append(0)
        else:
            last = sizes.pop() if token[0] == ")" and sizes[1:] else 1
            sizes[-1] += last
    return sum(sizes)


def _as_stored(value: Any) -> Any:
    """Midnight is written as its date, which as text sorts before every spelling of that day's times."""
    if isinstance(value, datetime):
        moment = value.astimezone(UTC) if value.tzinfo else value
        return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")
    return str(value) if isinstance(value, date) else value
