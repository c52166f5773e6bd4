"""Which tables a piece of SQL reads, and which it replaces whole.

sqlglot is imported late: it is slow to load, and most commands parse nothing.
"""

import logging
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from lineage.text import first_line, shorten

if TYPE_CHECKING:
    from sqlglot import exp

DIALECTS = {"sqlserver": "tsql", "awsathena": "athena", "unitycatalog": "databricks", "fabric": "tsql"}

# sqlglot warns about each statement that it leaves unparsed, quoting the SQL.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class Parsed(msgspec.Struct, omit_defaults=True):
    """Tables as dotted names, with as many parts as the SQL gave."""

    reads: list[str] = []
    replaces: list[str] = []
    error: str | None = None


@lru_cache(maxsize=512)
def parse_sql(text: str, dialect: str) -> Parsed:
    import sqlglot

    dialect = DIALECTS.get(dialect, dialect)
    try:
        statements = sqlglot.parse(text, dialect=dialect if sqlglot.Dialect.get(dialect) else None)
    except (sqlglot.errors.SqlglotError, RecursionError, ValueError, TypeError, IndexError) as error:
        return Parsed(error=shorten(first_line(str(error)), 200))
    reads = {_dotted(table) for each in statements if each for table in _tables(each)}
    replaces = {_dotted(table) for each in statements if each for table in _replaced(each)}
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
