"""The DAG run that a gate is a task of: what has run before it, and what can only run after it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

import networkx as nx
from sqlalchemy import func, select

from lineage.attempts import FAILURES, UNSETTLED, Attempt, Run
from lineage.facts import Outcome
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.runs.history import latest_run, runs_before
from lineage.snapshot import CLOCK_SKEW, Snapshot
from lineage.timestamps import EARLIEST
from monitors.gates.request import GateTask
from sql.schema import periods
from sql.schema.gates import gate_runs


@dataclass
class DagRunContext:
    """Tasks go by their job names."""

    snapshot: Snapshot
    task: GateTask
    _attempts: dict[str, list[Attempt]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        snapshot, task, own = self.snapshot, self.task, self.task.job.name
        dag_runs = runs_before(snapshot, task.dag.key, snapshot.at)
        dag_run = next((run for run in dag_runs if run.scheduled_run_id == task.run_id), None)
        self._began_at = self._first_seen(dag_run) if dag_run else EARLIEST
        described = dag_run or latest_run(snapshot, task.dag.key, snapshot.at)
        order: nx.DiGraph[str] = nx.DiGraph(described.history.child_order(described) if described else {})
        self._silent = set((described and described.latest(lambda event: event.spec.silent_children)) or ())
        self._vouched = {task.sibling(name).name for name in task.upstream_task_ids or ()}
        self._knows_order = own in order
        self._before = self._vouched | (nx.ancestors(order, own) if own in order else set())
        self._after = nx.descendants(order, own) if own in order else set()
        self._direct = set(order.predecessors(own)) if own in order else set()
        self.is_heard = described is not None or any(
            latest_run(snapshot, self._key(name), snapshot.at) for name in (own, *self._before)
        )

    def task_of(self, job_id: int, job: Name | None) -> str | None:
        """The task of this DAG that the job is, or runs inside."""
        dag = self.task.dag
        if (
            job
            and job.namespace == dag.namespace
            and job.name in (self.task.job.name, *self._before, *self._after)
        ):
            return job.name
        around = parent_jobs(self.snapshot, job_id, self.snapshot.at)
        return next((parent.child.name for parent in around if parent.job_id == dag.key), None)

    def is_ahead(self, task: str | None) -> bool:
        """Whether the task gets its turn only once the gate has passed."""
        if task is None or task in self._before:
            return False
        if task == self.task.job.name:
            return True
        return task in self._after if self._knows_order else not self.attempts(task)

    def ran_inside(self, run: Run | None) -> bool:
        """Whether the gate's own task started it on this try, as in `dbt run; hopwatch gate`."""
        own = {attempt.run for attempt in self.attempts(self.task.job.name)}
        return run is not None and not own.isdisjoint(run.ancestors)

    def is_gate(self, task: str | None) -> bool:
        query = select(gate_runs.c.id).where(gate_runs.c.job_id == self._key(task or "")).limit(1)
        return self.snapshot.connection.scalar(query) is not None

    def has_succeeded(self, task: str | None) -> bool:
        attempts = self.attempts(task) if task else []
        return bool(attempts) and all(attempt.outcome is Outcome.SUCCEEDED for attempt in attempts)

    def failures(self) -> list[Attempt]:
        """A trigger rule can let the gate run after these."""
        return [
            attempt
            for task in sorted(self._before)
            for attempt in self.attempts(task)
            if attempt.outcome in FAILURES
        ]

    def owing(self) -> list[str]:
        """The tasks that have ended in Airflow, though their events do not say so yet."""

        def owes(task: str) -> bool:
            outcomes = {attempt.outcome for attempt in self.attempts(task)}
            return bool(outcomes & {*UNSETTLED, Outcome.LOST}) if outcomes else task in self._vouched

        return sorted(name for name in self._before - self._silent if owes(name))

    def unheard(self, writers: Collection[str | None]) -> list[str]:
        """Tasks that may have been skipped, or whose events are on their way."""
        expected = {name for name in self._before if name in writers}
        expected |= self._direct if self.task.upstream_task_ids is None else set()
        return sorted(name for name in expected - self._silent if not self.attempts(name))

    def attempts(self, task: str) -> list[Attempt]:
        """The last try of each mapped index in this DAG run."""
        if task not in self._attempts:
            last: dict[int | None, Run] = {}
            for run in sorted(self._runs_of(task), key=lambda run: run.started_at):
                last[run.map_index] = run
            self._attempts[task] = [run.final_attempt for run in last.values()]
        return self._attempts[task]

    def _runs_of(self, job: str) -> list[Run]:
        found: list[Run] = []
        for run in runs_before(self.snapshot, self._key(job), self.snapshot.at):
            if run.scheduled_run_id == self.task.run_id:
                found.append(run)
            # Only a mapped task has more to find.
            elif run.events[-1].event_time < self._began_at or (found and found[0].map_index is None):
                break
        return found

    def _first_seen(self, dag_run: Run) -> datetime:
        """No task of the DAG run is older, even if the DAG run has been cleared and has started again."""
        period = periods.c
        query = select(func.min(period.first_seen))
        query = query.where(period.job_id == dag_run.job_id, period.last_seen >= dag_run.started_at)
        return (self.snapshot.connection.scalar(query) or EARLIEST + CLOCK_SKEW) - CLOCK_SKEW

    def _key(self, job: str) -> int:
        return Name(self.task.namespace, job).key
