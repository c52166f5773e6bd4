"""The people: they mend faults in the morning, rebuild in the afternoon, and rerun sound DAGs on a whim."""

from benchmarks.blame.simulator.airflow import Airflow
from benchmarks.blame.simulator.calendar import DAY, HOUR, MINUTE
from benchmarks.blame.simulator.cron import Cron
from benchmarks.blame.simulator.dbt import Invocation
from benchmarks.blame.simulator.deployment import Dag, Lineage, Model
from benchmarks.blame.simulator.faults import BACKFILLED_DAYS, Fault, Repair
from benchmarks.blame.simulator.stage import Process

REBUILDS_START = 13 * HOUR + 25 * MINUTE
WHIM = 0.03


def mend(scheduler: Airflow | Cron, fault: Fault) -> Process:
    stage, task, dag = scheduler.stage, fault.task, fault.task.dag
    yield stage.until(fault.ends_at + stage.chance.uniform(1, 5) * MINUTE)
    if fault.repair is Repair.NEXT_SCHEDULED_RUN or dag.period == HOUR:
        return
    if not any(blame.fault is fault for table in dag.tables for blame in stage.ledger.blames(table)):
        return
    tasks = dag.below(task) if fault.repair is Repair.REBUILD else [task]
    by_trigger = fault.repair is Repair.REBUILD and _can_be_triggered(dag) and stage.chance.random() < 0.3
    if dag.partitioned:
        for day in (day for day, faults in stage.ledger.bad_days(dag.tables).items() if fault in faults):
            is_today = day == stage.now // DAY
            yield from scheduler.trigger(dag) if by_trigger and is_today else scheduler.clear(tasks, day)
    elif fault.repair is Repair.CULPRIT_ONLY and isinstance(fault.target, Model):
        yield from Invocation(stage, task, None).build(selected=[fault.target])
    else:
        yield from scheduler.trigger(dag) if by_trigger else scheduler.clear(tasks)


def rebuild(scheduler: Airflow | Cron, dag: Dag) -> Process:
    """An hour apart by tier, so that each DAG reads what the ones above it have just written."""
    stage = scheduler.stage
    due_at = REBUILDS_START + dag.tier * HOUR
    while True:
        yield stage.until(due_at + stage.chance.uniform(0, 5) * MINUTE)
        yield from _rebuild_days(scheduler, dag) if dag.partitioned else _rebuild_whole(scheduler, dag)
        due_at += DAY


def backfill_and_fail(airflow: Airflow, fault: Fault) -> Process:
    yield airflow.stage.until(fault.starts_at)
    yield from _backfill_around(airflow, fault.task.dag, fault.logical_day)


def _rebuild_whole(scheduler: Airflow | Cron, dag: Dag) -> Process:
    stage = scheduler.stage
    faults = {blame.fault for table in dag.tables for blame in stage.ledger.blames(table)}
    is_owed = any(fault.repair is Repair.REBUILD and fault.ends_at < stage.now for fault in faults)
    if stage.chance.random() < WHIM or is_owed:
        yield from scheduler.trigger(dag) if _can_be_triggered(dag) else scheduler.clear(dag.tasks)


def _rebuild_days(airflow: Airflow, dag: Dag) -> Process:
    stage = airflow.stage
    for day, faults in stage.ledger.bad_days(dag.tables).items():
        if all(fault.ends_at + DAY * (fault.repair is not Repair.REBUILD) < stage.now for fault in faults):
            yield from airflow.clear(dag.tasks, day)
    if dag.tier == 0 and stage.chance.random() < WHIM:
        yield from _backfill_around(airflow, dag, stage.chance.choice(BACKFILLED_DAYS))


def _backfill_around(airflow: Airflow, dag: Dag, day: int) -> Process:
    for nearby in (day - 1, day, day + 1):
        yield from airflow.backfill(dag, nearby)


def _can_be_triggered(dag: Dag) -> bool:
    """A sensor looks for the scheduled run. And only SQL shows that a manual run wrote the same partition."""
    if any(task.awaits or task.is_awaited for task in dag.tasks):
        return False
    return not dag.partitioned or all(table.lineage in (Lineage.SQL, Lineage.HOOK) for table in dag.tables)
