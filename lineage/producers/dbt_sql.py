"""What dbt's compiled SQL gives away about how a model was run, which no facet says."""

import re
from datetime import datetime

from lineage.producers.event import timestamp_or_none

# `--empty` wraps each input so. Contracts and unit tests use the same filter, but on a whole query.
_EMPTY_INPUT = re.compile(r"\(select \* from [^()\n]{1,500} where false limit 0\)")
_BOUND = r"[^'\n]{0,30}'(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\+00:00)'"
_BATCH_FILTER = re.compile(rf" >={_BOUND}[^'\n<]{{0,200}} <{_BOUND}")


def reads_nothing(sql: str) -> bool:
    return _EMPTY_INPUT.search(sql) is not None


def batch_window(sql: str) -> tuple[datetime, datetime] | None:
    """Only an input that has an `event_time` is filtered."""
    start, end = (
        map(timestamp_or_none, match.groups()) if (match := _BATCH_FILTER.search(sql)) else (None, None)
    )
    return (start, end) if start and end else None
