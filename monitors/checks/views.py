"""Finds the tables that a query reads, also through views."""

from collections.abc import Sequence
from contextlib import suppress

from lineage.graph.sql_inputs import parse_query
from monitors.warehouses.engine import Parts, WarehouseError
from monitors.warehouses.session import Session, Table


def tables_in(sql: str, dialect: str) -> list[Parts] | None:
    """The tables and views that a query or a view's definition names. None if it cannot be parsed."""
    import sqlglot
    from sqlglot import exp

    try:
        tree = parse_query(sql, dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    if isinstance(tree, exp.Create):
        tree = tree.expression
    if tree is None or isinstance(tree, exp.Command):
        return None
    # Within `WITH orders AS (SELECT * FROM orders)`, the name is still the table's.
    ctes = {cte.alias.lower(): cte for cte in tree.find_all(exp.CTE)}
    names = []
    for table in tree.find_all(exp.Table):
        cte = None if table.db else ctes.get(table.name.lower())
        is_own = cte is not None and any(node is table for node in cte.find_all(exp.Table))
        is_cte = cte is not None and (not is_own or bool(cte.parent and cte.parent.args.get("recursive")))
        if table.name and not is_cte:
            names.append(tuple(part.name for part in table.parts))
    return list(dict.fromkeys(names))


def table_named(session: Session, name: Sequence[str]) -> Table | None:
    with suppress(WarehouseError):
        return session.table(".".join(f'"{part}"' for part in name))
    return None


def is_view_of(session: Session, view: Table, table: Table, within: Sequence[str] = ()) -> bool | None:
    """At any depth. None if the warehouse does not show our user enough to tell."""
    try:
        definition = None if view.sql in within else session.view_definition(view)
    except WarehouseError:
        return None
    if definition is None:
        return False
    if not definition or (names := tables_in(definition, session.engine.dialect)) is None:
        return None
    home, is_sure = session.full_name(view.name)[:-1], True
    for name in names:
        # Engines differ in whether a short name is in the view's schema or the connection's.
        spellings = dict.fromkeys([(*home[: max(0, len(home) + 1 - len(name))], *name), name])
        sources = {found.sql: found for spelling in spellings if (found := table_named(session, spelling))}
        if table.sql in sources:
            return True
        deeper = [is_view_of(session, source, table, (*within, view.sql)) for source in sources.values()]
        if any(deeper):
            return True
        is_sure = is_sure and bool(sources) and None not in deeper
    return False if is_sure else None
