"""Finds the tables that a query reads, also through views and user-defined functions."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from lineage.graph.sql_inputs import parse_query
from monitors.checks.functions import calls_in, is_well_known, queries_in, runs_text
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
    home = session.full_name(view.name)[:-1]
    return _reads(session, definition, home, table, (*within, view.sql), is_function=False)


def call_reads(
    session: Session, call: Parts, table: Table, home: Sequence[str] = (), within: Sequence[str] = ()
) -> bool | None:
    """The same for a call, from a view or function in `home`. Each overload of its name counts."""
    is_usual, place = is_well_known(call, session.engine.dialect), session.full_name(table.name)
    functions = session.functions(table)
    if functions is None:
        return False if is_usual and not runs_text(call) else None
    named = [function for function in functions if function.name.lower() == call[-1].lower()]
    if session.engine.spans_databases and call[2:] and call[0].lower() != place[0].lower():
        # Only the table's own database is listed.
        return None
    if call[1:]:
        # DuckDB may also put a database or the first argument before the name.
        named = [function for function in named if function.schema.lower() == call[-2].lower()] or named
    elif is_usual:
        # `count` means the built-in function, though some far schema may have its own.
        near = {"", *home, *place[:-1], *session.engine.full_name([""])[:-1]}
        named = [function for function in named if function.schema in near]
    if not named:
        return None if runs_text(call) else False
    return _any(
        _reads(session, body, (*place[:-2], schema), table, (*within, body), is_function=True)
        for schema, _, body in named
        if body not in within
    )


def _reads(
    session: Session, sql: str, home: Sequence[str], table: Table, within: Sequence[str], *, is_function: bool
) -> bool | None:
    import sqlglot

    dialect = session.engine.dialect
    try:
        calls, queries = calls_in(sql, dialect), queries_in(sql, dialect) if is_function else [sql]
    except sqlglot.errors.SqlglotError:
        return None
    answers: list[bool | None] = [] if sql else [None]
    for query in queries:
        names = tables_in(query, dialect) if query else None
        answers += [None] if names is None else [_shows(session, name, home, table, within) for name in names]
    return _any([*answers, *(call_reads(session, call, table, home, within) for call in calls)])


def _shows(
    session: Session, name: Parts, home: Sequence[str], table: Table, within: Sequence[str]
) -> bool | None:
    # Engines differ in whether a short name is in the view's schema or the connection's.
    spellings = dict.fromkeys([(*home[: max(0, len(home) + 1 - len(name))], *name), name])
    sources = {found.sql: found for spelling in spellings if (found := table_named(session, spelling))}
    if table.sql in sources:
        return True
    return (
        _any(is_view_of(session, source, table, within) for source in sources.values()) if sources else None
    )


def _any(answers: Iterable[bool | None]) -> bool | None:
    """As SQL's OR, where None is unknown."""
    found = set(answers)
    return True if True in found else None if None in found else False
