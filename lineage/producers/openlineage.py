"""Reads an event by the OpenLineage specification alone."""

import re
from dataclasses import replace

from msgspec import field

from lineage.facts import Dependency, Facts, JobSpec, Query, RunFacts, ScheduledRun, State, Storage, Trigger
from lineage.names import Name, key_of, name_parts
from lineage.producers.datasets import owner_in, read_assertions, read_datasets
from lineage.producers.event import Camel, Event, clean_name, prose, sql_text, timestamp_or_none
from lineage.text import storable

MAX_QUERY = 1_000_000
STATES = {"START": State.START, "COMPLETE": State.COMPLETE, "FAIL": State.FAIL, "ABORT": State.FAIL}
SLIPS = {"STARTED": State.START, "COMPLETED": State.COMPLETE} | dict.fromkeys(
    ("FAILED", "FAILURE", "ERROR", "ABORTED"), State.FAIL
)
_UUID = re.compile(r"[0-9a-fA-F-]{32,36}")
# No parser runs while a sender waits. Temporary and materialized views do not match.
_CREATE_VIEW = re.compile(
    r"(?:^|;)[ \t]*+create\s++(?:or\s++\w++\s++)?(?:secure\s++)?view\s++"
    r"(?:if\s++not\s++exists\s++)?([^\s(]++)",
    re.IGNORECASE | re.MULTILINE,
)

PRODUCER = "urn:hopwatch"
RUN_FACET = "hopwatch_result"
# Of `hopwatch run`.
WRAPPER_PRODUCER, WRAPPER_TABLES = "urn:hopwatch:run", "hopwatch_tables"
MOST_NAMED = 1000


class JobType(Camel):
    integration: str | None = None
    job_type: str | None = None
    processing_type: str | None = None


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


class NamedTables(Camel):
    inputs: list[str] = []
    outputs: list[str] = []


class JobDependency(Camel):
    job: JobReference
    run: RunReference | None = None
    status_trigger_rule: str | None = field(default=None, name="status_trigger_rule")


class JobDependencies(Camel):
    upstream: list[JobDependency] = []


def read(event: Event, job: Name) -> Facts:
    job_type = event.job_facets.get("jobType", JobType) or JobType()
    error = event.run_facets.get("errorMessage", ErrorMessage)
    spec = JobSpec(
        job=job,
        producer=(prose(job_type.integration, 60) or "generic").lower(),
        streaming=(job_type.processing_type or "").upper() in ("STREAMING", "SERVICE"),
        owner=owner_in(event.job_facets),
    )
    detail = RunFacts(
        error=prose(error and error.message), period=_period(event), assertions=read_assertions(event)
    )
    facts = Facts(job.key, event.run_id or "", _own_run_key(event, job), _state(event), spec, detail)
    facts.scheduled_job = job
    detail.depends_on = _dependencies(event)
    read_datasets(event, facts)
    if parent := event.run_facets.get("parent", Parent) or event.run_facets.get("parentRun", Parent):
        facts.parent_key = run_key(storable(parent.run.run_id))
        detail.parent = clean_name(parent.job.namespace, parent.job.name)
    if event.producer == WRAPPER_PRODUCER:
        named = event.job_facets.get(WRAPPER_TABLES, NamedTables) or NamedTables()
        spec.named_inputs, spec.named_outputs = (
            [text for table in tables[:MOST_NAMED] if (text := prose(table.strip(), 500))]
            for tables in (named.inputs, named.outputs)
        )
        spec.is_buffered = True
    if sql := event.job_facets.get("sql", Sql):
        facts.query = Query(prose(sql.dialect, 60) or "", sql_text(sql.query, MAX_QUERY))
        spec.query_key = key_of(facts.query.dialect, facts.query.text)
        _mark_views(spec, facts.query.text)
    return facts


def _mark_views(spec: JobSpec, sql: str) -> None:
    views = {tuple(name_parts(name)) for name in _CREATE_VIEW.findall(sql)} if "view" in sql.lower() else ()
    for output in spec.outputs if views else ():
        parts = tuple(name_parts(output.dataset.name))
        if any(parts[-count:] in views for count in (1, 2, 3)):
            output.storage = Storage.VIEW


def read_definition(event: Event) -> Facts | None:
    """A dataset event that gives the dataset's inputs defines a view. It becomes a job of the same name."""
    if event.dataset is None or not any(key in event.dataset.facets for key in ("lineage", "columnLineage")):
        return None
    facts = read(replace(event, outputs=[event.dataset], event_type="", run_id=None), event.dataset.name)
    facts.spec.outputs[0].storage = Storage.VIEW
    return facts


def job_type_of(event: Event) -> str:
    job_type = event.job_facets.get("jobType", JobType)
    return (job_type.job_type or "").upper() if job_type else ""


def run_key(run_id: str) -> int:
    return key_of(run_id.lower().replace("-", "") if _UUID.fullmatch(run_id) else run_id)


def _own_run_key(event: Event, job: Name) -> int:
    if event.run_id:
        return run_key(event.run_id)
    return key_of(job.namespace, job.name, event.event_time.isoformat())


def _state(event: Event) -> State:
    # Hand-written producers send FAILED and COMPLETED, and a failure must not pass for a heartbeat.
    if state := STATES.get(event.event_type) or SLIPS.get(event.event_type):
        return state
    if event.event_type not in ("", "RUNNING", "OTHER"):
        event.run_facets.ignore(
            "eventType", f"{event.event_type[:40]} is none of {', '.join(STATES)}, RUNNING, OTHER"
        )
    return State.DECLARED if event.run_id is None else State.RUNNING


def _dependencies(event: Event) -> list[Dependency]:
    """A job that runs because another failed does not suffer from that failure."""
    facet = event.run_facets.get("jobDependencies", JobDependencies)
    return [
        Dependency(
            clean_name(dependency.job.namespace, dependency.job.name),
            run_key(storable(dependency.run.run_id)) if dependency.run else None,
        )
        for dependency in (facet.upstream if facet else ())
        if "FAILURE" not in (dependency.status_trigger_rule or "").upper()
    ]


def _period(event: Event) -> ScheduledRun | None:
    nominal = event.run_facets.get("nominalTime", NominalTime)
    due_at = nominal and (
        timestamp_or_none(nominal.nominal_end_time) or timestamp_or_none(nominal.nominal_start_time)
    )
    start = nominal and timestamp_or_none(nominal.nominal_start_time)
    return (
        ScheduledRun(Trigger.UNKNOWN, due_at, logical_date=start.isoformat() if start else None)
        if due_at
        else None
    )


def sent(event: Event) -> bool:
    """Either mark will do: one proxy signs events as its own, and another strips unknown facets."""
    return event.producer == PRODUCER or RUN_FACET in event.run_facets
