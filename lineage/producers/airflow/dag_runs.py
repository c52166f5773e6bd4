"""What an Airflow DAG run says of its tasks, most of which send nothing when they do not run."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import takewhile

import networkx as nx

from lineage.attempts import FAILURES, Absence, Attempt, History, JobRun, Run
from lineage.facts import Outcome, State
from lineage.names import Name
from lineage.snapshot import cached
from lineage.timestamps import LATEST
from lineage.traversal import fold, reachable


@cached
def absence_of(closing: Attempt, child: Name) -> Absence | None:
    task, state = child.name, closing.child_outcomes.get(child.name)
    if state is None:
        return None
    if state is Outcome.SUCCEEDED:
        # Airflow 2 sends no event for a task that is marked successful.
        tried = attempts_in_all_passes(closing.run, task)
        did_work = any(own.outcome is Outcome.SUCCEEDED or own.run.map_index is not None for own in tried)
        return None if did_work else Absence(Outcome.MARKED_SUCCESS, closing.ended_at)
    own = _attempts_in(closing.run, task)
    if any(attempt.outcome in FAILURES for attempt in own) or (own and state is not Outcome.FAILED):
        return None
    if not own and _repeats_earlier_pass(closing, task):
        return None
    if state is Outcome.FAILED:
        return Absence(state, closing.ended_at, reported_failures=[JobRun(closing.run, child)])
    chain = chain_to(closing, task)
    # The DAG run may go on for hours after a task has lost its turn.
    if state is Outcome.SKIPPED and all(_is_branch_not_taken(closing, head) for head in chain.heads):
        return None
    if state is Outcome.SKIPPED:
        return Absence(state, min(closing.ended_at, chain.last_end or closing.started_at))
    return _blocked(closing, chain)


@cached
def _is_branch_not_taken(closing: Attempt, task: str) -> bool:
    """Of the first task of a chain of skips. A branch that chooses to do nothing is a short circuit."""
    order, states = task_order(closing.run), closing.child_outcomes
    if task not in order or task in closing.run.children_by_name:
        return False
    taken = (
        other
        for before in order.predecessors(task)
        if states.get(before) is Outcome.SUCCEEDED
        for other in order[before]
        if states.get(other) is not Outcome.SKIPPED
    )
    done = reachable(
        taken, lambda other: (after for after in order[other] if states.get(after) is not Outcome.SKIPPED)
    )
    return not silent_tasks(closing.run).issuperset(done)


@cached
def task_order(dag_run: Run) -> "nx.DiGraph[str]":
    return nx.DiGraph(dag_run.history.child_order(dag_run))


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
def attempts_in_all_passes(dag_run: Run, task: str) -> list[Attempt]:
    attempts = (
        attempt for run in (dag_run, *_earlier_passes(dag_run)) for attempt in _attempts_in(run, task)
    )
    return sorted(attempts, key=lambda attempt: attempt.event.order)


def _runs_in_all_passes(dag_run: Run, task: str) -> list[Run]:
    passes = (dag_run, *_earlier_passes(dag_run))
    return [run for dag_pass in passes for run in dag_pass.children_by_name.get(task, ())]


@cached
def reported_index(dag_run: Run, task: str) -> int | None:
    """The map index whose state the DAG run gives as the whole task's: the last, if that has surely run."""
    order = task_order(dag_run)
    if task not in order or (dag_run.period and dag_run.period.rerun and not _earlier_passes(dag_run)):
        return None
    # In a mapped group, one index can be skipped by the task before it, and then sends nothing.
    before = (run for other in order.predecessors(task) for run in _runs_in_all_passes(dag_run, other))
    if any(run.map_index is not None for run in before):
        return None
    return max((run.map_index or 0 for run in _runs_in_all_passes(dag_run, task)), default=None)


def latest_attempts(history: History, job_id: int, until: datetime | None) -> Iterator[Attempt]:
    return (run.attempts[event] for event, run in history.events(job_id, until) if event in run.attempts)


def _repeats_earlier_pass(closing: Attempt, task: str) -> bool:
    """A DAG run that was cleared reports on all its tasks, also those that did not run again."""
    state = closing.child_outcomes[task]
    if state is Outcome.BLOCKED and chain_to(closing, task).first_failure:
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

    # On each of their paths, the first that sends events.
    firsts: frozenset[str]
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
    return closing.event.detail.was_stopped and bool(last_failures(closing, task))


