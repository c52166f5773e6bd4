"""Finds the cadence, if there is one, in a job's start times. Times are seconds since 1970."""

from bisect import bisect_left
from calendar import day_abbr, monthrange
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import groupby, pairwise
from math import inf
from statistics import median
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from lineage.timestamps import format_duration
from lineage.timetables import Base

HOUR, DAY, WEEK = 3600, 86_400, 604_800
# One zone for each common set of clock-change dates. A job's real zone is never sent.
CHANGING_ZONES = ("Europe/Berlin", "America/New_York", "Australia/Sydney")
EVERY_DAY = frozenset(range(7))
SATURDAY = 5
WORKING_DAYS = frozenset(range(SATURDAY))

LEAST_RUNS = 7
# Enough if they start in the same minute of the day, as only a clock makes them.
LEAST_PUNCTUAL_RUNS = 3
# This share of the runs must keep to the cadence. The rest may be manual, or very late.
REGULAR_SHARE = 0.7
# The share of its days on which a job must really have run.
COVERAGE = 0.8
# This many runs in a row that break the cadence mean that the schedule was changed.
CHANGED_AFTER = 3
MINUTE = 60
CRON_JITTER = 2 * MINUTE
LEAST_GRACE = 15 * MINUTE
# Crontabs have multiples of five minutes, and a program takes up to this long to report its start.
ROUND_MINUTES, STARTUP = 5 * MINUTE, 30
ROUND_PERIODS = (
    *(MINUTE * minutes for minutes in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)),
    *(HOUR * hours for hours in (1, 2, 3, 4, 6, 8, 12)),
)


def summer_time(zone: str | None, seconds: float) -> float:
    shift = datetime.fromtimestamp(seconds, ZoneInfo(zone)).dst() if zone else None
    return shift.total_seconds() if shift else 0


