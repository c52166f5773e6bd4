"""Runs and attempts: the terms into which every producer is translated, and in which status is decided."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property
from typing import Any, Protocol, TypeVar

from msgspec.structs import asdict, replace

from lineage.facts import DataInterval, DatasetRef, JobKind, JobSpec, Outcome, RunFacts, ScheduledRun, State
from lineage.names import Name
from lineage.snapshot import cached
from lineage.traversal import reachable

Value = TypeVar("Value")

TERMINAL = (State.COMPLETE, State.BLOCKED, State.FAIL)
FAILURES = (Outcome.FAILED, Outcome.LOST)
UNSETTLED = (Outcome.RUNNING, Outcome.RETRYING)


@dataclass(frozen=True)
class Traits:
    """How a kind of job behaves. Code outside `producers` goes by these, never by the tool."""

    # Nothing that we see starts it, so it may have a schedule to learn.
    is_top_level: bool = False
    # Whatever runs inside it is only a part of its own work.
    is_leaf: bool = False
    is_test: bool = False
    # If it never writes, it is there to test, and a failure without results is a failed test.
    may_only_test: bool = False
    # Running it twice does no harm.
    is_idempotent: bool = False
    # It starts its children by a timetable, in an order that it declares.
    schedules_children: bool = False
    # Each run builds any selection of its children, in the order of their data, under one job name.
    selects_children: bool = False
    # It is one of the children that such a parent selects from, and can be run by hand.
    is_selectable: bool = False
    # It may report success although a child has failed.
    hides_failures: bool = False
    # A later try of the same scheduled run may leave out what an earlier one has done.
    is_resumable: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class RunEvent:
    digest: bytes
    state: State
    event_time: datetime
    arrived_at: datetime
    parent_key: int | None
    spec: JobSpec
    detail: RunFacts

    @property
    def order(self) -> tuple[datetime, State, bytes]:
        """Never depends on arrival."""
        return self.event_time, self.state, self.digest


class History(Protocol):
    """The stored events, as far as reconciling a run needs them."""

    @property
    def now(self) -> datetime: ...

    @property
    def memo(self) -> dict[Any, Any]: ...

    def traits(self, kind: JobKind) -> Traits: ...

    def reconcile(self, run: "Run") -> "dict[RunEvent, Attempt]": ...

    def parent(self, run: "Run") -> "Run | None": ...

    def children(self, run: "Run") -> "list[Run]": ...

    def has_failed_child(self, run: "Run") -> bool: ...

    def last_streamed_at(self, run: "Run") -> datetime | None:
        """The last event of a streaming job inside it, if it has one."""

    def other_reports(self, run: "Run") -> "list[Run]":
        """The same work as its artifacts tell it, or, for a run from artifacts, as its own events do."""

    def events(self, job_id: int, until: datetime | None) -> "Iterator[tuple[RunEvent, Run]]":
        """Newest first."""

    def earlier_durations(self, run: "Run") -> list[timedelta]: ...

    def first_reported(self, job_id: int, due_at: datetime) -> datetime | None:
        """When a run that was due at that time first sent an event."""

    def child_order(self, run: "Run") -> dict[str, list[str]]:
        """The run's own, or if that event was lost, an earlier run's."""


@dataclass(frozen=True, eq=False)
class Run:
    """The events of one job and run id, in event-time order, with their facts accumulated."""

    job_id: int
    run_key: int
    run_id: str
    events: list[RunEvent]
    history: History = field(repr=False)
    # The times of the polled events that are left out, because the real ones came after all.
    superseded: Sequence[datetime] = ()

    @property
    def memo(self) -> dict[Any, Any]:
        return self.history.memo

    def latest(self, fact: Callable[[RunEvent], Value | None]) -> Value | None:
        """The last value given: an event that leaves a fact out does not withdraw it."""
        return next((value for event in reversed(self.events) if (value := fact(event))), None)

    @property
    def job(self) -> Name:
        return self.events[-1].spec.job

    @property
    def started_at(self) -> datetime:
        return self.events[0].event_time

    @cached_property
    def ends(self) -> list[RunEvent]:
        return [event for event in self.events if event.state in TERMINAL]

    @cached_property
    def spec(self) -> JobSpec:
        """The shape that says the most about how to rerun it."""
        return max((event.spec for event in reversed(self.events)), key=lambda spec: len(spec.handle))

    @property
    def kind(self) -> JobKind:
        return self.spec.kind

    @property
    def traits(self) -> Traits:
        return self.history.traits(self.kind)

    @cached_property
    def parent_link(self) -> RunEvent | None:
        # The first: marking a task by hand names a DAG run that the task never ran in.
        return next((event for event in self.events if event.parent_key is not None), None)

    @cached_property
    def period(self) -> ScheduledRun | None:
        return self.latest(lambda event: event.detail.period)

    @cached_property
    def map_index(self) -> int | None:
        return next((index for event in self.events if (index := event.detail.map_index) is not None), None)

    @property
    def scheduled_run_id(self) -> str | int | None:
        """Equal for the tries and mapped indexes of one scheduled run, also across a clear."""
        if self.period and self.period.label:
            return self.period.label
        return self.parent_link.parent_key if self.parent_link else None

    @cached_property
    def inputs(self) -> list[DatasetRef]:
        return _accumulated(use for event in self.events for use in event.spec.inputs)

    @cached_property
    def outputs(self) -> list[DatasetRef]:
        return _accumulated(use for event in self.events for use in event.spec.outputs)

    @property
    def own_child_order(self) -> dict[str, list[str]]:
        """Empty if the event that lists its children was lost."""
        return self.latest(lambda event: event.spec.child_order) or {}

    @property
    def is_polled(self) -> bool:
        return all(event.spec.is_polled for event in self.events)

    @property
    def streaming(self) -> bool:
        return any(event.spec.streaming for event in self.events)

    @property
    @cached
    def attempts(self) -> "dict[RunEvent, Attempt]":
        """By their last event. A run that is cleared or marked by hand ends twice, so it has two."""
        return self.history.reconcile(self)

    @property
    def final_attempt(self) -> "Attempt":
        return next(reversed(self.attempts.values()))

    @property
    def parent(self) -> "Run | None":
        return self.history.parent(self) if self.parent_link else None

    @property
    def ancestors(self) -> "list[Run]":
        """The runs around it, innermost first."""
        chain, run = [self], self
        while (parent := run.parent) is not None and parent not in chain:
            chain.append(run := parent)
        return chain[1:]

    @property
    def children(self) -> "list[Run]":
        return self.history.children(self)

    @property
    @cached
    def children_by_name(self) -> "dict[str, list[Run]]":
        by_name: dict[str, list[Run]] = {}
        for child in self.children:
            by_name.setdefault(child.job.name, []).append(child)
        return by_name

    @property
    @cached
    def descendants(self) -> "list[Run]":
        return reachable([self], lambda run: () if run.traits.is_leaf else run.children)[1:]

    @property
    def has_failed_child(self) -> bool:
        """Cheaper than reading the children."""
        return self.history.has_failed_child(self)


@dataclass(frozen=True, eq=False)
class Attempt:
    run: Run
    outcome: Outcome
    started_at: datetime
    # From when the outcome holds. For a lost run, our best guess of when it died.
    ended_at: datetime
    # The terminal event, or the last one heard.
    event: RunEvent
    # When silence will change the outcome, or confirm that the run is lost.
    deadline: datetime | None = None

    @property
    def memo(self) -> dict[Any, Any]:
        return self.run.memo

    @property
    def child_outcomes(self) -> dict[str, Outcome]:
        """What its closing event says of each child, also of those that sent nothing."""
        return self.event.detail.child_outcomes or {}


@dataclass(frozen=True)
class JobRun:
    """A job's place in a run: the run itself, or the place of a `child` that may have sent nothing."""

    run: Run
    child: Name | None = None

    @property
    def job(self) -> Name:
        return self.child or self.run.job

    @property
    def job_id(self) -> int:
        return self.child.key if self.child else self.run.job_id


