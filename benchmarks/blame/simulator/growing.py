"""Grows a random deployment, one team at a time: loads at night, then a dbt project, then exports."""

from collections.abc import Iterator
from itertools import cycle
from random import Random
from typing import Any

from benchmarks.blame.simulator.calendar import DAY, HOUR, MINUTE
from benchmarks.blame.simulator.deployment import CRON, Dag, Deployment, Lineage, Model, Project, Table, Task

JOBS_PER_SCHEDULER = 400
# In jobs.
SMALLEST_TEAM, LARGEST_TEAM = 40, 160
# The hour at which each tier of DAGs runs, at 25 to 35 minutes past.
TIER_HOURS = {1: 3, 2: 4, 3: 5}
PYTHON_LOADS = (Lineage.NONE, Lineage.CONFIG, Lineage.ASSET, Lineage.HOOK)
REGIONS = ("apac", "eu", "us", "latam")


def grow(jobs: int, chance: Random) -> Deployment:
    deployment, landed, marts = Deployment(), [], []
    python_loads = cycle(chance.sample(PYTHON_LOADS, len(PYTHON_LOADS)))
    while (room := jobs - deployment.size) > SMALLEST_TEAM / 2:
        team = _Team(f"team{len(deployment.dags)}", f"airflow{deployment.size // JOBS_PER_SCHEDULER}", chance)
        share = min(room, chance.randint(SMALLEST_TEAM, LARGEST_TEAM))
        loads = [team.load_dag(number) for number in range(1 + share // 50)]
        loads += [team.partitioned_dag()] if chance.random() < 0.75 else []
        team.rewrite_in_python(loads, python_loads)
        own = [table for dag in loads for table in dag.tables]
        tier = 2 if marts and chance.random() < 0.35 else 1
        # Early tables are drawn on by more teams, and so become hubs.
        borrowed = chance.sample(landed, min(2, len(landed)))
        borrowed += chance.sample(marts, min(2, len(marts))) if tier == 2 else []
        build, published = team.dbt_dag(own + borrowed, max(3, int(share * 0.36)), tier, loads)
        readers = [*team.rollup_dags(loads), *team.asset_dags(loads)]
        deployment.dags += [*loads, *readers, build, team.export_dag(published)]
        landed += own
        marts += published if tier == 1 else []
    return deployment


class _Team:
    def __init__(self, name: str, scheduler: str, chance: Random) -> None:
        self.name, self.scheduler, self.chance = name, scheduler, chance

    def load_dag(self, number: int) -> Dag:
        chance = self.chance
        period = DAY if number == 0 else chance.choices([DAY, 6 * HOUR, HOUR], [12, 6, 2])[0]
        offset = self._at_night() if period == DAY else chance.choice([0, 5]) * MINUTE
        dag = Dag(f"{self.name}_load{number}", self.scheduler, period, offset, 0)
        has_gate = period == DAY and chance.random() < 0.4
        gate = self._task(dag, "has_new_files", [], is_gate=True) if has_gate else None
        self._add_loads(dag, chance.randint(1, 2) if period == HOUR else chance.randint(3, 7), gate)
        return dag

    def partitioned_dag(self) -> Dag:
        dag = Dag(f"{self.name}_daily", self.scheduler, DAY, self._at_night(), 0, partitioned=True)
        dag.catchup = self.chance.random() < 0.5
        self._add_loads(dag, self.chance.randint(2, 3), None)
        return dag

    def rewrite_in_python(self, dags: list[Dag], kinds: Iterator[Lineage]) -> None:
        """Half of the loads. Some of them get their rows from a task before."""
        loads = [task for dag in dags for task in dag.tasks if task.output]
        for task in self.chance.sample(loads, (len(loads) + 1) // 2):
            table, dag = task.output, task.dag
            table.lineage = next(kinds)
            if table.lineage is not Lineage.CONFIG:
                del table.inputs[1:]
            if table.lineage is Lineage.NONE:
                # No event would say when it has been repaired, so a daily check would go on failing.
                table.checks = ()
            if self.chance.random() < 0.3:
                task.after = [self._task(dag, task.name.replace("load", "extract"), task.after)]
                dag.tasks.insert(dag.tasks.index(task), dag.tasks.pop())

    def rollup_dags(self, loads: list[Dag]) -> Iterator[Dag]:
        """Each sums up the day that a partitioned DAG has loaded. Some wait for it, and some just hope."""
        for source in (dag for dag in loads if dag.partitioned and self.chance.random() < 0.8):
            dag, load = self._daily(f"{source.name}_rollup", 1), self._a_load_of([source])
            dag.partitioned, dag.catchup = True, source.catchup
            sensors = [self._sensor(dag, load)] if self.chance.random() < 0.6 else []
            if sensors and self.chance.random() < 0.6:
                dag.offset = source.offset
            self._task(dag, "aggregate", sensors, output=Table("reports", dag.name, [load.output]))
            yield dag

    def asset_dags(self, loads: list[Dag]) -> Iterator[Dag]:
        for task in (
            task for dag in loads if dag.period == DAY and not dag.partitioned for task in dag.tasks
        ):
            can_trigger = task.lineage in (Lineage.ASSET, Lineage.NONE) and not task.regions
            if can_trigger and self.chance.random() < 0.4:
                dag = Dag(f"{task.output.name}_report", self.scheduler, DAY, 0, 1, triggered_by=task)
                self._task(dag, "build", [], output=Table("reports", dag.name, [task.output]))
                task.output.triggers += dag.tables
                yield dag

    def dbt_dag(
        self, sources: list[Table], count: int, tier: int, loads: list[Dag]
    ) -> tuple[Dag, list[Table]]:
        chance, tables = self.chance, []

        def layer(schema: str, size: int, kinds: dict[str, int], inputs: list[list[Table]]) -> list[Table]:
            picked = chance.choices(list(kinds), list(kinds.values()), k=size)
            new = [
                Table(schema, f"{self.name}_{schema[:3]}_{len(tables) + number}", inputs[number], kind)
                for number, kind in enumerate(picked)
            ]
            tables.extend(new)
            return new

        def draws(size: int, pool: list[Table]) -> list[list[Table]]:
            return [chance.sample(pool, min(len(pool), chance.randint(1, 3))) for _ in range(size)]

        pool = layer("staging", len(sources), {"view": 5, "table": 4, "snapshot": 1}, [[s] for s in sources])
        size = max(1, (count - len(sources)) // 3)
        for _ in range(2):
            kinds = {"table": 5, "view": 1, "incremental": 2, "ephemeral": 1}
            pool = pool + layer("intermediate", size, kinds, draws(size, pool))
        published = layer("marts", size, {"table": 2, "incremental": 1}, draws(size, pool[-2 * size :]))
        published[0].checks = ("volume", "freshness")
        published[0].has_slos = chance.random() < 0.5
        models = [Model(table, chance.uniform(2, 12), self._tests(table)) for table in tables]
        dag = self._daily(f"{self.name}_dbt", tier)
        project = Project(self.name, chance.random() < 0.4, models)
        if chance.random() < 0.35:
            dag.name, dag.scheduler, dag.is_declared = project.invocation_job, CRON, chance.random() < 0.7
            self._task(dag, "dbt_build", [], project=project).retries = 0
            return dag, published
        sensors = [self._sensor(dag, self._a_load_of(loads))] if chance.random() < 0.7 else []
        build = self._task(dag, "dbt_build", sensors, project=project)
        if chance.random() < 0.5:
            self._task(dag, "publish", [build], output=Table("exports", f"{dag.name}_feed", published[-1:]))
        return dag, published

    def export_dag(self, marts: list[Table]) -> Dag:
        dag = self._daily(f"{self.name}_export", 3)
        for index in range(self.chance.randint(1, 3)):
            inputs = self.chance.sample(marts, min(len(marts), self.chance.randint(1, 2)))
            self._task(dag, f"export_{index}", [], output=Table("exports", f"{dag.name}_{index}", inputs))
        return dag

    def _add_loads(self, dag: Dag, count: int, gate: Task | None) -> None:
        chance = self.chance
        for index in range(count):
            name = f"{dag.name}_{index}"
            table = Table("raw", name, [Table("app", name, kind="source")])
            table.checks = ("volume",) if dag.period == DAY and chance.random() < 0.4 else ()
            loaded = [other for other in dag.tasks if other.output]
            after = chance.sample(loaded, min(len(loaded), chance.choice([0, 0, 1, 1, 2])))
            # Some tasks read what they wait for, and some merely wait.
            table.inputs += [before.output for before in after if chance.random() < 0.5]
            task = self._task(dag, f"load_{index}", [gate] if gate and index == 0 else after, output=table)
            if len(table.inputs) == 1 and not table.checks and chance.random() < 0.35:
                task.regions = REGIONS[: chance.randint(2, len(REGIONS))]

    def _tests(self, table: Table) -> list[str]:
        if table.kind in ("ephemeral", "snapshot") or self.chance.random() < 0.55:
            return []
        return ["error", *self.chance.choice([[], [], ["error"], ["warn"]])]

    def _a_load_of(self, dags: list[Dag]) -> Task:
        return self.chance.choice(
            [task for dag in dags if dag.period == DAY for task in dag.tasks if task.output]
        )

    def _sensor(self, dag: Dag, load: Task) -> Task:
        load.is_awaited = True
        return self._task(dag, f"wait_for_{load.name}", [], awaits=load)

    def _at_night(self) -> int:
        return self.chance.randrange(0, 30, 5) * MINUTE + self.chance.randint(0, 2) * HOUR

    def _daily(self, name: str, tier: int) -> Dag:
        offset = TIER_HOURS[tier] * HOUR + self.chance.choice([25, 30, 35]) * MINUTE
        return Dag(name, self.scheduler, DAY, offset, tier)

    def _task(self, dag: Dag, name: str, after: list[Task], **work: Any) -> Task:
        task = Task(dag, name, self.chance.uniform(10, 80), self.chance.choice([0, 0, 1, 2]), after, **work)
        dag.tasks.append(task)
        return task
