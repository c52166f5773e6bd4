"""Reconciles an Airflow DAG run with its tasks, most of which send nothing when they do not run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice, takewhile

import networkx as nx

from lineage.attempts import (
    FAILURES,
    UNSETTLED,
    Absence,
    Attempt,
    History,
    JobRun,
    Run,
    RunEvent,
    Step,
    Traits,
)
from lineage.facts import DataInterval, Dependency, JobKind, Outcome, State
from lineage.names import Name
from lineage.producers.airflow_commands import Clear, backfill_step, clear_step, start_step, version_of
from lineage.producers.reconcile import RETRY_WAIT, Reconciler, parent_end_after
from lineage.snapshot import cached
from lineage.timestamps import LATEST
from lineage.traversal import fold

# How many of a DAG's latest runs suggest which branch a run without a closing event took.
NEIGHBOURING_RUNS = 3
MARK_TRIGGER = "Once {} has succeeded, mark this task successful. A clear would run all of that DAG again."
# A run can be started by hand ahead of its logical date.
EARLY_TRIGGER = timedelta(days=1)


class AirflowRuns(Reconciler):
    traits = {
        JobKind.DAG: Traits(is_top_level=True, schedules_children=True, is_resumable=True),
        JobKind.TASK: Traits(may_only_test=True, is_resumable=True),
    }

    def ended(self, attempt: Attempt, previous_end: RunEvent | None) -> Attempt:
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
        if _task_state(attempt) is not Outcome.SUCCEEDED or task.parent is None:
            return attempt
        if any(other.started_at > heard_at for other in _tries(task)):
            # The state is that of its last try.
            return replace(attempt, outcome=Outcome.RETRYING)
        order = task.parent.latest(lambda event: event.spec.child_order) or {}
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
        return _absence(closing, child)

    def first_skipped(self, closing: Attempt, child: Name) -> Name:
        first = _chain_to(closing, child.name).first
        return Name(child.namespace, first[1]) if first else child

    def first_to_rerun(self, closing: Attempt, child: Name) -> list[Name]:
        chain = _chain_to(closing, child.name)
        if closing.child_outcomes.get(child.name) is Outcome.SKIPPED:
            return [self.first_skipped(closing, child)]
        if closing.child_outcomes.get(child.name) is not Outcome.BLOCKED:
            return [child]
        return [Name(child.namespace, task) for task in sorted(chain.failed | chain.heads)]

    def failed_children(self, run: Run) -> list[Attempt]:
        return super().failed_children(run) or _awaited_failures(run)

    def failed_upstream(self, closing: Attempt, child: Name) -> list[Attempt]:
        return [attempt for attempt, waiting in _failing_tasks(closing) if child.name in waiting]

    def was_probably_skipped(self, lost: Attempt, child: Name) -> bool:
        if lost.outcome is not Outcome.LOST or lost.run.kind is not JobKind.DAG or lost.run.has_failed_child:
            return False
        latest = islice(_latest_attempts(lost.run.history, lost.run.job_id, None), NEIGHBOURING_RUNS)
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
        if triggered := _failed_triggered_run(place):
            note = MARK_TRIGGER.format(triggered.job.name)
            return Step(place.job, None, note)
        return clear_step(_what_to_clear(place, dag, dag_run), period, version_of(run))

    def backfill(self, run: Run, dates: DataInterval) -> Step | None:
        job = self.scheduled_job(run)
        return backfill_step(job, dates, version_of(run)) if job else None


# Reruns


def _what_to_clear(place: JobRun, dag: str, dag_run: Run | None) -> Clear:
    if place.job.name == dag:
        # A stopped DAG run has no failed task, and its tasks are cleared as their own steps.
        return Clear(place.job, dag, None, only_failed=True, downstream=False)
    name, outcome = place.job.name, _outcome_at(place)
    order = task_order(dag_run) if dag_run else nx.DiGraph()
    is_mapped = any(task.map_index is not None for task in _runs_at(place))
    # Only a clear of a task in any state takes its setup along, which has been torn down since.
    setups = (dag_run and dag_run.latest(lambda event: event.spec.setup_children)) or ()
    needs_setup = name in order and any(
        setup in order and nx.has_path(order, setup, name) for setup in setups if setup != name
    )
    has_failed = outcome in (*FAILURES, Outcome.BLOCKED) and not _is_called_skipped(place, dag_run)
    return Clear(
        job=place.job,
        dag=dag,
        task=name.removeprefix(f"{dag}."),
        only_failed=has_failed and (is_mapped or not needs_setup),
        downstream=outcome is not Outcome.SUCCEEDED,
        others=[other.removeprefix(f"{dag}.") for other in order if other != name],
    )


def _runs_at(place: JobRun) -> list[Run]:
    return place.run.children_by_name.get(place.child.name, []) if place.child else [place.run]


def _outcome_at(place: JobRun) -> Outcome | None:
    closing = place.run.final_attempt
    if place.child is None:
        return Outcome.FAILED if closing.outcome is Outcome.RETRYING else closing.outcome
    # The closing event has one state for all indexes of a mapped task.
    is_failed = _last_failures(closing, place.child.name)
    return Outcome.FAILED if is_failed else closing.child_outcomes.get(place.child.name)


def _is_called_skipped(place: JobRun, dag_run: Run | None) -> bool:
    """Or still running. Either way, Airflow does not hold it to have failed."""
    is_lost = any(run.final_attempt.outcome is Outcome.LOST for run in _runs_at(place))
    if dag_run is None or not dag_run.ends:
        return is_lost
    end = dag_run.ends[-1]
    state = (end.detail.child_outcomes or {}).get(place.job.name)
    return state is Outcome.BLOCKED and end.detail.was_stopped


def _failed_triggered_run(place: JobRun) -> Run | None:
    started = (child for task in _runs_at(place) for child in task.children if child.kind is JobKind.DAG)
    is_failed = place.job.name != place.run.spec.handle.get("dag") and _outcome_at(place) is Outcome.FAILED
    return next((run for run in started if is_failed and run.has_failed_child), None)


# Sensors


def _awaited_failures(sensor: Run) -> list[Attempt]:
    """What kept the tasks that it waited for from succeeding in time."""
    gave_up_at = sensor.final_attempt.ended_at
    found: list[Attempt] = []
    for awaited in sensor.latest(lambda event: event.detail.depends_on) or ():
        for dag_run in _awaited_runs(sensor, awaited):
            order, target = task_order(dag_run), awaited.job.name
            is_task = awaited.job != awaited.scheduled_job
            tasks = (
                {target, *(nx.ancestors(order, target) if target in order else ())}
                if is_task
                else {*order, *dag_run.children_by_name}
            )
            last = {
                (task, attempt.run.map_index): attempt
                for task in sorted(tasks)
                for attempt in _attempts_in_all_passes(dag_run, task)
                if attempt.ended_at <= gave_up_at
            }
            found += [attempt for attempt in last.values() if attempt.outcome in FAILURES]
    return found


def _awaited_runs(sensor: Run, awaited: Dependency) -> list[Run]:
    """The latest pass of each. Where the sensor does not say which dates, it waits for its own."""
    own = sensor.period and sensor.period.interval
    dates = set(awaited.logical_dates or ([own.start] if own else []))
    if awaited.scheduled_job is None or not dates:
        return []
    found: dict[datetime, Run] = {}
    events = sensor.history.events(awaited.scheduled_job.key, sensor.final_attempt.ended_at)
    for event, run in events:
        if event.event_time < min(dates) - EARLY_TRIGGER or len(found) == len(dates):
            break
        if run.period and (interval := run.period.interval) and interval.start in dates:
            found.setdefault(interval.start, run)
    return list(found.values())


# A task's own events


def _task_state(attempt: Attempt) -> Outcome | None:
    """What the DAG run's closing event says. It has one state for all indexes of a mapped task."""
    dag_run = attempt.run.parent if attempt.run.map_index is None else None
    for end in dag_run.ends if dag_run else ():
        if end.event_time >= attempt.started_at and end.detail.child_outcomes:
            return end.detail.child_outcomes.get(attempt.run.job.name)
    return None


