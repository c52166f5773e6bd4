"""Which run of each job is the one for a given deadline, and how long such runs wait and take."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import inf
from statistics import median

from lineage.forecast.clocks import Clock, habit_of
from lineage.forecast.stages import Pipeline, Stage
from lineage.forecast.timings import RUNS_REPLAYED, Timing

DAY = 86_400
# A closing event may be stamped a little after the start of what waited for it.
SKEW = 2
# As a share of its period: how much later than usual a job that follows others may find its inputs.
LEEWAY = 0.05
# Medians do not add up, so an input that is usually just in time is given only this share of its own.
QUICK = 0.8


@dataclass(frozen=True)
class Sample:
    """The seconds from when a run could have started until it did, and from when it could have ended."""

    start: float
    waiting: float
    running: float


class History:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.samples = {stage: _samples_of(stage) for stage in pipeline.stages}
        self.waiting = {
            stage: _median(sample.waiting for sample in found) for stage, found in self.samples.items()
        }
        self.running = {
            stage: _median(sample.running for sample in found) for stage, found in self.samples.items()
        }
        self.habits = {stage: habit_of(stage.usual_starts, 0.5) for stage in pipeline.stages if stage.reads}
        self.offsets = {
            stage: _median(
                sample.start - clock.before(sample.start + clock.early) for sample in self.samples[stage][:9]
            )
            for stage in pipeline.stages
            if (clock := stage.clock) and stage.reads
        }


@dataclass(frozen=True)
class Cycle:
    """The runs that make a table ready by one deadline."""

    history: History
    deadline: float
    previous_deadline: float

    @cached_property
    def due(self) -> dict[Clock, float]:
        """For each clock, the last of its times that usually gets through to the table."""
        history = self.history
        # Each latest time is strict if a reader's usual start has set it, and not the deadline.
        latest: dict[tuple[Stage, bool], tuple[float, bool]] = {
            (stage, True): (self.deadline, False) for stage in history.pipeline.last
        }
        due: dict[Clock, float] = {}

        def limit(stages: Iterable[Stage], is_end: bool, bound: tuple[float, bool]) -> None:
            for stage in stages:
                latest[stage, is_end] = min(bound, latest.get((stage, is_end), bound))

        for stage, is_end in reversed(history.pipeline.order):
            time, is_strict = latest[stage, is_end]
            share = QUICK if is_strict else 1
            if is_end:
                limit([stage], False, (time - share * history.running[stage], is_strict))
                limit(stage.ends_after, True, (time - share * history.running[stage], is_strict))
                continue
            could_start = time - share * history.waiting[stage], is_strict
            limit(stage.starts_after, True, could_start)
            limit(filter(None, [stage.inside]), False, could_start)
            limit(stage.reads, True, (time, is_strict))
            others = (other for other in stage.reads if other not in stage.starts_after)
            limit(others, True, self._usual_read(stage, time, is_strict))
            if (clock := stage.clock) and not stage.inside:
                due[clock] = min(due.get(clock, inf), self._time_of(clock, *could_start))
        # No later run can be quicker than the one that it waits for.
        for clock, time in history.pipeline.holding_back.items():
            if clock in due and time >= self.previous_deadline:
                due[clock] = min(due[clock], time)
        return due

    @cached_property
    def runs(self) -> dict[Stage, Timing]:
        """Of the jobs that have started this cycle's run. A writer's counts only if its inputs were in."""
        found: dict[Stage, Timing] = {}
        for stage in self.history.pipeline.stages:
            floor = self.floor_of(stage, found)
            if stage.writes:
                floor = max([floor, *(_end_of(found.get(other)) - SKEW for other in stage.reads)])
            since = stage.timings[bisect_left(stage.starts, floor) :]
            successes = (timing for timing in since if timing.has_succeeded and stage.writes)
            if timing := next(successes, since[-1] if since else None):
                found[stage] = timing
        return found

    @property
    def ready_at(self) -> float | None:
        ends = [_end_of(self.runs.get(stage)) for stage in self.history.pipeline.last]
        return max(ends) if ends and inf not in ends else None

    @property
    def unreported(self) -> list[Stage]:
        """The jobs whose run of this cycle only the warehouse has shown."""
        return [stage for stage, run in self.runs.items() if stage.is_seen_built and run is stage.timings[-1]]

    @property
    def begins_at(self) -> float:
        """Jobs that run all the time, and those of an earlier cycle, do not count."""
        times = (
            min([at, *(timing.start for stage, timing in self.runs.items() if stage.clock is clock)])
            for clock, at in self.due.items()
            if not self.is_frequent(clock.period) and at > self.previous_deadline
        )
        return min(times, default=self.previous_deadline)

    def floor_of(self, stage: Stage, runs: dict[Stage, Timing]) -> float:
        """Runs that started before this are of an earlier cycle."""
        if stage.clock in self.due and stage.clock:
            return self.due[stage.clock] - stage.clock.early
        triggers = stage.outermost.starts_after
        return max((_end_of(runs.get(other)) - SKEW for other in triggers), default=self.previous_deadline)

    def is_frequent(self, period: float) -> bool:
        return period < self._length / 2

    @cached_property
    def _length(self) -> float:
        slowest = max(
            (stage.clock.period for stage in self.history.pipeline.stages if stage.clock), default=DAY
        )
        return min(self.deadline - self.previous_deadline, slowest, DAY)

    def _time_of(self, clock: Clock, latest: float, is_strict: bool) -> float:
        if self.is_frequent(clock.period):
            # Any run of the cycle will do.
            return clock.after(min(self.deadline, latest) - self._length)
        time, last = clock.before(latest), clock.before(self.deadline - 1)
        # A job that is always late is late, and has not delivered a day early.
        is_always_late = not is_strict and time <= self.previous_deadline < last
        return clock.after(self.previous_deadline) if is_always_late else time

    def _usual_read(self, stage: Stage, latest: float, is_strict: bool) -> tuple[float, bool]:
        """An input that usually comes after its reader has started is meant for the next cycle."""
        clock = stage.clock or self.history.habits.get(stage)
        if not stage.reads or clock is None or self.is_frequent(clock.period):
            return latest, is_strict
        if stage.clock:
            offset = self.history.offsets[stage]
            return self._time_of(clock, latest - offset, is_strict) + offset, True
        leeway = LEEWAY * clock.period
        usual = self._time_of(clock, latest + leeway, is_strict) + leeway
        return (usual, True) if usual < latest else (latest, is_strict)


def last_before(times: list[float], time: float) -> float:
    index = bisect_right(times, time)
    return times[index - 1] if index else -inf


def _end_of(timing: Timing | None) -> float:
    return timing.end if timing and timing.has_succeeded and timing.end else inf


def _samples_of(stage: Stage) -> list[Sample]:
    """Newest first. Runs by hand wait for a person, so they count only if there are no others."""
    successes = [timing for timing in stage.timings if timing.has_succeeded]
    usual, samples = [timing for timing in successes if timing.is_scheduled] or successes, []
    for start, end, _, _ in reversed(usual[-RUNS_REPLAYED - 1 :]):
        free = [last_before(other.ends, start + SKEW) for other in stage.starts_after]
        if stage.inside:
            free.append(last_before(stage.inside.starts, start + SKEW))
        elif stage.clock:
            free.append(stage.clock.before(start + stage.clock.early))
        could_start = max(free, default=-inf)
        if end is not None and could_start > -inf:
            could_end = max([start, *(last_before(other.ends, end + SKEW) for other in stage.ends_after)])
            samples.append(Sample(start, max(start - could_start, 0), max(end - could_end, 0)))
    return samples


def _median(values: Iterable[float]) -> float:
    return median([*values] or [0])
