"""The faults that are injected, and when."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from random import Random

from benchmarks.blame.simulator.calendar import DAY, HOUR
from benchmarks.blame.simulator.deployment import CRON, Dag, Deployment, Lineage, Model, Task

Target = Model | Task | Dag | str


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
    FAILED_BACKFILL = "failed backfill"
    REFUSED_LOGIN = "refused login"


class Repair(StrEnum):
    # The culprit is run again, then all that was built on it.
    REBUILD = "rebuild"
    CULPRIT_ONLY = "culprit only"
    # That does not fill a missing partition, which is then rerun a day later.
    NEXT_SCHEDULED_RUN = "next scheduled run"


WEIGHTS = dict(zip(Kind, (28, 8, 10, 6, 8, 4, 4, 8, 6, 6, 10, 5, 5), strict=True))
BREAKS_A_RUN = (Kind.FAILURE, Kind.NO_REBUILD, Kind.RETRY, Kind.FAILED_BACKFILL)
# Backfills load days from before the simulation.
BACKFILLED_DAYS = range(-38, -2)
PYTHON_LOADS = {
    Lineage.CONFIG: "Python, outputs in the config",
    Lineage.ASSET: "Python, an asset",
    Lineage.HOOK: "Python, a hook",
    Lineage.NONE: "Python, no lineage",
}


@dataclass(eq=False)
class Fault:
    kind: Kind
    # A model, a task, a DAG or a scheduler. Whatever it runs between the two times goes wrong.
    target: Target
    starts_at: float
    ends_at: float
    repair: Repair
    # The task that the target is, or runs in.
    task: Task | None = None
    # If set, no other index of a mapped task, or no other day of a backfill, goes wrong.
    map_index: int | None = None
    logical_day: int | None = None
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

    @property
    def pipelines(self) -> frozenset[str]:
        """The kinds of pipeline that its target is part of."""
        task, dag = self.task, self.task.dag if self.task else self.target
        if not isinstance(dag, Dag):
            return frozenset()
        stopped = dag.below(task) if task else dag.tasks
        kinds = {
            "partitioned": dag.partitioned,
            "mapped": task and task.regions,
            "awaited by a sensor": any(below.is_awaited for below in stopped),
            "starts an asset's DAG": any(below.output.triggers for below in stopped if below.output),
            "dbt from cron": dag.scheduler == CRON,
        } | {name: task and task.lineage is lineage for lineage, name in PYTHON_LOADS.items()}
        return frozenset(name for name, holds in kinds.items() if holds)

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
                ((target, task),) = chance.choices(targets, [_odds(target) for target, _ in targets])
                fault = _timed(kind, target, task, day, chance)
                if isinstance(target, Task) and target.regions:
                    fault.map_index = chance.randrange(len(target.regions))
                faults += [] if any(_collide(fault, other) for other in faults) else [fault]
    return faults


def _odds(target: Target) -> int:
    """Models outnumber tasks, and few tasks are mapped or awaited. Each kind must be struck often."""
    if isinstance(target, Model):
        return 1
    return 8 if isinstance(target, Task) and (target.regions or target.is_awaited) else 3


def _collide(one: Fault, other: Fault) -> bool:
    return one.target == other.target and one.starts_at <= other.ends_at and other.starts_at <= one.ends_at


def _targets(deployment: Deployment, kind: Kind) -> Iterator[tuple[Target, Task | None]]:
    if kind is Kind.OUTAGE:
        yield from (
            (scheduler, None) for scheduler in sorted({dag.scheduler for dag in deployment.dags} - {CRON})
        )
    if kind is Kind.PAUSE:
        # Nothing says when an undeclared crontab line is due, until its cadence has been learned.
        timed = (dag for dag in deployment.dags if not dag.triggered_by)
        yield from ((dag, None) for dag in timed if dag.scheduler != CRON or dag.is_declared)
    for task in (task for task in deployment.tasks if not task.awaits):
        is_checked = task.dag.tier == 0 and task.output is not None and "volume" in task.output.checks
        suits = {
            Kind.FAILURE: not task.project,
            Kind.NO_REBUILD: not task.project,
            Kind.RETRY: not task.project and task.retries > 0,
            Kind.KILL: True,
            Kind.SKIP: _can_skip(task),
            Kind.PARSE_ERROR: task.project is not None and not task.project.structured,
            Kind.EMPTY_LOAD: is_checked,
            Kind.DOUBLE_LOAD: is_checked,
            Kind.FAILED_BACKFILL: task.dag.partitioned and task.dag.tier == 0,
            Kind.REFUSED_LOGIN: task.project is not None,
        }
        if suits.get(kind):
            yield task, task
    for task, _, model in deployment.models():
        can_break = kind in (Kind.FAILURE, Kind.NO_REBUILD) or (kind is Kind.RETRY and task.retries > 0)
        if can_break or (kind is Kind.FAILED_TEST and model.tests):
            yield model, task


def _can_skip(task: Task) -> bool:
    """Whether a skipped partition is missing, or a sensor should wait for a skip, is a matter of opinion."""
    is_awaited = any(below.is_awaited for below in task.dag.below(task))
    return task.output is not None and not (task.regions or task.dag.partitioned or is_awaited)


def _timed(kind: Kind, target: Target, task: Task | None, day: int, chance: Random) -> Fault:
    midnight = day * DAY
    odds = [1, 1] if task and task.dag.partitioned else [4, 1]
    repair = chance.choices([Repair.REBUILD, Repair.NEXT_SCHEDULED_RUN], odds)[0]
    repair = Repair.CULPRIT_ONLY if kind is Kind.NO_REBUILD else repair
    if kind is Kind.OUTAGE:
        starts_at = midnight + chance.uniform(0, 4.5 * HOUR)
        return Fault(kind, target, starts_at, (starts_at // HOUR + chance.randint(2, 7)) * HOUR + 30, repair)
    if kind is Kind.FAILED_BACKFILL:
        starts_at, ends_at = midnight + chance.uniform(6.5, 7.5) * HOUR, midnight + 10 * HOUR
        return Fault(
            kind, target, starts_at, ends_at, repair, task, logical_day=chance.choice(BACKFILLED_DAYS)
        )
    dag = task.dag if task else target
    if dag.period == DAY:
        # Most are mended in the morning, and some only the morning after.
        starts_at = midnight - 1
        ends_at = midnight + chance.choice([9, 10, 11]) * HOUR + DAY * (chance.random() < 0.08)
    else:
        starts_at = midnight + chance.randrange(0, DAY // 2, dag.period) - 1
        ends_at = starts_at + 1 + chance.randint(1, 5) * HOUR
    return Fault(kind, target, starts_at, ends_at + 30, repair, task)
