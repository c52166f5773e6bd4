"""The tables that a job's SQL reads. Each distinct query is parsed once, never while a sender waits."""

import msgspec
from sqlalchemy import Connection, bindparam, select, update

from lineage import log
from lineage.facts import Role, Shape
from lineage.intake.derived import edge_rows
from lineage.names import Name
from lineage.platforms import scheme_of
from lineage.sql_text import Parsed, parse_sql
from sql.bodies import to_json
from sql.schema import datasets, edges, queries, shapes
from sql.store import Store
from sql.upserts import merge_rows

BATCH = 200

_QUERY = select(queries).where(queries.c.query_key == bindparam("key"))


def parsed_query(connection: Connection, shape: Shape) -> Parsed | None:
    row = connection.execute(_QUERY, {"key": shape.query_key}).first() if shape.query_key else None
    if row is None:
        return None
    if row.parsed:
        return msgspec.json.decode(row.parsed, type=Parsed)
    home = _home(shape)
    return parse_sql(row.text, row.dialect or (scheme_of(home.namespace) if home else ""))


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


def link_parsed_inputs(store: Store) -> None:
    """Indexes the edges that only compiled SQL shows, so that they can be followed downstream too."""
    while True:
        with store.read() as connection:
            rows = connection.execute(select(shapes).where(shapes.c.awaits_parsing).limit(BATCH)).all()
            decoded = [msgspec.json.decode(row.body, type=Shape) for row in rows]
            parses = [parsed_query(connection, shape) or Parsed() for shape in decoded]
        if not rows:
            return
        found = [
            (table, edge)
            for row, shape, parsed in zip(rows, decoded, parses, strict=True)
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
            connection.execute(done, [{"key": key} for key in sorted(row.shape_key for row in rows)])
            saved = [{"key": s.query_key, "parsed": to_json(p)} for s, p in zip(decoded, parses, strict=True)]
            connection.execute(update(queries).where(queries.c.query_key == bindparam("key")), saved)


def _home(shape: Shape) -> Name | None:
    return next((use.dataset for use in (*shape.outputs, *shape.inputs)), None)