@dataclass(frozen=True)
class Absence:
    """The attempt of a job that sent nothing, as its parent's closing event tells it."""

    outcome: Outcome
    at: datetime
    # The failures that blocked it, and the jobs that are only reported to have failed.
    blocked_by: Sequence[Attempt] = ()
    reported_failures: Sequence[JobRun] = ()


@dataclass(frozen=True)
class Step:
    """One step of a rerun plan."""

    job: Name
    command: str | None
    note: str | None = None

    @property
    def lines(self) -> list[str]:
        """To paste into a shell. A note without a command may well warn against running the job."""
        if self.command is None:
            return [f"# {self.job}: {self.note}" if self.note else f"# run {self.job}"]
        return [f"# {self.note}", self.command] if self.note else [self.command]


class ActionKind(StrEnum):
    CLEAR = "clear"
    UNPAUSE = "unpause"
    TRIGGER = "trigger"
    BACKFILL = "backfill"


@dataclass(frozen=True)
class Action:
    """What a step asks of a scheduler."""

    kind: ActionKind
    # The job that has the schedule.
    job: Name
    # For a clear: the scheduler's own names for the run and for the child. Without a child, all of them.
    run: str | None = None
    child: str | None = None
    only_failed: bool = False
    downstream: bool = False
    # For a backfill: the first and the last logical date.
    dates: DataInterval | None = None
    # For a clear: of the child's map indexes, only those that were skipped.
    only_skipped: bool = False


@dataclass(frozen=True)
class SchedulerStep(Step):
    """A step that a scheduler can be asked to take."""

    actions: tuple[Action, ...] = ()
    # The other runs, which had succeeded, that its command also repeats.
    repeats: Sequence[Run] = ()
    # The step to take in its place, unless those of its own job are known to be safe to repeat.
    narrower: "SchedulerStep | None" = None


def _accumulated(uses: Iterable[DatasetRef]) -> list[DatasetRef]:
    """One use per dataset, with the last thing that any event said of each aspect."""
    merged: dict[Name, DatasetRef] = {}
    for use in uses:
        known = merged.setdefault(use.dataset, use)
        if known != use:
            unsaid = asdict(DatasetRef(use.dataset))
            merged[use.dataset] = replace(
                known, **{key: value for key, value in asdict(use).items() if value != unsaid[key]}
            )
    return list(merged.values())
