"""Names, values and placeholders as SQL. sqlglot is imported late because it is slow to load."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise


def quote_name(parts: Sequence[str], dialect: str) -> str:
    from sqlglot import exp

    return ".".join(exp.to_identifier(part, quoted=True).sql(dialect) for part in parts)


def quote_text(text: str, dialect: str) -> str:
    from sqlglot import exp

    return exp.Literal.string(text).sql(dialect)


def fragment(sql: str) -> str:
    """SQL from the config, fenced so that its operators and a trailing comment cannot reach ours."""
    return f"({sql.strip().removesuffix(';')}\n)"


def spelled_like(wanted: str, names: Iterable[str]) -> str | None:
    """The catalog's spelling of a name: the exact one, or else the only one that differs in case."""
    alike = [name for name in names if name.lower() == wanted.lower()]
    return wanted if wanted in alike else alike[0] if len(set(alike)) == 1 else None


def quote_value(value: object, dialect: str) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    return repr(value) if isinstance(value, int | float) else quote_text(str(value), dialect)


def with_placeholders(sql: str, dialect: str, placeholders: Mapping[str, str]) -> tuple[str, set[str]]:
    """Replaces each `:name` outside strings and comments, and says which names it found."""
    import sqlglot

    tokens = sqlglot.tokenize(sql, dialect)
    # Where the driver's marks start with %, it takes every other % for one too.
    doubled = "%%" if any(mark.startswith("%") for mark in placeholders.values()) else "%"
    pieces, used, position = [], set(), 0
    for colon, word in pairwise(tokens):
        name = sql[word.start : word.end + 1]
        if sql[colon.start : word.start] == ":" and name in placeholders:
            pieces += [sql[position : colon.start].replace("%", doubled), placeholders[name]]
            used.add(name)
            position = word.end + 1
    return ("".join(pieces) + sql[position:].replace("%", doubled), used) if used else (sql, used)
