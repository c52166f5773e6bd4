"""The commands that make Airflow run a task again, without repeating work that was done right."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, replace

import networkx as nx

from lineage.attempts import FAILURES, Action, ActionKind, Attempt, JobRun, Run, SchedulerStep, Step
from lineage.facts import DataInterval, JobKind, Outcome, ScheduledRun, Trigger
from lineage.names import Name
from lineage.producers.airflow.dag_runs import attempts_in_all_passes, last_failures, task_order
from lineage.snapshot import cached
from lineage.text import listed
from lineage.traversal import reachable

HAS_DAGS_CLEAR, HAS_REGEX_AGAIN = (3, 3), (3, 4)
MOST_NAMED = 12


@dataclass(frozen=True)
class Clear:
    """What to clear in one DAG run. Without a task, all of it."""

    job: Name
    dag: str
    task: str | None
    only_failed: bool
    downstream: bool
    # The DAG's other tasks.
    others: Collection[str] = ()


def clear_step(clear: Clear, period: ScheduledRun | None, version: tuple[int, ...]) -> SchedulerStep:
    step, actions = _clear_command(clear, period, version), []
    if period and period.label:
        dag = Name(clear.job.namespace, clear.dag)
        actions = [
            Action(ActionKind.CLEAR, dag, period.label, clear.task, clear.only_failed, clear.downstream)
        ]
    return SchedulerStep(step.job, step.command, step.note, tuple(actions))


def _clear_command(clear: Clear, period: ScheduledRun | None, version: tuple[int, ...]) -> Step:
    only_failed = ["--only-failed"] if clear.only_failed else []
    if period is None or period.logical_date is None:
        return _clear_by_id(clear, period.label if period else None, only_failed, version)
    dates = ["--start-date", period.logical_date, "--end-date", period.logical_date, "--yes"]
    tasks, note = [], None
    if task := clear.task:
        pattern = task if _matches_substrings(version) else f"^{re.escape(task)}$"
        tasks = ["-t", pattern, *["--downstream"] * clear.downstream]
        if also := _also_matched(clear, version):
            which = ", if they failed" if clear.only_failed else ""
            note = f"Airflow matches -t as a substring, so this also clears {', '.join(also)}{which}."
    return Step(clear.job, _airflow("tasks", "clear", clear.dag, *tasks, *only_failed, *dates), note)


def also_repeated(
    clear: Clear, period: ScheduledRun | None, version: tuple[int, ...], dag_run: Run
) -> list[Run]:
    """The runs that have succeeded, of other tasks and map indexes, and that the clear takes along."""
    if clear.only_failed or clear.task is None:
        return []
    order, tasks = task_order(dag_run), list(clear.others)
    if period and period.logical_date:
        tasks = _also_matched(clear, version)
    names = {clear.job.name, *(f"{clear.dag}.{task}" for task in tasks)}
    if clear.downstream:
        names.update(reachable(names & set(order), order.successors))
    return [
        attempt.run
        for name in sorted(names)
        for index, attempt in _last_by_index(dag_run, name).items()
        if attempt.outcome is Outcome.SUCCEEDED and (name != clear.job.name or index is not None)
    ]


@cached
def _last_by_index(dag_run: Run, task: str) -> dict[int | None, Attempt]:
    return {attempt.run.map_index: attempt for attempt in attempts_in_all_passes(dag_run, task)}


def _matches_substrings(version: tuple[int, ...]) -> bool:
    return (3,) <= version < HAS_REGEX_AGAIN


def _also_matched(clear: Clear, version: tuple[int, ...]) -> list[str]:
    others = clear.others if _matches_substrings(version) else ()
    return sorted(other for other in others if clear.task and clear.task in other)


def start_step(job: Name, dag: str, period: ScheduledRun | None) -> Step:
    if period and period.trigger is Trigger.ASSET:
        # Whether it is paused is a guess, so starting it is left to a person.
        step = unpause_step(Name(job.namespace, dag), waits_for_assets=True)
        return Step(job, step.command, step.note)
    note = (
        "Unpausing starts the missed run, or with catchup every missed run. "
        f"If it is not paused, check the scheduler, then: {_airflow('dags', 'trigger', dag)}"
    )
    return Step(job, _airflow("dags", "unpause", dag), note)


def unpause_step(dag: Name, *, waits_for_assets: bool) -> SchedulerStep:
    unpause, command = Action(ActionKind.UNPAUSE, dag), _airflow("dags", "unpause", dag.name)
    if not waits_for_assets:
        note = "Unpausing starts the missed run, or with catchup every missed run."
        return SchedulerStep(dag, command, note, (unpause,))
    note = "A paused DAG misses its assets' updates, so unpausing alone starts nothing."
    command += f" && {_airflow('dags', 'trigger', dag.name)}"
    return SchedulerStep(dag, command, note, (unpause, Action(ActionKind.TRIGGER, dag)))


def backfill_step(job: Name, dates: DataInterval, version: tuple[int, ...]) -> Step:
    dag, first, last = job.name, dates.start.isoformat(), dates.end.isoformat()
    if version < (3,):
        # Airflow 2's API has no backfills.
        return Step(job, _airflow("dags", "backfill", dag, "--start-date", first, "--end-date", last))
    command = _airflow("backfill", "create", "--dag-id", dag, "--from-date", first, "--to-date", last)
    return SchedulerStep(job, command, actions=(Action(ActionKind.BACKFILL, job, dates=dates),))


def version_of(run: Run) -> tuple[int, ...]:
    """As many steps as are known. An event that does not say is taken to be from Airflow 3."""
    return tuple(map(int, run.spec.handle.get("version", "3").split(".")))


def _clear_by_id(clear: Clear, run_id: str | None, options: list[str], version: tuple[int, ...]) -> Step:
    if run_id is None:
        why = "Its events do not say which DAG run it was, so this starts a new one."
        return Step(clear.job, _airflow("dags", "trigger", clear.dag), why)
    if version != (3,) and version < HAS_DAGS_CLEAR:
        return Step(clear.job, None, f"Clear it in the run {run_id}, on Airflow's pages.")
    is_wider = clear.task and clear.others and not clear.only_failed
    note = "The run has no logical date, so this clears all of its tasks." if is_wider else None
    return Step(clear.job, _airflow("dags", "clear", clear.dag, "--run-id", run_id, *options, "--yes"), note)


def _airflow(*words: str) -> str:
    return shlex.join(["airflow", *words])


def what_to_clear(place: JobRun, dag: str, dag_run: Run | None) -> Clear:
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
    # A stop leaves the tasks downstream skipped, which a clear of failed ones would pass over.
    was_stopped = dag_run is not None and any(end.detail.was_stopped for end in dag_run.ends[-1:])
    return Clear(
        job=place.job,
        dag=dag,
        task=name.removeprefix(f"{dag}."),
        only_failed=has_failed and (is_mapped or not (needs_setup or was_stopped)),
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
    is_failed = last_failures(closing, place.child.name)
    return Outcome.FAILED if is_failed else closing.child_outcomes.get(place.child.name)


def _is_called_skipped(place: JobRun, dag_run: Run | None) -> bool:
    """Or still running. Either way, Airflow does not hold it to have failed."""
    is_lost = any(run.final_attempt.outcome is Outcome.LOST for run in _runs_at(place))
    if dag_run is None or not dag_run.ends:
        return is_lost
    end = dag_run.ends[-1]
    state = (end.detail.child_outcomes or {}).get(place.job.name)
    return state in (None, Outcome.BLOCKED) and end.detail.was_stopped


def partial_clear(place: JobRun, dag_run: Run, whole: SchedulerStep) -> SchedulerStep | None:
    """For a task that is to be rerun for a skip, though some of its map indexes may have loaded rows."""
    if _outcome_at(place) is not Outcome.SKIPPED:
        return None
    outcomes = {
        index: attempt.outcome
        for index, attempt in _last_by_index(dag_run, place.job.name).items()
        if index is not None
    }
    if Outcome.SUCCEEDED not in outcomes.values():
        return None
    skipped = [str(index) for index in sorted(outcomes) if outcomes[index] is Outcome.SKIPPED]
    known = f" (at least {listed(skipped, MOST_NAMED)})" if skipped else ""
    where = f" in the run {dag_run.period.label}" if dag_run.period and dag_run.period.label else ""
    note = (
        f"On Airflow's pages, clear only the map indexes that were skipped{where}{known}. "
        "A command would also repeat those that have loaded, which may add their rows twice."
    )
    # The API of Airflow 2 cannot clear one index.
    actions = whole.actions if version_of(place.run) >= (3,) else ()
    return SchedulerStep(
        whole.job, None, note, tuple(replace(action, only_skipped=True) for action in actions)
    )


def failed_triggered_run(place: JobRun) -> Run | None:
    started = (child for task in _runs_at(place) for child in task.children if child.kind is JobKind.DAG)
    is_failed = place.job.name != place.run.spec.handle.get("dag") and _outcome_at(place) is Outcome.FAILED
    return next((run for run in started if is_failed and run.has_failed_child), None)


def trigger_to_repeat(dag_run: Run) -> Run | None:
    """The task that started the DAG run and failed with it, where starting a new run repeats no work."""
    trigger, period = dag_run.parent, dag_run.period
    if trigger is None or trigger.kind is not JobKind.TASK or trigger.final_attempt.outcome not in FAILURES:
        return None
    # With an id or a logical date of its own, a second run would be refused.
    interval = period and period.interval
    is_generated = period is not None and (period.label or "").startswith("manual__") and not period.rerun
    is_dated = interval and not trigger.started_at <= interval.start <= dag_run.started_at
    has_done_work = any(
        task.final_attempt.outcome is Outcome.SUCCEEDED and not task.spec.is_control_flow
        for task in dag_run.children
    )
    return trigger if is_generated and not (is_dated or has_done_work) else None
