"""The producers that need more than the generic reading of an event."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Protocol

from lineage.attempts import JobRun, Run, Step
from lineage.facts import DataInterval, Facts
from lineage.names import Name
from lineage.producers import openlineage as generic
from lineage.producers import queries, spark, streams
from lineage.producers.airflow import events as airflow
from lineage.producers.dbt import events as dbt
from lineage.producers.event import Event
from lineage.producers.reconcile import Reconciler


class Producer(Protocol):
    NAME: str

    @property
    def RECONCILER(self) -> Reconciler: ...  # noqa: N802 (a constant of the module)

    def sent(self, event: Event, integration: str) -> bool: ...

    def refine(self, event: Event, facts: Facts) -> Facts | None:
        """Corrects the generic reading. None means that the event says nothing about a job."""


PRODUCERS: dict[str, Producer] = {producer.NAME: producer for producer in (dbt, spark, airflow)}
GENERIC = Reconciler()
RECONCILERS = (GENERIC, *(producer.RECONCILER for producer in PRODUCERS.values()))
TRAITS = {kind: traits for reconciler in RECONCILERS for kind, traits in reconciler.traits.items()}


def read_facts(event: Event) -> Facts | None:
    if event.job is None:
        return generic.read_definition(event)
    facts = generic.read(event, event.job)
    for producer in PRODUCERS.values():
        if producer.sent(event, facts.spec.producer):
            facts.spec.producer = producer.NAME
            return producer.refine(event, facts)
    streams.refine(event, facts)
    queries.refine(event, facts)
    return facts


def reconciler_of(run: Run) -> Reconciler:
    """A run whose events do not say who sent them follows its parent's rules."""
    if run.spec.producer not in PRODUCERS and (run.streaming or queries.VERB in run.spec.handle):
        return streams.RECONCILER if run.streaming else queries.RECONCILER
    producer = PRODUCERS.get(run.spec.producer) or (run.parent and PRODUCERS.get(run.parent.spec.producer))
    return producer.RECONCILER if producer else GENERIC


def rerun_step(place: JobRun, job: Name, *, never_started: bool = False) -> Step:
    """Work that failed inside a scheduler's task is rerun through that task, or the rest stays blocked."""
    outer = scheduler_run(place.run) or place.run
    if outer is not place.run and reconciler_of(outer).is_left_failed(outer):
        place, job = JobRun(outer), outer.job
    return own_step(place, job, never_started=never_started)


def own_step(place: JobRun, job: Name, *, never_started: bool = False) -> Step:
    """A job that has no command of its own is rerun through the nearest run around it that has one."""
    for run in (place.run, *place.run.ancestors):
        if step := reconciler_of(run).rerun(JobRun(run, place.child), never_started=never_started):
            return replace(step, job=job)
    return Step(job, None)


def scheduler_run(run: Run) -> Run | None:
    """The run, or the nearest around it, that a scheduler started."""
    return next((outer for outer in (run, *run.ancestors) if reconciler_of(outer).scheduled_job(outer)), None)


def backfill_step(run: Run, job: Name, dates: DataInterval) -> Step:
    return reconciler_of(run).backfill(run, dates) or Step(job, None)


def merged_steps(steps: Sequence[Step]) -> list[Step]:
    return reduce(lambda merged, reconciler: reconciler.merge_steps(merged), RECONCILERS, list(steps))
