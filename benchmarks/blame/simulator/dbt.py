"""Runs `dbt build`: models on four threads, each followed by its tests, and none below a failure."""

import simpy

from benchmarks.blame.simulator.dbt_events import Reporter, Results
from benchmarks.blame.simulator.deployment import Model, Table, Task
from benchmarks.blame.simulator.faults import BREAKS_A_RUN, Fault, Kind
from benchmarks.blame.simulator.ledger import Blame, Contents
from benchmarks.blame.simulator.openlineage import Run
from benchmarks.blame.simulator.stage import Process, Stage
from benchmarks.blame.simulator.wire import Event

THREADS, PARSING_SECONDS = 4, 6
# How often a test of severity `warn` finds something, which is no fault.
WARNS = 0.2


class Invocation:
    def __init__(self, stage: Stage, task: Task, parent: Run | None, is_first_try: bool = False) -> None:
        """Without `parent`, cron or a person runs it."""
        self.stage, self.ledger, self.env, self.task = stage, stage.ledger, stage.env, task
        self.project, self.is_first_try = task.project, is_first_try
        self.reporter = Reporter(self.project, stage.new_id(), stage.new_id(), parent)
        self._threads = simpy.Resource(self.env, THREADS)
        # The default mode sends everything after dbt has exited.
        self._unsent: list[Event] = []
        self._tested: list[tuple[Model, Results]] = []
        self._open_jobs: set[str] = set()
        self._unsettled: set[Table] = set()
        self._is_dead = False

    def build(self, fault: Fault | None = None, selected: list[Model] | None = None) -> Process:
        """Returns what made it fail, if anything did."""
        models = selected or self.project.models
        self._unsettled = {model.table for model in models if model.table.kind != "ephemeral"}
        self._report(self.reporter.invocation("START", self.stage.now))
        yield self.stage.work(PARSING_SECONDS)
        # What the default mode built before a kill is never told, so nobody could be asked to know it.
        if fault and not self.project.structured:
            return self._die(fault)
        if fault and fault.kind is Kind.REFUSED_LOGIN:
            self._exit("FAIL")
            return self._die(fault)
        if not (fault or selected):
            self.ledger.did_its_work(self.task.job)
        nodes: dict[Table, simpy.Process] = {}
        for model in models:
            awaited = [nodes[source] for source in model.table.inputs if source in nodes]
            nodes[model.table] = self.env.process(self._node(model, awaited))
        if fault:
            seconds = sum(model.seconds for model in models) / THREADS
            yield self.env.timeout(self.stage.chance.uniform(0, 0.6 * seconds))
            return self._die(fault)
        yield self.env.all_of(nodes.values())
        yield self.env.timeout(1)
        blames = {blame for node in nodes.values() for blame in node.value}
        self._exit("FAIL" if blames else "COMPLETE")
        return blames

    def _die(self, fault: Fault) -> set[Blame]:
        self._is_dead = True
        died_with_it = [self.reporter.run.job, *self._open_jobs]
        # With no task around it, nothing says which models it was going to build.
        is_uncertain = fault.kind is Kind.REFUSED_LOGIN or self.reporter.run.parent is None
        blames = {
            self.ledger.blame(fault, self.task.job, self.stage.now, died_with_it, is_uncertain=is_uncertain)
        }
        self.ledger.pass_over(self._unsettled, blames)
        return blames

    def _node(self, model: Model, awaited: list[simpy.Process]) -> Process:
        """Returns what keeps the models below it from being built."""
        yield self.env.all_of(awaited)
        blames = {blame for node in awaited for blame in node.value}
        if self._is_dead:
            self.ledger.pass_over({model.table} & self._unsettled, blames)
        elif blames:
            self._skip(model, blames)
        elif model.table.kind != "ephemeral":
            with self._threads.request() as thread:
                yield thread
                blames = yield from self._materialize(model)
        elif self.project.structured:
            run_id = self.stage.new_id()
            for state in ("START", "COMPLETE"):
                self._report(self.reporter.model(model, run_id, state, self.stage.now))
        return blames

    def _materialize(self, model: Model) -> Process:
        stage, table, job = self.stage, model.table, self.project.job_of(model)
        run_id, started_at = stage.new_id(), stage.now
        contents = self.ledger.read(table.inputs, started_at)
        yield from self.stage.slowness(table)
        fault = stage.fault_on(model)
        fails = fault and fault.kind in BREAKS_A_RUN and (fault.kind is not Kind.RETRY or self.is_first_try)
        rows = None if fails else sum(contents.rows_by_day.values())
        self._report(self.reporter.model(model, run_id, "START", started_at, rows))
        if not (yield from self._survives(job, model.seconds)):
            return set()
        self._report(self.reporter.model(model, run_id, "FAIL" if fails else "COMPLETE", stage.now, rows))
        self._unsettled.discard(table)
        if fails:
            blames = {self.ledger.blame(fault, job, stage.now)}
            self.ledger.pass_over([table], blames)
            self._skip_tests(model)
            return blames
        blames = set()
        if fault and fault.kind is Kind.FAILED_TEST:
            blames = {self.ledger.blame(fault, self.project.test_job_of(model, 0), stage.now)}
        inherited = contents.blames if table.holds_rows else frozenset()
        self.ledger.write(table, Contents(inherited | blames, contents.rows_by_day, contents.read_at))
        self.ledger.did_its_work(job)
        yield from self._test(model, has_bad_rows=bool(blames))
        return blames

    def _test(self, model: Model, *, has_bad_rows: bool) -> Process:
        results: Results = {}
        for number, severity in enumerate(model.tests):
            warns = severity == "warn" and self.stage.chance.random() < WARNS
            results[number] = int(warns or (has_bad_rows and number == 0))
            job, run_id, result = (
                self.project.test_job_of(model, number),
                self.stage.new_id(),
                results[number],
            )
            if self.project.structured:
                self._report(self.reporter.tests(model, run_id, "START", self.stage.now, {number: result}))
            if not (yield from self._survives(job, 0.5)):
                return
            if self.project.structured:
                state = _ending(model, {number: result})
                self._report(self.reporter.tests(model, run_id, state, self.stage.now, {number: result}))
            if not has_bad_rows:
                self.ledger.did_its_work(job)
        self._tested += [(model, results)] if results else []

    def _survives(self, job: str, seconds: float) -> Process:
        self._open_jobs.add(job)
        yield self.stage.work(seconds)
        self._open_jobs.discard(job)
        return not self._is_dead

    def _skip(self, model: Model, blames: set[Blame]) -> None:
        table = model.table
        if table.kind != "ephemeral":
            self._unsettled.discard(table)
            self.ledger.pass_over([table], blames)
        if self.project.structured:
            is_near_ephemeral = any(nearby.kind == "ephemeral" for nearby in (table, *table.inputs))
            run_id, now = self.stage.new_id(), self.stage.now
            self._report(self.reporter.model(model, run_id, "START", now))
            self._report(self.reporter.model(model, run_id, "OTHER" if is_near_ephemeral else "ABORT", now))
        self._skip_tests(model)

    def _skip_tests(self, model: Model) -> None:
        results: Results = dict.fromkeys(range(len(model.tests)))
        self._tested += [(model, results)] if results else []
        for number in results if self.project.structured else ():
            run_id, now = self.stage.new_id(), self.stage.now
            for state in ("START", "ABORT"):
                self._report(self.reporter.tests(model, run_id, state, now, {number: None}))

    def _report(self, event: Event) -> None:
        if not self.project.structured:
            self._unsent.append(event)
        elif not self._is_dead:
            self.stage.send(event)

    def _exit(self, state: str) -> None:
        now = self.stage.now
        for model, results in [] if self.project.structured else self._tested:
            run_id = self.stage.new_id()
            for kind in ("START", _ending(model, results)):
                self._report(self.reporter.tests(model, run_id, kind, now, results))
        self.stage.send(
            *sorted(self._unsent, key=lambda e: ("START", "COMPLETE", "FAIL").index(e["eventType"]))
        )
        self.stage.send(self.reporter.invocation(state, now + 0.005))


def _ending(model: Model, results: Results) -> str:
    failed = any(bad_rows != 0 and model.tests[number] == "error" for number, bad_rows in results.items())
    return "FAIL" if failed else "COMPLETE"
