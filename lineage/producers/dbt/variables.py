"""Finds the days that an invocation loads among its --vars, which may be JSON or YAML."""

import re
from datetime import datetime

from lineage.facts import DataInterval
from lineage.producers.event import timestamp_or_none
from lineage.timestamps import DAY

# A time of day is more likely when a run began than what it loads.
_DATED = re.compile(r"""\b(\w+)["']?\s*:\s*["']?(20\d\d)-?(\d\d)-?(\d\d)(?![\w.-]| \d\d:)""")
_START = re.compile(r"(?<![a-z])(?:start|from|begin|since|min)(?![a-z])")
_END = re.compile(r"(?<![a-z])(?:end|to|until|max)(?![a-z])")


def named_days(variables: str, now: datetime) -> DataInterval | None:
    """The latest day or range, other than one far ahead, such as the end of the fiscal year."""
    days = {
        name.lower(): day
        for name, *parts in _DATED.findall(variables)
        if (day := timestamp_or_none("{}-{}-{}T00:00:00Z".format(*parts)))
    }
    starts = {_START.sub("", name): day for name, day in days.items() if _START.search(name)}
    intervals = []
    for name, day in days.items():
        start = starts.get(_END.sub("", name), day) if _END.search(name) else day
        intervals.append(DataInterval(start, max(day, start + DAY)))
    current = (interval for interval in intervals if interval.end <= now + 2 * DAY)
    return max(current, key=lambda interval: (interval.end, interval.end - interval.start), default=None)
