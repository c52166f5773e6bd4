"""Writes what the API says of a run as the events that the provider would have sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

from lineage.facts import DatasetRef
from lineage.names import Name
from lineage.producers.airflow import run_ids
from lineage.producers.airflow.events import MARKED_FAILED, POLLED_PRODUCER, TIMED_OUT
from monitors.airflow.answers import (
    FAILED,
    REMOVED,
    SKIPPED,
    SUCCESS,
    UPSTREAM_FAILED,
    Dag,
    DagDetails,
    DagRun,
    Task,
    TaskInstance,
)
from monitors.airflow.timetables import Serialised

Json = dict[str, Any]

SPEC = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/"
# The type of the event that says a map index was skipped, which its own end does not.
SKIP = "OTHER"
NO_ERROR = "Its own event did not arrive, and Airflow's API has no error message. Its log has the reason."
# Of a mapped task's indexes, the first of these speaks for the task. Any other state comes before success.
WORST_FIRST = {FAILED: 0, UPSTREAM_FAILED: 1, SUCCESS: 3, SKIPPED: 4, REMOVED: 5}


@dataclass(frozen=True)
class Lineage:
    """What a task reads and writes, by its earlier runs."""

    inputs: Sequence[DatasetRef] = ()
    outputs: Sequence[DatasetRef] = ()
    inlets: Sequence[str] = ()
    outlets: Sequence[str] = ()
    targets: Sequence[str] = ()


@dataclass(frozen=True)
class Sender:
    """One Airflow."""

    namespace: str
    url: str
    version: tuple[int, ...]

    def job_of(self, dag_id: str, task_id: str | None = None) -> Name:
        return Name(self.namespace, f"{dag_id}.{task_id}" if task_id else dag_id)

    def dag_run_id(self, run: DagRun, clear_number: int) -> str:
        return run_ids.dag_run_id(self.namespace, run.instant, run.dag_id, clear_number)

    def task_run_id(self, task: TaskInstance, try_number: int) -> str:
        return run_ids.task_run_id(
            self.namespace, task.instant, task.dag_id, task.task_id, try_number, task.map_index
        )

    def declaration(self, dag: Dag, timetable: Serialised | None, at: datetime) -> Json:
        """A job event, for a DAG that has not run, or not with this timetable."""
        described = {"dag_id": dag.dag_id, "timetable": timetable}
        facets = {"airflowDag": {"dag": described}} | _owned_by(", ".join(dag.owners))
        return _event("JobEvent", at, self.job_of(dag.dag_id), "DAG", facets)

    def log_url(self, task: TaskInstance) -> str:
        if self.version < (3,):
            query = {"dag_run_id": task.dag_run_id, "task_id": task.task_id, "map_index": task.map_index}
            return f"{self.url}/dags/{quote(task.dag_id)}/grid?{urlencode(query)}&tab=logs"
        run = f"{self.url}/dags/{quote(task.dag_id)}/runs/{quote(task.dag_run_id, safe='')}"
        index = f"/mapped/{task.map_index}" if task.map_index >= 0 else ""
        return f"{run}/tasks/{quote(task.task_id)}{index}?try_number={task.try_number}"


@dataclass(frozen=True)
class RunWriter:
    """The events of one DAG run, since it was last cleared."""

    sender: Sender
    run: DagRun
    run_id: str
    clear_number: int
    instances: Sequence[TaskInstance]
    tasks: dict[str, Task]
    details: DagDetails
    timetable: Serialised | None

    def start(self, at: datetime) -> Json:
        present = {task.task_id: task for task in self.instances if task.state != REMOVED}
        structure = {
            task_id: {
                "downstream_task_ids": sorted(
                    present.keys() & (self._task(task_id).downstream_task_ids or ())
                ),
                "emits_ol_events": not instance.is_silent,
            }
            for task_id, instance in present.items()
        }
        return self._of_dag("START", at, {}, {"airflow": {"tasks": structure}})

    def end(self, at: datetime) -> Json:
        by_state = sorted(self.instances, key=lambda task: WORST_FIRST.get(task.state or "", 2), reverse=True)
        states = {task.task_id: task.state for task in by_state}
        facets: Json = {"airflowState": {"dagRunState": self.run.state, "tasksState": states}}
        if self.run.state == FAILED and {FAILED, UPSTREAM_FAILED}.isdisjoint(states.values()):
            facets["errorMessage"] = _error(TIMED_OUT if self.details.dag_run_timeout else MARKED_FAILED)
        return self._of_dag("COMPLETE" if self.run.state == SUCCESS else "FAIL", at, facets, {})

    def of_task(self, kind: str, at: datetime, task: TaskInstance, run_id: str, lineage: Lineage) -> Json:
        described = {
            "task_id": task.task_id,
            "operator_class": task.operator,
            "owner": self._task(task.task_id).owner,
            # A task may fail for good with retries left.
            "retries": 0 if task.state == FAILED else task.max_tries,
            "inlets": [{"uri": uri} for uri in lineage.inlets],
            "outlets": [{"uri": uri} for uri in lineage.outlets],
            "targets": lineage.targets,
        }
        instance = {
            "try_number": task.try_number,
            "map_index": task.map_index,
            "log_url": self.sender.log_url(task),
        } | ({"state": SKIPPED} if kind == SKIP else {})
        facets = {"airflow": self._context() | {"task": described, "taskInstance": instance}}
        facets |= {"errorMessage": _error(NO_ERROR)} if kind == "FAIL" else {}
        return self._of_task(kind, at, task, run_id, facets) | {
            "inputs": [*map(_dataset, lineage.inputs)],
            "outputs": [*map(_dataset, lineage.outputs)],
        }

    def mark(self, kind: str, at: datetime, task: TaskInstance, run_id: str) -> Json:
        """Like the provider's event for a state that was set by hand, it does not describe the task."""
        return self._of_task(kind, at, task, run_id, {})

    def is_left_out(self, index: TaskInstance) -> bool:
        """Whether another index of its task succeeded, and no other branch was taken in its place."""
        after = (task.downstream_task_ids or () for task in self.tasks.values())
        branches = {name for names in after if index.task_id in names for name in names}
        ran = [task for task in self.instances if task.state != SKIPPED and not task.is_silent]
        return any((task.task_id, task.state) == (index.task_id, SUCCESS) for task in ran) and not any(
            task.task_id in branches and task.map_index == index.map_index for task in ran
        )

    def _of_dag(self, kind: str, at: datetime, facets: Json, job_facets: Json) -> Json:
        event = _event("RunEvent", at, self.sender.job_of(self.run.dag_id), "DAG", job_facets)
        return event | self._run(kind, self.run_id, facets | {"airflowDagRun": self._context()})

    def _of_task(self, kind: str, at: datetime, task: TaskInstance, run_id: str, facets: Json) -> Json:
        dag = {"namespace": self.sender.namespace, "name": task.dag_id}
        event = _event("RunEvent", at, self.sender.job_of(task.dag_id, task.task_id), "TASK", {})
        return event | self._run(
            kind, run_id, facets | {"parent": {"run": {"runId": self.run_id}, "job": dag}}
        )

    def _run(self, kind: str, run_id: str, facets: Json) -> Json:
        engine = {"name": "Airflow", "version": ".".join(map(str, self.sender.version))}
        return {
            "eventType": kind,
            "run": {"runId": run_id, "facets": _signed(facets | {"processing_engine": engine})},
        }

    def _context(self) -> Json:
        run = self.run
        dates = {
            "logical_date": run.logical_date or run.execution_date,
            "run_after": run.run_after,
            "data_interval_start": run.data_interval_start,
            "data_interval_end": run.data_interval_end,
        }
        return {
            "dag": {"dag_id": run.dag_id, "timetable": self.timetable},
            "dagRun": {"run_id": run.dag_run_id, "run_type": run.run_type, "clear_number": self.clear_number}
            | dates,
        }

    def _task(self, task_id: str) -> Task:
        return self.tasks.get(task_id) or Task(task_id)


def _event(schema: str, at: datetime, job: Name, job_type: str, facets: Json) -> Json:
    kind = {"integration": "AIRFLOW", "jobType": job_type, "processingType": "BATCH"}
    return {
        "eventTime": at,
        "producer": POLLED_PRODUCER,
        "schemaURL": SPEC + schema,
        "job": {"namespace": job.namespace, "name": job.name, "facets": _signed(facets | {"jobType": kind})},
    }


def _dataset(ref: DatasetRef) -> Json:
    facets = {"lifecycleStateChange": {"lifecycleStateChange": "OVERWRITE"}} if ref.overwrites else {}
    return {"namespace": ref.dataset.namespace, "name": ref.dataset.name, "facets": _signed(facets)}


def _owned_by(owner: str) -> Json:
    return {"ownership": {"owners": [{"name": owner}]}} if owner else {}


def _error(message: str) -> Json:
    return {"message": message, "programmingLanguage": "python"}


def _signed(facets: Json) -> Json:
    signature = {"_producer": POLLED_PRODUCER, "_schemaURL": SPEC + "BaseFacet"}
    return {name: signature | facet for name, facet in facets.items()}
