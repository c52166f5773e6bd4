"""What dbt's compiled SQL gives away about how a model was run, which no facet says."""

import re
from datetime import datetime

from lineage.producers.event import timestamp_or_none

# `--empty` wraps each input so. Contracts and unit tests use the same filter, but on a whole query.
_EMPTY_INPUT = re.compile(r"\(select \* from [^()\n]{1,500} where false limit 0\)")
_BOUND = r"[^'\n]{0,30}'(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\+00:00)'"
_BATCH_FILTER = re.compile(rf" >={_BOUND}[^'\n<]{{0,200}} <{_BOUND}")
# In the comment that dbt adds to each query, unless the project has replaced it.
_TARGET = re.compile(r'"app": "dbt",[^{}]{0,500}"target_name": "([^"\\]{1,200})"')
_CREATE = re.compile(r"^[ \t]*create\s", re.IGNORECASE | re.MULTILINE)


def target_of_build(sql: str) -> str | None:
    """Only of the statement that creates something, since each of a node's many has the same comment."""
    return match[1] if (match := _TARGET.search(sql)) and _CREATE.search(sql) else None


def reads_nothing(sql: str) -> bool:
    return _EMPTY_INPUT.search(sql) is not None


def batch_window(sql: str) -> tuple[datetime, datetime] | None:
    """Only an input that has an `event_time` is filtered."""
    start, end = (
        map(timestamp_or_none, match.groups()) if (match := _BATCH_FILTER.search(sql)) else (None, None)
    )
    return (start, end) if start and end else None