def date_of(seconds: float) -> date:
    return date(1970, 1, 1) + timedelta(days=seconds // DAY)


def day_from_end(day: date) -> int:
    """-1 on the last day of the month."""
    return day.day - monthrange(day.year, day.month)[1] - 1


class Cadence(Base, frozen=True):
    """Due times at `phase` plus whole periods, in seconds of UTC plus the summer time of `zone`."""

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
    # How far the usual start is from its due time.
    jitter: float = inf

    @property
    def is_on_the_minute(self) -> bool:
        return self.jitter <= STARTUP / 2 and self.phase % ROUND_MINUTES <= STARTUP

    def __str__(self) -> str:
        if self.period != DAY:
            every = format_duration(timedelta(seconds=self.period))
            return "hourly" if self.period == HOUR else f"every {every}"
        time = datetime.fromtimestamp(self.phase - summer_time(self.zone, self.settled_at), UTC)
        return f"{self._days()} at about {time:%H:%M} UTC"

    @property
    def early(self) -> float:
        """How long before its due time a run may start and still fill it."""
        return min(max(self.grace, self.period / 10), 0.4 * self.period)

    def after(self, timestamp: datetime) -> datetime:
        seconds = timestamp.timestamp()
        index = (seconds + summer_time(self.zone, seconds) - self.phase) // self.period
        while True:
            wall = self.phase + index * self.period
            due_time = datetime.fromtimestamp(wall - summer_time(self.zone, wall), UTC)
            if due_time > timestamp and self.runs_on(date_of(wall)):
                return due_time
            index += 1

    def latest_reading(self, due_time: datetime) -> datetime:
        if self.period <= HOUR or not self.possible_zones:
            return due_time
        around = (due_time.timestamp() - HOUR, due_time.timestamp() + HOUR)
        shifts = {
            summer_time(zone, neighbour) - summer_time(zone, self.settled_at)
            for zone in self.possible_zones
            for neighbour in around
        }
        # Clocks that go forward make a run early, which only a short period mistakes for a miss.
        may_be_late = min(shifts) < 0 or (max(shifts) > 0 and (self.early <= HOUR or self.zone is not None))
        return due_time + timedelta(hours=may_be_late)

    def runs_on(self, day: date) -> bool:
        if self.month_day is None:
            return day.weekday() in self.weekdays
        return self.month_day in (day.day, day_from_end(day))

    def _days(self) -> str:
        if self.month_day == -1:
            return "monthly on the last day"
        if self.month_day:
            return f"monthly on day {abs(self.month_day)}{' from the end' * (self.month_day < 0)}"
        names = ", ".join(day_abbr[weekday] for weekday in sorted(self.weekdays))
        known = {EVERY_DAY: "daily", WORKING_DAYS: "weekdays"}
        return known.get(self.weekdays) or (f"weekly on {names}" if len(self.weekdays) == 1 else names)


def is_resting(cadence: Cadence, starts: Sequence[float], due_time: datetime) -> bool:
    """Whether a job that runs many times a day is not in the habit of running then: at night, say."""
    seconds, first, last = due_time.timestamp(), starts[0], starts[-1]
    reach = max(cadence.period / 2, cadence.grace)
    knows_the_week = last - first >= WEEK - cadence.period - reach
    if not knows_the_week and due_time.weekday() >= SATURDAY:
        days = range(int(first // DAY), int(last // DAY) + 1)
        if all(date_of(day * DAY).weekday() < SATURDAY for day in days):
            return True
    cycle = WEEK if knows_the_week else DAY
    # The same time in the last three cycles, so that one dropped or manual run makes no habit.
    latest = seconds + min((last + reach - seconds) // cycle, -1) * cycle
    seen = [anchor for anchor in (latest, latest - cycle, latest - 2 * cycle) if anchor >= first - reach]

    def was_idle(then: float) -> bool:
        by_any_clock = {
            then + summer_time(zone, seconds) - summer_time(zone, then) for zone in (None, *CHANGING_ZONES)
        }
        return any(
            bisect_left(starts, moment - reach) == bisect_left(starts, moment + reach)
            for moment in by_any_clock
        )

    return bool(seen) and 2 * sum(map(was_idle, seen)) >= len(seen)


@dataclass(frozen=True)
class StartGrid:
    """Start times set against evenly spaced due times."""

    cadence: Cadence
    # For each start, the number of the nearest due time, and whether it was near enough to count.
    places: list[tuple[int, bool]]
    misfit: float

    @property
    def filled(self) -> list[int]:
        return sorted({due_time for due_time, is_near in self.places if is_near})


@lru_cache(maxsize=4096)
def fit(starts: tuple[float, ...]) -> Cadence | None:
    return _fit_all(starts) or _amid_other_runs(starts)


def _amid_other_runs(starts: tuple[float, ...]) -> Cadence | None:
    """When a crontab line fails without a word, people run the job by hand. That must not unlearn it."""
    punctual = _at_one_time_of_day(starts, CRON_JITTER)
    if not LEAST_RUNS <= len(punctual) < len(starts) or _has_left(starts, punctual[-1]):
        return None
    # It may have worked now and then between its failures, each of which a run by hand made up for.
    while not (cadence := _fit_all(punctual)) and len(punctual) > LEAST_RUNS:
        if starts[starts.index(punctual[-1]) - 1] == punctual[-2]:
            break
        punctual = punctual[:-1]
    return cadence


@lru_cache(maxsize=1024)
def fit_crontab_line(starts: tuple[float, ...]) -> Cadence | None:
    """From fewer runs than `fit` needs, for a tool whose failures may show only as silence."""
    punctual = _at_one_time_of_day(starts, STARTUP)
    if len(punctual) < LEAST_PUNCTUAL_RUNS or _has_left(starts, punctual[-1]):
        return None
    phase = _usual_phase(punctual, DAY)
    on_time = [date_of(start - phase + MINUTE) for start in punctual]
    # A run by hand shows that one was wanted on that day. A day without any may be a day off.
    wanted = {date_of(start - phase + MINUTE) for start in starts}
    span = [on_time[0] + timedelta(days=day) for day in range((on_time[-1] - on_time[0]).days + 1)]
    weekdays = EVERY_DAY if any(day.weekday() >= SATURDAY for day in on_time) else WORKING_DAYS
    weekdays -= {day.weekday() for day in span if day not in wanted}
    due = [day for day in span if day.weekday() in weekdays or day.weekday() < SATURDAY]
    streaks = (list(days) for is_on_time, days in groupby(due, on_time.__contains__) if is_on_time)
    first = next((days for days in streaks if len(days) >= LEAST_PUNCTUAL_RUNS), None)
    if first is None or len(weekdays & WORKING_DAYS) < len(WORKING_DAYS) - 1:
        return None
    # Among many runs a day, a few share a minute by chance.
    if sum(first[0] <= date_of(start - phase + MINUTE) <= first[-1] for start in starts) > 3 * len(first):
        return None
    return Cadence(DAY, phase, LEAST_GRACE, punctual[-2], weekdays=weekdays, jitter=0)


def _has_left(starts: Sequence[float], last_punctual: float) -> bool:
    """Whether the job has since given up that time of day."""
    since = [start for start in starts if start > last_punctual]
    moved = len(_at_one_time_of_day(since, HOUR / 2))
    return starts[-1] - last_punctual > WEEK or moved >= max(CHANGED_AFTER, REGULAR_SHARE * len(since))


def _at_one_time_of_day(starts: Sequence[float], within: float) -> tuple[float, ...]:
    """The largest such group."""
    groups = (
        tuple(start for start in starts if (start - anchor + within) % DAY <= 2 * within) for anchor in starts
    )
    return max(groups, key=len, default=())


def _fit_all(starts: tuple[float, ...]) -> Cadence | None:
    if len(starts) < LEAST_RUNS:
        return None
    gaps = sorted(later - earlier for earlier, later in pairwise(starts))
    # Manual runs shorten the median gap, and dropped ones lengthen the upper one.
    usual = (median(gaps), _quantile(gaps, REGULAR_SHARE))
    periods = [
        round_period
        for round_period in ROUND_PERIODS
        if any(0.8 < gap / round_period < 1.25 for gap in usual)
    ]
    for period in [*periods, *([DAY] if usual[1] > 0.75 * DAY else [])]:
        grid = _best_grid(starts, period)
        if grid is None:
            continue
        if changed := _runs_since_change(grid):
            return _fit_all(starts[-changed:]) if changed < len(starts) else None
        if cadence := _on_days(grid) if period == DAY else _unbroken(grid):
            return cadence
    return _drifting(starts)


def _best_grid(starts: Sequence[float], period: int) -> StartGrid | None:
    grids = [_grid(starts, starts, period, None)]
    for zone in CHANGING_ZONES if period > HOUR else ():
        if _spans_change(starts, zone):
            grids.append(_grid(starts, [start + summer_time(zone, start) for start in starts], period, zone))
    best = min(filter(None, grids), key=lambda grid: grid.misfit, default=None)
    if best and best.cadence.zone is None and len(grids) > 1:
        # A single run either side of a change is no proof.
        untested = (zone for zone in CHANGING_ZONES if not _spans_change(starts[1:-1], zone))
        return StartGrid(replace(best.cadence, possible_zones=tuple(untested)), best.places, best.misfit)
    return best


def _spans_change(starts: Sequence[float], zone: str) -> bool:
    return len({summer_time(zone, start) for start in (*starts[::3], starts[-1])}) > 1


def _grid(starts: Sequence[float], walls: Sequence[float], period: int, zone: str | None) -> StartGrid | None:
    phase = _usual_phase(walls, period)
    due_times = [round((wall - phase) / period) for wall in walls]
    errors = [abs(wall - phase - due_time * period) for wall, due_time in zip(walls, due_times, strict=True)]
    jitter = _quantile(sorted(errors), REGULAR_SHARE)
    if jitter > min(period / 7, 2 * HOUR):
        return None
    near = min(max(8 * jitter, 5 * MINUTE), period / 4, 4 * HOUR)
    grace = _grace(period, jitter, [error for error in errors if error <= near])
    places = [(due_time, error <= near) for due_time, error in zip(due_times, errors, strict=True)]
    grid = StartGrid(
        Cadence(period, phase, grace, starts[-2], zone, jitter=jitter),
        places,
        sum(min(error, HOUR) for error in errors),
    )
    return grid if len(grid.filled) >= max(LEAST_RUNS, 0.6 * len(starts)) else None


def _usual_phase(walls: Sequence[float], period: int) -> float:
    """The middle of the tightest half, on a circle: starts may lie either side of midnight."""
    phases = sorted(wall % period for wall in walls)
    circle, half = phases + [phase + period for phase in phases], len(phases) // 2
    first = min(range(len(phases)), key=lambda index: circle[index + half] - circle[index])
    centre = circle[first + half // 2]
    centre += median((phase - centre + period / 2) % period - period / 2 for phase in phases)
    # Schedulers fire on the minute, and runs start a little after.
    step = MINUTE if period >= 10 * MINUTE else 1
    return (centre + step / 4) // step * step % period


def _grace(period: float, jitter: float, errors: Sequence[float]) -> float:
    """Delays have a long tail, which few runs understate. It must end before the next run hides the miss."""
    seen = max(5 * jitter, 2 * max(errors)) * (1 + LEAST_RUNS / len(errors))
    return min(max(seen, min(period / 2, LEAST_GRACE)), 0.7 * period, DAY / 2)


def _runs_since_change(grid: StartGrid) -> int:
    """How many of the latest runs keep to another time or a longer period. 0 if nothing has changed."""
    last_near = max(index for index, (_, is_near) in enumerate(grid.places) if is_near)
    strays = grid.places[last_near + 1 :]
    if len({due_time for due_time, _ in strays}) >= CHANGED_AFTER:
        return len(strays)
    steps = [later - earlier for earlier, later in pairwise(grid.filled)]
    alike = next((count for count, step in enumerate(reversed(steps)) if step != steps[-1]), 0)
    return alike + 1 if alike >= CHANGED_AFTER and steps[-1] > max(median(steps), 1) else 0


def _unbroken(grid: StartGrid) -> Cadence | None:
    """Counts breaks, not empty due times, so that a night or a weekend off is one break."""
    steps = [later - earlier for earlier, later in pairwise(grid.filled)]
    return grid.cadence if steps.count(1) >= REGULAR_SHARE * len(steps) else None


def _on_days(grid: StartGrid) -> Cadence | None:
    filled = grid.filled
    if filled[-1] - filled[0] > 62 * len(filled):
        return None
    ran = {date_of(due_time * DAY) for due_time in filled}
    span = [date_of(due_time * DAY) for due_time in range(filled[0], filled[-1] + 1)]
    if len(span) > 20 * len(ran):
        counts = Counter(number for day in sorted(ran) for number in (day_from_end(day), day.day))
        cadence = replace(grid.cadence, month_day=counts.most_common(1)[0][0])
    else:
        records = {day.weekday(): [day in ran for day in span[n::7]] for n, day in enumerate(span[:7])}
        weekdays = frozenset(
            weekday for weekday, seen in records.items() if 2 * sum(seen) >= len(seen) and any(seen[-2:])
        )
        # A few days of the week could be chance until they have come round several times.
        if len(weekdays) < 5 and len(span) < 28:
            return None
        cadence = replace(grid.cadence, weekdays=weekdays)
    expected = {day for day in span if cadence.runs_on(day)}
    kept = len(expected & ran)
    return cadence if kept >= max(LEAST_RUNS, COVERAGE * len(expected), COVERAGE * len(ran)) else None


def _drifting(starts: Sequence[float]) -> Cadence | None:
    """A steady gap that is tied to no clock time, such as a loop that sleeps between runs."""
    gaps = [later - earlier for earlier, later in pairwise(starts)]
    period = median(gaps)
    errors = [abs(gap - period) for gap in gaps]
    near = min(period / 10, 3 * HOUR)
    steady = sorted(error for error in errors if error <= near)
    if period < MINUTE or len(steady) < max(LEAST_RUNS - 1, REGULAR_SHARE * len(gaps)):
        return None
    # Months differ in length, so a steady gap of about a month is a calendar rule that we do not know.
    if period > 20 * DAY or min(errors[-CHANGED_AFTER:]) > near:
        return None
    step = MINUTE if period >= 10 * MINUTE else 1
    period = round(period / step) * step
    if period == DAY and max(gaps) > 1.5 * DAY:
        # Its days off follow no pattern, or `_on_days` would have found it.
        return None
    grace = _grace(period, _quantile(steady, REGULAR_SHARE), steady)
    return Cadence(period, round(starts[-1]) % period, grace, starts[-2])


def _quantile(ordered: Sequence[float], share: float) -> float:
    return ordered[int(share * len(ordered))]
