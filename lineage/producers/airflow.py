"""Reads the events of Airflow 2 and 3, from the OpenLineage provider."""

from typing import Any

from msgspec import Struct, field

from lineage.facts import Facts, JobKind, Outcome, ScheduledRun, State, Trigger
from lineage.names import Name
from lineage.producers.airflow_runs import AirflowRuns
from lineage.producers.airflow_timetables import read_outlets, read_timetable
from lineage.producers.event import Camel, Event, prose, timestamp_or_none
from lineage.producers.openlineage import job_type_of
from lineage.text import storable

NAME = "airflow"
RECONCILER = AirflowRuns()

TRIGGERS = {
    "scheduled": Trigger.SCHEDULED,
    "backfill": Trigger.BACKFILL,
    "asset_triggered": Trigger.ASSET,
    "dataset_triggered": Trigger.ASSET,
}
# Any other state in a finished DAG run is that of a task which never got its turn.
TASK_OUTCOMES = {"success": Outcome.SUCCEEDED, "failed": Outcome.FAILED, "skipped": Outcome.SKIPPED}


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
    outlets: Any = None


class TaskInstance(Struct):
    try_number: int | None = None
    map_index: int | None = None
    log_url: str | None = None


class AirflowRunFacet(Camel):
    dag: Dag = field(default_factory=Dag)
    dag_run: DagRun = field(default_factory=DagRun)
    task: AirflowTask = field(default_factory=AirflowTask)
    task_instance: TaskInstance = field(default_factory=TaskInstance)


class StateFacet(Camel):
    tasks_state: dict[str, str | None] = {}


class TaskNode(Struct):
    downstream_task_ids: list[str] = []
    emits_ol_events: bool = True


class JobFacet(Struct):
    tasks: dict[str, TaskNode] = {}


def sent(event: Event, integration: str) -> bool:
    facets = event.run_facets
    return integration == NAME or (
        integration == "generic"
        and ("airflow" in facets or "airflowDagRun" in facets or "airflowState" in facets)
    )


def refine(event: Event, facts: Facts) -> Facts:
    is_dag = (
        job_type_of(event) == "DAG"
        or "airflowDagRun" in event.run_facets
        or "airflowState" in event.run_facets
    )
    facet = event.run_facets.get("airflowDagRun" if is_dag else "airflow", AirflowRunFacet)
    job = facts.spec.job
    if is_dag:
        _read_dag(event, facts)
    elif facet or job_type_of(event) in ("TASK", ""):
        _read_task(event, facts, facet or AirflowRunFacet())
    # Without the run's type, its nominal time would pass a manual run off as a scheduled one.
    facts.detail.period = None
    if facet and facet.dag_run.run_type:
        facts.detail.period = _period(facet.dag_run, facet.dag_run.run_type)
        facts.spec.handle["version"] = "3" if facet.dag_run.run_after else "2"
        facts.scheduled_job = Name(job.namespace, facts.spec.handle.get("dag", job.name))
    if facet:
        starts_at = timestamp_or_none(facet.dag.start_date)
        dag = facet.dag
        facts.timetable = read_timetable(
            dag.timetable, dag.schedule_interval, starts_at, dag.timetable_summary
        )
        if facts.timetable and facts.timetable.unread and not facts.timetable.assets:
            event.run_facets.ignore("timetable", facts.timetable.unread)
    return facts


def _read_dag(event: Event, facts: Facts) -> None:
    spec, dag = facts.spec, facts.spec.job.name

    def job_name(task: str) -> str:
        return f"{dag}.{storable(task)}"

    spec.kind, spec.handle = JobKind.DAG, {"dag": dag}
    if structure := event.job_facets.get("airflow", JobFacet):
        tasks = structure.tasks.items()
        spec.child_order = {job_name(t): sorted(map(job_name, node.downstream_task_ids)) for t, node in tasks}
        spec.silent_children = sorted(job_name(task) for task, node in tasks if not node.emits_ol_events)
    if (state := event.run_facets.get("airflowState", StateFacet)) and state.tasks_state:
        facts.detail.child_outcomes = {
            job_name(task): TASK_OUTCOMES.get(task_state or "", Outcome.BLOCKED)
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
    spec.outlets = read_outlets(facet.task.outlets)
    detail.log_url = prose(instance.log_url)
    detail.map_index = instance.map_index if instance.map_index != -1 else None
    detail.has_retries_left = instance.try_number is not None and instance.try_number <= (
        facet.task.retries or -1
    )
    if instance.try_number and not detail.has_retries_left and facet.dag_run.clear_number:
        detail.fresh_retries = facet.task.retries or 0
    # A state set in the UI is reported by the API server, which has no task to describe.
    detail.by_hand = facts.state in (State.COMPLETE, State.FAIL) and "airflow" not in event.run_facets
    if (facet.task.operator_class or "").endswith("CheckOperator"):
        # A check may list its table as an output, which must not pass for a write.
        spec.inputs, spec.outputs = [*spec.inputs, *spec.outputs], []
    if (facet.task.operator_class or "").startswith("Dbt"):
        # Cosmos runs one dbt node per task, and leaves the same holes in the graph as dbt-ol.
        spec.query_names_inputs = facts.query is not None and bool(spec.outputs)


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
    return (
        from_id
        if timestamp_or_none(from_id)
        else run.data_interval_start
        if run.run_type == "scheduled"
        else None
    )
