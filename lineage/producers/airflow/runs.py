"""Reconciles the runs of Airflow's tasks and DAGs: retries, marks by hand, and ends that went missing."""

from dataclasses import replace
from datetime import datetime
from itertools import islice, takewhile

from msgspec import structs

from lineage.attempts import FAILURES, UNSETTLED, Absence, Attempt, JobRun, Run, RunEvent, Step, Traits
from lineage.facts import DataInterval, Dependency, JobKind, Outcome, State
from lineage.names import Name
from lineage.producers.airflow.commands import (
    also_repeated,
    backfill_step,
    clear_step,
    failed_triggered_run,
    partial_clear,
    start_step,
    trigger_to_repeat,
    version_of,
    what_to_clear,
)
from lineage.producers.airflow.dag_runs import (
    absence_of,
    attempts_in_all_passes,
    chain_to,
    failed_unheard,
    failing_tasks,
    latest_attempts,
    reported_index,
    silent_tasks,
    task_order,
)
from lineage.producers.airflow.sensors import awaited_by, awaited_failures
from lineage.producers.reconcile import RETRY_WAIT, STRAGGLER_WAIT, Reconciler, parent_end_after
from lineage.snapshot import cached
from lineage.timestamps import LATEST

# How many of a DAG's latest runs suggest which branch a run without a closing event took.
NEIGHBOURING_RUNS = 3
STILL_OPEN = "The DAG run is still open, and goes on by itself once its tasks can start."
# Before this release, a task that skips itself may send no end.
REPORTS_SKIPS = (3, 2)
MARK_TRIGGER = "Once {} has succeeded, mark this task successful. A clear would run all of that DAG again."


