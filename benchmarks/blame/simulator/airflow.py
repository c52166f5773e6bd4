"""Schedules DAGs, and runs their tasks in order, with retries."""

from collections import defaultdict
from dataclasses import replace

import simpy

from benchmarks.blame.simulator import airflow_events as events
from benchmarks.blame.simulator.airflow_events import DagRun
from benchmarks.blame.simulator.calendar import DAY, MINUTE
from benchmarks.blame.simulator.dbt import Invocation
from benchmarks.blame.simulator.deployment import Dag, Task
from benchmarks.blame.simulator.faults import BREAKS_A_RUN, Fault, Kind
from benchmarks.blame.simulator.ledger import Blame, Contents
from benchmarks.blame.simulator.openlineage import Run
from benchmarks.blame.simulator.stage import Process, Stage

RETRY_DELAY = 3 * MINUTE
HEARTBEAT_TIMEOUT = 5 * MINUTE
# A table is late once its build has been kept waiting for this long.
LATE_AFTER = 15 * MINUTE
ROW_FACTORS = {Kind.EMPTY_LOAD: 0, Kind.DOUBLE_LOAD: 2}


class Airflow:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.ledger, self.env = stage, stage.ledger, stage.env
        self.latest: dict[Dag, DagRun] = {}
        self._one_at_a_time: dict[Dag, simpy.Resource] = defaultdict(lambda: simpy.Resource(self.env))

    def schedule(self, dag: Dag) -> Process:
        """Without catch-up: of the slots that passed while it could not run, only the last is made up."""
        due_at = dag.offset
        while True:
            yield self.stage.until(due_at + self.stage.chance.uniform(0.2, 3))
            yield from self._held(dag, dag.tasks, pausable=True)
            due_at += (self.stage.now - due_at) // dag.period * dag.period
            self.env.process(self._run(DagRun(dag, "scheduled", due_at), dag.tasks))
            due_at += dag.period

    def trigger(self, dag: Dag) -> Process:
        if not self._hold_on(dag, pausable=True):
            yield from self._run(DagRun(dag, "manual", self.stage.now), dag.tasks)

    def clear(self, tasks: list[Task]) -> Process:
        yield from self._run(None, tasks)

    def _hold_on(self, dag: Dag, *, pausable: bool) -> Fault | None:
        return self.stage.fault_on(dag.scheduler) or (self.stage.fault_on(dag) if pausable else None)

    def _held(self, dag: Dag, waiting: list[Task], *, pausable: bool) -> Process:
        late_at = self.stage.now + LATE_AFTER
        since = self.stage.now
        while fault := self._hold_on(dag, pausable=pausable):
            if waiting and late_at < fault.ends_at:
                yield self.stage.until(late_at)
                blame = self.ledger.blame(fault, dag.name, since, also=[fault.label])
                self.ledger.pass_over([table for task in waiting for table in task.tables], [blame])
            yield self.stage.until(fault.ends_at + self.stage.chance.uniform(1, 20))
            self.ledger.did_its_work(dag.name)

    def _run(self, dag_run: DagRun | None, tasks: list[Task]) -> Process:
        """Without `dag_run`, the latest one is cleared."""
        dag, stage = tasks[0].dag, self.stage
        with self._one_at_a_time[dag].request() as turn:
            yield turn
            yield from self._held(dag, [], pausable=False)
            if dag_run is None:
                dag_run = self.latest[dag]
                dag_run.clears += 1
            self.latest[dag], run = dag_run, events.new_run(dag, stage.new_id())
            stage.send(events.dag_started(run, dag_run, stage.now))
            self.ledger.did_its_work(dag.name)
            running: dict[Task, simpy.Process] = {}
            for task in tasks:
                awaited = [running[each] for each in task.after if each in running]
                running[task] = self.env.process(self._task(task, awaited, dag_run, run))
            yield self.env.all_of(running.values())
            yield from self._held(dag, [], pausable=False)
            yield self.env.timeout(1)
            stage.send(events.dag_ended(run, dag_run, stage.now))

    def _task(self, task: Task, awaited: list[simpy.Process], dag_run: DagRun, parent: Run) -> Process:
        yield self.env.all_of(awaited)
        states = {dag_run.states[each] for each in task.after} - {"success"}
        if states:
            stopped = [each for each in task.after if dag_run.states[each] != "success"]
            failed = [each for each in stopped if dag_run.states[each] != "skipped"]
            state = "upstream_failed" if failed else "skipped"
            blames = {blame for each in failed or stopped for blame in dag_run.blames[each]}
        elif (skip := self.stage.fault_on(task, Kind.SKIP)) and any(not each.tables for each in task.after):
            # Its gate found nothing to do.
            state, blames = "skipped", {self.ledger.blame(skip, task.job, self.stage.now)}
        else:
            state, blames = yield from self._tries(task, dag_run, parent)
        dag_run.states[task], dag_run.blames[task] = state, blames
        # dbt keeps its own account of the models that it reached.
        if state != "success" and (states or not task.project):
            self.ledger.pass_over(task.tables, blames)

    def _tries(self, task: Task, dag_run: DagRun, parent: Run) -> Process:
        for number in range(task.retries + 1):
            yield self.env.timeout(RETRY_DELAY if number else self.stage.chance.uniform(0.3, 2))
            yield from self._held(task.dag, task.dag.below(task), pausable=False)
            dag_run.tries[task] = dag_run.tries.get(task, 0) + 1
            run = events.new_try(task, self.stage.new_id(), parent)
            state, blames = yield from self._try(task, dag_run, run, is_first=number == 0)
            if state != "failed":
                break
        return state, blames

    def _try(self, task: Task, dag_run: DagRun, run: Run, *, is_first: bool) -> Process:
        stage = self.stage

        def report(state: str, message: str | None = None, *, bare: bool = False) -> None:
            stage.send(events.task_event(run, dag_run, task, state, stage.now, message, bare))

        report("START")
        fault = stage.fault_on(task)
        fault = None if fault and fault.kind is Kind.RETRY and not is_first else fault
        if task.project:
            blames = yield from Invocation(stage, task, run, is_first).build(fault)
        else:
            blames = yield from self._query(task, fault)
        if fault and fault.kind is Kind.KILL:
            # A dead worker's task is failed by the scheduler. One that is killed by itself sends nothing.
            if stage.chance.random() < 0.5:
                yield self.env.timeout(HEARTBEAT_TIMEOUT / (1 + task.retries))
                report("FAIL", "The task instance has no heartbeat", bare=True)
            return "failed", blames
        if blames and not (fault and fault.kind is Kind.SKIP):
            report("FAIL", "Bash command failed" if task.project else "could not serialize access")
            return "failed", blames
        report("COMPLETE")
        if not blames:
            self.ledger.did_its_work(task.job)
        return "skipped" if blames else "success", blames

    def _query(self, task: Task, fault: Fault | None) -> Process:
        table, started_at = task.output, self.stage.now
        contents = self.ledger.read(table.inputs, started_at) if table else None
        yield self.stage.work(task.seconds)
        if fault and fault.kind in (*BREAKS_A_RUN, Kind.KILL, Kind.SKIP):
            return {self.ledger.blame(fault, task.job, self.stage.now)}
        if table and fault:
            blame = self.ledger.blame(fault, table.full_name, self.stage.now)
            contents = _misloaded(contents, int(started_at // DAY) - 1, blame)
        if table:
            self.ledger.write(table, contents)
        return set()


def _misloaded(contents: Contents, day: int, blame: Blame) -> Contents:
    rows = {day: contents.rows_by_day[day] * ROW_FACTORS[blame.fault.kind]}
    return replace(contents, blames=contents.blames | {blame}, rows_by_day=contents.rows_by_day | rows)
