"""The geometry of bars on a time axis. Places are percentages of its length."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from lineage.timestamps import DAY
from monitors.alerts.messages import Severity
from monitors.incidents.records import Incident
from monitors.incidents.titles import heading_of

WEEK = timedelta(days=7)
MOST_BARS = 12
# Or a short bar could not be seen.
LEAST_WIDTH = 0.6


@dataclass(frozen=True)
class Axis:
    start: datetime
    end: datetime

    def place(self, time: datetime) -> float:
        return round(100 * min(max((time - self.start) / (self.end - self.start), 0), 1), 2)

    def span(self, start: datetime, end: datetime) -> tuple[float, float]:
        """Where a bar starts, and its width."""
        width = max(self.place(end) - self.place(start), LEAST_WIDTH)
        return min(self.place(start), 100 - width), round(width, 2)


@dataclass(frozen=True)
class Week:
    axis: Axis
    # The start of each 24 hours, and how many incidents opened in them.
    days: list[tuple[datetime, int]]
    # Each with its heading, oldest first.
    incidents: list[tuple[Incident, str]]
    total: int


def week_of(incidents: Sequence[Incident], now: datetime) -> Week:
    """Of too many to draw, pages come first, and then the newest. All are counted."""
    starts = [now - WEEK + day * DAY for day in range(WEEK.days)]
    days = [(start, sum(start < each.opened_at <= start + DAY for each in incidents)) for start in starts]
    drawn = sorted(incidents, key=lambda each: (each.severity is Severity.PAGE, each.opened_at))[-MOST_BARS:]
    drawn.sort(key=lambda incident: incident.opened_at)
    return Week(Axis(now - WEEK, now), days, [(each, heading_of(each)) for each in drawn], len(incidents))
