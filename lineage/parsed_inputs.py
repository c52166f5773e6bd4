"""The tables that a job's SQL reads. Each distinct query is parsed once, never while a sender waits."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, select, update

from lineage import log
from lineage.facts import Role, Shape
from lineage.intake.derived import edge_rows
from lineage.marks import mark_jobs
from lineage.names import Name
from lineage.platforms import scheme_of
from lineage.sql_text import Parsed, parse_sql
from lineage.view import View
from sql.bodies import to_json
from sql.schema import datasets, edges, queries, shapes
from sql.store import Store
from sql.upserts import merge_rows

BATCH = 200
# How long one sweep, or one question, spends on SQL that has not been parsed yet.
PARSING_SECONDS = 5
WAITING = Parsed(error="it is still waiting to be parsed")

_QUERY = select(queries).where(queries.c.query_key == bindparam("key"))


@dataclass
class Budget:
    seconds: float


def parsed_query(view: View, shape: Shape) -> Parsed | None:
    return _parse(view.connection, shape, view.lasting.setdefault(Budget, Budget(PARSING_SECONDS)))


def tables_read(shape: Shape, parsed: Parsed) -> list[Name]:
    """The query's tables, named as the job's own datasets are."""
    home = _home(shape)
    if home is None:
        return []
    prefix = home.name.split(".")
    # A bare name cannot be placed, and dbt writes every reference in full.
    qualified = [table.split(".") for table in parsed.reads if "." in table]
    return [
        Name(home.namespace, ".".join(prefix[: max(0, len(prefix) - len(parts))] + parts))
        for parts in qualified
    ]


def link_parsed_inputs(store: Store, seconds: float = inf) -> None:
    """Stores each parse, and indexes the edges that only SQL shows, so that they lead downstream too."""
    budget = Budget(seconds)
    while budget.seconds > 0:
        with store.read() as connection:
            parses = list(_parse_waiting(connection, budget))
        if not parses:
            return
        found = [
            (table, edge)
            for row, shape, parsed in parses
            for table, edge in edge_rows(
                row.job_id,
                [(table, Role.READS) for table in tables_read(shape, parsed)],
                {"first_seen": row.first_seen, "last_seen": row.last_seen},
            )
        ]
        with store.write() as connection:
            # It takes rows in another order than ingest does.
            log.hold(connection, alone=True)
            tables = (datasets, edges)
            merge_rows(connection, {each: [row for table, row in found if table is each] for each in tables})
            done = update(shapes).where(shapes.c.shape_key == bindparam("key")).values(awaits_parsing=False)
            connection.execute(done, [{"key": key} for key in sorted(row.shape_key for row, _, _ in parses)])
            saved = [{"key": shape.query_key, "parsed": to_json(parsed)} for _, shape, parsed in parses]
            connection.execute(update(queries).where(queries.c.query_key == bindparam("key")), saved)
            # A sweep may have looked at these jobs while their SQL was waiting.
            mark_jobs(connection, {(row.job_id, row.last_seen) for row, _, _ in parses})


def _parse_waiting(connection: Connection, budget: Budget) -> Iterator[tuple[Any, Shape, Parsed]]:
    for row in connection.execute(select(shapes).where(shapes.c.awaits_parsing).limit(BATCH)).all():
        shape = msgspec.json.decode(row.body, type=Shape)
        if (parsed := _parse(connection, shape, budget)) is not WAITING:
            yield row, shape, parsed or Parsed()


def _parse(connection: Connection, shape: Shape, budget: Budget) -> Parsed | None:
    row = connection.execute(_QUERY, {"key": shape.query_key}).first() if shape.query_key else None
    if row is None:
        return None
    if row.parsed:
        return msgspec.json.decode(row.parsed, type=Parsed)
    # Only a query that will be parsed later may be put off.
    if budget.seconds <= 0 and shape.query_names_inputs:
        return WAITING
    home, started = _home(shape), time.monotonic()
    parsed = parse_sql(row.text, row.dialect or (scheme_of(home.namespace) if home else ""))
    budget.seconds -= time.monotonic() - started
    return parsed


def _home(shape: Shape) -> Name | None:
    return next((use.dataset for use in (*shape.outputs, *shape.inputs)), None)
