"""The questions that are put to Airflow, in the form that each version of its API takes."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from monitors.airflow.answers import (
    RUNNING,
    SCHEDULED,
    Dag,
    DagDetails,
    DagRun,
    Health,
    ImportFailure,
    Pool,
    Task,
    TaskInstance,
)
from monitors.airflow.client import Airflow, AirflowError, dag_path

ALL_RUNS = "/dags/~/dagRuns"
ALL_TASKS = f"{ALL_RUNS}/~/taskInstances"


def all_dags(airflow: Airflow) -> dict[str, Dag]:
    """Also those whose file has gone."""
    flag = "exclude_stale" if airflow.is_airflow_3 else "only_active"
    dags = airflow.listed("/dags", "dags", Dag, order_by="dag_id", **{flag: False})
    return {dag.dag_id: dag for dag in dags}


def details_of(airflow: Airflow, dag_id: str) -> DagDetails:
    with _doing_without(404):
        return airflow.get(f"{dag_path(dag_id)}/details", DagDetails)
    return DagDetails()


def tasks_of(airflow: Airflow, dag_id: str) -> list[Task]:
    with _doing_without(404):
        return airflow.whole(f"{dag_path(dag_id)}/tasks", "tasks", Task)
    return []


def runs_page(airflow: Airflow, offset: int, **since: datetime) -> tuple[list[DagRun], bool]:
    """Newest first, so that a fix is known before its failure. A run that joins the list repeats others."""
    return airflow.page(ALL_RUNS, "dag_runs", DagRun, offset, order_by="-id", **since)


def changed_tasks_page(airflow: Airflow, offset: int, since: datetime) -> tuple[list[TaskInstance], bool]:
    return airflow.page(
        ALL_TASKS, "task_instances", TaskInstance, offset, updated_at_gte=since, **in_order(airflow)
    )


def dag_run(airflow: Airflow, dag_id: str, run_id: str) -> DagRun | None:
    with _doing_without(404):
        return airflow.get(dag_path(dag_id, run_id), DagRun)
    return None


def runs_of(airflow: Airflow, dag_id: str, **query: Any) -> list[DagRun]:
    return airflow.listed(f"{dag_path(dag_id)}/dagRuns", "dag_runs", DagRun, order_by="id", **query)


def running_runs(airflow: Airflow) -> list[DagRun]:
    return airflow.listed(ALL_RUNS, "dag_runs", DagRun, order_by="id", state=RUNNING)


def instances_in(airflow: Airflow, runs: Collection[tuple[str, str]]) -> list[TaskInstance]:
    """`runs` holds pairs of a DAG's id and a run's."""
    dag_ids, run_ids = (sorted(set(ids)) for ids in zip(*runs, strict=True))
    found = airflow.searched(
        f"{ALL_TASKS}/list",
        "task_instances",
        TaskInstance,
        lambda task: (task.key, task.task_id, task.map_index),
        dag_ids=dag_ids,
        dag_run_ids=run_ids,
        **in_order(airflow),
    )
    return [task for task in found if task.key in runs]


def tries_of(airflow: Airflow, task: TaskInstance) -> list[TaskInstance]:
    index = f"/{task.map_index}" if task.map_index >= 0 else ""
    path = f"{dag_path(*task.key)}/taskInstances/{task.task_id}{index}/tries"
    with _doing_without(404):
        return airflow.whole(path, "task_instances", TaskInstance)
    return []


def import_failures(airflow: Airflow) -> list[ImportFailure]:
    with _doing_without(403):
        return airflow.listed("/importErrors", "import_errors", ImportFailure)
    return []


def health_of(airflow: Airflow) -> Health:
    return airflow.get("/monitor/health" if airflow.is_airflow_3 else "/health", Health)


def waiting_for_pools(airflow: Airflow) -> list[tuple[TaskInstance, Pool]]:
    """The tasks that could start, if their pool had a free slot."""
    pools = []
    with _doing_without(403):
        pools = airflow.listed("/pools", "pools", Pool)
    full = {
        pool.name: pool
        for pool in pools
        if pool.scheduled_slots
        and pool.slots >= 0
        and isinstance(pool.open_slots, int)
        and pool.open_slots <= 0
    }
    query = {"state": SCHEDULED, "pool": sorted(full)} | in_order(airflow)
    tasks = airflow.listed(ALL_TASKS, "task_instances", TaskInstance, **query) if full else []
    return [(task, full[task.pool]) for task in tasks if task.pool in full]


def in_order(airflow: Airflow) -> dict[str, str]:
    return {"order_by": "id"} if airflow.is_airflow_3 else {}


@contextmanager
def _doing_without(status: int) -> Iterator[None]:
    """For what has been deleted since, or what the login may not see."""
    try:
        yield
    except AirflowError as error:
        if error.status != status:
            raise
