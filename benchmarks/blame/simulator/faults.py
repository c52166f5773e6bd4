"""The faults that are injected, and when."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from random import Random

from benchmarks.blame.simulator.calendar import DAY, HOUR
from benchmarks.blame.simulator.deployment import Dag, Deployment, Model, Task


class Kind(StrEnum):
    FAILURE = "failure"
    RETRY = "retry that succeeds"
    KILL = "kill"
    SKIP = "skip"
    PAUSE = "pause"
    OUTAGE = "scheduler outage"
    PARSE_ERROR = "parse error"
    FAILED_TEST = "failed test"
    EMPTY_LOAD = "green job loads nothing"
    DOUBLE_LOAD = "file loaded twice"
    NO_REBUILD = "fix without a rebuild"


class Repair(StrEnum):
    # The culprit is run again, then all that was built on it.
    REBUILD = "rebuild"
    CULPRIT_ONLY = "culprit only"
    NEXT_SCHEDULED_RUN = "next scheduled run"


WEIGHTS = dict(zip(Kind, (20, 8, 10, 8, 8, 4, 6, 10, 8, 8, 10), strict=True))
BREAKS_A_RUN = (Kind.FAILURE, Kind.NO_REBUILD, Kind.RETRY)


@dataclass(eq=False)
class Fault:
    kind: Kind
    # A model, a task, a DAG or a scheduler. Whatever it runs between the two times goes wrong.
    target: Model | Task | Dag | str
    starts_at: float
    ends_at: float
    repair: Repair
    # The task that the target is, or runs in.
    task: Task | None = None
    # When it first made something go wrong. One that lies behind another fault may never do so.
    struck_at: float | None = None
    spoiled_data: bool = False
    # Whether it shared a table with another fault.
    overlapped: bool = False

    @property
    def label(self) -> str:
        target = self.target
        if isinstance(target, Model):
            return target.table.name
        return target.job if isinstance(target, Task) else target.name if isinstance(target, Dag) else target

    def strike(self, now: float) -> "Fault":
        self.struck_at = now if self.struck_at is None else self.struck_at
        return self


def plan(deployment: Deployment, days: range, per_day: int, chance: Random) -> list[Fault]:
    faults: list[Fault] = []
    for day in days:
        wanted = len(faults) + per_day
        while len(faults) < wanted:
            (kind,) = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
            if targets := list(_targets(deployment, kind)):
                fault = _timed(kind, *chance.choice(targets), day, chance)
                faults += [] if any(_collide(fault, each) for each in faults) else [fault]
    return faults


def _collide(one: Fault, other: Fault) -> bool:
    return one.target == other.target and one.starts_at <= other.ends_at and other.starts_at <= one.ends_at


def _targets(deployment: Deployment, kind: Kind) -> Iterator[tuple[Model | Task | Dag | str, Task | None]]:
    if kind is Kind.OUTAGE:
        yield from ((each, None) for each in sorted({dag.scheduler for dag in deployment.dags}))
    if kind is Kind.PAUSE:
        yield from ((each, None) for each in deployment.dags)
    for task in deployment.tasks:
        is_checked = task.dag.tier == 0 and task.output is not None and "volume" in task.output.checks
        suits = {
            Kind.FAILURE: not task.project,
            Kind.NO_REBUILD: not task.project,
            Kind.RETRY: not task.project and task.retries > 0,
            Kind.KILL: True,
            Kind.SKIP: task.output is not None,
            Kind.PARSE_ERROR: task.project is not None and not task.project.structured,
            Kind.EMPTY_LOAD: is_checked,
            Kind.DOUBLE_LOAD: is_checked,
        }
        if suits.get(kind):
            yield task, task
    for task, _, model in deployment.models():
        can_break = kind in BREAKS_A_RUN and (kind is not Kind.RETRY or task.retries > 0)
        if can_break or (kind is Kind.FAILED_TEST and model.tests):
            yield model, task


def _timed(
    kind: Kind, target: Model | Task | Dag | str, task: Task | None, day: int, chance: Random
) -> Fault:
    midnight = day * DAY
    repair = chance.choices([Repair.REBUILD, Repair.NEXT_SCHEDULED_RUN], [4, 1])[0]
    repair = Repair.CULPRIT_ONLY if kind is Kind.NO_REBUILD else repair
    if kind is Kind.OUTAGE:
        starts_at = midnight + chance.uniform(0, 4.5 * HOUR)
        return Fault(kind, target, starts_at, (starts_at // HOUR + chance.randint(2, 7)) * HOUR + 30, repair)
    dag = task.dag if task else target
    if dag.period == DAY:
        # Most are mended in the morning, and some only the morning after.
        starts_at = midnight - 1
        ends_at = midnight + chance.choice([9, 10, 11]) * HOUR + DAY * (chance.random() < 0.08)
    else:
        starts_at = midnight + chance.randrange(0, DAY // 2, dag.period) - 1
        ends_at = starts_at + 1 + chance.randint(1, 5) * HOUR
    return Fault(kind, target, starts_at, ends_at + 30, repair, task)
