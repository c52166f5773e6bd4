"""Has Airflow take one step of a repair, and follows it to its end."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from lineage.attempts import Action, ActionKind
from lineage.text import counted, listed
from lineage.timestamps import EARLIEST, LATEST, format_timestamp
from monitors.airflow import queries
from monitors.airflow.answers import (
    ENDED,
    FAILED,
    QUEUED,
    REMOVED,
    RUNNING,
    SKIPPED,
    SUCCESS,
    UNDER_WAY,
    Dag,
    DagRun,
    TaskInstance,
)
from monitors.airflow.client import Airflow, dag_path

# What Airflow showed before a request was sent, by which its effect is recognised.
Before = dict[str, str]

MOST_NAMED = 12
HAS_LATEST_VERSION = (3, 1)


class StepError(Exception):
    """The step must not be taken, or has failed."""


class Cleared(msgspec.Struct):
    task_id: str
    dag_id: str
    dag_run_id: str
    map_index: int = -1


@dataclass(frozen=True)
class Request:
    airflow: Airflow
    action: Action
    # The same for every try at this step, and for no other step.
    label: str

    def dry_run(self) -> str:
        """What it would do now."""
        raise NotImplementedError

    def before(self) -> Before:
        return {}

    def send(self) -> None:
        raise NotImplementedError

    def was_taken(self, before: Before) -> bool:
        raise NotImplementedError

    def has_succeeded(self, before: Before) -> bool:
        """False while it is under way."""
        raise NotImplementedError

    def require_unpaused(self) -> None:
        if self.action.kind is not ActionKind.UNPAUSE and self._dag().is_paused:
            raise StepError(f"{self.action.job.name} is paused, so nothing would run. Unpause it first.")

    @property
    def _path(self) -> str:
        return dag_path(self.action.job.name)

    def _dag(self) -> Dag:
        return self.airflow.get(self._path, Dag)


class Clear(Request):
    def dry_run(self) -> str:
        tasks = sorted(self._clear(dry_run=True))
        if not tasks:
            return f"Nothing is left to clear in the run {self.action.run} of {self.action.job.name}."
        if self.action.only_skipped:
            tasks = [
                f"the skipped map indexes of {task}" if task == self.action.child else task for task in tasks
            ]
        return f"Clears {listed(tasks, MOST_NAMED)} in the run {self.action.run} of {self.action.job.name}."

    def before(self) -> Before:
        tasks = self._clear(dry_run=True)
        cleared = [task for task in self._instances() if task.task_id in tasks]
        if not self.action.only_failed and (
            busy := [str(task) for task in cleared if task.state in (*UNDER_WAY, QUEUED)]
        ):
            raise StepError(f"A clear would kill {listed(busy, MOST_NAMED)}. Wait for it to end, or stop it.")
        return {_identity(task): _version(task) for task in cleared}

    def send(self) -> None:
        self._clear(dry_run=False)

    def was_taken(self, before: Before) -> bool:
        now = {_identity(task): _version(task) for task in self._instances()}
        return not before or any(now.get(task) != version for task, version in before.items())

    def has_succeeded(self, before: Before) -> bool:
        names = {task.partition("[")[0] for task in before} | {self.action.child}
        tasks = [task for task in self._instances() if task.task_id in names]
        run = queries.dag_run(self.airflow, self.action.job.name, self.action.run or "")
        if run is None:
            raise StepError(f"The run {self.action.run} has been deleted.")
        if not (run.has_ended or all(task.state in ENDED for task in tasks)):
            return False
        # One downstream may still wait for another failed task, which is a later step.
        own = [task for task in tasks if task.task_id == self.action.child]
        if wrong := [task for task in tasks if task.state == FAILED] or [
            task for task in own if task.state not in (SUCCESS, SKIPPED, REMOVED)
        ]:
            states = [f"{task} is {task.state or 'not started'}" for task in wrong]
            raise StepError(f"In the run {self.action.run}, {listed(states, MOST_NAMED)}.")
        if self.action.only_skipped:
            own = [task for task in own if before.get(_identity(task), "").endswith(SKIPPED)] or own
        if self.action.child and not any(task.state == SUCCESS for task in own):
            raise StepError(f"In the run {self.action.run}, {self.action.child} did not run.")
        return True

    def _instances(self) -> list[TaskInstance]:
        path = f"{dag_path(self.action.job.name, self.action.run)}/taskInstances"
        return self.airflow.listed(path, "task_instances", TaskInstance, **queries.in_order(self.airflow))

    def _clear(self, *, dry_run: bool) -> set[str]:
        action = self.action
        body: dict[str, Any] = {
            "dag_run_id": action.run,
            "only_failed": action.only_failed,
            "reset_dag_runs": True,
        }
        if action.child:
            body |= {"task_ids": [action.child], "include_downstream": action.downstream}
        if self.airflow.version >= HAS_LATEST_VERSION:
            # A repair usually follows a fix of the code.
            body["run_on_latest_version"] = True
        path = f"{self._path}/clearTaskInstances"
        if action.only_skipped:
            own = (task for task in self._instances() if task.task_id == action.child)
            indexes = [task.map_index for task in own if task.state == SKIPPED]
            if not indexes:
                return set()
            body["task_ids"] = [[action.child, index] for index in indexes]
            planned = self.airflow.post(path, Clearing, dry_run=True, **body).task_instances
            if any(task.task_id == action.child and task.map_index not in indexes for task in planned):
                raise StepError(
                    f"Airflow would also repeat the map indexes of {action.child} that have loaded."
                )
        answer = self.airflow.post(path, Clearing, dry_run=dry_run, **body)
        # Airflow 2 also clears what markers point to in other DAGs.
        return {
            task.task_id if task.dag_id == action.job.name else f"{task.dag_id}.{task.task_id}"
            for task in answer.task_instances
        }


class Clearing(msgspec.Struct):
    task_instances: list[Cleared]


class Unpause(Request):
    def dry_run(self) -> str:
        is_paused, name = self._dag().is_paused, self.action.job.name
        return (
            f"Unpauses {name}, and waits for the runs that are due."
            if is_paused
            else f"{name} is not paused."
        )

    def before(self) -> Before:
        self._dag()
        return {"at": (self.airflow.answered_at or EARLIEST).isoformat()}

    def send(self) -> None:
        query = {"update_mask": "is_paused"}
        self.airflow.call("PATCH", self._path, Dag, params=query, json={"is_paused": False})

    def was_taken(self, before: Before) -> bool:
        return not self._dag().is_paused

    def has_succeeded(self, before: Before) -> bool:
        at, name = datetime.fromisoformat(before["at"]), self.action.job.name
        if (self._dag().next_due_at or LATEST) <= at:
            return False
        runs = queries.runs_of(self.airflow, name, state=[QUEUED, RUNNING])
        runs += queries.runs_of(self.airflow, name, end_date_gte=at)
        return _have_succeeded({run.key: run for run in runs if (run.due_at or at) <= at}.values())


class Trigger(Request):
    def dry_run(self) -> str:
        return f"Starts a run of {self.action.job.name}."

    def send(self) -> None:
        undated = {"logical_date": None} if self.airflow.is_airflow_3 else {}
        self.airflow.post(f"{self._path}/dagRuns", DagRun, dag_run_id=self.label, **undated)

    def was_taken(self, before: Before) -> bool:
        return self._run() is not None

    def has_succeeded(self, before: Before) -> bool:
        if (run := self._run()) is None:
            raise StepError(f"The run {self.label} has been deleted.")
        return _have_succeeded([run])

    def _run(self) -> DagRun | None:
        return queries.dag_run(self.airflow, self.action.job.name, self.label)


class PlannedRun(msgspec.Struct):
    logical_date: datetime | None = None


class Backfilling(msgspec.Struct):
    backfills: list[PlannedRun]


class Backfill(Request):
    def dry_run(self) -> str:
        dates = [format_timestamp(date) for date in self._dates()]
        name = self.action.job.name
        if not dates:
            return f"Every run of {name} in that time exists already."
        return (
            f"Backfills {counted(len(dates), 'run')} of {name}, one at a time: {listed(dates, MOST_NAMED)}."
        )

    def before(self) -> Before:
        return {run.dag_run_id: "" for run in self._runs()} | ({} if self._dates() else {"": "complete"})

    def send(self) -> None:
        self.airflow.post("/backfills", dict[str, Any], **self._body)

    def was_taken(self, before: Before) -> bool:
        return "" in before or any(run.dag_run_id not in before for run in self._runs())

    def has_succeeded(self, before: Before) -> bool:
        return _have_succeeded(self._runs())

    @property
    def _body(self) -> dict[str, Any]:
        dates = self.action.dates
        span = {"from_date": dates.start, "to_date": dates.end} if dates else {}
        # In order, as the schedule would have run them.
        return {"dag_id": self.action.job.name, "max_active_runs": 1, **span}

    def _dates(self) -> list[datetime]:
        planned = self.airflow.post("/backfills/dry_run", Backfilling, **self._body).backfills
        return [run.logical_date for run in planned if run.logical_date]

    def _runs(self) -> list[DagRun]:
        span = {"logical_date_gte": self._body["from_date"], "logical_date_lte": self._body["to_date"]}
        return queries.runs_of(self.airflow, self.action.job.name, **span)


REQUESTS = {
    ActionKind.CLEAR: Clear,
    ActionKind.UNPAUSE: Unpause,
    ActionKind.TRIGGER: Trigger,
    ActionKind.BACKFILL: Backfill,
}


def request_for(airflow: Airflow, action: Action, label: str = "") -> Request:
    return REQUESTS[action.kind](airflow, action, label)


def _have_succeeded(listed_runs: Iterable[DagRun]) -> bool:
    runs = list(listed_runs)
    if failed := [run.dag_run_id for run in runs if run.state == FAILED]:
        raise StepError(f"These runs of {runs[0].dag_id} failed: {listed(failed, MOST_NAMED)}.")
    return all(run.has_ended for run in runs)


def _identity(task: TaskInstance) -> str:
    return f"{task.task_id}[{task.map_index}]"


def _version(task: TaskInstance) -> str:
    return f"{task.try_number} {task.state}"