def chain_to(closing: Attempt, task: str) -> Chain:
    known: dict[str, Chain] = closing.memo.setdefault((Chain, closing), {})

    def combine(last: str) -> Chain:
        alike, others = _split_upstream(closing, last)
        chains = [known[other] for other in alike if other in known]
        chains += [_outside_chain(closing, other) for other in others]
        firsts = frozenset[str]().union(*(chain.firsts for chain in chains))
        is_head = not alike and not any(chain.failed for chain in chains)
        return Chain(
            heads=frozenset([last] if is_head else []).union(*(chain.heads for chain in chains)),
            firsts=firsts or frozenset([last]) - silent_tasks(closing.run),
            failed=frozenset().union(*(chain.failed for chain in chains)),
            first_failure=min(filter(None, (chain.first_failure for chain in chains)), default=None),
            last_end=max(filter(None, (chain.last_end for chain in chains)), default=None),
        )

    return fold(task, lambda last: _split_upstream(closing, last)[0], combine, known)


@cached
def _outside_chain(closing: Attempt, task: str) -> Chain:
    attempts = _attempts_in(closing.run, task)
    has_failed = closing.child_outcomes.get(task) is Outcome.FAILED or last_failures(closing, task)
    return Chain(
        firsts=frozenset(),
        heads=frozenset(),
        failed=frozenset([task] if has_failed else []),
        first_failure=min(
            (attempt.ended_at for attempt in attempts if attempt.outcome in FAILURES), default=None
        ),
        last_end=max((attempt.ended_at for attempt in attempts), default=None),
    )


@cached
def silent_tasks(dag_run: Run) -> frozenset[str]:
    return frozenset(dag_run.latest(lambda event: event.spec.silent_children) or ())


@cached
def last_failures(closing: Attempt, task: str) -> list[Attempt]:
    last_by_index = {
        attempt.run.map_index: attempt
        for attempt in attempts_in_all_passes(closing.run, task)
        # A mark made afterwards must not hide the failure that did the blocking.
        if attempt.outcome is not Outcome.MARKED_SUCCESS or attempt.ended_at <= closing.ended_at
    }
    return [attempt for attempt in last_by_index.values() if attempt.outcome in FAILURES]


def _blocked(closing: Attempt, chain: Chain) -> Absence:
    failures = {task: last_failures(closing, task) for task in sorted(chain.failed)}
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
def failing_tasks(closing: Attempt) -> list[tuple[Attempt, set[str]]]:
    """The blocked tasks that failed when they last ran, each with the tasks that wait for it."""
    order, found = task_order(closing.run), []
    for task, state in closing.child_outcomes.items():
        if state is Outcome.BLOCKED and task in order and order.out_degree(task):
            job_id = Name(closing.run.job.namespace, task).key
            last = next(latest_attempts(closing.run.history, job_id, closing.ended_at), None)
            if last and last.outcome in FAILURES:
                found.append((last, nx.descendants(order, task)))
    return found


def failed_unheard(closing: Attempt) -> list[str]:
    """The mapped tasks that are called successful, and that alone can account for the DAG run's failure."""
    dag_run, states = closing.run, closing.child_outcomes
    order = task_order(dag_run)
    runs_of = partial(_runs_in_all_passes, dag_run)

    def is_clean(task: str) -> bool:
        ends = (run.ends[-1].state if run.ends else None for run in runs_of(task))
        return states.get(task) is Outcome.SUCCEEDED and all(end is State.COMPLETE for end in ends)

    def is_suspect(task: str) -> bool:
        is_redone = task in dag_run.children_by_name and _earlier_passes(dag_run)
        return any(run.map_index is not None for run in runs_of(task)) and not is_redone

    if not any(run.map_index is not None for run in dag_run.children) and not (
        dag_run.period and dag_run.period.rerun
    ):
        return []
    groups = [list(order.predecessors(task)) for task in order if states.get(task) is Outcome.BLOCKED]
    if {Outcome.FAILED, Outcome.BLOCKED}.isdisjoint(states.values()):
        last = (task for task in order if not order.out_degree(task))
        groups = [[task for task in last if states.get(task) is not Outcome.SKIPPED]]
    found: list[str] = []
    for suspects in (list(filter(is_suspect, group)) for group in groups if all(map(is_clean, group))):
        indexes = {task: {run.map_index or 0 for run in runs_of(task)} for task in suspects}
        found += [task for task in suspects if len(indexes[task]) <= max(indexes[task])] or suspects
    return found
