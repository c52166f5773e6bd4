"""Masks the columns that only a staging table has, since nobody has had reason to classify them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from lineage.graph.sql_inputs import parse_query
from monitors.checks.monitor import Monitor
from monitors.checks.templates import HOLE, TABLE
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.registry import table_parts
from monitors.warehouses.session import Session, Sessions

_CHECKED = "hopwatch_checked"


def with_staging_masks(sessions: Sessions, scoped: Mapping[Monitor, Monitor]) -> dict[Monitor, Monitor]:
    """A column that a check reads stays open, or its failure could not be understood."""
    extra: set[str] = set()
    places = {(monitor.warehouse, monitor.table, monitor.stands_for) for monitor in scoped.values()}
    for warehouse, staging, published in places:
        if published:
            staged = _columns_of(sessions[warehouse], staging)
            # Before its first load there is no published table.
            with suppress(WarehouseError):
                staged -= _columns_of(sessions[warehouse], published)
            extra |= staged
    for monitor in scoped.values():
        if extra and monitor.stands_for:
            extra -= {name.lower() for name in _named_by(monitor, sessions[monitor.warehouse].engine.dialect)}
    return {key: replace(monitor, masked=monitor.masked | extra) for key, monitor in scoped.items()}


def _columns_of(session: Session, table: str) -> set[str]:
    return {column.name.lower() for column in session.table(table).columns}


def _named_by(monitor: Monitor, dialect: str) -> Iterator[str]:
    check = monitor.check
    yield from (*monitor.sample_columns, *(getattr(check, "columns", None) or ()))
    yield from filter(None, (monitor.time_column, getattr(check, "column", None), getattr(check, "by", None)))
    conditions = (getattr(check, key, None) for key in ("where", "invalid_when", "valid_when"))
    for sql in filter(None, (*conditions, *check.quoted_sql())):
        yield from _own_columns(sql, dialect, monitor.stands_for or monitor.table)


def _own_columns(sql: str, dialect: str, table: str) -> Iterator[str]:
    """Only those that are surely the table's: the text `'email'` is none, and nor is `customers.email`."""
    import sqlglot
    from sqlglot import exp

    try:
        tree = parse_query(HOLE.sub("hopwatch_hole", TABLE.sub(_CHECKED, sql)).rstrip("; \n"), dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return
    ours = [part.lower() for part in table_parts(table)]

    def is_ours(source: exp.Expr) -> bool:
        parts = [part.name.lower() for part in source.parts] if isinstance(source, exp.Table) else []
        return bool(parts) and parts in ([_CHECKED], ours[-len(parts) :])

    for column in tree.find_all(exp.Column):
        select = column.find_ancestor(exp.Select)
        clauses = select.find_all(exp.From, exp.Join) if select else ()
        sources = [clause.this for clause in clauses if clause.parent is select]
        if qualifier := column.table.lower():
            sources = [source for source in sources if source.alias_or_name.lower() == qualifier]
        if select is None or qualifier == _CHECKED or (sources and all(map(is_ours, sources))):
            yield column.name
