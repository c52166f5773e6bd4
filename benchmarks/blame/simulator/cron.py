"""Runs dbt from a crontab: no parent run, no retry, and a slot that passes is never made up."""

from benchmarks.blame.simulator.calendar import DAY
from benchmarks.blame.simulator.dbt import Invocation
from benchmarks.blame.simulator.deployment import Dag, Task
from benchmarks.blame.simulator.ledger import LATE_AFTER
from benchmarks.blame.simulator.stage import Process, Stage


class Cron:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    def schedule(self, dag: Dag) -> Process:
        stage, due_at = self.stage, dag.offset
        while True:
            yield stage.until(due_at + stage.chance.uniform(1, 5))
            if fault := stage.fault_on(dag):
                yield stage.until(due_at + LATE_AFTER)
                stage.ledger.pass_over(dag.tables, [stage.ledger.blame(fault, dag.name, due_at)])
            else:
                yield from self.trigger(dag)
            due_at += DAY

    def trigger(self, dag: Dag) -> Process:
        (task,) = dag.tasks
        yield from Invocation(self.stage, task, None).build(self.stage.fault_on(task))

    def clear(self, tasks: list[Task]) -> Process:
        yield from self.trigger(tasks[0].dag)
