"""Reads the events of Airflow 2 and 3, from the OpenLineage provider."""

import re
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from lineage.facts import Dependency, Facts, JobKind, Outcome, RunFacts, ScheduledRun, State, Trigger
from lineage.names import Name
from lineage.producers.airflow.runs import AirflowRuns
from lineage.producers.airflow.timetables import read_outlets, read_timetable
from lineage.producers.event import Camel, Event, clean_name, prose, timestamp_or_none
from lineage.producers.logical_dates import MOST_SEARCHED, date_formats_in
from lineage.producers.openlineage import Parent, job_type_of, run_key
from lineage.text import storable

NAME = "airflow"
RECONCILER = AirflowRuns()
# Of the events that are made from the answers of Airflow's API.
POLLED_PRODUCER = "urn:hopwatch:airflow-api"
TIMED_OUT, MARKED_FAILED = "timed_out", "Dag Run's state was manually set to `failed`."

TRIGGERS = {
    "scheduled": Trigger.SCHEDULED,
    "backfill": Trigger.BACKFILL,
    "asset_triggered": Trigger.ASSET,
    "dataset_triggered": Trigger.ASSET,
}
# Any other state in a finished DAG run is that of a task which never got its turn.
TASK_OUTCOMES = {"success": Outcome.SUCCEEDED, "failed": Outcome.FAILED, "skipped": Outcome.SKIPPED}
# The reasons for which Airflow ends a DAG run whose tasks have not ended.
STOPS = {
    TIMED_OUT: "The DAG run reached its dagrun_timeout.",
    MARKED_FAILED: "The DAG run was marked failed by hand.",
}
MARKED_EARLY = "The DAG run was marked successful by hand, before its tasks had ended."
UNFINISHED = {"scheduled", "queued", "running", "restarting", "deferred", "up_for_retry", "up_for_reschedule"}
_STATEMENT = re.compile(r"(.+)\.query\.\d+")
_RELEASE = re.compile(r"[2-9]\.\d{1,3}")
_CONTROL_FLOW = re.compile("Sensor|Branch|ShortCircuit|TriggerDagRun|Empty|LatestOnly|Email|Slack")
_TARGET = re.compile(
    r"""(?:^|;)\s{0,200}(?:(?:insert|replace|merge)\s+into|delete\s+from)\s+([\w."`]{1,300})""", re.I | re.M
)
MOST_TARGETS = 100
_TASK_ID = re.compile(r"[\w.-]+")
_DATE_MACRO = re.compile(
    r"\{\{[^}]{0,200}\b(?:[dt]s(?:_nodash)?|logical_date|execution_date|data_interval_\w+)\b"
)


class Dag(Struct):
    dag_id: str | None = None
    timetable: Any = None
    timetable_summary: Any = None
    schedule_interval: Any = None
    start_date: Any = None


class DagRun(Struct):
    run_id: str | None = None
    run_type: str | None = None
    run_after: Any = None
    data_interval_end: Any = None
    data_interval_start: Any = None
    logical_date: Any = None
    execution_date: Any = None
    clear_number: int | None = None


class AirflowTask(Struct):
    task_id: str | None = None
    operator_class: str | None = None
    owner: Any = None
    retries: int | None = None
    trigger_rule: Any = None
    outlets: Any = None
    inlets: Any = None
    parameters: Any = None
    external_dag_id: str | None = None
    external_task_id: str | None = None
    external_task_ids: Any = None
    external_task_group_id: str | None = None
    external_dates_filter: Any = None
    # Only in polled events.
    targets: list[str] = []


class TaskInstance(Struct):
    try_number: int | None = None
    map_index: int | None = None
    log_url: str | None = None
    # Only in polled events.
    state: Any = None


class AirflowRunFacet(Camel):
    dag: Dag = field(default_factory=Dag)
    dag_run: DagRun = field(default_factory=DagRun)
    task: AirflowTask = field(default_factory=AirflowTask)
    task_instance: TaskInstance = field(default_factory=TaskInstance)


class StateFacet(Camel):
    tasks_state: dict[str, str | None] = {}


class Engine(Struct):
    version: str | None = None


class SourceCode(Camel):
    language: str | None = None
    source_code: str | None = None


class TaskNode(Struct):
    is_setup: bool | None = False
    downstream_task_ids: list[str] = []
    emits_ol_events: bool = True


class JobFacet(Struct):
    tasks: dict[str, TaskNode] = {}


def sent(event: Event, integration: str) -> bool:
    facets = event.run_facets
    return (
        integration == NAME
        or _task_of_statement(event) is not None
        or (
            integration == "generic"
            and ("airflow" in facets or "airflowDagRun" in facets or "airflowState" in facets)
        )
    )


