"""Fetches what it takes to write the lost events of some DAG runs, and appends them to the log."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import msgspec
from msgspec import structs
from sqlalchemy import select

from lineage.ingest import log
from lineage.ingest.parse import EnvironmentFilter, entry_from_bytes
from lineage.schedules.sources import reported_timetable
from lineage.settings import Settings
from lineage.snapshot import Snapshot, open_snapshot
from monitors.airflow import queries
from monitors.airflow.answers import FAILED, UP_FOR_RETRY, Dag, DagDetails, DagRun, Task, TaskInstance
from monitors.airflow.client import Airflow, AirflowError
from monitors.airflow.events import Json, RunWriter, Sender
from monitors.airflow.lost_events import LostEvents
from monitors.airflow.timetables import Serialised, timetable_with
from sql.schema import jobs
from sql.store import Store

# The provider gives up on an event after 13 seconds.
SETTLING = timedelta(seconds=15)
DEFINITIONS_KEPT = timedelta(hours=1)


class WrongNamespaceError(AirflowError):
    """Going on would file every run a second time."""


class Definitions:
    """What the DAGs' files say, which takes two calls for each DAG and seldom changes."""

    def __init__(self, airflow: Airflow) -> None:
        self._airflow = airflow
        self._details: dict[str, tuple[DagDetails, datetime]] = {}
        self._tasks: dict[str, tuple[dict[str, Task], datetime]] = {}

    def known_details(self, dag_id: str) -> DagDetails | None:
        return self._details[dag_id][0] if dag_id in self._details else None

    def details(self, dag_id: str, now: datetime) -> DagDetails:
        if dag_id not in self._details or now - self._details[dag_id][1] > DEFINITIONS_KEPT:
            self._details[dag_id] = queries.details_of(self._airflow, dag_id), now
        return self._details[dag_id][0]

    def tasks(self, dag_id: str, now: datetime) -> dict[str, Task]:
        if dag_id not in self._tasks or now - self._tasks[dag_id][1] > DEFINITIONS_KEPT:
            self._tasks[dag_id] = (
                {task.task_id: task for task in queries.tasks_of(self._airflow, dag_id)},
                now,
            )
        return self._tasks[dag_id][0]


@dataclass(frozen=True)
class Filler:
    """No snapshot is open while Airflow is asked, since a slow answer would hold the store's cleanup back."""

    store: Store
    settings: Settings
    airflow: Airflow
    definitions: Definitions
    dags: Mapping[str, Dag]
    clock: Callable[[], datetime]

    @property
    def sender(self) -> Sender:
        return Sender(self.airflow.config.namespace, self.airflow.config.url, self.airflow.version)

    def runs_with_losses(self, runs: Sequence[DagRun]) -> list[DagRun]:
        with self._lost_events() as lost:
            return [run for run in runs if lost.concern_run(run)]

    def tasks_with_losses(self, tasks: Sequence[TaskInstance]) -> list[TaskInstance]:
        with self._lost_events() as lost:
            return [task for task in tasks if lost.concern_task(task)]

    def require_namespace(self, runs: Sequence[DagRun]) -> None:
        """A run id holds its namespace, so a match is this very Airflow, and no other with the same DAGs."""
        with self._lost_events() as lost:
            query = select(jobs.c.namespace).where(jobs.c.name.in_({run.dag_id for run in runs})).distinct()
            for other in set(lost.snapshot.connection.scalars(query)) - {self.sender.namespace}:
                if any(map(replace(lost, sender=replace(self.sender, namespace=other)).is_heard, runs)):
                    raise WrongNamespaceError(
                        f"The events of Airflow at {self.sender.url} have the namespace {other}, not "
                        f"{self.sender.namespace}. Correct `namespace` in the config.",
                        status=409,
                    )

    def fill(self, runs: Sequence[DagRun]) -> None:
        if not runs:
            return
        self.require_namespace(runs)
        instances = defaultdict(list)
        for task in queries.instances_in(self.airflow, {run.key for run in runs}):
            instances[task.key].append(task)
        with self._lost_events() as lost:
            retried = [
                task for tasks in instances.values() for task in tasks if lost.concern_earlier_tries(task)
            ]
        tries = {key: [(task, task) for task in tasks] for key, tasks in instances.items()}
        for task in retried:
            tries[task.key] += [(task, tried) for tried in self._earlier_tries(task)]
        now = self.clock()
        defined = {
            run.dag_id: (self.definitions.tasks(run.dag_id, now), self.definitions.details(run.dag_id, now))
            for run in runs
        }
        events: list[Json] = []
        with self._lost_events() as lost:
            for run in runs:
                tasks, details = defined[run.dag_id]
                timetable = self._timetable(lost.snapshot, run, details)
                writer = RunWriter(
                    self.sender, run, *lost.pass_of(run), instances[run.key], tasks, details, timetable
                )
                events += lost.of_run(writer, tries.get(run.key, ()))
        self.append(events)

    def append(self, events: Iterable[Json]) -> None:
        now = self.clock()
        entries = (entry_from_bytes(msgspec.json.encode(event), now) for event in events)
        if kept := EnvironmentFilter(self.settings.environments).kept(entries):
            log.append(self.store, kept)

    def _earlier_tries(self, task: TaskInstance) -> Iterator[TaskInstance]:
        """Airflow calls a try failed even if a retry followed."""
        for tried in queries.tries_of(self.airflow, task):
            if tried.state and (tried.try_number < task.try_number or task.state is None):
                is_retried = tried.state == FAILED and tried.try_number <= tried.max_tries
                yield structs.replace(tried, state=UP_FOR_RETRY) if is_retried else tried

    def _timetable(self, snapshot: Snapshot, run: DagRun, details: DagDetails) -> Serialised | None:
        """Only for the time before the provider's first, which says more."""
        dag, job = self.dags.get(run.dag_id), self.sender.job_of(run.dag_id)
        if dag is None or run.due_at is None or run.run_type != "scheduled":
            return None
        is_known = reported_timetable(snapshot, job.key, run.start_date or snapshot.at) is not None
        return None if is_known else timetable_with(dag, details, run.due_at)

    @contextmanager
    def _lost_events(self) -> Iterator[LostEvents]:
        now = self.clock()
        with open_snapshot(self.store, self.settings, now) as snapshot:
            yield LostEvents(snapshot, self.sender, (self.airflow.answered_at or now) - SETTLING)
