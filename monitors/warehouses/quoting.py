"""Names and text as SQL. sqlglot is imported late because it is slow to load."""

from collections.abc import Iterable, Sequence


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