class AirflowRuns(Reconciler):
    traits = {
        JobKind.DAG: Traits(is_top_level=True, schedules_children=True, is_resumable=True),
        JobKind.TASK: Traits(may_only_test=True, is_resumable=True),
    }

    def ended(self, attempt: Attempt, previous_end: RunEvent | None) -> Attempt:
        if attempt.event.detail.was_stopped:
            return _with_all_tasks(attempt)
        if attempt.outcome is Outcome.SUCCEEDED and attempt.event.detail.child_outcomes is not None:
            return _with_unlisted_skips(attempt)
        if attempt.outcome is Outcome.FAILED and attempt.event.detail.child_outcomes:
            return _with_unheard_failures(attempt)
        if attempt.outcome is Outcome.FAILED and _was_killed_by_mark(attempt, previous_end):
            return replace(attempt, outcome=Outcome.MARKED_SUCCESS)
        if attempt.outcome is Outcome.FAILED:
            return _with_retries(attempt)
        if attempt.outcome is Outcome.SUCCEEDED and _task_state(attempt) is Outcome.SKIPPED:
            return replace(attempt, outcome=Outcome.SKIPPED)
        if attempt.outcome is Outcome.SUCCEEDED and _is_marked_by_hand(attempt, previous_end):
            return replace(attempt, outcome=Outcome.MARKED_SUCCESS)
        return attempt

    def still_open(self, attempt: Attempt) -> Attempt:
        if _task_state(attempt) is Outcome.SKIPPED:
            return replace(attempt, outcome=Outcome.SKIPPED)
        return super().still_open(attempt)

    def lost(self, attempt: Attempt, noticed_at: datetime) -> Attempt:
        task, heard_at = attempt.run, attempt.event.event_time
        if task.kind is JobKind.DAG and (done_at := _all_tasks_done_at(task)):
            return replace(attempt, outcome=Outcome.SUCCEEDED, ended_at=done_at)
        if task.map_index is not None:
            return _lost_index(attempt, noticed_at)
        if _task_state(attempt) is not Outcome.SUCCEEDED or task.parent is None:
            return attempt
        if any(other.started_at > heard_at for other in _tries(task)):
            # The state is that of its last try.
            return replace(attempt, outcome=Outcome.RETRYING)
        order = task.parent.own_child_order
        waiting = (
            run for name in order.get(task.job.name, ()) for run in task.parent.children_by_name.get(name, ())
        )
        starts = (run.started_at for run in waiting if run.started_at >= heard_at)
        return replace(attempt, outcome=Outcome.SUCCEEDED, ended_at=min([attempt.ended_at, *starts]))

    def is_retry_expected(self, run: Run) -> bool:
        return (
            any(_has_retries_left(run, event) for event in run.events)
            and run.final_attempt.outcome in UNSETTLED
            and not any(ancestor.ends for ancestor in run.ancestors)
        )

    def killed_with(self, attempt: Attempt) -> Run | None:
        dag_run = attempt.run.parent if attempt.run.kind is JobKind.TASK else None
        stops = (end.event_time for end in (dag_run.ends if dag_run else ()) if end.detail.was_stopped)
        is_lost = attempt.outcome is Outcome.LOST
        return dag_run if any(is_lost or stopped_at <= attempt.ended_at for stopped_at in stops) else None

    def absence(self, closing: Attempt, child: Name) -> Absence | None:
        return absence_of(closing, child)

    def first_skipped(self, closing: Attempt, child: Name) -> list[Name]:
        # A mapped task is called successful if its last index was.
        is_partial = closing.child_outcomes.get(child.name) is Outcome.SUCCEEDED
        firsts = () if is_partial else chain_to(closing, child.name).firsts
        return [Name(child.namespace, task) for task in sorted(firsts)] or [child]

    def first_to_rerun(self, closing: Attempt, child: Name) -> list[Name]:
        chain = chain_to(closing, child.name)
        if closing.child_outcomes.get(child.name) is Outcome.SKIPPED:
            return self.first_skipped(closing, child)
        if closing.child_outcomes.get(child.name) is not Outcome.BLOCKED:
            return [child]
        return [Name(child.namespace, task) for task in sorted(chain.failed | chain.heads)]

    def failed_children(self, run: Run) -> list[Attempt]:
        failed = super().failed_children(run)
        if run.kind is JobKind.TASK and not failed:
            # The DAG run that it triggered may have been repaired since, which leaves the task failed.
            until = run.final_attempt.ended_at
            triggered = (child for child in run.children if child.kind is JobKind.DAG)
            last = {child.job_id: child.final_attempt for child in triggered if child.started_at <= until}
            failed = [attempt for attempt in last.values() if attempt.outcome in FAILURES]
        return failed or awaited_failures(run)

    def awaited(self, run: Run) -> list[Dependency]:
        return awaited_by(run)

    def failed_upstream(self, closing: Attempt, child: Name) -> list[Attempt]:
        return [attempt for attempt, waiting in failing_tasks(closing) if child.name in waiting]

    def was_probably_skipped(self, lost: Attempt, child: Name) -> bool:
        if lost.outcome is not Outcome.LOST or lost.run.kind is not JobKind.DAG or lost.run.has_failed_child:
            return False
        latest = islice(latest_attempts(lost.run.history, lost.run.job_id, None), NEIGHBOURING_RUNS)
        return any(attempt.child_outcomes.get(child.name) is Outcome.SKIPPED for attempt in latest)

    def scheduled_job(self, run: Run) -> Name | None:
        dag = run.spec.handle.get("dag")
        return Name(run.job.namespace, dag) if dag else None

    def is_left_failed(self, run: Run) -> bool:
        return run.kind is JobKind.TASK and run.final_attempt.outcome in FAILURES

    def rerun(self, place: JobRun, *, never_started: bool) -> Step | None:
        run, dag = place.run, place.run.spec.handle.get("dag")
        if dag is None:
            return None
        dag_run = run if run.kind is JobKind.DAG else run.parent
        period = run.period or (dag_run.period if dag_run else None)
        if never_started:
            return start_step(place.job, dag, period)
        if run.kind is JobKind.DAG and place.child is None and not run.ends and not run.has_failed_child:
            return Step(place.job, None, STILL_OPEN)
        if dag_run and (trigger := trigger_to_repeat(dag_run)) and place.job != dag_run.job:
            return self.rerun(JobRun(trigger), never_started=False)
        if (triggered := failed_triggered_run(place)) and not trigger_to_repeat(triggered):
            return Step(place.job, None, MARK_TRIGGER.format(triggered.job.name))
        clear, version = what_to_clear(place, dag, dag_run), version_of(run)
        step = clear_step(clear, period, version)
        if dag_run is None:
            return step
        repeats = also_repeated(clear, period, version, dag_run)
        return replace(step, repeats=repeats, narrower=partial_clear(place, dag_run, step))

    def backfill(self, run: Run, dates: DataInterval) -> Step | None:
        job = self.scheduled_job(run)
        return backfill_step(job, dates, version_of(run)) if job else None


