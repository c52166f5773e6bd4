"""One deployment, living through its days."""

from dataclasses import dataclass
from random import Random

from benchmarks.blame.simulator.airflow import Airflow
from benchmarks.blame.simulator.deployment import Table
from benchmarks.blame.simulator.engineer import mend, rebuild
from benchmarks.blame.simulator.faults import plan
from benchmarks.blame.simulator.growing import grow
from benchmarks.blame.simulator.ledger import Ledger
from benchmarks.blame.simulator.stage import Stage
from benchmarks.blame.simulator.wire import Wire

# After the last fault, two nights put everything right.
DAYS_TO_RECOVER = 2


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
        airflow, start = Airflow(self._stage), self._stage.env.process
        for dag in self.deployment.dags:
            start(airflow.schedule(dag))
            start(rebuild(airflow, dag))
        for fault in self.faults:
            start(mend(airflow, fault))

    def run_until(self, time: float) -> None:
        self._stage.env.run(until=time)
