"""Inserts whose result does not depend on order or repetition."""

from collections.abc import Iterable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Insert, Table, case
from sqlalchemy.dialects import postgresql, sqlite

Row = dict[str, Any]


def merge_rows(connection: Connection, table: Table, rows: Iterable[Row]) -> None:
    """Adds the rows that are new. A known row only widens its `first_seen` and `last_seen`."""
    key_of = itemgetter(*table.primary_key.columns.keys())
    spans = "first_seen" in table.c
    merged: dict[Any, Row] = {}
    for row in rows:
        known = merged.setdefault(key_of(row), row)
        if spans and known is not row:
            merged[key_of(row)] = known | {
                "first_seen": min(known["first_seen"], row["first_seen"]),
                "last_seen": max(known["last_seen"], row["last_seen"]),
            }
    if merged:
        # Writers that lock rows in one order cannot deadlock.
        connection.execute(_merge(connection.dialect.name, table), [merged[key] for key in sorted(merged)])


def insert_new(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    """Adds the rows that break no unique index, in the order given."""
    if rows:
        connection.execute(_insert(connection.dialect.name, table).on_conflict_do_nothing(), rows)


def _insert(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


@cache
def _merge(dialect: str, table: Table) -> Insert:
    statement = _insert(dialect, table)
    if "first_seen" not in table.c:
        return statement.on_conflict_do_nothing()
    new, old = statement.excluded, table.c
    widened = {
        "first_seen": case((new.first_seen < old.first_seen, new.first_seen), else_=old.first_seen),
        "last_seen": case((new.last_seen > old.last_seen, new.last_seen), else_=old.last_seen),
    }
    return statement.on_conflict_do_update(index_elements=list(table.primary_key.columns), set_=widened)
