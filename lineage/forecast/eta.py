"""The forecast for one table: which deadline it is working towards, and whether it will make it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import cached_property
from itertools import islice, pairwise, takewhile
from math import inf

from lineage.environments import PRODUCTION
from lineage.forecast.clocks import habit_of
from lineage.forecast.critical_path import LEAST_SECONDS, PathStep, as_time, bottleneck_of, critical_path
from lineage.forecast.cycles import Cycle, History
from lineage.forecast.replay import Replay
from lineage.forecast.stages import pipeline_of
from lineage.graph.identity import datasets_declared_by, declarations_for, environment_of, shown
from lineage.names import Name
from lineage.settings import Deadlines, DeclaredDataset
from lineage.snapshot import Snapshot, is_beyond_horizon, why_pruned
from lineage.status.faults import CauseKind, Fault
from lineage.status.root_causes import RootCause, root_causes
from lineage.text import counted
from lineage.timestamps import DAY, LATEST, TICK, format_duration, format_timestamp

LEAST_RUNS = 5
RANGE = 0.1, 0.9
IN_THE_WAY = {CauseKind.FAILED: "failed", CauseKind.LOST: "never ended", CauseKind.MISSED: "did not start"}


class Readiness(StrEnum):
    READY = "ready"
    ON_TIME = "on_time"
    AT_RISK = "at_risk"
    LATE = "late"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Eta:
    dataset: Name
    at: datetime
    status: Readiness
    ready_by: datetime | None
    # In a sentence. For `unknown`, the reason.
    message: str
    # Once it is ready, all three are when that happened.
    expected_at: datetime | None = None
    earliest: datetime | None = None
    latest: datetime | None = None
    # The share of the replays that end after the deadline.
    chance_of_missing: float | None = None
    bottleneck: Name | None = None
    path: list[PathStep] = field(default_factory=list)


def deadlines_of(snapshot: Snapshot, dataset: Name) -> Deadlines | None:
    return next(
        (declared.ready_by for declared in declarations_for(snapshot, dataset) if declared.ready_by), None
    )


class Forecaster:
    def __init__(self, snapshot: Snapshot, dataset: Name, since: datetime | None = None) -> None:
        """`since` is for questions about earlier deadlines than the last."""
        self._snapshot, self._dataset, self._now = snapshot, dataset, snapshot.now.timestamp()
        self.deadlines = deadlines_of(snapshot, dataset)
        earlier = list(islice(self.deadlines.before(since or snapshot.now), 2)) if self.deadlines else []
        first = max(min([since or snapshot.now, *earlier]), (since or snapshot.now) - 2 * DAY)
        self._history = History(pipeline_of(snapshot, dataset, first - (snapshot.now - first) / 2))

    def current(self) -> Eta:
        """A deadline that has been met stays the subject until halfway to the next cycle."""
        times = self._times_around()
        if times is None:
            return self._answer(Readiness.UNKNOWN, None, self._too_short or "It has no rhythm to go by.")
        last, coming = (Cycle(self._history, later, earlier) for earlier, later in pairwise(times))
        turns_at = coming.begins_at if last.ready_at is None else (last.deadline + coming.begins_at) / 2
        # A deadline that passed before any of its jobs had ever run was not missed.
        is_new = all(stage.starts[0] > last.deadline for stage in self._history.pipeline.stages)
        return self.of(coming if (is_new or self._now >= turns_at) and coming.deadline < inf else last)

    def cycle_for(self, deadline: datetime) -> Cycle:
        previous = next(self.deadlines.before(deadline - TICK), None) if self.deadlines else None
        return Cycle(self._history, deadline.timestamp(), (previous or deadline - DAY).timestamp())

    def ready_times(self, since: datetime) -> Iterator[tuple[datetime, datetime | None]]:
        """Each deadline since then, or without any each usual time, and when it was ready. Newest first."""
        stages = self._history.pipeline.last
        first = as_time(max([since.timestamp(), *(stage.ends[0] for stage in stages if stage.ends)]))
        times = self.deadlines.before(self._snapshot.now) if self.deadlines else self._usual_times()
        for deadline, previous in pairwise(times if stages else ()):
            if deadline < first:
                return
            ready_at = Cycle(self._history, deadline.timestamp(), previous.timestamp()).ready_at
            yield deadline, datetime.fromtimestamp(ready_at, UTC) if ready_at else None

    def of(self, cycle: Cycle, *, hopeful: bool = False) -> Eta:
        deadline = as_time(cycle.deadline) if self.deadlines else None
        is_late = deadline is not None and deadline < self._snapshot.now
        if not self._history.pipeline.last or is_beyond_horizon(self._snapshot):
            return self._answer(Readiness.UNKNOWN, deadline, self._too_short or "")
        obstacles = self.obstacles(cycle, hopeful=hopeful)
        if cycle.ready_at and not obstacles:
            ready = self._ready(cycle, cycle.ready_at, deadline)
            return _unconfirmed(ready, cycle.unreported[0].job) if cycle.unreported else ready
        unforeseeable = Readiness.LATE if is_late else Readiness.UNKNOWN
        if obstacles:
            fault = obstacles[0].fault
            why = f"{fault.job.name if fault.job else 'A job'} {IN_THE_WAY.get(fault.kind, 'failed')}"
            answer = self._answer(
                unforeseeable, deadline, f"It cannot be ready without a rerun, because {why}."
            )
            return replace(answer, bottleneck=fault.job)
        if self._too_short:
            return self._answer(unforeseeable, deadline, self._too_short)
        return self._forecast(cycle, deadline, is_late=is_late)

    def obstacles(self, cycle: Cycle, *, hopeful: bool = False) -> list[RootCause]:
        """Failures that need a rerun. Those of other intervals, and of earlier cycles, do not count.

        `hopeful` takes a missed job that reports only at its end to be running.
        """
        until = datetime.fromtimestamp(cycle.ready_at, UTC) if cycle.ready_at else self._snapshot.at
        return [
            cause
            for cause in self._causes
            if (fault := cause.fault).since <= until and not (fault.is_quiet or cause.fixed)
            if (fault.kind in IN_THE_WAY and not fault.bad_content) or cause.has_blocked
            if not self._may_be_running(fault, hopeful=hopeful)
            if (cause.breaks if cycle.ready_at else fault.breaks)
            if fault.latest_at.timestamp() >= cycle.begins_at
            or (fault.kind is CauseKind.MISSED and not fault.is_partition)
        ]

    def _may_be_running(self, fault: Fault, *, hopeful: bool) -> bool:
        if fault.kind is CauseKind.LOST and (run := fault.own_run):
            return not any(outer.ends for outer in run.ancestors)
        stages = self._history.pipeline.stages
        own = {
            stage.outermost if fault.kind is CauseKind.MISSED else stage
            for stage in stages
            if stage.job == fault.job
        }
        # It has started after all, or is being run again.
        if any(stage.timings[-1].end is None for stage in stages if stage in own or stage.inside in own):
            return True
        is_selection = fault.place is not None and fault.place.run.traits.selects_children
        if fault.kind is CauseKind.MISSED and is_selection and any(stage.is_seen_built for stage in stages):
            return True
        unheard = {stage.job for stage in stages if stage.reports_late}
        return hopeful and fault.kind is CauseKind.MISSED and not fault.reason and fault.job in unheard

    @cached_property
    def _causes(self) -> list[RootCause]:
        return root_causes(self._snapshot, self._dataset)

    @cached_property
    def _too_short(self) -> str | None:
        if is_beyond_horizon(self._snapshot):
            return why_pruned(self._snapshot)
        if not self._history.pipeline.last:
            return "No batch job is known to have built it."
        counts = {stage: len(samples) for stage, samples in self._history.samples.items()}
        # A weekly input needs no history of its own in a daily forecast, nor a new task beside older ones.
        stage = min(self._history.pipeline.last, key=counts.__getitem__)
        if counts[stage] >= LEAST_RUNS:
            return None
        known = counted(sum(timing.has_succeeded for timing in stage.timings), "successful run")
        return f"Its history is too short: {stage.job.name} has {known}, and a forecast needs {LEAST_RUNS}."

    def _times_around(self) -> list[float] | None:
        """The deadline before last, the last, and the next."""
        times = self.deadlines.before(self._snapshot.now - TICK) if self.deadlines else self._usual_times()
        earlier = [time.timestamp() for time in islice(times, 2)][::-1]
        if len(earlier) < 2:
            return None
        if self.deadlines is None:
            return [*earlier, 2 * earlier[1] - earlier[0]]
        coming = self.deadlines.after(self._snapshot.now - TICK)
        return [*earlier, coming.timestamp() if coming else inf]

    def _usual_times(self) -> Iterator[datetime]:
        """Those at which it is usually ready, the latest first. They stand in for deadlines."""
        stage = max(self._history.pipeline.last, key=lambda stage: stage.ends[-1:], default=None)
        ends = [run.end for run in stage.timings if run.end and run.has_succeeded] if stage else []
        if len(ends) >= LEAST_RUNS and (habit := habit_of(ends, 0.75)):
            times = (
                habit.before(self._now) - back * habit.period for back in range(int(self._now / habit.period))
            )
            yield from map(as_time, takewhile(lambda time: time > 0, times))

    def _ready(self, cycle: Cycle, ready_at: float, deadline: datetime | None) -> Eta:
        at, replay = datetime.fromtimestamp(ready_at, UTC), Replay(cycle, self._now)
        path = [] if self._too_short else critical_path(replay, replay.outcomes()[:1])
        message = f"It has been ready since {format_timestamp(at)}{_against(at, deadline)}."
        worst = bottleneck_of(path)
        answer = self._answer(Readiness.READY, deadline, message)
        return replace(
            answer, expected_at=at, earliest=at, latest=at, bottleneck=worst.job if worst else None, path=path
        )

    def _forecast(self, cycle: Cycle, deadline: datetime | None, *, is_late: bool) -> Eta:
        replay = Replay(cycle, self._now)
        outcomes, last = replay.outcomes(), self._history.pipeline.last
        ends = sorted(max(self._now, *(outcome.times[stage, True] for stage in last)) for outcome in outcomes)
        if ends[-1] == inf:
            status = Readiness.LATE if is_late else Readiness.UNKNOWN
            return self._answer(status, deadline, "A job that it needs has no further run on its schedule.")
        earliest, expected_at, latest = (
            as_time(_quantile(ends, share)) for share in (RANGE[0], 0.5, RANGE[1])
        )
        path = critical_path(replay, outcomes)
        worst = bottleneck_of(path)
        is_at_risk = deadline is not None and expected_at > deadline
        status = Readiness.LATE if is_late else Readiness.AT_RISK if is_at_risk else Readiness.ON_TIME
        message = (
            f"It will be ready at about {format_timestamp(expected_at)}{_against(expected_at, deadline)}"
        )
        answer = self._answer(status, deadline, f"{message}{_because(worst, path)}.")
        return replace(
            answer,
            expected_at=expected_at,
            earliest=earliest,
            latest=latest,
            chance_of_missing=sum(end > cycle.deadline for end in ends) / len(ends) if deadline else None,
            bottleneck=worst.job if worst else None,
            path=path,
        )

    def _answer(self, status: Readiness, deadline: datetime | None, message: str) -> Eta:
        return Eta(shown(self._snapshot, self._dataset), self._snapshot.now, status, deadline, message)


def _unconfirmed(ready: Eta, silent: Name) -> Eta:
    """Anybody may have made the write that the warehouse shows, so only an event makes a table ready."""
    assert ready.expected_at
    status = Readiness.ON_TIME
    if ready.ready_by and ready.ready_by < ready.at:
        status = Readiness.LATE if ready.expected_at > ready.ready_by else Readiness.UNKNOWN
    message = (
        f"It was probably built by {format_timestamp(ready.expected_at)}: the warehouse shows a write, "
        f"but {silent.name} has not reported yet."
    )
    return replace(ready, status=status, message=message)


def _quantile(ordered: list[float], share: float) -> float:
    """So that a further value falls below it with that chance."""
    place = min(max(share * (len(ordered) + 1) - 1, 0), len(ordered) - 1)
    lower, upper = ordered[int(place)], ordered[min(int(place) + 1, len(ordered) - 1)]
    return lower + (upper - lower) * (place - int(place))


def _against(time: datetime, deadline: datetime | None) -> str:
    if deadline is None:
        return ""
    return f", {roughly(abs(time - deadline))} {'after' if time > deadline else 'before'} its deadline"


def _because(worst: PathStep | None, path: list[PathStep]) -> str:
    if worst is None:
        return ""
    slow = "is running slow" if worst.state == "running" else "ran slow"
    late = "has not started yet" if worst.state == "waiting" else "started late"
    lost = roughly(timedelta(seconds=worst.waiting + worst.running))
    reason = f", because {worst.job.name} {slow if worst.running > worst.waiting else late} ({lost} lost)"
    passed = (
        step
        for earlier, step in pairwise(path)
        if step.usual_start < earlier.ended_at < step.started_at - timedelta(minutes=1)
    )
    missed = next(
        (step for step in passed if step.state == "waiting" and step.waiting < step.inherited / 10), None
    )
    return reason + (f", so the usual run of {missed.job.name} comes too early for it" if missed else "")


def roughly(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    return format_duration(timedelta(seconds=round(seconds) if seconds < 120 else 60 * round(seconds / 60)))


def delays_of(step: PathStep) -> str:
    parts = {"inherited": step.inherited, "waiting": step.waiting, "running": step.running}
    lost = [
        f"{roughly(timedelta(seconds=seconds))} {part}"
        for part, seconds in parts.items()
        if seconds >= LEAST_SECONDS
    ]
    return f"delay: {', '.join(lost)}" if lost else "no delay"


def tables_with_deadlines(snapshot: Snapshot) -> dict[Name, DeclaredDataset]:
    return {
        dataset: declared
        for declared in snapshot.settings.datasets
        if declared.ready_by
        for dataset in sorted(datasets_declared_by(snapshot, declared))
        if environment_of(snapshot, dataset) == PRODUCTION
    }


def coming_deadlines(snapshot: Snapshot) -> list[Name]:
    """Those tables, the soonest first."""
    tables = tables_with_deadlines(snapshot).items()
    times = {table: entry.ready_by.after(snapshot.now) or LATEST for table, entry in tables if entry.ready_by}
    return sorted(times, key=lambda dataset: (times[dataset], dataset))
