"""The producers that need more than the generic reading of an event."""

from typing import Protocol

from lineage.facts import Facts
from lineage.producers import airflow, dbt, spark
from lineage.producers import openlineage as generic
from lineage.producers.base import Command, RerunRequest
from lineage.producers.event import Event


class Producer(Protocol):
    NAME: str

    def sent(self, event: Event, integration: str) -> bool: ...

    def refine(self, event: Event, facts: Facts) -> Facts | None:
        """Corrects the generic reading. None means that the event says nothing about a job."""

    def rerun(self, request: RerunRequest) -> Command | None: ...


PRODUCERS: dict[str, Producer] = {producer.NAME: producer for producer in (dbt, spark, airflow)}


def read_facts(event: Event) -> Facts | None:
    if event.job is None:
        return generic.read_definition(event)
    facts = generic.read(event, event.job)
    for producer in PRODUCERS.values():
        if producer.sent(event, facts.spec.producer):
            facts.spec.producer = producer.NAME
            return producer.refine(event, facts)
    return facts


def rerun_command(request: RerunRequest) -> Command | None:
    producer = PRODUCERS.get(request.spec.producer)
    return producer.rerun(request) if producer else None
