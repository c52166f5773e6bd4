"""Rewrites a statement's conditions so that more of them compare a column with a constant."""

import re
from collections.abc import Iterator
from typing import Any

from lineage.graph.sql_dates import moment_of
from lineage.graph.sql_inputs import dotted, tables_in

MIRRORED = {"eq": "eq", "gt": "lt", "gte": "lte", "lt": "gt", "lte": "gte"}
# Its type would not tell, since a column of whole days is often a timestamp too.
TIMESTAMP_NAME = re.compile(r"(?:_at|(?:^|_)ts|time|timestamp)(?:_utc)?$")


def conditions_of(query: Any) -> list[Any]:
    """Those that its rows all meet."""
    where = query.args.get("where")
    conditions = [where and where.this, *(join.args.get("on") for join in query.args.get("joins") or ())]
    return [part for condition in conditions if condition for part in parts_of(condition, "and")]


def parts_of(condition: Any, connector: str) -> list[Any]:
    condition = condition.unnest()
    if condition.key != connector:
        return [condition]
    return [part for side in condition.flatten() for part in parts_of(side, connector)]


def ctes_in(statement: Any) -> dict[str, Any]:
    """Their queries, by name. None for a name that is used twice."""
    from sqlglot import exp

    ctes: dict[str, Any] = {}
    for cte in statement.find_all(exp.CTE):
        ctes[cte.alias.lower()] = None if cte.alias.lower() in ctes else cte.this
    return ctes


def simplify(statement: Any) -> None:
    """In place."""
    from sqlglot import exp

    ctes = ctes_in(statement)
    for scalar in list(statement.find_all(exp.Subquery)):
        if not _is_source(scalar) and (value := _parameter_in(scalar.this, ctes)) and moment_of(value):
            scalar.replace(value.copy())
    for query in list(statement.find_all(exp.Select, exp.Delete)):
        known = dict(_constants(query, ctes))
        for condition in conditions_of(query):
            _substitute(condition, known)
        for condition in conditions_of(query):
            _isolate(condition)
        _include_starts(conditions_of(query))


def _constants(query: Any, ctes: dict[str, Any]) -> Iterator[tuple[tuple[str, str], Any]]:
    """The columns that have one date in all of the query's rows, by table and name."""
    # A subquery sees the tables around it, but only by their names, and unless it has taken those.
    if (outer := query.parent_select) and not _is_source(query):
        taken = {"", *(source.alias_or_name.lower() for source in _sources(query))}
        yield from ((key, date) for key, date in _constants(outer, ctes) if key[0] not in taken)
    for source in _sources(query):
        for value in _parameters(source, ctes):
            if moment_of(value):
                for table in ("", source.alias_or_name.lower()):
                    yield (table, value.alias.lower()), value.unalias()
    for condition in conditions_of(query):
        sides = (condition.this, condition.expression) if condition.key == "eq" else ()
        for column, value in (sides, sides[::-1]) if sides else ():
            if column.key == "column" and moment_of(value):
                yield _key(column), value


def _is_source(query: Any) -> bool:
    from sqlglot import exp

    holder = query.parent
    while isinstance(holder, exp.Subquery | exp.SetOperation):
        holder = holder.parent
    return isinstance(holder, exp.CTE | exp.From | exp.Join)


def _sources(query: Any) -> list[Any]:
    return [part.this for part in (query.args.get("from_"), *(query.args.get("joins") or ())) if part]


def _parameters(source: Any, ctes: dict[str, Any]) -> list[Any]:
    """The columns of a CTE or subquery that reads no table, as in `with p as (select ... as run_date)`."""
    query = (source.key == "table" and ctes.get(dotted(source).lower())) or source.unnest()
    return query.expressions if query.key == "select" and not tables_in(query) else []


def _parameter_in(query: Any, ctes: dict[str, Any]) -> Any:
    """The value of `(select run_date from p)`."""
    names = [column.name.lower() for column in query.expressions if column.key == "column"]
    values = (value for source in _sources(query) for value in _parameters(source, ctes))
    is_plain = len(query.expressions) == len(_sources(query)) == 1
    return next((value.unalias() for value in values if is_plain and value.alias.lower() in names), None)


def _substitute(condition: Any, known: dict[tuple[str, str], Any]) -> None:
    """Only where that leaves one column: `y.day = t.day - 1` becomes a bound on `y.day`."""
    from sqlglot import exp

    columns = [] if condition.find(exp.Select) else list(condition.find_all(exp.Column))
    if len({_key(column) for column in columns} - known.keys()) == 1:
        for column in columns:
            if _key(column) in known:
                column.replace(known[_key(column)].copy())


def _isolate(condition: Any) -> None:
    """Splits a date that is between two columns, and turns `a - b < 3` into `a < b + 3`."""
    from sqlglot import exp

    subject = condition.this.unnest() if condition.key in ("between", *MIRRORED) else None
    if subject is None:
        return
    is_in_days = subject.key == "sub" or (
        subject.key == "datediff" and subject.text("unit").lower() in ("", "day")
    )
    is_age = (
        is_in_days and (moment_of(subject.this) or moment_of(subject.expression)) and not moment_of(subject)
    )
    if condition.key == "between" and (is_age or moment_of(subject)):
        low = exp.GTE(this=subject.copy(), expression=condition.args["low"])
        high = exp.LTE(this=subject.copy(), expression=condition.args["high"])
        condition.replace(exp.And(this=low, expression=high))
        _isolate(low)
        _isolate(high)
    elif is_age:
        condition.set("expression", exp.Add(this=subject.expression, expression=condition.expression))
        condition.set("this", subject.this)


def _include_starts(conditions: list[Any]) -> None:
    """A timestamp in `(a, b]` is in `[a, b)` but for one instant: after a date comes the rest of that day."""
    from sqlglot import exp

    bounds = []
    for condition in (condition for condition in conditions if condition.key in MIRRORED):
        column, value, kind = condition.this, condition.expression, condition.key
        if value.key == "column":
            column, value, kind = value, column, MIRRORED[kind]
        if column.key == "column" and TIMESTAMP_NAME.search(_key(column)[1]) and moment_of(value):
            bounds.append((condition, column, value, kind))
    after = {_key(column) for _, column, _, kind in bounds if kind == "gt"}
    for condition, column, value, kind in bounds:
        if kind in ("gt", "lte") and _key(column) in after:
            condition.replace((exp.GTE if kind == "gt" else exp.LT)(this=column, expression=value))


def _key(column: Any) -> tuple[str, str]:
    return column.table.lower(), column.name.lower()
