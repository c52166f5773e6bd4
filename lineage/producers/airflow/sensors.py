"""Finds the failures that an ExternalTaskSensor timed out on."""

from datetime import datetime, timedelta

import networkx as nx

from lineage.attempts import (
    FAILURES,
    Attempt,
    Run,
)
from lineage.facts import Dependency
from lineage.producers.airflow.dag_runs import (
    attempts_in_all_passes,
    task_order,
)

# A run can be started by hand ahead of its logical date.
EARLY_TRIGGER = timedelta(days=1)


def awaited_failures(sensor: Run) -> list[Attempt]:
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
                for attempt in attempts_in_all_passes(dag_run, task)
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