def refine(event: Event, facts: Facts) -> Facts:
    facts.spec.is_polled = event.producer == POLLED_PRODUCER
    if facts.query and not facts.spec.outputs:
        # The provider lists no table for a hook's `insert_rows`, nor one that does not exist.
        facts.spec.targets = sorted(set(_TARGET.findall(facts.query.text[:MOST_SEARCHED])))[:MOST_TARGETS]
    if task := _task_of_statement(event):
        return _as_statement(facts, task)
    is_dag = (
        job_type_of(event) == "DAG"
        or "airflowDagRun" in event.run_facets
        or "airflowState" in event.run_facets
    )
    facet = event.run_facets.get("airflowDagRun" if is_dag else "airflow", AirflowRunFacet)
    if facts.spec.is_polled and facts.state is State.DECLARED:
        facet = event.job_facets.get("airflowDag", AirflowRunFacet)
    job = facts.spec.job
    if is_dag:
        _read_dag(event, facts)
    elif facet or job_type_of(event) in ("TASK", ""):
        _read_task(event, facts, facet or AirflowRunFacet())
    # Without the run's type, its nominal time would pass a manual run off as a scheduled one.
    facts.detail.period = None
    if facet and facet.dag_run.run_type:
        facts.detail.period = _period(facet.dag_run, facet.dag_run.run_type)
        facts.spec.handle["version"] = _version(event, facet.dag_run)
        facts.scheduled_job = Name(job.namespace, facts.spec.handle.get("dag", job.name))
    if facet and facts.state is State.DECLARED:
        facts.detail.period, facts.scheduled_job = ScheduledRun(Trigger.UNKNOWN, None), job
    if facet:
        starts_at = timestamp_or_none(facet.dag.start_date)
        dag = facet.dag
        facts.timetable = read_timetable(
            dag.timetable, dag.schedule_interval, starts_at, dag.timetable_summary
        )
        if facts.timetable and facts.timetable.unread and not facts.timetable.assets:
            event.run_facets.ignore("timetable", facts.timetable.unread)
    return facts


def _version(event: Event, run: DagRun) -> str:
    engine = event.run_facets.get("processing_engine", Engine)
    release = _RELEASE.match(engine.version or "") if engine else None
    return release[0] if release else "3" if run.run_after else "2"


def _task_of_statement(event: Event) -> Parent | None:
    """SQL hooks and some operators report each query as a job named `dag.task.query.N`."""
    named = _STATEMENT.fullmatch(event.job.name) if event.job else None
    parent = event.run_facets.get("parent", Parent) if named else None
    return parent if named and parent and parent.job.name == named[1] else None


def _as_statement(facts: Facts, task: Parent) -> Facts:
    """Its own end only repeats the task's, and its number changes with the task's input."""
    job, run_id = clean_name(task.job.namespace, task.job.name), storable(task.run.run_id)
    spec = replace(facts.spec, job=job, kind=JobKind.TASK, owner=None)
    detail = RunFacts(row_counts=facts.detail.row_counts)
    return Facts(
        job.key, run_id, run_key(run_id), State.STATEMENT, spec, detail, None, facts.query, facts.layouts
    )


def _read_dag(event: Event, facts: Facts) -> None:
    spec, dag = facts.spec, facts.spec.job.name

    def job_name(task: str) -> str:
        return f"{dag}.{storable(task)}"

    spec.kind, spec.handle = JobKind.DAG, {"dag": dag}
    if structure := event.job_facets.get("airflow", JobFacet):
        tasks = structure.tasks.items()
        spec.child_order = {job_name(t): sorted(map(job_name, node.downstream_task_ids)) for t, node in tasks}
        spec.silent_children = sorted(job_name(task) for task, node in tasks if not node.emits_ol_events)
        spec.setup_children = sorted(job_name(task) for task, node in tasks if node.is_setup)
    outcomes, state = TASK_OUTCOMES, event.run_facets.get("airflowState", StateFacet)
    stop = STOPS.get(facts.detail.error or "") if facts.state is State.FAIL else None
    if facts.state is State.COMPLETE and state and UNFINISHED.intersection(state.tasks_state.values()):
        facts.state, stop = State.FAIL, MARKED_EARLY
    if stop:
        # Airflow calls the tasks skipped that were running or waiting when it stopped the DAG run.
        facts.detail.error, outcomes = stop, outcomes | {"skipped": Outcome.BLOCKED}
        facts.detail.was_stopped = True
    if state:
        facts.detail.child_outcomes = {
            job_name(task): outcomes.get(task_state or "", Outcome.BLOCKED)
            for task, task_state in state.tasks_state.items()
            if task_state != "removed"
        }


