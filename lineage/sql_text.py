"""Which tables a piece of SQL reads, and which it replaces whole.

sqlglot is imported late: it is slow to load, and most commands parse nothing.
"""

import logging
import sys
from functools import lru_cache
from types import FrameType
from typing import TYPE_CHECKING, Any

import msgspec

from lineage.text import first_line, shorten

if TYPE_CHECKING:
    from sqlglot import exp

DIALECTS = {"sqlserver": "tsql", "awsathena": "athena", "unitycatalog": "databricks", "fabric": "tsql"}

# A step is one call inside the parser, and a million take about a second. Ordinary SQL needs under 10 for
# each character. Steps are counted in place of seconds, so that a busy machine gives the same answer.
LEAST_STEPS, STEPS_PER_CHARACTER, MOST_STEPS = 400_000, 40, 5_000_000

# sqlglot warns about each statement that it leaves unparsed, quoting the SQL.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class Parsed(msgspec.Struct, omit_defaults=True):
    """Tables as dotted names, with as many parts as the SQL gave."""

    reads: list[str] = []
    replaces: list[str] = []
    error: str | None = None


class _OutOfSteps(BaseException):
    """Not an `Exception`, which the parser might catch in order to backtrack."""


def _parse_statements(text: str, dialect: str | None) -> "list[exp.Expr]":
    """Raises `SqlglotError`, also past the time limit: some joins and nestings take exponential time."""
    import sqlglot

    grammar = sqlglot.Dialect.get_or_raise(dialect)
    steps = min(LEAST_STEPS + STEPS_PER_CHARACTER * len(text), MOST_STEPS)

    def count(frame: FrameType, event: str, argument: Any) -> None:
        nonlocal steps
        steps -= 1
        # Raised in a finalizer that happens to run, it would be ignored.
        if steps < 0 and frame.f_globals.get("__name__", "").startswith("sqlglot"):
            raise _OutOfSteps

    tracer = sys.gettrace()
    sys.settrace(count)
    try:
        return [statement for statement in grammar.parse(text) if statement and statement.key != "semicolon"]
    except _OutOfSteps:
        raise sqlglot.errors.ParseError("it takes too long to parse") from None
    finally:
        sys.settrace(tracer)


def parse_query(text: str, dialect: str) -> "exp.Expr":
    """One statement or expression, within the same time limit."""
    import sqlglot

    statements = _parse_statements(text, dialect)
    if len(statements) != 1:
        raise sqlglot.errors.ParseError("it is not one statement")
    return statements[0]


@lru_cache(maxsize=512)
def parse_sql(text: str, dialect: str) -> Parsed:
    import sqlglot

    dialect = DIALECTS.get(dialect, dialect)
    try:
        statements = _parse_statements(text, dialect if sqlglot.Dialect.get(dialect) else None)
    except (sqlglot.errors.SqlglotError, RecursionError, ValueError, TypeError, IndexError) as error:
        return Parsed(error=shorten(first_line(str(error)), 200))
    reads = {_dotted(table) for statement in statements for table in _tables(statement)}
    replaces = {_dotted(table) for statement in statements for table in _replaced(statement)}
    return Parsed(sorted(reads), sorted(replaces))


def _tables(statement: Any) -> "list[exp.Table]":
    """Without table functions."""
    from sqlglot import exp

    return [each for each in statement.find_all(exp.Table) if isinstance(each.this, exp.Identifier | exp.Dot)]


def _replaced(statement: Any) -> "list[exp.Table]":
    from sqlglot import exp

    match statement:
        case exp.TruncateTable():
            return _tables(statement)
        case exp.Delete():
            is_whole = not statement.args.get("where")
        case exp.Create():
            is_whole = not statement.args.get("exists")
        case exp.Insert():
            is_whole = bool(statement.args.get("overwrite")) and not statement.find(exp.Partition)
        case _:
            return []
    target = is_whole and statement.this and statement.this.find(exp.Table)
    return [target] if target else []


def _dotted(table: "exp.Table") -> str:
    return ".".join(part.name for part in table.parts)
