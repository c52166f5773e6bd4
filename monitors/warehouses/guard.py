"""Refuses SQL that is not one query. It stops mistakes; only the user's grants stop an attacker."""

from monitors.warehouses.engine import WarehouseError

OPENINGS = {"SELECT", "WITH", "FROM", "VALUES", "("}
# What may follow a WITH clause instead of a query.
WRITES = {"INSERT", "UPDATE", "DELETE", "MERGE", "PROCEDURE"}


def require_query(sql: str, dialect: str) -> None:
    """By words and not by parsing, so that syntax which sqlglot lacks still runs."""
    import sqlglot

    # Taken from the source, where strings and quoted names keep their quotes.
    words = [sql[each.start : each.end + 1].upper() for each in sqlglot.tokenize(sql, dialect)]
    separators = {";", "->>"} if dialect == "snowflake" else {";"}
    refused = [] if words and words[0] in OPENINGS else words[:1] or ["nothing"]
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        is_write = word in WRITES and before == ")" and after not in ("(", ",")
        if is_write or word in separators or (word == "INTO" and before != "."):
            refused.append(word)
    if refused:
        raise WarehouseError(f"checks are read-only and run one query each, but this has {refused[0][:40]}")
