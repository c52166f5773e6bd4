"""What is stored of watched tables. Only changes are written, so a quiet poll writes one row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from lineage.names import key_of, leaf_key
from lineage.text import storable
from monitors.checks.runner import Judged
from monitors.watching.judging import Learned
from monitors.watching.scope import Parts, Scope
from sql.schema import catalog_polls, check_results, watched_tables
from sql.upserts import insert_new

RESULTS_KEPT = 50

_table, _poll, _result = watched_tables.c, catalog_polls.c, check_results.c
_OF_CHECK = _result.check_key == bindparam("key")
_OLDEST_KEPT = select(_result.id).where(_OF_CHECK).order_by(_result.id.desc()).offset(bindparam("newer"))
_TRIM = delete(check_results).where(_OF_CHECK, _result.id < _OLDEST_KEPT.limit(1).scalar_subquery())
_BY_LEAF = select(watched_tables).where(_table.leaf_key == bindparam("leaf"))
_FORGET = delete(watched_tables).where(_table.table_key == bindparam("key"))


@dataclass(frozen=True)
class Watched:
    warehouse: str
    parts: Parts
    body: str

    def learned(self) -> Learned:
        return msgspec.json.decode(self.body, type=Learned)


def watched_in(connection: Connection, warehouse: str) -> list[Watched]:
    return _watched(connection.execute(select(watched_tables).where(_table.warehouse == warehouse)))


def watched_by_leaf(connection: Connection, leaf: int | None) -> list[Watched]:
    """All of them, without a leaf."""
    return _watched(connection.execute(select(watched_tables) if leaf is None else _BY_LEAF, {"leaf": leaf}))


def _watched(rows: Iterable[Any]) -> list[Watched]:
    return [Watched(row.warehouse, tuple(msgspec.json.decode(row.parts)), row.body) for row in rows]


def last_poll(connection: Connection, warehouse: str) -> Any:
    return connection.execute(select(catalog_polls).where(_poll.warehouse == warehouse)).first()


def claim_poll(
    connection: Connection, warehouse: str, previous: Any, at: datetime, error: str | None
) -> bool:
    """False if another poll, such as `hopwatch check` beside the server, has finished since `previous`."""
    insert_new(connection, catalog_polls, [{"warehouse": warehouse, "polls": 0, "tried_at": at}])
    polls = previous.polls if previous else 0
    values = {"polls": polls + 1, "tried_at": at, "error": error} | ({} if error else {"read_at": at})
    claim = update(catalog_polls).where(_poll.warehouse == warehouse, _poll.polls == polls).values(values)
    return connection.execute(claim).rowcount == 1


def save_tables(connection: Connection, scope: Scope, bodies: Mapping[Parts, str | None]) -> None:
    """None forgets a table."""
    if bodies:
        connection.execute(_FORGET, [{"key": key_of(scope.name, *parts)} for parts in bodies])
    rows = [
        {
            "table_key": key_of(scope.name, *parts),
            "leaf_key": leaf_key(scope.dataset(parts).name),
            "warehouse": scope.name,
            "parts": msgspec.json.encode(parts).decode(),
            "body": body,
        }
        for parts, body in bodies.items()
        if body
    ]
    insert_new(connection, watched_tables, rows)


def save_changes(connection: Connection, changes: Sequence[Judged]) -> None:
    rows = [
        {
            "check_key": each.monitor.key,
            "warehouse": each.monitor.warehouse,
            "dataset": storable(each.monitor.table),
            "check_name": each.monitor.name,
            "check_type": each.monitor.check.type,
            "status": each.verdict.status.value,
            "value": each.verdict.value,
            "message": storable(each.verdict.message),
            "evaluated_at": each.evaluated_at,
        }
        for each in changes
    ]
    if rows:
        connection.execute(insert(check_results), rows)
        connection.execute(_TRIM, [{"key": row["check_key"], "newer": RESULTS_KEPT - 1} for row in rows])
