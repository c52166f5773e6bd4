"""Schedules DAGs, and runs their tasks in order, with retries."""

from collections import defaultdict
from dataclasses import replace
from itertools import count

import simpy

from benchmarks.blame.simulator import airflow_events as events
from benchmarks.blame.simulator.airflow_events import DagRun, Try
from benchmarks.blame.simulator.calendar import DAY, MINUTE
from benchmarks.blame.simulator.dbt import Invocation
from benchmarks.blame.simulator.deployment import Dag, Lineage, Task
from benchmarks.blame.simulator.faults import BREAKS_A_RUN, Fault, Kind
from benchmarks.blame.simulator.ledger import LATE_AFTER, Blame, Contents
from benchmarks.blame.simulator.openlineage import Run
from benchmarks.blame.simulator.stage import Process, Stage

RETRY_DELAY = 3 * MINUTE
HEARTBEAT_TIMEOUT = 5 * MINUTE
POKE_EVERY, SENSOR_TIMEOUT = MINUTE, 30 * MINUTE
ROW_FACTORS = {Kind.EMPTY_LOAD: 0, Kind.DOUBLE_LOAD: 2}


class Airflow:
    def __init__(self, stage: Stage, dags: list[Dag]) -> None:
        self.stage, self.ledger, self.env = stage, stage.ledger, stage.env
        self._latest: dict[Dag, DagRun] = {}
        # The scheduled or backfilled run of each logical day.
        self._by_day: dict[tuple[Dag, int], DagRun] = {}
        self._consumers = {dag.triggered_by: dag for dag in dags if dag.triggered_by}
        self._one_at_a_time: dict[Dag, simpy.Resource] = defaultdict(lambda: simpy.Resource(self.env))

    def schedule(self, dag: Dag) -> Process:
        for due_at in () if dag.triggered_by else count(dag.offset, dag.period):
            yield self.stage.until(due_at + self.stage.chance.uniform(0.2, 3))
            self.env.process(self._when_free(DagRun(dag, "scheduled", due_at)))

    def trigger(self, dag: Dag) -> Process:
        if not self._hold_on(dag, pausable=True):
            yield from self._run(DagRun(dag, "manual", self.stage.now), dag.tasks)

    def backfill(self, dag: Dag, day: int) -> Process:
        """It leaves out a day that has a run."""
        dag_run = DagRun(dag, "backfill", day * DAY + dag.offset)
        if (dag, day) not in self._by_day and self._is_worth_running(dag_run):
            yield from self._run(dag_run, dag.tasks)

    def clear(self, tasks: list[Task], day: int | None = None) -> Process:
        """The latest run, or that of a logical day. A day that has none is backfilled."""
        dag = tasks[0].dag
        dag_run = self._latest[dag] if day is None else self._by_day.get((dag, day))
        if dag_run is None:
            yield from self.backfill(dag, day)
        elif self._is_worth_running(dag_run):
            yield from self._run(dag_run, tasks)

    def _is_worth_running(self, dag_run: DagRun) -> bool:
        """Nobody reruns a paused DAG, or a sensor that would only time out."""
        sensors = (task for task in dag_run.dag.tasks if task.awaits)
        is_paused = self.stage.fault_on(dag_run.dag)
        return not is_paused and all(self._poke(sensor, dag_run) for sensor in sensors)

    def _when_free(self, dag_run: DagRun) -> Process:
        """Without catch-up: of the slots that passed while it could not run, only the last is made up."""
        dag = dag_run.dag
        yield from self._held(dag_run, dag.tasks, pausable=True)
        if dag.catchup or dag.triggered_by or self.stage.now < dag_run.due_at + dag.period:
            yield from self._run(dag_run, dag.tasks)

    def _hold_on(self, dag: Dag, *, pausable: bool) -> Fault | None:
        return self.stage.fault_on(dag.scheduler) or (self.stage.fault_on(dag) if pausable else None)

    def _held(self, dag_run: DagRun, waiting: list[Task], *, pausable: bool) -> Process:
        """Only a run that has yet to start is `pausable`."""
        dag, since = dag_run.dag, self.stage.now
        while fault := self._hold_on(dag, pausable=pausable):
            if waiting and since + LATE_AFTER < fault.ends_at:
                yield self.stage.until(since + LATE_AFTER)
                blame = self.ledger.blame(
                    fault, dag.name, since, [fault.label], logical_date=dag_run.partition_date
                )
                tables = [table for task in waiting for table in task.tables]
                self.ledger.pass_over(tables, [blame], dag_run.partition)
            yield self.stage.until(fault.ends_at + self.stage.chance.uniform(1, 20))
            if not pausable:
                self.ledger.did_its_work(dag.name, dag_run.partition)

    def _run(self, dag_run: DagRun, tasks: list[Task]) -> Process:
        """A run that has run before is cleared."""
        dag, stage = dag_run.dag, self.stage
        with self._one_at_a_time[dag].request() as turn:
            yield turn
            yield from self._held(dag_run, [], pausable=False)
            dag_run.clears += bool(dag_run.states)
            dag_run.states = {task: state for task, state in dag_run.states.items() if task not in tasks}
            stage.new_id()  # Drawn so that each seed keeps its faults.
            self._latest[dag], run = dag_run, events.new_run(dag_run)
            if dag_run.run_type in ("scheduled", "backfill"):
                self._by_day[dag, dag_run.day] = dag_run
            stage.send(events.dag_started(run, dag_run, stage.now))
            self.ledger.did_its_work(dag.name, dag_run.partition)
            running: dict[Task, simpy.Process] = {}
            for task in tasks:
                awaited = [running[before] for before in task.after if before in running]
                running[task] = self.env.process(self._task(task, awaited, dag_run, run))
            yield self.env.all_of(running.values())
            yield from self._held(dag_run, [], pausable=False)
            yield self.env.timeout(stage.chance.uniform(0.2, 3))
            stage.send(events.dag_ended(run, dag_run, stage.now))

    def _task(self, task: Task, awaited: list[simpy.Process], dag_run: DagRun, parent: Run) -> Process:
        yield self.env.all_of(awaited)
        stopped = [before for before in task.after if dag_run.states[before] != "success"]
        if stopped:
            failed = [before for before in stopped if dag_run.states[before] != "skipped"]
            state = "upstream_failed" if failed else "skipped"
            blames = {blame for before in failed or stopped for blame in dag_run.blames[before]}
            dag_run.failed_indexes.pop(task, None)
        elif (skip := self.stage.fault_on(task, Kind.SKIP)) and any(before.is_gate for before in task.after):
            state, blames = "skipped", {self.ledger.blame(skip, task.job, self.stage.now)}
        elif task.regions:
            state, blames = yield from self._mapped(task, dag_run, parent)
        else:
            state, blames = yield from self._tries(task, None, dag_run, parent)
        dag_run.states[task], dag_run.blames[task] = state, blames
        if state == "success":
            self.ledger.did_its_work(task.job, dag_run.partition)
        # dbt keeps its own account of the models that it reached.
        elif stopped or not task.project:
            self.ledger.pass_over(task.tables, blames, dag_run.partition)

    def _mapped(self, task: Task, dag_run: DagRun, parent: Run) -> Process:
        """After a failure, only the indexes that failed are cleared."""
        indexes = dag_run.failed_indexes.get(task) or range(len(task.regions))
        running = {index: self.env.process(self._index(task, index, dag_run, parent)) for index in indexes}
        yield self.env.all_of(running.values())
        dag_run.failed_indexes[task] = [
            index for index, tries in running.items() if tries.value[0] == "failed"
        ]
        if blames := {blame for tries in running.values() for blame in tries.value[1]}:
            return "failed", blames
        contents = self.ledger.read(task.output.inputs, self.stage.now, dag_run.partition)
        self.ledger.write(task.output, contents, dag_run.partition)
        return "success", set()

    def _index(self, task: Task, index: int, dag_run: DagRun, parent: Run) -> Process:
        """Its failure counts at once, also for the tasks below, though other indexes are still running."""
        state, blames = yield from self._tries(task, index, dag_run, parent)
        for held_up in task.dag.below(task) if blames else ():
            self.ledger.pass_over(held_up.tables, blames, dag_run.partition)
        return state, blames

    def _tries(self, task: Task, index: int | None, dag_run: DagRun, parent: Run) -> Process:
        # A sensor that times out is not retried, whatever its `retries` say.
        for number in range(1 if task.awaits else task.retries + 1):
            yield self.env.timeout(RETRY_DELAY if number else self.stage.chance.uniform(0.3, 2))
            yield from self._held(dag_run, task.dag.below(task), pausable=False)
            dag_run.tries[task, index] += 1
            self.stage.new_id()
            attempt = Try(task, index, dag_run, events.new_try(task, index, dag_run, parent))
            self.stage.send(attempt.event("START", self.stage.now))
            state, blames = (
                yield from self._sense(attempt) if task.awaits else self._try(attempt, number == 0)
            )
            if state != "failed":
                break
        return state, blames

    def _try(self, attempt: Try, is_first: bool) -> Process:
        stage, task = self.stage, attempt.task
        fault = self._fault_of(attempt, is_first)
        if task.project:
            blames = yield from Invocation(stage, task, attempt.run, is_first).build(fault)
        else:
            blames = yield from self._work(attempt, fault)
        if fault and fault.kind is Kind.KILL:
            # A dead worker's task is failed by the scheduler. One that is killed by itself sends nothing.
            if stage.chance.random() < 0.5:
                yield self.env.timeout(HEARTBEAT_TIMEOUT / (1 + task.retries))
                stage.send(attempt.event("FAIL", stage.now, "The task instance has no heartbeat", bare=True))
            return "failed", blames
        if fault and fault.kind is Kind.SKIP:
            stage.send(attempt.event("COMPLETE", stage.now))
            return "skipped", blames
        stage.send(
            attempt.event("FAIL", stage.now, attempt.error)
            if blames
            else attempt.event("COMPLETE", stage.now)
        )
        if task.lineage is Lineage.HOOK:
            self.env.process(self._report_queries(attempt, has_failed=bool(blames)))
        if not blames and (consumer := self._consumers.get(task)):
            self.env.process(self._when_free(DagRun(consumer, "asset_triggered", stage.now, attempt)))
        return "failed" if blames else "success", blames

    def _fault_of(self, attempt: Try, is_first: bool) -> Fault | None:
        fault, dag_run = self.stage.fault_on(attempt.task), attempt.dag_run
        if fault is None or fault.map_index != attempt.index or fault.logical_day not in (None, dag_run.day):
            return None
        # It is the night's file that is empty or doubled, not that of an earlier day.
        is_earlier_day = dag_run.partition not in (None, self.stage.now // DAY)
        is_spared = (fault.kind is Kind.RETRY and not is_first) or (
            fault.kind in ROW_FACTORS and is_earlier_day
        )
        return None if is_spared else fault

    def _work(self, attempt: Try, fault: Fault | None) -> Process:
        task, dag_run, started_at = attempt.task, attempt.dag_run, self.stage.now
        table = None if task.regions else task.output
        contents = self.ledger.read(table.inputs, started_at, dag_run.partition) if table else None
        yield self.stage.work(task.seconds)
        yield from self.stage.slowness(task.output)
        if fault and fault.kind in (*BREAKS_A_RUN, Kind.KILL, Kind.SKIP):
            # The day that a backfill failed to load may have been there before.
            date, is_backfill = dag_run.partition_date, dag_run.run_type == "backfill"
            return {
                self.ledger.blame(
                    fault, task.job, self.stage.now, logical_date=date, is_uncertain=is_backfill
                )
            }
        if table and fault:
            blame = self.ledger.blame(fault, table.full_name, self.stage.now)
            contents = _misloaded(contents, int(started_at // DAY) - 1, blame)
        if table:
            self.ledger.write(table, contents, dag_run.partition)
        return set()

    def _report_queries(self, attempt: Try, *, has_failed: bool) -> Process:
        """They follow the task's end, and sometimes the DAG's. Each is instant, and ends as its task."""
        stage, statements = self.stage, attempt.statements()
        ran = statements[: stage.chance.randrange(len(statements))] if has_failed else statements
        for number, statement in enumerate(ran, 1):
            yield self.env.timeout(stage.chance.uniform(0.1, 1))
            pair = attempt.query_events(
                number, statement, stage.new_id(), "FAIL" if has_failed else "COMPLETE", stage.now
            )
            stage.send(*stage.chance.sample(pair, 2))

    def _sense(self, attempt: Try) -> Process:
        """It sends nothing between pokes. Its timeout is the fault of whatever holds up the other task."""
        stage, sensor, dag_run = self.stage, attempt.task, attempt.dag_run
        started_at = stage.now
        yield stage.work(3)
        while not self._poke(sensor, dag_run):
            if stage.now > started_at + SENSOR_TIMEOUT and (
                blames := self._why_not(sensor.awaits, dag_run.day)
            ):
                stage.send(attempt.event("FAIL", stage.now, attempt.error))
                return "failed", blames
            yield self.env.timeout(POKE_EVERY)
        stage.send(attempt.event("COMPLETE", stage.now))
        return "success", set()

    def _poke(self, sensor: Task, dag_run: DagRun) -> bool:
        other = self._by_day.get((sensor.awaits.dag, dag_run.day))
        return other is not None and other.states.get(sensor.awaits) == "success"

    def _why_not(self, task: Task, day: int) -> set[Blame]:
        dag_run = self._by_day.get((task.dag, day))
        if dag_run and task in dag_run.states:
            return dag_run.blames[task]
        # It has not had its turn, so its DAG is paused or its scheduler is down.
        overdue = self.ledger.overdue(task.output, day if task.dag.partitioned else None)
        return {blame for blame in overdue if blame.culprit == task.dag.name}


def _misloaded(contents: Contents, day: int, blame: Blame) -> Contents:
    rows = {day: contents.rows_by_day[day] * ROW_FACTORS[blame.fault.kind]}
    return replace(contents, blames=contents.blames | {blame}, rows_by_day=contents.rows_by_day | rows)
