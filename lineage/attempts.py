"""A run: the events of one job and run id, in event-time order, with their facts accumulated."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from msgspec.structs import asdict, replace

from lineage.facts import DatasetRef, JobKind, JobSpec, RunFacts, ScheduledRun, State
from lineage.names import Name

Value = TypeVar("Value")

TERMINAL = (State.COMPLETE, State.BLOCKED, State.FAIL)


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


@dataclass(frozen=True, eq=False)
class Run:
    job_id: int
    run_key: int
    run_id: str
    events: list[RunEvent]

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
    def cycle(self) -> str | int | None:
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
    def streaming(self) -> bool:
        return any(event.spec.streaming for event in self.events)


def _accumulated(uses: Iterable[DatasetRef]) -> list[DatasetRef]:
    """One use per dataset, with the last thing that any event said of each aspect."""
    merged: dict[Name, DatasetRef] = {}
    for use in uses:
        known = merged.setdefault(use.dataset, use)
        if known != use:
            unsaid = asdict(DatasetRef(use.dataset))
            merged[use.dataset] = replace(
                known, **{key: each for key, each in asdict(use).items() if each != unsaid[key]}
            )
    return list(merged.values())
