"""The times at which a group of jobs is started, by its schedule or by its habit. All are in seconds."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from math import floor, inf
from statistics import median
from typing import Protocol

from lineage.forecast.timings import RUNS_REPLAYED, usual_gap
from lineage.schedules.sources import MOST_EARLY, due_times_after
from lineage.timetables import Base

LONGEST_GAP = timedelta(days=800)
# A habit's period is rounded to the first of these that it holds several times.
UNITS = (3600, 60, 1)
TIMES_HELD = 6


class Clock(Protocol):
    @property
    def period(self) -> float: ...

    @property
    def early(self) -> float:
        """How long before its time a run may start and still count for it."""

    def before(self, time: float) -> float:
        """The last time at or before that one."""

    def after(self, time: float) -> float: ...


@dataclass(frozen=True, eq=False)
class Scheduled:
    timetable: Base
    period: float
    _known: dict[float, float] = field(default_factory=dict)

    @property
    def early(self) -> float:
        return min(MOST_EARLY.total_seconds(), self.period / 4)

    def before(self, time: float) -> float:
        if time not in self._known:
            at, span = datetime.fromtimestamp(time, UTC), timedelta(seconds=self.period)
            due_times: list[datetime] = []
            while not due_times and span <= LONGEST_GAP:
                due_times = list(takewhile(lambda due: due <= at, due_times_after(self.timetable, at - span)))
                span *= 2
            self._known[time] = due_times[-1].timestamp() if due_times else -inf
        return self._known[time]

    def after(self, time: float) -> float:
        due_time = self.timetable.after(datetime.fromtimestamp(time, UTC))
        return due_time.timestamp() if due_time else inf


@dataclass(frozen=True, eq=False)
class Habit:
    origin: float
    period: float

    @property
    def early(self) -> float:
        return self.period / 10

    def before(self, time: float) -> float:
        return self.origin + floor((time - self.origin) / self.period) * self.period

    def after(self, time: float) -> float:
        # A time that is itself due may be a rounding error short of it.
        return self.before(time + 1e-3) + self.period


def habit_of(times: list[float], share: float) -> Habit | None:
    """Its times are those by which that share of the given ones had come."""
    times = times[-RUNS_REPLAYED:]
    if (gap := usual_gap(times)) is None:
        return None
    unit = next((unit for unit in UNITS if gap >= TIMES_HELD * unit), 1)
    period = max(round(gap / unit) * unit, 1)

    def offsets(origin: float) -> list[float]:
        return sorted((time - origin + period / 2) % period - period / 2 for time in times)

    # Twice, since the last run may have been an odd one.
    middle = times[-1] + median(offsets(times[-1]))
    return Habit(middle + offsets(middle)[int(share * (len(times) - 1))], period)