def _all_tasks_done_at(dag_run: Run) -> datetime | None:
    """For a DAG run whose closing event is missing. It is over if its last tasks have all succeeded."""
    order = task_order(dag_run).copy()
    while silent := [task for task in _silent_tasks(dag_run) if task in order and not order.out_degree(task)]:
        order.remove_nodes_from(silent)
    last = [_attempts_in_all_passes(dag_run, task)[-1:] for task in order if not order.out_degree(task)]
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


# What a DAG run says of the tasks that sent nothing


@cached
def _absence(closing: Attempt, child: Name) -> Absence | None:
    task, state = child.name, closing.child_outcomes.get(child.name)
    if state is None:
        return None
    if state is Outcome.SUCCEEDED:
        # Airflow 2 sends no event for a task that is marked successful.
        tried = _attempts_in_all_passes(closing.run, task)
        did_work = any(own.outcome is Outcome.SUCCEEDED or own.run.map_index is not None for own in tried)
        return None if did_work else Absence(Outcome.MARKED_SUCCESS, closing.ended_at)
    own = _attempts_in(closing.run, task)
    if any(attempt.outcome in FAILURES for attempt in own) or (own and state is not Outcome.FAILED):
        return None
    if not own and _repeats_earlier_pass(closing, task):
        return None
    if state is Outcome.FAILED:
        return Absence(state, closing.ended_at, reported_failures=[JobRun(closing.run, child)])
    chain = _chain_to(closing, task)
    # The DAG run may go on for hours after a task has lost its turn.
    if state is Outcome.SKIPPED and all(_is_branch_not_taken(closing, head) for head in chain.heads):
        return None
    if state is Outcome.SKIPPED:
        return Absence(state, min(closing.ended_at, chain.last_end or closing.started_at))
    return _blocked(closing, chain)


