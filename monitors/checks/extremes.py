"""Finds a table's newest or oldest time under bounds that let the engine skip most partitions.

A time that is found within a bound is the table's own, so a bound can cost a query but never the answer.
"""

from datetime import datetime, timedelta
from typing import Any

from lineage.timestamps import DAY, HOUR
from monitors.checks.target import Target

# Tried between the recent rows and the whole table.
WIDER = timedelta(days=35)
# Covers a clock change, and digits that a driver drops.
MARGIN = HOUR
_LAST_FOUND = "extreme"


def bounds_to_try(target: Target, recent: datetime, *, oldest: bool) -> list[str]:
    """Conditions that let ever more rows in. The first starts from what the last run found, however old."""
    column, remembered = target.time, target.memory.get(_LAST_FOUND)
    last = datetime.fromisoformat(remembered) if remembered else None
    if oldest:
        return [f"{column.sql} <= {column.literal(last + MARGIN)}"] if last else []
    starts = [last - MARGIN] if last else []
    for start in (recent - MARGIN, recent - WIDER):
        starts += [start] if not starts or start < starts[-1] else []
    return [f"{column.sql} >= {column.literal(start)}" for start in starts]


def remember_extreme(target: Target, found: Any) -> None:
    instant = None if found is None or target.hides_values else target.time.instant(found)
    # Placeholders such as the year 1 leave no room for the margin.
    if instant and instant.year > 1 and instant < target.at + 365 * DAY:
        target.memory[_LAST_FOUND] = instant.isoformat()
    else:
        target.memory.pop(_LAST_FOUND, None)
