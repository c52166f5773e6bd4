"""Why each DAG cannot start a run, or go on with one, from what Airflow lists."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from lineage.names import Name, key_of
from lineage.producers.airflow.commands import unpause_step
from lineage.producers.event import prose
from lineage.schedules.missed import is_overdue
from lineage.schedules.sources import next_unfilled, reported_timetable, schedule_of
from lineage.schedules.states import JobState, Reason
from lineage.snapshot import Snapshot
from lineage.text import counted, listed
from lineage.timestamps import format_timestamp
from lineage.timetables import Unscheduled
from monitors.airflow.answers import Dag, DagRun, ImportFailure, Pool, SchedulerHealth, TaskInstance

# A busy scheduler is called unhealthy after half of this, and recovers by itself.
LONGEST_HEARTBEAT = timedelta(minutes=1)
TRACEBACK_LINES = 12
_FRAME = re.compile(r'File "[^"]+", line \d+')
_MISSING_MODULE = re.compile(r"(?:ModuleNotFound|Import)Error")


@dataclass(frozen=True)
class Situation:
    """All that one poll has found out."""

    namespace: str
    dags: Mapping[str, Dag]
    failures: Sequence[ImportFailure]
    scheduler: SchedulerHealth
    running: Sequence[DagRun]
    waiting: Sequence[tuple[TaskInstance, Pool]]
    # By Airflow's clock.
    at: datetime

    def state_of(self, snapshot: Snapshot, dag_id: str, before: JobState) -> JobState:
        """The reason that has to be dealt with first."""
        dag, job = self.dags.get(dag_id), Name(self.namespace, dag_id)
        if dag is None or dag.is_removed:
            return before if before.reason is Reason.REMOVED else self._removed()
        if dag.has_import_errors:
            return self._unimportable(dag)
        if dag.is_paused:
            timetable = reported_timetable(snapshot, job.key, snapshot.at)
            step = unpause_step(
                job, waits_for_assets=isinstance(timetable, Unscheduled) and bool(timetable.assets)
            )
            return JobState(Reason.PAUSED, "It is paused in Airflow.", step.command, step.note, step.actions)
        return (
            self._scheduler_down or self._without_slot(dag) or self._at_its_limit(snapshot, dag) or JobState()
        )

    def _removed(self) -> JobState:
        """DAGs that go together have gone for one reason, such as a deploy that failed."""
        return JobState(
            Reason.REMOVED,
            "Airflow no longer finds the DAG among its files.",
            advice="Put the DAG's file back. If it was removed on purpose, retire the job.",
            shared_key=key_of(self.namespace, Reason.REMOVED, str(self.at)),
        )

    def _unimportable(self, dag: Dag) -> JobState:
        file = dag.relative_fileloc or dag.fileloc or dag.dag_id
        own = (
            failure.stack_trace
            for failure in self.failures
            if failure.filename in (dag.relative_fileloc, dag.fileloc)
            and failure.bundle_name == dag.bundle_name
        )
        traceback = next(own, "")
        error = last_line(traceback)
        # One missing package breaks many files. Any other error is the same only if it comes from one line.
        place = "" if _MISSING_MODULE.match(error) else [file, *_FRAME.findall(traceback)][-1]
        ending = "\n".join(traceback.strip().splitlines()[-TRACEBACK_LINES:])
        message = f"Airflow cannot import {file}" + (f": {error}\n{ending}" if error else ".")
        return JobState(
            Reason.IMPORT_ERROR,
            prose(message) or "",
            advice=f"Fix {prose(file, 300)}. Airflow starts the missed run once it can import the file.",
            shared_key=key_of(self.namespace, error, place),
        )

    @cached_property
    def _scheduler_down(self) -> JobState | None:
        beat = self.scheduler.latest_scheduler_heartbeat
        if self.scheduler.status != "unhealthy" or (beat and self.at - beat < LONGEST_HEARTBEAT):
            return None
        last = f" Its last heartbeat was at {format_timestamp(beat)}." if beat else ""
        advice = "Start Airflow's scheduler. It then starts the missed run by itself."
        return JobState(Reason.SCHEDULER_DOWN, f"Airflow's scheduler is down.{last}", advice=advice)

    def _without_slot(self, dag: Dag) -> JobState | None:
        if (pool := self._pools_by_dag.get(dag.dag_id)) is None:
            return None
        name, taken = prose(pool.name, 250), f"all {pool.slots} are taken" if pool.slots else "it has none"
        return JobState(
            Reason.POOL,
            f"Its tasks wait for a slot in the pool {name}, and {taken}.",
            advice=f"Free a slot of the pool {name}, or give it more. The run then goes on by itself.",
            shared_key=key_of(self.namespace, Reason.POOL, pool.name),
        )

    def _at_its_limit(self, snapshot: Snapshot, dag: Dag) -> JobState | None:
        """Only while a run is due, or every run of a DAG with a limit of one would be recorded."""
        runs, job = self._running_by_dag.get(dag.dag_id, []), Name(self.namespace, dag.dag_id)
        if dag.max_active_runs is None or len(runs) < dag.max_active_runs or not _is_due(snapshot, job):
            return None
        names = f": {listed([prose(run, 250) or '' for run in runs], 3)}" if runs else ""
        return JobState(
            Reason.MAX_ACTIVE_RUNS,
            f"Its max_active_runs is {dag.max_active_runs}, with {counted(len(runs), 'open run')}{names}.",
            advice="Let the open runs end, or stop one that hangs. Airflow then starts the next by itself.",
        )

    @cached_property
    def _pools_by_dag(self) -> dict[str, Pool]:
        return {task.dag_id: pool for task, pool in sorted(self.waiting, key=lambda pair: pair[1].name)}

    @cached_property
    def _running_by_dag(self) -> dict[str, list[str]]:
        by_dag: dict[str, list[str]] = {}
        for run in self.running:
            by_dag.setdefault(run.dag_id, []).append(run.dag_run_id)
        return by_dag


def last_line(traceback: str) -> str:
    return prose(traceback.strip().rpartition("\n")[2].strip(), 500) or ""


def _is_due(snapshot: Snapshot, job: Name) -> bool:
    schedule = schedule_of(snapshot, job.key, snapshot.at)
    due_at = next_unfilled(snapshot, schedule, snapshot.at) if schedule else None
    return due_at <= snapshot.now if due_at else is_overdue(snapshot, job.key)
