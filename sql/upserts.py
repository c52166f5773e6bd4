"""Inserts whose result does not depend on order or repetition.

These are ingest's hot path. Each driver call gives up the interpreter and waits to get it back, so rows go
many to a statement, in statements that repeat and so are prepared once. Only the schema's names enter them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any

import msgspec
from sqlalchemy import Column, Connection, LargeBinary, Table, delete
from sqlalchemy.dialects import postgresql

from sql.columns import Timestamp, microseconds

# A timestamp may be a datetime or, which is faster, its microseconds.
Row = dict[str, Any]
Columns = tuple[str, ...]
# What a known row takes from a new one, given the engine's words for the least and the greatest.
Update = Callable[[Table, str, str], str]

SQLITE_PAGES = (512, 32)
DELETE_PAGE = 500


def merge_rows(connection: Connection, rows: Mapping[Table, Iterable[Row]]) -> None:
    """Adds the rows that are new. A known row only widens its `first_seen` and `last_seen`."""
    merged = {table: found for table, table_rows in rows.items() if (found := _merged(table, table_rows))}
    if connection.dialect.name == "sqlite":
        for table, pair in merged.items():
            _insert_sqlite(connection, table, pair, _widening)
        return
    # One round trip for all the tables. Its parts run in the same order for every writer.
    if merged:
        layout = tuple((table, tuple(table_rows[0])) for table, table_rows in merged.items())
        connection.exec_driver_sql(_postgres_merge(layout), tuple(_as_json(*pair) for pair in merged.items()))


def insert_new(connection: Connection, table: Table, rows: Sequence[Row]) -> int:
    """Adds the rows that break no unique index, in the order given, and returns how many."""
    return _insert(connection, table, rows, _nothing)


def replace_rows(connection: Connection, table: Table, rows: Iterable[Row]) -> None:
    _insert(connection, table, _merged(table, rows), _everything)


def delete_among(connection: Connection, column: Column[Any], values: Iterable[object]) -> None:
    ordered = list(values)
    for start in range(0, len(ordered), DELETE_PAGE):
        connection.execute(delete(column.table).where(column.in_(ordered[start : start + DELETE_PAGE])))


def _insert(connection: Connection, table: Table, rows: Sequence[Row], update: Update) -> int:
    if connection.dialect.name == "sqlite" or not rows:
        return _insert_sqlite(connection, table, rows, update)
    statement = _postgres_insert(table, tuple(rows[0]), update)
    return connection.exec_driver_sql(statement, (_as_json(table, rows),)).rowcount


@cache
def key_getter(table: Table) -> Callable[[Row], Any]:
    return itemgetter(*table.primary_key.columns.keys())


def _merged(table: Table, rows: Iterable[Row]) -> list[Row]:
    key_of, spans = key_getter(table), _has_span(table)
    merged: dict[Any, Row] = {}
    for row in rows:
        known = merged.setdefault(key := key_of(row), row)
        if spans and known is not row:
            first, last = (
                min(known["first_seen"], row["first_seen"]),
                max(known["last_seen"], row["last_seen"]),
            )
            merged[key] = known | {"first_seen": first, "last_seen": last}
    # Writers that lock rows in one order cannot deadlock.
    return [merged[key] for key in sorted(merged)]


def _insert_sqlite(connection: Connection, table: Table, rows: Sequence[Row], update: Update) -> int:
    added = 0
    for page in _sqlite_pages(_with_microseconds(table, rows)):
        columns = tuple(page[0])
        values = tuple([row[column] for row in page for column in columns])
        added += connection.exec_driver_sql(
            _sqlite_insert(table, columns, len(page), update), values
        ).rowcount
    return added


def _sqlite_pages(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    start = 0
    while left := len(rows) - start:
        size = next((page_size for page_size in SQLITE_PAGES if page_size <= left), left)
        yield rows[start : (start := start + size)]


def _with_microseconds(table: Table, rows: Sequence[Row]) -> Sequence[Row]:
    for column in _instant_columns(table):
        if rows and column in rows[0] and datetime in set(map(type, map(itemgetter(column), rows))):
            rows = [
                row | {column: microseconds(at)} if type(at := row[column]) is datetime else row
                for row in rows
            ]
    return rows


def _as_json(table: Table, rows: Sequence[Row]) -> str:
    """The driver adapts parameters one by one in Python, which costs more than the server's parsing."""
    return msgspec.json.encode(_with_microseconds(table, rows)).decode()


@cache
def _instant_columns(table: Table) -> Columns:
    return tuple(column.name for column in table.c if isinstance(column.type, Timestamp))


@cache
def _has_span(table: Table) -> bool:
    return "first_seen" in table.c


@lru_cache(maxsize=1024)
def _sqlite_insert(table: Table, columns: Columns, count: int, update: Update) -> str:
    values = ", ".join([f"({', '.join('?' * len(columns))})"] * count)
    return f"{_into(table, columns)} VALUES {values} {_on_conflict(table, update, 'min', 'max')}"


@lru_cache(maxsize=1024)
def _postgres_merge(layout: tuple[tuple[Table, Columns], ...]) -> str:
    parts = (
        f"into_{table.name} AS ({_postgres_insert(table, columns, _widening)})" for table, columns in layout
    )
    return f"WITH {', '.join(parts)} SELECT 1"


@cache
def _postgres_insert(table: Table, columns: Columns, update: Update) -> str:
    types = {name: table.c[name].type for name in columns}
    is_binary = {name: isinstance(column_type, LargeBinary) for name, column_type in types.items()}
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    fields = ", ".join(
        f'"{name}" {"text" if is_binary[name] else column_type.compile(dialect)}'
        for name, column_type in types.items()
    )
    chosen = ", ".join(
        f"decode(\"{name}\", 'base64')" if is_binary[name] else f'"{name}"' for name in columns
    )
    return (
        f"{_into(table, columns)} SELECT {chosen} FROM json_to_recordset(%s::json) AS given({fields}) "
        f"{_on_conflict(table, update, 'least', 'greatest')}"
    )


def _into(table: Table, columns: Columns) -> str:
    names = ", ".join(f'"{table.c[column].name}"' for column in columns)
    return f"INSERT INTO {table.name} ({names})"


def _on_conflict(table: Table, update: Update, least: str, greatest: str) -> str:
    changes = update(table, least, greatest)
    key = ", ".join(table.primary_key.columns.keys())
    return f"ON CONFLICT ({key}) DO UPDATE SET {changes}" if changes else "ON CONFLICT DO NOTHING"


def _nothing(table: Table, least: str, greatest: str) -> str:
    return ""


def _everything(table: Table, least: str, greatest: str) -> str:
    return ", ".join(
        f'"{column.name}" = excluded."{column.name}"' for column in table.c if not column.primary_key
    )


def _widening(table: Table, least: str, greatest: str) -> str:
    if not _has_span(table):
        return ""
    return (
        f"first_seen = {least}({table.name}.first_seen, excluded.first_seen), "
        f"last_seen = {greatest}({table.name}.last_seen, excluded.last_seen) "
        f"WHERE excluded.first_seen < {table.name}.first_seen OR excluded.last_seen > {table.name}.last_seen"
    )
