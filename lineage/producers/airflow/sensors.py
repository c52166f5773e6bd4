"""Finds the failures that an ExternalTaskSensor timed out on."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from lineage.attempts import FAILURES, Attempt, Run
from lineage.facts import Dependency, Outcome, State
from lineage.names import Name
from lineage.producers.airflow.dag_runs import attempts_in_all_passes, task_order
from lineage.snapshot import cached
from lineage.traversal import reachable

# A run can be started by hand ahead of its logical date.
EARLY_TRIGGER = timedelta(days=1)


def awaited_failures(sensor: Run) -> list[Attempt]:
    """What kept the tasks that it waited for from succeeding in time."""
    return [
        failure
        for awaited in awaited_by(sensor)
        for dag_run in _awaited_runs(sensor, awaited)
        for failure in _failures_in(dag_run, _tasks_needed(dag_run, awaited), sensor.final_attempt.ended_at)
    ]


def _failures_in(dag_run: Run, tasks: set[str], until: datetime) -> list[Attempt]:
    attempts = [
        attempt
        for task in sorted(tasks)
        for attempt in attempts_in_all_passes(dag_run, task)
        if attempt.ended_at <= until
    ]
    last = {(attempt.run.job, attempt.run.map_index): attempt for attempt in attempts}
    if standing := [attempt for attempt in last.values() if attempt.outcome in FAILURES]:
        return standing
    # Whoever repairs a task may leave those blocked that it had blocked.
    closing = dag_run.final_attempt
    if closing.ended_at > until or Outcome.BLOCKED not in map(closing.child_outcomes.get, tasks):
        return []
    return list({attempt.run.job: attempt for attempt in attempts if attempt.outcome in FAILURES}.values())


@cached
def awaited_by(sensor: Run) -> list[Dependency]:
    """With logical dates. A deferred sensor that times out reports none, so they lag as they did before."""
    awaited = sensor.latest(lambda event: event.detail.depends_on) or []
    own = sensor.period and sensor.period.interval
    if not own or all(dependency.logical_dates or dependency.scheduled_job is None for dependency in awaited):
        return awaited
    earlier = sensor.history.events(sensor.job_id, sensor.started_at)
    passed = next((event.detail for event, _ in earlier if event.state is State.COMPLETE), None)
    dates: dict[Name, list[datetime]] = {}
    if passed and (then := passed.period and passed.period.interval):
        shift = own.start - then.start
        dates = {
            dependency.job: [date + shift for date in dependency.logical_dates]
            for dependency in passed.depends_on
        }
    return [
        replace(
            dependency, logical_dates=dependency.logical_dates or dates.get(dependency.job) or [own.start]
        )
        for dependency in awaited
    ]


def _awaited_runs(sensor: Run, awaited: Dependency) -> list[Run]:
    """The latest pass of each."""
    dates = set(awaited.logical_dates)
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


def _tasks_needed(dag_run: Run, awaited: Dependency) -> set[str]:
    order, tasks = task_order(dag_run), {awaited.job.name}
    if awaited.job == awaited.scheduled_job:
        every = {*order, *dag_run.children_by_name}
        # A task group may leave its name out of its tasks'.
        tasks = {task for task in every if task.startswith(awaited.prefix)} or every
    return tasks.union(reachable(tasks & set(order), order.predecessors))
