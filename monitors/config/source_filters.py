"""Which conditions from a manifest may run. Whoever can send events can send a manifest."""

import re
from itertools import pairwise

from lineage.graph.sql_inputs import parse_query
from lineage.redaction import HIDDEN

LONGEST = 2000
# The words that a bracket may follow: operators, types, and functions that only compute a value.
_BEFORE_BRACKET = frozenset(
    re.findall(
        r"\w+",
        """and or not in between when then else case from interval decimal numeric varchar char
        cast try_cast safe_cast coalesce ifnull nvl nullif greatest least lower upper trim concat
        now today yesterday getdate sysdate curdate current_date current_timestamp current_datetime
        utc_timestamp date datetime timestamp extract year month day date_part date_trunc timestamp_trunc
        datetime_trunc dateadd date_add date_sub datediff date_diff timestampadd timestamp_add timestamp_sub
        timestampdiff timestamp_diff datetime_add datetime_sub add_months to_date to_timestamp to_char todate
        todatetime toyyyymm toyyyymmdd format_date parse_date date_format strftime from_unixtime
        unix_timestamp convert_timezone length left right substr substring split_part starts_with ends_with
        startswith endswith""",
    )
)
# Engines and sqlglot may disagree on where a text with these ends, and braces are our own holes.
_AMBIGUOUS = re.compile(r"[\\${};]|'''|\"\"\"")
_SIGNS = re.compile(r"[-+*/%(),=<>]|[<>!]=|<>|::|\|\||->>?|!?~\*?|!")


def is_plain_condition(sql: str, dialect: str) -> bool:
    """True if it can read nothing but the columns of the row that it is asked about."""
    import sqlglot
    from sqlglot import exp

    # A value that was taken for a secret is no longer the one that dbt compares with.
    if len(sql) > LONGEST or HIDDEN in sql or _AMBIGUOUS.search(sql):
        return False
    try:
        tokens, tree = sqlglot.tokenize(sql, dialect), parse_query(sql, dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return False
    if not isinstance(tree, exp.Condition) or tree.find(exp.Query, exp.Table, exp.Placeholder):
        return False
    # SQLite and ClickHouse take a name after IN for a table.
    lists = [node.expressions for node in tree.find_all(exp.In)]
    if not all(lists) or any(value.find(exp.Column) for values in lists for value in values):
        return False
    # By the words too, since the parser drops arguments that it does not expect.
    words = [sql[token.start : token.end + 1].lower() for token in tokens]
    return not any(token.comments for token in tokens) and all(
        _may_follow(before, word) for before, word in pairwise(["(", *words])
    )


def _may_follow(before: str, word: str) -> bool:
    if word == "(":
        return before in _BEFORE_BRACKET or bool(_SIGNS.fullmatch(before))
    if word in ("select", "table") or before == "in" or (before, word) == ("(", "from"):
        return False
    return bool(_SIGNS.fullmatch(word) or re.fullmatch(r"\w+|\d*\.\d+|(['\"`]).*\1", word, re.S))
