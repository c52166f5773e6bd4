"""Plays the waits and durations of each recent run forward, from the state of this cycle's runs."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

from lineage.forecast.clocks import Clock
from lineage.forecast.cycles import SKEW, Cycle, Sample
from lineage.forecast.stages import Milestone, Stage
from lineage.forecast.timings import RUNS_REPLAYED, Timing

# What has outlasted every earlier run goes on for up to this share of its time so far.
MOST_FURTHER = 1.0
FEW = 3


@dataclass
class Outcome:
    """When everything happens in one replay."""

    times: dict[Milestone, float] = field(default_factory=dict)
    # When each could have happened, had the job itself lost no time.
    free: dict[Milestone, float] = field(default_factory=dict)
    # The jobs that missed their input, and so need a later run.
    missed: dict[Clock, Stage] = field(default_factory=dict)


@dataclass(frozen=True)
class Replay:
    cycle: Cycle
    now: float

    def outcomes(self) -> list[Outcome]:
        count = min(RUNS_REPLAYED, max(map(len, self.samples.values())))
        return [self._outcome(number, (number + 0.5) / count) for number in range(count)]

    def usual(self) -> Outcome:
        """With median waits and durations, and nothing known of this cycle."""
        history, outcome = self.cycle.history, Outcome()
        for milestone in history.pipeline.order:
            stage, is_end = milestone
            outcome.free[milestone] = free = _free_at(milestone, outcome.times, self.cycle.due)
            outcome.times[milestone] = free + (history.running if is_end else history.waiting)[stage]
        return outcome

    @cached_property
    def samples(self) -> dict[Stage, list[Sample]]:
        """Of earlier cycles, so that the same number is the same day for all jobs."""
        runs = self.cycle.runs
        return {
            stage: [sample for sample in found if stage not in runs or sample.start < runs[stage].start]
            or found
            for stage, found in self.cycle.history.samples.items()
        }

    @cached_property
    def _sorted(self) -> dict[Milestone, list[float]]:
        return {
            (stage, is_end): sorted(
                sample.running if is_end else sample.waiting for sample in self.samples[stage]
            )
            for stage, is_end in self.cycle.history.pipeline.order
        }

    @cached_property
    def _passed_over(self) -> dict[Clock, Stage]:
        """The clocks whose run has come and gone, each with a writer that did not get this cycle's input."""
        found = {}
        for stage in self.cycle.history.pipeline.stages:
            run = self.cycle.runs.get(stage)
            if stage.writes and stage.clock and not (run and (run.has_succeeded or run.end is None)):
                around = self.cycle.runs.get(stage.outermost) if stage.inside else None
                since = around.start if around else self.cycle.floor_of(stage, self.cycle.runs)
                own = stage.timings[bisect_left(stage.starts, since) :]
                # While the run around it is open, a failure may yet be retried.
                has_had_turn = any(timing.has_succeeded or timing.end is None or not around for timing in own)
                if has_had_turn or (around and around.end):
                    found[stage.clock] = stage
        return found

    @cached_property
    def _known(self) -> dict[Stage, Timing]:
        """A run whose end was not heard has ended if what waits for it has started."""
        known = {stage: run for stage, run in self.cycle.runs.items() if run.has_succeeded or run.end is None}
        for stage, run in list(known.items()):
            for other in stage.starts_after:
                if other in known and known[other].end is None and known[other].start < run.start:
                    known[other] = known[other]._replace(end=run.start)
        return known

    @cached_property
    def _unheard(self) -> set[Stage]:
        """Those that may be well under way, though none of their events has come."""
        heard = {(stage.inside, stage.clock) for stage in self._known if stage.reports_late}
        stages = self.cycle.history.pipeline.stages
        return {stage for stage in stages if stage.reports_late and (stage.inside, stage.clock) not in heard}

    def _outcome(self, number: int, share: float) -> Outcome:
        due, missed = dict(self.cycle.due), dict(self._passed_over)
        due |= {clock: clock.after(max(due[clock], self.now)) for clock in missed if clock in due}
        while True:
            outcome = Outcome(missed=missed)
            if (late := self._play(outcome, due, number, share)) is None:
                return outcome
            stage, clock, short = late
            missed[clock], due[clock] = stage, clock.after(due[clock] + short)

    def _play(
        self, outcome: Outcome, due: dict[Clock, float], number: int, share: float
    ) -> tuple[Stage, Clock, float] | None:
        """Stops at a job that starts by its clock so many seconds before its input is in."""
        times = outcome.times
        for milestone in self.cycle.history.pipeline.order:
            stage, is_end = milestone
            run = self._known.get(stage) if stage.writes or stage.clock not in outcome.missed else None
            outcome.free[milestone] = free = _free_at(milestone, times, due)
            if run and (known := run.end if is_end else run.start) is not None:
                times[milestone] = known
                continue
            times[milestone] = free + self._length(milestone, free, number, share)
            short = (
                0
                if is_end
                else max((times[other, True] for other in stage.reads), default=0) - times[milestone]
            )
            if short > SKEW and stage.clock in due and stage.clock and short < inf:
                return stage, stage.clock, short
            if short > SKEW:
                outcome.free[milestone] = times[milestone] = times[milestone] + short
        return None

    def _length(self, milestone: Milestone, free: float, number: int, share: float) -> float:
        """That run's, unless more time than that has passed already. Then it is one of the longer ones."""
        stage, is_end = milestone
        samples, passed = self.samples[stage], self.now - free
        sample = samples[number % len(samples)] if samples else Sample(0, 0, 0)
        length = sample.running if is_end else sample.waiting
        is_last = is_end and stage in self.cycle.history.pipeline.last
        if length >= passed or (stage in self._unheard and not is_last):
            return length
        lengths = self._sorted[milestone]
        longer = lengths[bisect_right(lengths, passed) :]
        if 0 < len(longer) < FEW < len(lengths) and longer[0] > (1 + MOST_FURTHER) * passed and share < 0.5:
            # One or two very long runs do not show that every slow run takes so long.
            return passed * (1 + MOST_FURTHER * 2 * share)
        # One more than there are, for the chance that it outlasts them all.
        place = share * (len(longer) + 1)
        if place < len(longer):
            return longer[int(place)]
        return max([passed, *longer]) * (1 + MOST_FURTHER * (place - len(longer)))


def _free_at(milestone: Milestone, times: dict[Milestone, float], due: dict[Clock, float]) -> float:
    stage, is_end = milestone
    if is_end:
        return max([times[stage, False], *(times[other, True] for other in stage.ends_after)])
    own = times[stage.inside, False] if stage.inside else due.get(stage.clock, 0) if stage.clock else 0
    return max([own, *(times[other, True] for other in stage.starts_after)])