@cached
def _is_branch_not_taken(closing: Attempt, task: str) -> bool:
    """Of the first task of a chain of skips. An operator of any name has branched if another task ran."""
    order, states = task_order(closing.run), closing.child_outcomes
    branching = closing.run.latest(lambda event: event.spec.branching_children) or ()
    return (
        task in order
        and task not in closing.run.children_by_name
        and any(
            before in branching or any(states.get(other) is not Outcome.SKIPPED for other in order[before])
            for before in order.predecessors(task)
            if states.get(before) is Outcome.SUCCEEDED
        )
    )


@cached
def task_order(dag_run: Run) -> "nx.DiGraph[str]":
    return nx.DiGraph(dag_run.history.child_order(dag_run))


@cached
def _ranks(dag_run: Run) -> "defaultdict[str, int]":
    order = task_order(dag_run)
    tasks = (
        nx.lexicographical_topological_sort(order) if nx.is_directed_acyclic_graph(order) else sorted(order)
    )
    return defaultdict(int, {task: rank for rank, task in enumerate(tasks)})


@cached
def _earlier_passes(dag_run: Run) -> list[Run]:
    """Clearing a task starts the same scheduled run again under a new run id. These are the old ids."""
    period, history = dag_run.period, dag_run.history
    if period is None or period.label is None or period.due_at is None:
        return []
    since = history.first_reported(dag_run.job_id, period.due_at) or dag_run.started_at
    events = takewhile(
        lambda pair: pair[0].event_time >= since, history.events(dag_run.job_id, dag_run.started_at)
    )
    runs = dict.fromkeys(run for _, run in events)
    return [run for run in runs if run is not dag_run and run.scheduled_run_id == period.label]


@cached
def _attempts_in(dag_run: Run, task: str) -> list[Attempt]:
    """Oldest first."""
    attempts = (
        attempt for run in dag_run.children_by_name.get(task, ()) for attempt in run.attempts.values()
    )
    return sorted(attempts, key=lambda attempt: attempt.event.order)


@cached
def _attempts_in_all_passes(dag_run: Run, task: str) -> list[Attempt]:
    attempts = (
        attempt for run in (dag_run, *_earlier_passes(dag_run)) for attempt in _attempts_in(run, task)
    )
    return sorted(attempts, key=lambda attempt: attempt.event.order)


def _latest_attempts(history: History, job_id: int, until: datetime | None) -> Iterator[Attempt]:
    return (run.attempts[event] for event, run in history.events(job_id, until) if event in run.attempts)


def _repeats_earlier_pass(closing: Attempt, task: str) -> bool:
    """A DAG run that was cleared reports on all its tasks, also those that did not run again."""
    state = closing.child_outcomes[task]
    if state is Outcome.BLOCKED and _chain_to(closing, task).first_failure:
        return False
    passes = _earlier_passes(closing.run)
    if older := [attempt for run in passes for attempt in run.attempts.values() if attempt.child_outcomes]:
        return max(older, key=lambda attempt: attempt.ended_at).child_outcomes.get(task) is state
    if passes:
        return state is not Outcome.BLOCKED and any(_attempts_in(run, task) for run in passes)
    return closing.run.period is not None and closing.run.period.rerun


