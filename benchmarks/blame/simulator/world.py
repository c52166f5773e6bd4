"""One deployment, living through its days."""

from dataclasses import dataclass
from random import Random

from benchmarks.blame.simulator.airflow import Airflow
from benchmarks.blame.simulator.cron import Cron
from benchmarks.blame.simulator.deployment import CRON, Table
from benchmarks.blame.simulator.engineer import backfill_and_fail, mend, rebuild
from benchmarks.blame.simulator.faults import Fault, Kind, plan
from benchmarks.blame.simulator.growing import grow
from benchmarks.blame.simulator.ledger import Ledger
from benchmarks.blame.simulator.stage import Stage
from benchmarks.blame.simulator.wire import Wire

# After the last fault, three nights put everything right.
DAYS_TO_RECOVER = 3


@dataclass(frozen=True)
class Scenario:
    """Days of history come first, then calm ones, then those with faults."""

    seed: int
    jobs: int
    history_days: int
    calm_days: int
    fault_days: int
    faults_per_day: int
    dropped: float = 0
    # Hopwatch polls Airflow, and drains a folder with the events that dbt could not deliver.
    has_api: bool = False
    has_spool: bool = False

    @property
    def first_fault_day(self) -> int:
        return self.history_days + self.calm_days

    @property
    def days(self) -> int:
        return self.first_fault_day + self.fault_days + DAYS_TO_RECOVER * bool(self.fault_days)


class World:
    def __init__(self, scenario: Scenario) -> None:
        def chance(purpose: str) -> Random:
            return Random(f"{scenario.seed} {scenario.jobs} {purpose}")

        self.deployment = grow(scenario.jobs, chance("estate"))  # Another label would change every seed.
        days = range(scenario.first_fault_day, scenario.first_fault_day + scenario.fault_days)
        self.faults = plan(self.deployment, days, scenario.faults_per_day, chance("faults"))
        # The rows by day that each table was last given, since the warehouse was last brought up to date.
        self.writes: dict[Table, dict[int, int]] = {}
        self.ledger = Ledger(
            scenario.seed, lambda table, rows: self.writes.setdefault(table, {}).update(rows)
        )
        self.wire = Wire(chance("wire"), scenario.dropped)
        self._stage = Stage(self.ledger, self.wire, self.faults, chance("runs"))
        airflow, cron = Airflow(self._stage, self.deployment.dags), Cron(self._stage)
        schedulers = {dag: cron if dag.scheduler == CRON else airflow for dag in self.deployment.dags}
        start = self._stage.env.process
        for dag, scheduler in schedulers.items():
            start(scheduler.schedule(dag))
            start(rebuild(scheduler, dag))
        for fault in self.faults:
            if fault.task:
                start(mend(schedulers[fault.task.dag], fault))
            if fault.kind is Kind.FAILED_BACKFILL:
                start(backfill_and_fail(airflow, fault))

    def hold_on(self, target: object) -> Fault | None:
        """The pause of a DAG, or the outage of a scheduler."""
        return self._stage.fault_on(target)

    def slow_down(self, table: Table, day: int, seconds: float) -> None:
        self._stage.delays[table, day] = seconds

    @property
    def slow_since(self) -> dict[tuple[object, int], float]:
        return self._stage.slow_since

    def run_until(self, time: float) -> None:
        self._stage.env.run(until=time)
