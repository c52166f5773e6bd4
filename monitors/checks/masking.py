"""Keeps the values of classified columns out of rows and messages. Columns go by their lower-case names."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from lineage.graph.sql_inputs import parse_query
from monitors.checks.secret_columns import is_secret_column
from monitors.checks.templates import COLUMN, CONTAINER, PARAMETER, TABLE

MASK = "[masked]"
HIDDEN = f"What it measured is {MASK}, because a column has been classified since."

_QUOTED_OR_WORD = re.compile(rf"""{re.escape(MASK)}|"[^"]*"?|(?<!\w)'[^']*'?|`[^`]*`?|\w+(?:[-+@./]+\w+)*""")
# Drivers quote values in every style, and some in none, so only words that are known to be harmless stay.
_ERROR_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a access aggregate allowed ambiguous an and answer any are argument array as at bad be because
        bigint billed binder bool boolean by bytes can canceling cannot cast catalog character clause closed
        column connection conversion convert could data database date datetime decimal denied division does
        double due error exceeded execute exist expected expression failed field float float64 for format
        found from function group has identifier in incorrect input int int32 int64 integer invalid is json
        large limit literal lock long lost malformed match matching memory more must name near no not number
        numeric object of on one only operator or out overflow parse parser path permission precision query
        range recognized regular relation returned row s scalar server signature smallint source statement
        string subquery such syntax table text than the time timed timeout timestamp to too type types
        unexpected unknown unrecognized used value varchar varying warehouse was when with zero zone""",
    )
)


def mentions(text: str, names: Collection[str]) -> bool:
    lowered = text.lower()
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", lowered) for name in names)


def is_masked(column: str, masked: Collection[str]) -> bool:
    """A column such as `password` or `api_key` needs nobody to classify it."""
    return column.lower() in masked or is_secret_column(column)


def secret_names(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name.lower() for name in names if is_masked(name, ()))


def masked_row(row: Mapping[str, Any], masked: Collection[str]) -> dict[str, Any]:
    """NULL stays, since it is often the fault and says nothing about anyone."""
    return {
        name: MASK if cell is not None and is_masked(name, masked) else cell for name, cell in row.items()
    }


def masked_error(message: str, known: str) -> str:
    """A driver's error without what may be data. Words of `known`, such as the check's own SQL, stay."""
    names = set(re.findall(r"\w+", known.lower()))

    def kept(found: re.Match[str]) -> str:
        text = found[0].lower()
        is_name = all(part in names for part in text.strip("\"'`").split("."))
        return found[0] if text in _ERROR_WORDS or is_name else MASK

    hidden = _QUOTED_OR_WORD.sub(kept, message)
    return re.sub(rf"{re.escape(MASK)}(?:[^\w\[]*{re.escape(MASK)})+", MASK, hidden)


def returns_masked(
    sql: str, column: str | None, masked: Collection[str], dialect: str, tables: Collection[str]
) -> bool:
    """Whether a query or a measure may return masked values. To count or filter them does not.

    Whatever reads columns without naming them may read a masked one. `tables` are the names that the
    check's own rows go by.
    """
    import sqlglot
    from sqlglot import exp

    quoted = exp.to_identifier(column or "unnamed", quoted=True).sql(dialect)
    sql = CONTAINER.sub("hopwatch_container", sql)
    sql = COLUMN.sub(lambda _: quoted, PARAMETER.sub("0", TABLE.sub("hopwatch_checked", sql)))
    try:
        tree = parse_query(sql.strip().removesuffix(";"), dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return True
    if isinstance(tree, exp.Command):
        return True
    opaque = (exp.Count, exp.CountIf, exp.Predicate, exp.Where, exp.Having, exp.Group, exp.Order)
    relations = {node.name.lower() for node in tree.find_all(exp.Table, exp.TableAlias)} | set(tables)

    def outputs(node: exp.Expr) -> list[exp.Expr]:
        return list(node.walk(prune=lambda child: isinstance(child, opaque)))

    def reads_unnamed(node: exp.Expr) -> bool:
        if isinstance(node, exp.Column):
            # PostgreSQL takes `t.to_json` for `to_json(t)`.
            is_call = bool(node.table) and re.search(r"(^|_)to_jsonb?$|_agg$", node.name.lower()) is not None
            return is_call or node.name.lower() in relations
        if isinstance(node, exp.TableAlias):
            return bool(node.columns)
        if isinstance(node, exp.Anonymous):
            # A function that we do not know, given only a text, may run it as a query.
            return not node.find(exp.Column) and any(argument.is_string for argument in node.expressions)
        return isinstance(node, exp.Star | exp.Columns | exp.PositionalColumn)

    selected = tree.selects if isinstance(tree, exp.Select) else [tree]
    returned = [node for projection in selected for node in outputs(projection)]
    if selected and not any(isinstance(node, exp.Column) or reads_unnamed(node) for node in returned):
        return False
    # What is returned may be another name for a masked column, or a whole row, of a subquery.
    return not selected or any(
        reads_unnamed(node) or (isinstance(node, exp.Column) and mentions(node.sql(dialect), masked))
        for node in outputs(tree)
    )
