"""Runs a whole query from the config or a contract."""

from dataclasses import replace

from lineage.graph.sql_inputs import parse_query
from monitors.checks.periods import period_at
from monitors.checks.target import Target
from monitors.checks.templates import TABLE
from monitors.warehouses.engine import Rows, WarehouseError


def run_query(target: Target, sql: str, warehouse: str | None = None, column: str | None = None) -> Rows:
    if warehouse and warehouse != target.warehouse:
        target = replace(target, warehouse=warehouse, table=replace(target.table, columns=[]))
    return _run(target, target.filled(sql.strip().removesuffix(";"), column))


def run_on_own_rows(target: Target, sql: str, column: str | None = None) -> Rows:
    """Wherever the query names the check's table, it reads only the rows that the check is limited to."""
    if not (target.where or target.partition or target.stands_for or target.is_period_imposed):
        return run_query(target, sql, None, column)
    # Beside `{object}`, the published table's own name is what the staging table is compared with.
    is_compared = bool(target.stands_for and TABLE.search(sql))
    sql = target.filled(sql.strip().removesuffix(";"), column)
    rows = target if target.is_period_imposed else target.over(None, target.where)
    return _run(target, _redirected(sql, target, rows.query("*"), only_as_filled=is_compared))


def _run(target: Target, sql: str) -> Rows:
    """With the check's period bound to it. That is yesterday if it has none."""
    period = target.period or period_at("yesterday", target.at, target.zone, None)
    return target.session.rows(sql, period.parameters if period else None)


def _redirected(sql: str, target: Target, rows: str, *, only_as_filled: bool) -> str:
    """A query that reads `rows` wherever it names the check's table, or the one that it stands for."""
    import sqlglot
    from sqlglot import exp

    try:
        tree = parse_query(sql, target.session.engine.dialect)
    except sqlglot.errors.SqlglotError:
        raise WarehouseError(
            "the query cannot be parsed, so it cannot be limited to a partition or a staging table"
        ) from None
    own = {each.alias.lower() for each in tree.find_all(exp.CTE)}

    def is_ours(parts: list[exp.Expr]) -> bool:
        if not parts or any("start" not in each.meta for each in parts):
            return False
        if only_as_filled:
            return sql[parts[0].meta["start"] : parts[-1].meta["end"] + 1] == target.table.sql
        names = [each.name for each in parts]
        return ".".join(names).lower() not in own and target.is_named(names)

    edits = []
    for table in tree.find_all(exp.Table):
        if is_ours(list(table.parts)):
            first, last = table.parts[0].meta, table.parts[-1].meta
            alias = "" if table.alias else f" AS {sql[last['start'] : last['end'] + 1]}"
            edits.append((first["start"], last["end"] + 1, f"({rows}){alias}"))
    for column in tree.find_all(exp.Column):
        # An alias has no schema, so `marts.orders.id` becomes `orders.id`.
        if column.parts[2:] and is_ours(list(column.parts[:-1])):
            edits.append((column.parts[0].meta["start"], column.parts[-2].meta["start"], ""))
    for start, end, text in sorted(edits, reverse=True):
        sql = f"{sql[:start]}{text}{sql[end:]}"
    return sql
