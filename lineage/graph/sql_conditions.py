"""Rewrites a statement's conditions so that more of them compare a column with a constant."""

from collections.abc import Callable, Iterator
from typing import Any

from lineage.graph.sql_inputs import tables_in

COMPARISONS = ("eq", "gt", "gte", "lt", "lte")

IsDate = Callable[[Any], object]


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


def simplify(statement: Any, is_date: IsDate) -> None:
    """In place. `is_date` tells whether an expression is a constant date."""
    from sqlglot import exp

    for scalar in list(statement.find_all(exp.Subquery)):
        if not _is_source(scalar) and (value := _parameter_in(scalar.this)) and is_date(value):
            scalar.replace(value.copy())
    for query in list(statement.find_all(exp.Select, exp.Delete)):
        known = dict(_constants(query, is_date))
        for condition in conditions_of(query):
            _substitute(condition, known)
        for condition in conditions_of(query):
            _isolate(condition, is_date)


def _constants(query: Any, is_date: IsDate) -> Iterator[tuple[tuple[str, str], Any]]:
    """The columns that have one date in all of the query's rows, by table and name."""
    # A subquery sees the tables around it, but only by their names, and unless it has taken those.
    if (outer := query.parent_select) and not _is_source(query):
        taken = {"", *(source.alias_or_name.lower() for source in _sources(query))}
        yield from ((key, date) for key, date in _constants(outer, is_date) if key[0] not in taken)
    for source in _sources(query):
        for value in _parameters(source):
            if is_date(value):
                for table in ("", source.alias_or_name.lower()):
                    yield (table, value.alias.lower()), value.unalias()
    for condition in conditions_of(query):
        sides = (condition.this, condition.expression) if condition.key == "eq" else ()
        for column, value in (sides, sides[::-1]) if sides else ():
            if column.key == "column" and is_date(value):
                yield _key(column), value


def _is_source(query: Any) -> bool:
    from sqlglot import exp

    holder = query.parent
    while isinstance(holder, exp.Subquery | exp.SetOperation):
        holder = holder.parent
    return isinstance(holder, exp.CTE | exp.From | exp.Join)


def _sources(query: Any) -> list[Any]:
    return [part.this for part in (query.args.get("from_"), *(query.args.get("joins") or ())) if part]


def _parameters(source: Any) -> list[Any]:
    """The columns of a CTE or subquery that reads no table, as in `with p as (select ... as run_date)`."""
    from sqlglot import exp

    name = source.name.lower() if source.key == "table" and not source.db else None
    named = [cte.this for cte in source.root().find_all(exp.CTE) if cte.alias.lower() == name] if name else []
    query = named[0] if len(named) == 1 else source.unnest()
    return query.expressions if query.key == "select" and not tables_in(query) else []


def _parameter_in(query: Any) -> Any:
    """The value of `(select run_date from p)`."""
    names = [column.name.lower() for column in query.expressions if column.key == "column"]
    values = (value for source in _sources(query) for value in _parameters(source))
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


def _isolate(condition: Any, is_date: IsDate) -> None:
    """Splits a date that is between two columns, and turns `a - b < 3` into `a < b + 3`."""
    from sqlglot import exp

    subject = condition.this.unnest() if condition.key in ("between", *COMPARISONS) else None
    if subject is None:
        return
    is_in_days = subject.key == "sub" or (
        subject.key == "datediff" and subject.text("unit").lower() in ("", "day")
    )
    is_age = is_in_days and (is_date(subject.this) or is_date(subject.expression)) and not is_date(subject)
    if condition.key == "between" and (is_age or is_date(subject)):
        low = exp.GTE(this=subject.copy(), expression=condition.args["low"])
        high = exp.LTE(this=subject.copy(), expression=condition.args["high"])
        condition.replace(exp.And(this=low, expression=high))
        _isolate(low, is_date)
        _isolate(high, is_date)
    elif is_age:
        condition.set("expression", exp.Add(this=subject.expression, expression=condition.expression))
        condition.set("this", subject.this)


def _key(column: Any) -> tuple[str, str]:
    return column.table.lower(), column.name.lower()
