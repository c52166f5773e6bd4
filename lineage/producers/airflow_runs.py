"""What a finished DAG run says of its tasks, most of which send nothing when they do not run."""

from collections.abc import Iterable
from datetime import datetime
from itertools import chain, islice, takewhile

import networkx as nx

from lineage.attempts import Run
from lineage.facts import Outcome
from lineage.names import Name
from lineage.runs.attempts import FAILURES, Attempt, attempts_of
from lineage.runs.history import children, runs_before
from lineage.snapshot import Snapshot, cached

RUNS_SEARCHED = 200


def words_of(attempt: Attempt) -> dict[str, Outcome]:
    return attempt.event.detail.child_outcomes or {}


@cached
def earlier_passes(snapshot: Snapshot, dag_run: Run) -> list[Run]:
    """Clearing a task starts the same scheduled run again under a new run id. These are the old ids."""
    period = dag_run.period
    if period is None or period.label is None or period.due_at is None:
        return []
    due_at = period.due_at
    before = islice(runs_before(snapshot, dag_run.job_id, dag_run.started_at), RUNS_SEARCHED)
    since_due = takewhile(lambda run: run.events[-1].event_time >= due_at, before)
    return [run for run in since_due if run is not dag_run and run.cycle == period.label]


def task_attempts(snapshot: Snapshot, dag_runs: Iterable[Run], task: str) -> list[Attempt]:
    """Oldest first."""
    runs = (run for dag_run in dag_runs for run in _children_by_name(snapshot, dag_run).get(task, ()))
    attempts = (attempt for run in runs for attempt in attempts_of(snapshot, run).values())
    return sorted(attempts, key=lambda attempt: attempt.event.order)


def cycle_attempts(snapshot: Snapshot, dag_run: Run, task: str) -> list[Attempt]:
    return task_attempts(snapshot, [dag_run, *earlier_passes(snapshot, dag_run)], task)


def repeats_old_word(snapshot: Snapshot, verdict: Attempt, task: str) -> bool:
    """A DAG run that was cleared reports on all its tasks, also those that did not run again."""
    word = words_of(verdict).get(task)
    if word is Outcome.BLOCKED and _failures_above(snapshot, verdict, task):
        return False
    passes = earlier_passes(snapshot, verdict.run)
    older = [each for run in passes for each in attempts_of(snapshot, run).values() if words_of(each)]
    if older:
        return words_of(max(older, key=lambda each: each.ended_at)).get(task) is word
    ran_before = bool(task_attempts(snapshot, passes, task))
    cleared = verdict.run.period is not None and verdict.run.period.rerun
    return word is not Outcome.BLOCKED and ran_before if passes else cleared


@cached
def task_order(snapshot: Snapshot, dag_run: Run) -> "nx.DiGraph[str]":
    """Only a DAG's START lists its tasks, so if that was lost an earlier run's list stands in."""
    recent = islice(runs_before(snapshot, dag_run.job_id, dag_run.started_at), RUNS_SEARCHED)
    orders = (run.latest(lambda event: event.spec.child_order) for run in chain([dag_run], recent))
    return nx.DiGraph(next(filter(None, orders), {}))


@cached
def chain_above(
    snapshot: Snapshot, verdict: Attempt, task: str, word: Outcome
) -> tuple[list[str], list[str]]:
    """The tasks that share this word and lead to the task, in order; and the other tasks right above them."""
    order, words = task_order(snapshot, verdict.run), words_of(verdict)
    if task not in order:
        return [task], sorted(words.keys() - {task})
    alike = order.subgraph(each for each in order if each == task or words.get(each) is word)
    line = order.subgraph({task, *nx.ancestors(alike, task)})
    above = {each for member in line for each in order.predecessors(member)} - set(line)
    in_order = (
        nx.lexicographical_topological_sort(line) if nx.is_directed_acyclic_graph(line) else sorted(line)
    )
    return list(in_order), sorted(above)


def decided_at(snapshot: Snapshot, verdict: Attempt, task: str) -> datetime:
    """When a task that never ran lost its turn. The DAG run may go on for hours before it says so."""
    if words_of(verdict)[task] is Outcome.BLOCKED:
        return min(each.ended_at for each in (verdict, *_failures_above(snapshot, verdict, task)))
    ends = (each.ended_at for each in _attempts_above(snapshot, verdict, task))
    return min(verdict.ended_at, max(ends, default=verdict.started_at))


@cached
def _attempts_above(snapshot: Snapshot, verdict: Attempt, task: str) -> list[Attempt]:
    above = chain_above(snapshot, verdict, task, words_of(verdict)[task])[1]
    return [each for name in above for each in task_attempts(snapshot, [verdict.run], name)]


def _failures_above(snapshot: Snapshot, verdict: Attempt, task: str) -> list[Attempt]:
    return [each for each in _attempts_above(snapshot, verdict, task) if each.outcome in FAILURES]


def task_name(dag_run: Run, task: str) -> Name:
    return Name(dag_run.job.namespace, task)


@cached
def _children_by_name(snapshot: Snapshot, dag_run: Run) -> dict[str, list[Run]]:
    by_name: dict[str, list[Run]] = {}
    for child in children(snapshot, dag_run):
        by_name.setdefault(child.job.name, []).append(child)
    return by_name
