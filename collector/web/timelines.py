"""The geometry of bars on a time axis. Places are percentages of its length."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from lineage.forecast.eta import Eta, Readiness, roughly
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
    openings = [incident.opened_at for incident in incidents]
    days = [(start, sum(start < opened_at <= start + DAY for opened_at in openings)) for start in starts]
    ranked = sorted(incidents, key=lambda incident: (incident.severity is Severity.PAGE, incident.opened_at))
    drawn = sorted(ranked[-MOST_BARS:], key=lambda incident: incident.opened_at)
    headed = [(incident, heading_of(incident)) for incident in drawn]
    return Week(Axis(now - WEEK, now), days, headed, len(incidents))


def axis_of(eta: Eta) -> Axis | None:
    """Around its critical path, the usual one and its deadline."""
    times = [
        time
        for step in eta.path
        for time in (step.started_at, step.ended_at, step.usual_start, step.usual_end)
    ]
    if not times:
        return None
    times += filter(None, (eta.ready_by, None if eta.status is Readiness.READY else eta.at))
    margin = max((max(times) - min(times)) / 50, timedelta(seconds=1))
    return Axis(min(times) - margin, max(times) + margin)


@dataclass(frozen=True)
class ReadyMark:
    deadline: datetime
    x: float
    y: float
    is_late: bool
    text: str


@dataclass(frozen=True)
class ReadyTimes:
    """On a chart of 600 by 120. A cycle that never became ready is drawn at the top."""

    marks: list[ReadyMark]
    zero: float
    top: str
    bottom: str

    @property
    def met(self) -> int:
        return sum(not mark.is_late for mark in self.marks)


def ready_times_of(times: Sequence[tuple[datetime, datetime | None]]) -> ReadyTimes | None:
    """From deadlines and when each was met, the newest first."""
    delays = [ready_at - deadline for deadline, ready_at in times if ready_at]
    if len(times) < 2 or not delays:
        return None
    minute = timedelta(minutes=1)
    low, high, axis = min(-minute, *delays), max(timedelta(), *delays), Axis(times[-1][0], times[0][0])

    def height(delay: timedelta) -> float:
        return round(115 - 110 * (delay - low) / (high - low), 1)

    def words(delay: timedelta) -> str:
        return f"{roughly(abs(delay))} {'late' if delay > timedelta() else 'early'}" if delay else "due"

    marks = [
        ReadyMark(
            deadline,
            round(5 + 5.9 * axis.place(deadline), 1),
            height(ready_at - deadline if ready_at else high),
            ready_at is None or ready_at > deadline,
            words(ready_at - deadline) if ready_at else "Not ready",
        )
        for deadline, ready_at in reversed(times)
    ]
    return ReadyTimes(marks, height(timedelta()), words(high), words(low))