def _with_all_tasks(stop: Attempt) -> Attempt:
    """The event of a timeout may list only some of the tasks."""
    dag_run = stop.run
    done = {
        task
        for task, tries in dag_run.children_by_name.items()
        if all(run.ends for run in tries) and tries[-1].ends[-1].state is State.COMPLETE
    }
    unlisted = {
        task: Outcome.SUCCEEDED if task in done else Outcome.BLOCKED for task in dag_run.own_child_order
    }
    return _listing(stop, unlisted | stop.child_outcomes)


def _with_unlisted_skips(closing: Attempt) -> Attempt:
    """A DAG run succeeds without a task that is past its `end_date`, or whose turn a mark by hand took."""
    dag_run = closing.run
    unlisted = dag_run.own_child_order.keys() - closing.child_outcomes.keys() - silent_tasks(dag_run)
    skipped = {task: Outcome.SKIPPED for task in sorted(unlisted) if task not in dag_run.children_by_name}
    return _listing(closing, skipped | closing.child_outcomes) if skipped else closing


def _with_unheard_failures(closing: Attempt) -> Attempt:
    """A mapped task has the state of one index, and one that died in the queue sends no event."""
    failed = dict.fromkeys(failed_unheard(closing), Outcome.FAILED)
    return _listing(closing, closing.child_outcomes | failed) if failed else closing


def _listing(closing: Attempt, outcomes: dict[str, Outcome]) -> Attempt:
    detail = structs.replace(closing.event.detail, child_outcomes=outcomes)
    return replace(closing, event=replace(closing.event, detail=detail))


def _task_state(attempt: Attempt) -> Outcome | None:
    """What the DAG run's closing event or the API says. Of a mapped task, only a skip is taken from them."""
    task, dag_run = attempt.run, attempt.run.parent
    if any(event.detail.was_skipped for event in task.events):
        return Outcome.SKIPPED
    if dag_run is None:
        return None
    for end in dag_run.ends:
        if end.event_time >= attempt.started_at and end.detail.child_outcomes:
            state = end.detail.child_outcomes.get(task.job.name)
            if task.map_index is None:
                return state
            # A polled end calls a task skipped only if all its indexes were.
            is_skipped = state is Outcome.SKIPPED and (
                end.spec.is_polled or task.map_index == reported_index(dag_run, task.job.name)
            )
            return state if is_skipped else None
    return None


def _lost_index(attempt: Attempt, noticed_at: datetime) -> Attempt:
    """The DAG run gives the state of one index only, so the end of this one may still be on its way."""
    task, dag_run = attempt.run, attempt.run.parent
    ends = (end for end in (dag_run.ends if dag_run else ()) if end.event_time >= attempt.started_at)
    end = next(ends, None)
    if dag_run is None or end is None:
        return attempt
    state = (end.detail.child_outcomes or {}).get(task.job.name)
    if state not in (Outcome.SUCCEEDED, Outcome.SKIPPED):
        return attempt
    if _tries(task)[-1] is task and _has_not_failed(task, dag_run, end):
        is_silent_on_skip = version_of(task) != (3,) and version_of(task) < REPORTS_SKIPS
        if is_silent_on_skip and task.map_index != reported_index(dag_run, task.job.name):
            return replace(attempt, outcome=Outcome.SKIPPED)
        return replace(attempt, outcome=Outcome.SUCCEEDED)
    certain_at = noticed_at + STRAGGLER_WAIT
    return replace(attempt, deadline=certain_at) if task.history.now < certain_at else attempt


