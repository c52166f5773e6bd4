"""Compares the runs that Airflow lists with the stored ones, to find the events that never arrived."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count, islice, takewhile
from typing import TypeVar

from lineage.attempts import Run
from lineage.facts import Effect, Outcome, State
from lineage.graph.edges import outputs_of
from lineage.names import Name
from lineage.producers.airflow.dag_runs import attempts_in_all_passes, silent_tasks
from lineage.producers.openlineage import run_key
from lineage.runs.history import events_before, first_child_event, runs_with_key
from lineage.runs.polled import reported_successes
from lineage.snapshot import Snapshot, horizon
from lineage.timestamps import TICK
from monitors.airflow.answers import FAILED, SKIPPED, SUCCESS, UNDER_WAY, UP_FOR_RETRY, DagRun, TaskInstance
from monitors.airflow.events import SKIP, Json, Lineage, RunWriter, Sender

Item = TypeVar("Item")

# Between the start that the API gives and the stamp of the START event.
SAME_START = timedelta(seconds=2)
ENDS = {SUCCESS: "COMPLETE", FAILED: "FAIL", UP_FOR_RETRY: "FAIL"}
# What both of a task's last runs named is no name with a date in it.
RUNS_COMPARED = 2


@dataclass(frozen=True)
class LostEvents:
    snapshot: Snapshot
    sender: Sender
    # The events of whatever happened later may still be on their way.
    settled_at: datetime

    def concern_run(self, run: DagRun) -> bool:
        if not self._is_due(run.start_date, run.end_date):
            return False
        stored = self._stored_pass(run)[2]
        if stored is None or stored.events[0].state is not State.START:
            return True
        return self._has_ended(run) and (not stored.ends or _lacks_tasks(stored))

    def concern_task(self, task: TaskInstance) -> bool:
        return (
            bool(self._of_try(task, task)) or self.concern_earlier_tries(task) or self._is_unseen_skip(task)
        )

    def concern_earlier_tries(self, task: TaskInstance) -> bool:
        # A task that has been cleared keeps the number of its last try.
        numbers = () if task.is_silent else range(1, task.try_number + (task.state is None))
        job = self.sender.job_of(task.dag_id, task.task_id)
        runs = (self._with_id(job, self.sender.task_run_id(task, number)) for number in numbers)
        return not all(run and run.ends for run in runs)

    def is_heard(self, run: DagRun) -> bool:
        """Whether the store has an event that this sender's provider sent for it."""
        stored = self._with_id(self.sender.job_of(run.dag_id), self.sender.dag_run_id(run, 0))
        return stored is not None and not stored.is_polled

    def pass_of(self, run: DagRun) -> tuple[str, int]:
        """Its run id, and how often it has been cleared as far as we know."""
        return self._stored_pass(run)[:2]

    def of_run(self, writer: RunWriter, tries: Sequence[tuple[TaskInstance, TaskInstance]]) -> Iterator[Json]:
        """`tries` pairs task instances with their tries, of which the instance itself is the last."""
        run, stored = writer.run, self._stored_pass(writer.run)[2]
        if run.start_date and self._is_due(run.start_date, run.end_date):
            if stored is None or stored.events[0].state is not State.START:
                yield writer.start(run.start_date)
            if run.end_date and self._has_ended(run) and not (stored and stored.ends):
                yield writer.end(run.end_date)
        for task, tried in tries:
            for kind, at, run_id, known in self._of_try(task, tried):
                if known and known.ends and kind != "START":
                    yield writer.mark(kind, at, tried, run_id)
                else:
                    is_unnamed = kind == "COMPLETE" and not (known and _names_outputs(known))
                    lineage = self._usual_lineage(tried, at) if is_unnamed else Lineage()
                    yield writer.of_task(kind, at, tried, run_id, lineage)
            if tried is task and self._is_unseen_skip(task):
                yield from self._of_skip(writer, task)

    def _is_unseen_skip(self, task: TaskInstance) -> bool:
        """A map index that skips itself ends as if it had succeeded, and the DAG run names only the last."""
        if task.state != SKIPPED or task.map_index < 0 or not self._is_due(task.end_date, task.end_date):
            return False
        stored = self._stored_try(task, task)[1]
        return not (stored and any(event.detail.was_skipped for event in stored.events))

    def _of_skip(self, writer: RunWriter, index: TaskInstance) -> Iterator[Json]:
        run_id, stored = self._stored_try(index, index)
        at = stored.ends[0].event_time if stored and stored.ends else index.end_date
        if at is None:
            return
        lineage = Lineage() if stored and _names_outputs(stored) else self._usual_lineage(index, at)
        if stored is None:
            # In a mapped group, the task before it may have skipped it.
            writes = any(outputs_of(self.snapshot, run) for run in self._usual_runs(index, at))
            if not (writes and writer.is_left_out(index)):
                return
            yield writer.of_task("START", min(index.start_date or at, at), index, run_id, lineage)
        yield writer.of_task(SKIP, at, index, run_id, lineage)

    def _of_try(self, task: TaskInstance, tried: TaskInstance) -> list[tuple[str, datetime, str, Run | None]]:
        """A task that was skipped while it ran is left to its DAG run's end, which says why."""
        end = ENDS.get(tried.state or "")
        if task.is_silent or tried.try_number < 1 or not (end or tried.state in UNDER_WAY):
            return []
        run_id, stored = self._stored_try(task, tried)
        missing = []
        has_start = stored is not None and any(event.state is State.START for event in stored.events)
        if tried.start_date and self._is_due(tried.start_date, tried.end_date) and not has_start:
            missing.append(("START", tried.start_date))
        if end and tried.end_date and self._is_due(tried.end_date, tried.end_date):
            if not (stored and stored.ends):
                missing.append((end, tried.end_date))
            elif tried is task and _was_marked(stored, task):
                missing.append((end, max(tried.end_date, stored.ends[-1].event_time + TICK)))
        return [(kind, at, run_id, stored) for kind, at in missing]

    def _stored_try(self, task: TaskInstance, tried: TaskInstance) -> tuple[str, Run | None]:
        job = self.sender.job_of(task.dag_id, task.task_id)
        run_id = self.sender.task_run_id(task, tried.try_number)
        stored = self._with_id(job, run_id)
        if stored and tried.state == SKIPPED and tried.start_date and _was_over_by(stored, tried.start_date):
            # It was cleared and then passed over, and keeps the number of a try that did run.
            run_id = self.sender.task_run_id(task, 0)
            stored = self._with_id(job, run_id)
        stored = stored or self._starting_at(job, tried, tried.start_date, _index_of(task))
        return stored.run_id if stored else run_id, stored

    def _stored_pass(self, run: DagRun) -> tuple[str, int, Run | None]:
        """Each clear gives the run another id, by a number that the API does not tell."""
        job = self.sender.job_of(run.dag_id)
        began = (run.start_date or self.settled_at) - SAME_START
        if same := self._starting_at(job, run, run.start_date, None):
            return same.run_id, int(bool(same.period and same.period.rerun)), same
        for number in count():
            run_id = self.sender.dag_run_id(run, number)
            stored, child_at = self._with_id(job, run_id), first_child_event(self.snapshot, run_key(run_id))
            if not any(at and at < began for at in (stored and stored.started_at, child_at)):
                return run_id, number, stored
        raise AssertionError

    def _with_id(self, job: Name, run_id: str) -> Run | None:
        return next((run for run in runs_with_key(self.snapshot, run_key(run_id)) if run.job == job), None)

    def _starting_at(
        self, job: Name, listed: DagRun | TaskInstance, at: datetime | None, map_index: int | None
    ) -> Run | None:
        """Also finds the runs of a provider that makes its ids in another way."""
        if at is None:
            return None
        events = events_before(self.snapshot, job.key, at + SAME_START)
        near = takewhile(lambda pair: pair[0].event_time >= at - SAME_START, events)
        same = (
            run
            for event, run in near
            if event.state is State.START
            and (run.scheduled_run_id, run.map_index) == (listed.dag_run_id, map_index)
            # Two tries can follow each other closely.
            if not (run.ends and run.ends[0].event_time <= at)
            if not (listed.end_date and event.event_time > listed.end_date)
        )
        return next(same, None)

    def _usual_runs(self, task: TaskInstance, at: datetime) -> list[Run]:
        job, seen = self.sender.job_of(task.dag_id, task.task_id), set[object]()
        successes = reported_successes(self.snapshot, job.key, at)

        def is_recent(run: Run) -> bool:
            seen.add(run.scheduled_run_id)
            return len(seen) <= RUNS_COMPARED + 1

        alike = (run for run in takewhile(is_recent, successes) if run.map_index == _index_of(task))
        return list(islice(alike, RUNS_COMPARED))

    def _usual_lineage(self, task: TaskInstance, at: datetime) -> Lineage:
        runs = self._usual_runs(task, at)

        def common(named: Callable[[Run], list[Item]], key: Callable[[Item], object] = str) -> list[Item]:
            others = [set(map(key, named(run))) for run in runs[1:]]
            latest = {key(item): item for run in runs[:1] for item in named(run)}
            return [item for name, item in latest.items() if all(name in names for names in others)]

        return Lineage(
            common(lambda run: run.inputs, lambda ref: ref.dataset),
            common(
                lambda run: [ref for ref in run.outputs if ref.effect is Effect.WRITES],
                lambda ref: ref.dataset,
            ),
            common(lambda run: [uri for event in run.events for uri in event.spec.inlets]),
            common(lambda run: [uri for event in run.events for uri in event.spec.outlets]),
            common(lambda run: [name for event in run.events for name in event.spec.targets]),
        )

    def _has_ended(self, run: DagRun) -> bool:
        return run.has_ended and self._is_due(run.end_date, run.end_date)

    def _is_due(self, at: datetime | None, ended_at: datetime | None) -> bool:
        """What retention has deleted was not lost."""
        return (
            at is not None and at <= self.settled_at and not (ended_at and ended_at < horizon(self.snapshot))
        )


def _index_of(task: TaskInstance) -> int | None:
    return task.map_index if task.map_index >= 0 else None


def _was_over_by(run: Run, at: datetime) -> bool:
    return run.events[-1].event_time < at - SAME_START


def _names_outputs(run: Run) -> bool:
    """Its statements may have arrived only in part."""
    return any(event.spec.outputs for event in run.events if event.state is not State.STATEMENT)


def _was_marked(stored: Run, task: TaskInstance) -> bool:
    outcome = stored.final_attempt.outcome
    if task.state == SUCCESS:
        return outcome in (Outcome.FAILED, Outcome.RETRYING)
    return task.state == FAILED and stored.ends[-1].state is State.COMPLETE


def _lacks_tasks(dag_run: Run) -> bool:
    ran = {
        task
        for task, outcome in dag_run.final_attempt.child_outcomes.items()
        if outcome in (Outcome.SUCCEEDED, Outcome.FAILED)
    }
    tried = (attempts_in_all_passes(dag_run, task) for task in ran - silent_tasks(dag_run))
    return not all(attempts and all(attempt.run.ends for attempt in attempts) for attempts in tried)
