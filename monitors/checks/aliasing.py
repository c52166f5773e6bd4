"""Aliases a table whose name hides one of its columns, as BigQuery reads `country` in `country` as the row.

No other table gets an alias, so that users' SQL can go on naming it.
"""

from lineage.graph.sql_inputs import parse_query
from monitors.warehouses.registry import table_parts
from monitors.warehouses.session import Session, Table

ALIAS = "hopwatch_row"


def needs_alias(session: Session, table: Table) -> bool:
    own_name = _own_name(table)
    return session.engine.table_hides_column and any(own_name == c.name.lower() for c in table.columns)


def source_sql(session: Session, table: Table) -> str:
    """The table, as it follows FROM."""
    return f"{table.sql} AS {ALIAS}" if needs_alias(session, table) else table.sql


def with_alias(session: Session, table: Table, sql: str) -> str:
    """A user's query or expression, which names the table by its alias if it needs one."""
    if not needs_alias(session, table):
        return sql
    import sqlglot
    from sqlglot import exp

    try:
        tree = parse_query(sql, session.engine.dialect)
    except sqlglot.errors.SqlglotError:
        return sql
    own_name, columns = _own_name(table), {column.name.lower() for column in table.columns}
    sources = [node for node in tree.find_all(exp.Table) if node.name.lower() == own_name and not node.alias]
    ends = {node.this.meta["end"] + 1 for node in sources if "end" in node.this.meta}
    edits = [(end, end, f" AS {ALIAS}") for end in ends]
    for column in tree.find_all(exp.Column):
        first, *rest = column.parts
        if rest and first.name.lower() == own_name and rest[0].name.lower() in columns and first.meta:
            edits.append((first.meta["start"], first.meta["end"] + 1, ALIAS))
    for start, end, text in sorted(edits, reverse=True):
        sql = f"{sql[:start]}{text}{sql[end:]}"
    return sql


def _own_name(table: Table) -> str:
    return table_parts(table.name)[-1].rpartition(".")[2].lower()
