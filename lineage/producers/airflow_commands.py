"""The commands that make Airflow run a task again, without repeating work that was done right."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass

from lineage.attempts import Run, Step
from lineage.facts import DataInterval, ScheduledRun, Trigger
from lineage.names import Name

HAS_DAGS_CLEAR, HAS_REGEX_AGAIN = (3, 3), (3, 4)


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


def clear_step(clear: Clear, period: ScheduledRun | None, version: tuple[int, ...]) -> Step:
    only_failed = ["--only-failed"] if clear.only_failed else []
    if period is None or period.logical_date is None:
        return _clear_by_id(clear, period.label if period else None, only_failed, version)
    dates = ["--start-date", period.logical_date, "--end-date", period.logical_date, "--yes"]
    tasks, note = [], None
    if task := clear.task:
        is_substring = (3,) <= version < HAS_REGEX_AGAIN
        tasks = ["-t", task if is_substring else f"^{re.escape(task)}$", *["--downstream"] * clear.downstream]
        if is_substring and (also := sorted(other for other in clear.others if task in other)):
            which = ", if they failed" if clear.only_failed else ""
            note = f"Airflow matches -t as a substring, so this also clears {', '.join(also)}{which}."
    return Step(clear.job, _airflow("tasks", "clear", clear.dag, *tasks, *only_failed, *dates), note)


def start_step(job: Name, dag: str, period: ScheduledRun | None) -> Step:
    unpause, trigger = _airflow("dags", "unpause", dag), _airflow("dags", "trigger", dag)
    if period and period.trigger is Trigger.ASSET:
        note = "A paused DAG misses its assets' updates, so unpausing alone starts nothing."
        return Step(job, f"{unpause} && {trigger}", note)
    note = (
        "Unpausing starts the missed run, or with catchup every missed run. "
        f"If it is not paused, check the scheduler, then: {trigger}"
    )
    return Step(job, unpause, note)


def backfill_step(job: Name, dates: DataInterval, version: tuple[int, ...]) -> Step:
    dag, first, last = job.name, dates.start.isoformat(), dates.end.isoformat()
    if version < (3,):
        return Step(job, _airflow("dags", "backfill", dag, "--start-date", first, "--end-date", last))
    return Step(job, _airflow("backfill", "create", "--dag-id", dag, "--from-date", first, "--to-date", last))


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
