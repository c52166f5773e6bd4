"""One Airflow's poll: what has changed, then the state of its DAGs, then its history."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from msgspec import structs

from lineage.graph.lookup import job_name
from lineage.runs.history import latest_run
from lineage.schedules.states import JobState, latest_states, record_states
from lineage.settings import Settings
from lineage.snapshot import Snapshot, open_snapshot
from lineage.timestamps import EARLIEST
from monitors.airflow import queries
from monitors.airflow.answers import Dag, DagRun
from monitors.airflow.client import PAGE, Airflow, AirflowError
from monitors.airflow.declarations import declare_dags, withdraw_dags
from monitors.airflow.filling import SETTLING, Definitions, Filler, WrongNamespaceError
from monitors.airflow.progress import Progress, Reading, progress_of, save_progress
from monitors.airflow.reasons import Situation, last_line
from sql.store import Store

# For a transaction of Airflow's that commits well after it has stamped its rows.
OVERLAP = timedelta(seconds=30)
LONGEST_PAUSE = timedelta(minutes=5)
RUNS_AT_ONCE = 20
# A long list of DAGs is read less often, so that it takes no more than this many calls a poll.
PAGES_OF_DAGS = 5

logger = logging.getLogger(__name__)


class Poller:
    """Lives as long as its config. Whatever must outlast a restart is in the store."""

    def __init__(self, airflow: Airflow) -> None:
        self._airflow, self._config = airflow, airflow.config
        self._definitions = Definitions(airflow)
        self._dags: dict[str, Dag] = {}
        self._dags_due_at, self._retry_at, self._failures = EARLIEST, EARLIEST, 0
        # The DAGs that waited for a pool at the last poll. A short wait is routine.
        self._waited: set[str] = set()
        self._last_call = 0

    def poll(self, store: Store, settings: Settings, clock: Callable[[], datetime]) -> None:
        if clock() < self._retry_at:
            return
        with store.read() as connection:
            progress = progress_of(connection, self._config.namespace)
        try:
            self._ask(store, settings, clock, progress)
        except AirflowError as error:
            self._back_off(progress, error, clock())
        else:
            self._failures = 0
            progress.problem, progress.failing_since, progress.needs_person = None, None, False
        with store.write() as connection:
            save_progress(connection, self._config.namespace, progress)

    def _ask(
        self, store: Store, settings: Settings, clock: Callable[[], datetime], progress: Progress
    ) -> None:
        if clock() >= self._dags_due_at:
            self._dags = queries.all_dags(self._airflow)
            self._dags_due_at = clock() + self._config.every * (len(self._dags) // (PAGE * PAGES_OF_DAGS))
        situation = self._situation(clock())
        self._last_call = self._airflow.calls + self._config.max_calls
        filler = Filler(store, settings, self._airflow, self._definitions, self._dags, clock)
        try:
            if is_first := progress.read_until is None:
                filler.require_namespace(queries.runs_page(self._airflow, 0)[0])
                progress.read_since = situation.at - self._config.history
                progress.history = Reading(progress.read_since, situation.at, tasks_offset=None)
            self._read_changes(filler, progress, situation.at)
            declare_dags(filler, lambda: self._has_calls_left, is_first=is_first)
            self._record(filler, situation, progress)
            if progress.history and self._read(filler, progress.history, "start_date_gte"):
                progress.history = None
        except WrongNamespaceError:
            withdraw_dags(filler)
            raise

    def _situation(self, now: datetime) -> Situation:
        airflow = self._airflow
        waiting, waited = queries.waiting_for_pools(airflow), self._waited
        self._waited = {task.dag_id for task, _ in waiting}
        # Airflow 3 gives a backfill a limit of its own.
        running = [
            run
            for run in queries.running_runs(airflow)
            if not (run.run_type == "backfill" and airflow.is_airflow_3)
        ]
        return Situation(
            self._config.namespace,
            self._dags,
            queries.import_failures(airflow),
            queries.health_of(airflow).scheduler,
            running,
            [(task, pool) for task, pool in waiting if task.dag_id in waited],
            airflow.answered_at or now,
        )

    @property
    def _has_calls_left(self) -> bool:
        return self._airflow.calls < self._last_call

    def _read_changes(self, filler: Filler, progress: Progress, now: datetime) -> None:
        """No answer says when its row was updated, so the watermark is the time at which we began to ask."""
        progress.read_until = progress.read_until or now - SETTLING
        progress.changes = progress.changes or Reading(progress.read_until - OVERLAP, now)
        if self._read(filler, progress.changes, "updated_at_gte"):
            progress.read_until, progress.changes = progress.changes.began_at - SETTLING, None

    def _read(self, filler: Filler, reading: Reading, bound: str) -> bool:
        """Goes on for as long as it has calls left. Returns whether it has reached the end."""
        airflow = self._airflow
        while reading.runs_offset is not None and self._has_calls_left:
            runs, has_more = queries.runs_page(airflow, reading.runs_offset, **{bound: reading.since})
            for start in range(0, len(runs), RUNS_AT_ONCE):
                if start and not self._has_calls_left:
                    return False
                some = runs[start : start + RUNS_AT_ONCE]
                filler.fill(filler.runs_with_losses([run for run in some if self._is_wanted(run, reading)]))
                reading.runs_offset += len(some)
            reading.runs_offset = reading.runs_offset if has_more else None
        while reading.runs_offset is None and reading.tasks_offset is not None and self._has_calls_left:
            tasks, has_more = queries.changed_tasks_page(airflow, reading.tasks_offset, reading.since)
            keys = dict.fromkeys(task.key for task in filler.tasks_with_losses(tasks))
            filler.fill([run for key in keys if (run := queries.dag_run(airflow, *key))])
            reading.tasks_offset = reading.tasks_offset + len(tasks) if has_more else None
        return reading.runs_offset is None and reading.tasks_offset is None

    def _is_wanted(self, run: DagRun, reading: Reading) -> bool:
        """The past of a DAG that has been removed would only leave faults that nothing can close."""
        dag, is_history = self._dags.get(run.dag_id), reading.tasks_offset is None
        return not (is_history and dag and dag.is_removed)

    def _record(self, filler: Filler, situation: Situation, progress: Progress) -> None:
        now = filler.clock()
        for dag in self._dags.values():
            if self._has_calls_left and not dag.is_removed:
                self._definitions.details(dag.dag_id, now)
        with open_snapshot(filler.store, filler.settings, now) as snapshot:
            before, changed = latest_states(snapshot.connection), {}
            for dag_id, job_id in self._known_dags(snapshot, filler, before).items():
                old, details = before.get(job_id), self._definitions.known_details(dag_id)
                state = structs.replace(
                    situation.state_of(snapshot, dag_id, old or JobState()),
                    catches_up=bool(details.catchup if details else old and old.catches_up),
                )
                if state != old:
                    changed[job_id] = state
            paused = (dag.dag_id for dag in self._dags.values() if dag.is_paused and not dag.is_removed)
            progress.never_run = [
                dag_id
                for dag_id in paused
                if not latest_run(snapshot, filler.sender.job_of(dag_id).key, snapshot.at)
            ]
        progress.import_errors = {
            failure.filename: last_line(failure.stack_trace) for failure in situation.failures
        }
        if changed:
            with filler.store.write() as connection:
                record_states(connection, changed, now)

    def _known_dags(self, snapshot: Snapshot, filler: Filler, states: dict[int, JobState]) -> dict[str, int]:
        """Also those that were listed once, and have since been deleted."""
        listed = {dag_id: filler.sender.job_of(dag_id).key for dag_id in self._dags}
        others = filter(None, (job_name(snapshot, job_id) for job_id in states.keys() - listed.values()))
        return listed | {job.name: job.key for job in others if job.namespace == self._config.namespace}

    def _back_off(self, progress: Progress, error: AirflowError, now: datetime) -> None:
        if progress.problem != str(error):
            logger.warning("%s", error, extra={"namespace": self._config.namespace})
        self._failures += 1
        pause = min(self._config.every * (2 ** min(self._failures - 1, 10) - 1), LONGEST_PAUSE)
        self._retry_at = now + max(pause, error.retry_after or pause)
        progress.problem, progress.needs_person = str(error), not error.may_pass
        progress.failing_since = progress.failing_since or now