def _has_not_failed(index: Run, dag_run: Run, end: RunEvent) -> bool:
    """A failed map index blocks the tasks after it, or if there are none, fails its DAG run."""
    order, states = task_order(dag_run), end.detail.child_outcomes or {}
    if index.job.name not in order:
        return False
    after = list(order.successors(index.job.name))
    if not after:
        return end.state is State.COMPLETE
    is_passed_over = any(states.get(task) is Outcome.SKIPPED for task in after)
    has_gone_on = any(
        run.spec.tolerates_skips and run.map_index is None and run.started_at >= index.started_at
        for task in after
        for run in dag_run.children_by_name.get(task, ())
    )
    return has_gone_on or (is_passed_over and all(states.get(task) is not Outcome.BLOCKED for task in after))


def _all_tasks_done_at(dag_run: Run) -> datetime | None:
    """For a DAG run whose closing event is missing. It is over if its last tasks have all succeeded."""
    order = task_order(dag_run).copy()
    while silent := [task for task in silent_tasks(dag_run) if task in order and not order.out_degree(task)]:
        order.remove_nodes_from(silent)
    last = [attempts_in_all_passes(dag_run, task)[-1:] for task in order if not order.out_degree(task)]
    if (
        not last
        or dag_run.has_failed_child
        or not all(own and own[0].outcome is Outcome.SUCCEEDED for own in last)
    ):
        return None
    return max(dag_run.started_at, *(own[0].ended_at for own in last))


def _is_marked_by_hand(attempt: Attempt, previous_end: RunEvent | None) -> bool:
    """Whether a COMPLETE is not the task's own, and stands in for work that was not done."""
    task, end = attempt.run, attempt.event
    # One with no facets at all does not even say who sent it.
    is_anonymous = task.kind is JobKind.TASK and end.spec.kind is JobKind.JOB
    if previous_end:
        return previous_end.state is State.FAIL and (end.detail.by_hand or is_anonymous)
    if not end.detail.by_hand or end.spec.inputs or end.spec.outputs:
        return False
    return task.events[0] is end or task.latest(lambda event: event.detail.log_url) is not None


def _was_killed_by_mark(failure: Attempt, previous_end: RunEvent | None) -> bool:
    """A running task that is marked successful is killed, and reports that as a failure."""
    is_marked = previous_end and previous_end.state is State.COMPLETE and previous_end.detail.by_hand
    return bool(is_marked) and not failure.event.detail.by_hand


def _with_retries(failure: Attempt) -> Attempt:
    task, deadline = failure.run, failure.ended_at + RETRY_WAIT
    if not _has_retries_left(task, failure.event):
        return failure
    if _was_retried(task, failure.ended_at):
        return replace(failure, outcome=Outcome.RETRYING)
    if deadline <= task.history.now or parent_end_after(task, failure.ended_at):
        return failure
    return replace(failure, outcome=Outcome.RETRYING, deadline=deadline)


def _has_retries_left(task: Run, event: RunEvent) -> bool:
    if event.detail.has_retries_left:
        return True
    allowed = event.detail.fresh_retries
    # A clear during the DAG run keeps its id, and is not told apart from the tries before it.
    return allowed > 0 and 0 < sum(other.started_at <= task.started_at for other in _tries(task)) <= allowed


def _was_retried(task: Run, failed_at: datetime) -> bool:
    until = (
        next((end.event_time for end in task.parent.ends if end.event_time > failed_at), None)
        if task.parent
        else None
    )
    if task.scheduled_run_id is None:
        # Where nothing ties tries together, only closeness tells a retry from the next run.
        until = failed_at + RETRY_WAIT
    own_tries = (event for other in _tries(task) for event in other.events)
    if any(
        failed_at < event.event_time <= (until or LATEST) and not event.detail.by_hand for event in own_tries
    ):
        return True
    later = takewhile(lambda pair: pair[0].event_time > failed_at, task.history.events(task.job_id, until))
    return any(
        (other.scheduled_run_id, other.map_index) == (task.scheduled_run_id, task.map_index)
        and not event.detail.by_hand
        for event, other in later
    )


def _tries(task: Run) -> list[Run]:
    """All of the task's within its DAG run."""
    return _tries_in(task.parent).get((task.job_id, task.map_index), []) if task.parent else []


@cached
def _tries_in(dag_run: Run) -> dict[tuple[int, int | None], list[Run]]:
    tries: dict[tuple[int, int | None], list[Run]] = {}
    for task in dag_run.children:
        tries.setdefault((task.job_id, task.map_index), []).append(task)
    return tries
