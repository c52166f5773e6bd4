"""Reads an event by the OpenLineage specification alone."""

import re

from lineage.events import Event, Mention, clean_name
from lineage.facets import Camel, Facets, instant_or_none, prose
from lineage.facts import Detail, Facts, Period, Query, Shape, State, Trigger, Use
from lineage.names import Name, key_of
from lineage.producers.assertions import read_assertions
from lineage.text import storable

MAX_QUERY = 1_000_000
STATES = {"START": State.START, "COMPLETE": State.COMPLETE, "FAIL": State.FAIL, "ABORT": State.FAIL}
OVERWRITING = {"CREATE", "OVERWRITE", "TRUNCATE"}
_UUID = re.compile(r"[0-9a-fA-F-]{32,36}")


class JobType(Camel):
    integration: str | None = None
    job_type: str | None = None
    processing_type: str | None = None


class Owner(Camel):
    name: str


class Ownership(Camel):
    owners: list[Owner] = []


class JobReference(Camel):
    namespace: str
    name: str


class RunReference(Camel):
    run_id: str


class Parent(Camel):
    run: RunReference
    job: JobReference


class ErrorMessage(Camel):
    message: str | None = None


class NominalTime(Camel):
    nominal_start_time: str | None = None
    nominal_end_time: str | None = None


class Sql(Camel):
    query: str
    dialect: str | None = None


class Lifecycle(Camel):
    lifecycle_state_change: str


def read(event: Event, job: Name) -> Facts:
    job_type = event.job_facets.get("jobType", JobType) or JobType()
    error = event.run_facets.get("errorMessage", ErrorMessage)
    shape = Shape(
        job=job,
        producer=(prose(job_type.integration, 60) or "generic").lower(),
        streaming=(job_type.processing_type or "").upper() in ("STREAMING", "SERVICE"),
        inputs=[_use(mention) for mention in event.inputs],
        outputs=[_use(mention) for mention in event.outputs],
        owner=_owner(event.job_facets),
    )
    detail = Detail(
        error=prose(error and error.message), period=_period(event), assertions=read_assertions(event)
    )
    state = _state(event, shape)
    facts = Facts(job.key, event.run_id or "", _own_run_key(event, job, state), state, shape, detail)
    facts.scheduled_job = job
    if parent := event.run_facets.get("parent", Parent) or event.run_facets.get("parentRun", Parent):
        facts.parent_key = run_key(storable(parent.run.run_id))
        detail.parent = clean_name(parent.job.namespace, parent.job.name)
    if sql := event.job_facets.get("sql", Sql):
        facts.query = Query(prose(sql.dialect, 60) or "", prose(sql.query, MAX_QUERY) or "")
        shape.query_key = key_of(facts.query.dialect, facts.query.text)
    return facts


def job_type_of(event: Event) -> str:
    job_type = event.job_facets.get("jobType", JobType)
    return (job_type.job_type or "").upper() if job_type else ""


def run_key(run_id: str) -> int:
    return key_of(run_id.lower().replace("-", "") if _UUID.fullmatch(run_id) else run_id)


def _own_run_key(event: Event, job: Name, state: State) -> int:
    if event.run_id and state is not State.CHECKPOINT:
        return run_key(event.run_id)
    # Each stands alone, so that reading a stream's state never loads months of its checkpoints.
    return key_of(job.namespace, job.name, event.event_time.isoformat())


def _state(event: Event, shape: Shape) -> State:
    if event.event_type in STATES:
        return STATES[event.event_type]
    if event.run_id is None:
        return State.DECLARED
    return State.CHECKPOINT if shape.streaming and event.event_type == "RUNNING" else State.RUNNING


def _use(mention: Mention) -> Use:
    lifecycle = mention.facets.get("lifecycleStateChange", Lifecycle)
    overwrites = lifecycle is not None and lifecycle.lifecycle_state_change.upper() in OVERWRITING
    return Use(mention.name, overwrites=overwrites, owner=_owner(mention.facets))


def _owner(facets: Facets) -> str | None:
    ownership = facets.get("ownership", Ownership)
    return prose(", ".join(sorted(owner.name for owner in ownership.owners)), 300) if ownership else None


def _period(event: Event) -> Period | None:
    nominal = event.run_facets.get("nominalTime", NominalTime)
    due_at = nominal and (
        instant_or_none(nominal.nominal_end_time) or instant_or_none(nominal.nominal_start_time)
    )
    return Period(Trigger.UNKNOWN, due_at) if due_at else None
