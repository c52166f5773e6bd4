"""The forms that a learned schedule can take. `fitting` finds them."""

from bisect import bisect_left
from calendar import day_abbr, monthrange
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from lineage.instants import format_duration
from lineage.schedules.timetables import Base

HOUR, DAY, WEEK = 3600, 86_400, 604_800
# One zone for each common set of clock-change dates. A job's real zone is never sent.
CHANGING_ZONES = ("Europe/Berlin", "America/New_York", "Australia/Sydney")
EVERY_DAY = frozenset(range(7))
SATURDAY = 5


def summer_time(zone: str | None, seconds: float) -> float:
    shift = datetime.fromtimestamp(seconds, ZoneInfo(zone)).dst() if zone else None
    return shift.total_seconds() if shift else 0


def date_of(seconds: float) -> date:
    return date(1970, 1, 1) + timedelta(days=seconds // DAY)


def day_from_end(day: date) -> int:
    """-1 on the last day of the month."""
    return day.day - monthrange(day.year, day.month)[1] - 1


class Cadence(Base, frozen=True):
    """Slots at `phase` plus whole periods, in seconds of UTC plus the summer time of `zone`."""

    period: float
    phase: float
    grace: float
    # The last start but one. Clock changes since then have not shown yet whether the job follows them.
    settled_at: float
    zone: str | None = None
    # The zones whose clock changes the job has not yet been seen to ignore.
    possible_zones: tuple[str, ...] = CHANGING_ZONES
    weekdays: frozenset[int] = EVERY_DAY
    # Negative when counted from the end of the month.
    month_day: int | None = None

    def __str__(self) -> str:
        if self.period != DAY:
            every = format_duration(timedelta(seconds=self.period))
            return "hourly" if self.period == HOUR else f"every {every}"
        time = datetime.fromtimestamp(self.phase - summer_time(self.zone, self.settled_at), UTC)
        return f"{self._days()} at about {time:%H:%M} UTC"

    @property
    def early(self) -> float:
        """How long before its slot a run may start and still fill it."""
        return min(max(self.grace, self.period / 10), 0.4 * self.period)

    def after(self, instant: datetime) -> datetime:
        seconds = instant.timestamp()
        index = (seconds + summer_time(self.zone, seconds) - self.phase) // self.period
        while True:
            wall = self.phase + index * self.period
            slot = datetime.fromtimestamp(wall - summer_time(self.zone, wall), UTC)
            if slot > instant and self.runs_on(date_of(wall)):
                return slot
            index += 1

    def latest_reading(self, slot: datetime) -> datetime:
        if self.period <= HOUR or not self.possible_zones:
            return slot
        around = (slot.timestamp() - HOUR, slot.timestamp() + HOUR)
        shifts = {
            summer_time(zone, each) - summer_time(zone, self.settled_at)
            for zone in self.possible_zones
            for each in around
        }
        # Clocks that go forward make a run early, which only a short period mistakes for a miss.
        may_be_late = min(shifts) < 0 or (max(shifts) > 0 and (self.early <= HOUR or self.zone is not None))
        return slot + timedelta(hours=may_be_late)

    def runs_on(self, day: date) -> bool:
        if self.month_day is None:
            return day.weekday() in self.weekdays
        return self.month_day in (day.day, day_from_end(day))

    def _days(self) -> str:
        if self.month_day == -1:
            return "monthly on the last day"
        if self.month_day:
            return f"monthly on day {abs(self.month_day)}{' from the end' * (self.month_day < 0)}"
        names = ", ".join(day_abbr[each] for each in sorted(self.weekdays))
        known = {EVERY_DAY: "daily", frozenset(range(SATURDAY)): "weekdays"}
        return known.get(self.weekdays) or (f"weekly on {names}" if len(self.weekdays) == 1 else names)


def is_resting(cadence: Cadence, starts: Sequence[float], slot: datetime) -> bool:
    """Whether a job that runs many times a day is not in the habit of running then: at night, say."""
    seconds, first, last = slot.timestamp(), starts[0], starts[-1]
    reach = max(cadence.period / 2, cadence.grace)
    knows_the_week = last - first >= WEEK - cadence.period - reach
    if not knows_the_week and slot.weekday() >= SATURDAY:
        days = range(int(first // DAY), int(last // DAY) + 1)
        if all(date_of(day * DAY).weekday() < SATURDAY for day in days):
            return True
    cycle = WEEK if knows_the_week else DAY
    # The same time in the last three cycles, so that one dropped or manual run makes no habit.
    latest = seconds + min((last + reach - seconds) // cycle, -1) * cycle
    seen = [each for each in (latest, latest - cycle, latest - 2 * cycle) if each >= first - reach]

    def was_idle(then: float) -> bool:
        by_any_clock = {
            then + summer_time(zone, seconds) - summer_time(zone, then) for zone in (None, *CHANGING_ZONES)
        }
        return any(
            bisect_left(starts, each - reach) == bisect_left(starts, each + reach) for each in by_any_clock
        )

    return bool(seen) and 2 * sum(map(was_idle, seen)) >= len(seen)
