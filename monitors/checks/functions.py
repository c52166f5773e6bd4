"""Finds the calls in SQL, and the queries in a function's body, by tokens: sqlglot parses no PL/pgSQL."""

import re

from monitors.warehouses.engine import Parts

_NAME = r'(?:\w+|"[^"]*")'
_INTO_VARIABLES = re.compile(rf"(?i)\bINTO\s+(?:STRICT\s+)?{_NAME}(?:\s*[,.]\s*{_NAME})*")
# Built in, or from a common extension. They are given a query or a table as text.
_RUNS_TEXT = re.compile(r"(?i)query|query_table|(query|table)_to_xml|dblink|crosstab\d?|identifier")


def calls_in(sql: str, dialect: str) -> list[Parts]:
    """Each name that a bracket follows, so also words such as IN, which no function is named."""
    words, calls = [word for word, _ in _tokens(sql, dialect)[1]], []
    for end in range(1, len(words)):
        if words[end] == "(" and re.match(r'[\w"`]', words[end - 1]):
            start = end - 1
            while start > 1 and words[start - 1] == ".":
                start -= 2
            before, name = words[start - 1].upper(), words[start].upper()
            if before not in ("AS", "WITH") and (before, name) != ("RETURN", "QUERY"):
                calls.append(tuple(re.sub(r'["`]', "", "".join(words[start:end])).split(".")))
    return list(dict.fromkeys(calls))


def runs_text(call: Parts) -> bool:
    return bool(_RUNS_TEXT.fullmatch(call[-1]))


def is_well_known(call: Parts, dialect: str) -> bool:
    """Whether it is a word of SQL, or named like a built-in function."""
    import sqlglot

    grammar, name = sqlglot.Dialect.get_or_raise(dialect), call[-1].upper()
    known = (
        grammar.parser_class.FUNCTIONS,
        grammar.parser_class.FUNCTION_PARSERS,
        grammar.parser_class.NO_PAREN_FUNCTION_PARSERS,
        grammar.tokenizer_class.KEYWORDS,
    )
    return len(call) == 1 and (" " in name or any(name in names for names in known))


def queries_in(body: str, dialect: str) -> list[str | None]:
    """None stands for a statement that reads what we cannot see, such as EXECUTE."""
    body, tokens = _tokens(body, dialect)
    words = [word.upper() for word, _ in tokens]
    queries: list[str | None] = []
    depth, level = 0, 0
    start: int | None = None
    for index, (word, position) in enumerate(tokens[:-1]):
        word, after = word.upper(), words[index + 1]
        depth += (word == "(") - (word == ")")
        if start is not None and (word in (";", "LOOP") or depth < level):
            query = _INTO_VARIABLES.sub("", body[start:position])
            queries.append(f"SELECT * {query}" if query[:4].upper() == "FROM" else query)
            start = None
        elif word == "EXECUTE" or (word in ("CALL", "TABLE") and re.match(r'[\w"]', after)):
            queries.append(None)
        elif start is None:
            # PL/pgSQL leaves out the SELECT in `RETURN count(*) FROM orders`.
            is_bare = word == "FROM" and not depth and words[index - 1] != "DISTINCT"
            if is_bare or word == "SELECT" or (word == "WITH" and after != "TIME"):
                start, level = position, depth
    return queries


def _tokens(sql: str, dialect: str) -> tuple[str, list[tuple[str, int]]]:
    """The SQL as it was read, and each word of it with its position."""
    import sqlglot

    # sqlglot takes the whole of a statement that starts with a word such as DECLARE for one token.
    sql = re.sub(r"(?i)^|;|\bBEGIN\b", r"\g<0> 0 ", f"{sql}\n;")
    return sql, [(sql[token.start : token.end + 1], token.start) for token in sqlglot.tokenize(sql, dialect)]
