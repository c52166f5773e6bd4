"""Inserts whose result does not depend on order or repetition.

These are ingest's hot path, so each is one statement of many rows, handed straight to the driver.
Per-row calls would give up the interpreter once per row, and wait to get it back each time.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Table

from sql.columns import microseconds

Row = dict[str, Any]

ROWS_PER_STATEMENT = 90
_SQLITE = {"marker": "?", "least": "min", "greatest": "max"}
_POSTGRES = {"marker": "%s", "least": "least", "greatest": "greatest"}


def merge_rows(connection: Connection, table: Table, rows: Iterable[Row]) -> None:
    """Adds the rows that are new. A known row only widens its `first_seen` and `last_seen`."""
    key_of, spans = key_getter(table), "first_seen" in table.c
    merged: dict[Any, Row] = {}
    for row in rows:
        known = merged.setdefault(key_of(row), row)
        if spans and known is not row:
            merged[key_of(row)] = known | {
                "first_seen": min(known["first_seen"], row["first_seen"]),
                "last_seen": max(known["last_seen"], row["last_seen"]),
            }
    # Writers that lock rows in one order cannot deadlock.
    _insert(connection, table, [merged[key] for key in sorted(merged)], widen=spans)


def insert_new(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    """Adds the rows that break no unique index, in the order given."""
    _insert(connection, table, rows, widen=False)


def _insert(connection: Connection, table: Table, rows: Sequence[Row], *, widen: bool) -> None:
    for start in range(0, len(rows), ROWS_PER_STATEMENT):
        page, columns = rows[start : start + ROWS_PER_STATEMENT], tuple(rows[0])
        values = [row[column] for row in page for column in columns]
        connection.exec_driver_sql(
            _statement(connection.dialect.name, table, columns, len(page), widen),
            tuple([microseconds(value) if type(value) is datetime else value for value in values]),
        )


@cache
def key_getter(table: Table) -> "itemgetter[Any]":
    return itemgetter(*table.primary_key.columns.keys())


@lru_cache(maxsize=2048)
def _statement(dialect: str, table: Table, columns: tuple[str, ...], count: int, widen: bool) -> str:
    """Built only from the schema's own names."""
    words = _SQLITE if dialect == "sqlite" else _POSTGRES
    names = ", ".join(f'"{table.c[column].name}"' for column in columns)
    values = ", ".join([f"({', '.join([words['marker']] * len(columns))})"] * count)
    insert = f"INSERT INTO {table.name} ({names}) VALUES {values} ON CONFLICT"
    if not widen:
        return f"{insert} DO NOTHING"
    return (
        f"{insert} ({', '.join(table.primary_key.columns.keys())}) DO UPDATE SET "
        f"first_seen = {words['least']}({table.name}.first_seen, excluded.first_seen), "
        f"last_seen = {words['greatest']}({table.name}.last_seen, excluded.last_seen) "
        f"WHERE excluded.first_seen < {table.name}.first_seen OR excluded.last_seen > {table.name}.last_seen"
    )