def _read_task(event: Event, facts: Facts, facet: AirflowRunFacet) -> None:
    spec, detail, instance = facts.spec, facts.detail, facet.task_instance
    dag = storable(facet.dag.dag_id or (detail.parent.name if detail.parent else spec.job.name.split(".")[0]))
    spec.kind = JobKind.TASK
    spec.handle = {
        "dag": dag,
        "task": storable(facet.task.task_id or spec.job.name.removeprefix(f"{dag}.")),
    }
    spec.owner = spec.owner or prose(facet.task.owner, 300)
    spec.outlets, spec.inlets = read_outlets(facet.task.outlets), read_outlets(facet.task.inlets)
    spec.targets = spec.targets or [*map(storable, facet.task.targets[:MOST_TARGETS])]
    spec.is_control_flow = bool(_CONTROL_FLOW.search(facet.task.operator_class or ""))
    spec.tolerates_skips = "none_failed" in str(facet.task.trigger_rule).lower()
    detail.depends_on += _awaited(spec.job.namespace, facet.task)
    detail.names_partition |= _names_its_date(event, facet)
    detail.log_url = prose(instance.log_url)
    detail.map_index = instance.map_index if instance.map_index != -1 else None
    detail.has_retries_left = instance.try_number is not None and instance.try_number <= (
        facet.task.retries or -1
    )
    if instance.try_number and not detail.has_retries_left and facet.dag_run.clear_number:
        detail.fresh_retries = facet.task.retries or 0
    # A state set in the UI is reported by the API server, which has no task to describe.
    detail.by_hand = facts.state in (State.COMPLETE, State.FAIL) and "airflow" not in event.run_facets
    detail.was_skipped = spec.is_polled and instance.state == "skipped"
    if (facet.task.operator_class or "").endswith("CheckOperator"):
        # A check may list its table as an output, which must not pass for a write.
        spec.inputs, spec.outputs = [*spec.inputs, *spec.outputs], []
    if (facet.task.operator_class or "").startswith("Dbt"):
        # Cosmos runs one dbt node per task, and leaves the same holes in the graph as dbt-ol.
        spec.query_names_inputs = facts.query is not None and bool(spec.outputs)


def _awaited(namespace: str, task: AirflowTask) -> list[Dependency]:
    """What an ExternalTaskSensor waits for. A marker has the same fields, and points the other way."""
    if not task.external_dag_id or (task.operator_class or "").endswith("Marker"):
        return []
    dag = Name(namespace, storable(task.external_dag_id))
    # The provider prints lists as Python text.
    tasks = _TASK_ID.findall(str(task.external_task_ids or task.external_task_id or ""))
    dates = [*filter(None, map(timestamp_or_none, str(task.external_dates_filter).split(",")))]
    jobs = [Name(namespace, f"{dag.name}.{storable(task_id)}") for task_id in tasks] or [dag]
    group = task.external_task_group_id
    prefix = f"{dag.name}.{storable(group)}." if group else ""
    return [Dependency(job, scheduled_job=dag, logical_dates=dates, prefix=prefix) for job in jobs]


def _names_its_date(event: Event, facet: AirflowRunFacet) -> bool:
    """In its shell command or its SQL's parameters. The SQL itself is looked at when reading."""
    source = event.job_facets.get("sourceCode", SourceCode)
    command = source.source_code if source and (source.language or "").lower() == "bash" else ""
    if not (command or facet.task.parameters):
        return False
    text = f"{command} {facet.task.parameters}"
    interval = _period(facet.dag_run, facet.dag_run.run_type or "").interval
    return bool(_DATE_MACRO.search(text) or (interval and date_formats_in(text, interval)))


def _period(run: DagRun, run_type: str) -> ScheduledRun:
    # Airflow 2 has no run_after, and its logical date is the start of the data interval.
    logical = run.logical_date or run.execution_date or (None if run.run_after else _airflow2_date(run))
    logical_date = timestamp_or_none(logical)
    return ScheduledRun(
        trigger=TRIGGERS.get(run_type.lower().rpartition(".")[2], Trigger.MANUAL),
        due_at=timestamp_or_none(run.run_after or run.data_interval_end),
        label=prose(run.run_id, 300),
        logical_date=logical_date.isoformat() if logical_date else None,
        rerun=bool(run.clear_number),
    )


def _airflow2_date(run: DagRun) -> Any:
    """Generated run ids end in the logical date, which older providers send nowhere else."""
    from_id = (run.run_id or "").partition("__")[2]
    if timestamp_or_none(from_id):
        return from_id
    return run.data_interval_start if run.run_type == "scheduled" else None
