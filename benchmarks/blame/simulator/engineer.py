"""The people: they mend faults in the morning, rebuild in the afternoon, and rerun sound DAGs on a whim."""

from benchmarks.blame.simulator.airflow import Airflow
from benchmarks.blame.simulator.calendar import DAY, HOUR, MINUTE
from benchmarks.blame.simulator.dbt import Invocation
from benchmarks.blame.simulator.deployment import Dag, Model
from benchmarks.blame.simulator.faults import Fault, Repair
from benchmarks.blame.simulator.stage import Process

REBUILDS_START = 13 * HOUR + 25 * MINUTE
WHIM = 0.03


def mend(airflow: Airflow, fault: Fault) -> Process:
    stage, task = airflow.stage, fault.task
    yield stage.until(fault.ends_at + stage.chance.uniform(1, 5) * MINUTE)
    if task is None or fault.repair is Repair.NEXT_SCHEDULED_RUN or task.dag.period == HOUR:
        return
    if not any(each.fault is fault for table in task.dag.tables for each in stage.ledger.blames(table)):
        return
    if fault.repair is Repair.REBUILD:
        by_trigger = stage.chance.random() < 0.3
        yield from airflow.trigger(task.dag) if by_trigger else airflow.clear(task.dag.below(task))
    elif isinstance(fault.target, Model):
        yield from Invocation(stage, task, None).build(selected=[fault.target])
    else:
        yield from airflow.clear([task])


def rebuild(airflow: Airflow, dag: Dag) -> Process:
    """An hour apart by tier, so that each DAG reads what the ones above it have just written."""
    stage = airflow.stage
    due_at = REBUILDS_START + dag.tier * HOUR
    while True:
        yield stage.until(due_at + stage.chance.uniform(0, 5) * MINUTE)
        faults = {each.fault for table in dag.tables for each in stage.ledger.blames(table)}
        is_owed = any(each.repair is Repair.REBUILD and each.ends_at < stage.now for each in faults)
        if stage.chance.random() < WHIM or is_owed:
            yield from airflow.trigger(dag)
        due_at += DAY