@dataclass(frozen=True)
class Chain:
    """The tasks that share one task's state and lead to it, summed up."""

    # The first that sends events, after its rank.
    first: tuple[int, str] | None
    # Those that wait for no other of them, and for no task that failed.
    heads: frozenset[str]
    # Of the other tasks directly upstream of them: which failed, and their first failure and last end.
    failed: frozenset[str]
    first_failure: datetime | None
    last_end: datetime | None


def _split_upstream(closing: Attempt, task: str) -> tuple[list[str], list[str]]:
    """The tasks directly upstream that share its state, and the others. Any may be, if no order is known."""
    order, states = task_order(closing.run), closing.child_outcomes
    if task not in order:
        return [], [other for other, state in states.items() if state is not states.get(task)]
    # A stopped DAG run gives the tasks that it cut short the same state as those that waited for them.
    alike = [
        other
        for other in order.predecessors(task)
        if states.get(other) is states.get(task) and not _was_cut_short(closing, other)
    ]
    return alike, [other for other in order.predecessors(task) if other not in alike]


def _was_cut_short(closing: Attempt, task: str) -> bool:
    return closing.event.detail.was_stopped and bool(_last_failures(closing, task))


def _chain_to(closing: Attempt, task: str) -> Chain:
    known: dict[str, Chain] = closing.memo.setdefault((Chain, closing), {})

    def combine(last: str) -> Chain:
        alike, others = _split_upstream(closing, last)
        chains = [known[other] for other in alike if other in known]
        chains += [_outside_chain(closing, other) for other in others]
        own = [] if last in _silent_tasks(closing.run) else [(_ranks(closing.run)[last], last)]
        is_head = not alike and not any(chain.failed for chain in chains)
        return Chain(
            heads=frozenset([last] if is_head else []).union(*(chain.heads for chain in chains)),
            first=min([*own, *filter(None, (chain.first for chain in chains))], default=None),
            failed=frozenset().union(*(chain.failed for chain in chains)),
            first_failure=min(filter(None, (chain.first_failure for chain in chains)), default=None),
            last_end=max(filter(None, (chain.last_end for chain in chains)), default=None),
        )

    return fold(task, lambda last: _split_upstream(closing, last)[0], combine, known)


@cached
def _outside_chain(closing: Attempt, task: str) -> Chain:
    attempts = _attempts_in(closing.run, task)
    has_failed = closing.child_outcomes.get(task) is Outcome.FAILED or _last_failures(closing, task)
    return Chain(
        first=None,
        heads=frozenset(),
        failed=frozenset([task] if has_failed else []),
        first_failure=min(
            (attempt.ended_at for attempt in attempts if attempt.outcome in FAILURES), default=None
        ),
        last_end=max((attempt.ended_at for attempt in attempts), default=None),
    )


@cached
def _silent_tasks(dag_run: Run) -> frozenset[str]:
    return frozenset(dag_run.latest(lambda event: event.spec.silent_children) or ())


@cached
def _last_failures(closing: Attempt, task: str) -> list[Attempt]:
    last_by_index = {
        attempt.run.map_index: attempt
        for attempt in _attempts_in_all_passes(closing.run, task)
        # A mark made afterwards must not hide the failure that did the blocking.
        if attempt.outcome is not Outcome.MARKED_SUCCESS or attempt.ended_at <= closing.ended_at
    }
    return [attempt for attempt in last_by_index.values() if attempt.outcome in FAILURES]


def _blocked(closing: Attempt, chain: Chain) -> Absence:
    failures = {task: _last_failures(closing, task) for task in sorted(chain.failed)}
    namespace = closing.run.job.namespace
    return Absence(
        Outcome.BLOCKED,
        min(closing.ended_at, chain.first_failure or LATEST),
        blocked_by=[attempt for attempts in failures.values() for attempt in attempts],
        reported_failures=[
            JobRun(closing.run, Name(namespace, task)) for task, own in failures.items() if not own
        ],
    )


@cached
def _failing_tasks(closing: Attempt) -> list[tuple[Attempt, set[str]]]:
    """The blocked tasks that failed when they last ran, each with the tasks that wait for it."""
    order, found = task_order(closing.run), []
    for task, state in closing.child_outcomes.items():
        if state is Outcome.BLOCKED and task in order and order.out_degree(task):
            job_id = Name(closing.run.job.namespace, task).key
            last = next(_latest_attempts(closing.run.history, job_id, closing.ended_at), None)
            if last and last.outcome in FAILURES:
                found.append((last, nx.descendants(order, task)))
    return found
