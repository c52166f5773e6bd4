"""What a deployment is made of: tables, dbt projects, and the Airflow DAGs that run everything."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks.blame.simulator.calendar import DAY, HOUR, MINUTE

DATABASE, WAREHOUSE = "analytics", "postgres://warehouse:5432"


@dataclass(eq=False)
class Table:
    schema: str
    name: str
    inputs: list["Table"] = field(default_factory=list, repr=False)
    # `source` is the application's own table. The others are dbt's materializations.
    kind: str = "table"
    checks: tuple[str, ...] = ()
    has_slos: bool = False

    @property
    def full_name(self) -> str:
        return f"{DATABASE}.{self.schema}.{self.name}"

    @property
    def holds_rows(self) -> bool:
        return self.kind not in ("view", "ephemeral")


@dataclass(eq=False)
class Model:
    table: Table
    seconds: float
    # The severity of each test.
    tests: list[str]


@dataclass(eq=False)
class Project:
    name: str
    # Whether dbt-ol runs with --consume-structured-logs.
    structured: bool
    models: list[Model] = field(repr=False)

    def job_of(self, model: Model) -> str:
        table, is_snapshot = model.table, model.table.kind == "snapshot"
        if self.structured:
            return self.node_of(model)
        return (
            f"{DATABASE}.{table.schema}.{self.name}.{table.name}.build.{'snapshot' if is_snapshot else 'run'}"
        )

    def node_of(self, model: Model) -> str:
        return f"{'snapshot' if model.table.kind == 'snapshot' else 'model'}.{self.name}.{model.table.name}"

    def test_job_of(self, model: Model, number: int) -> str:
        if self.structured:
            return f"test.{self.name}.{test_name(model, number)}.0a1b2c3d4e"
        return f"{DATABASE}.{model.table.schema}.{self.name}.{model.table.name}.build.test"

    def jobs(self) -> set[str]:
        built = [each for each in self.models if each.table.kind != "ephemeral"]
        tests = (self.test_job_of(each, number) for each in built for number in range(len(each.tests)))
        return {f"dbt-run-{self.name}", *map(self.job_of, built), *tests}


def test_name(model: Model, number: int) -> str:
    return f"not_null_{model.table.name}_c{number}"


@dataclass(eq=False)
class Task:
    """It writes `output` with SQL, or builds `project`, or does neither and is a gate."""

    dag: "Dag" = field(repr=False)
    name: str
    seconds: float
    retries: int
    after: list["Task"] = field(default_factory=list, repr=False)
    output: Table | None = None
    project: Project | None = None

    @property
    def job(self) -> str:
        return f"{self.dag.name}.{self.name}"

    @property
    def tables(self) -> list[Table]:
        if self.project:
            return [each.table for each in self.project.models if each.table.kind != "ephemeral"]
        return [self.output] if self.output else []


@dataclass(eq=False)
class Dag:
    name: str
    # The Airflow installation, which is also the namespace of its jobs.
    scheduler: str
    # It is due `offset` seconds into each `period`.
    period: int
    offset: int
    # How many DAGs lie above it, at most.
    tier: int
    # Each comes after those that it waits for.
    tasks: list[Task] = field(default_factory=list, repr=False)

    @property
    def cron(self) -> str:
        hour, minute = self.offset // HOUR, self.offset % HOUR // MINUTE
        hours = hour if self.period == DAY else "*" if self.period == HOUR else f"*/{self.period // HOUR}"
        return f"{minute} {hours} * * *"

    @property
    def tables(self) -> list[Table]:
        return [table for task in self.tasks for table in task.tables]

    def below(self, task: Task) -> list[Task]:
        found = [task]
        found.extend(each for each in self.tasks if any(parent in found for parent in each.after))
        return found


@dataclass
class Deployment:
    dags: list[Dag] = field(default_factory=list)

    @property
    def tasks(self) -> list[Task]:
        return [task for dag in self.dags for task in dag.tasks]

    @property
    def tables(self) -> list[Table]:
        return [table for dag in self.dags for table in dag.tables]

    def models(self) -> Iterator[tuple[Task, Project, Model]]:
        for task in self.tasks:
            if project := task.project:
                yield from (
                    (task, project, each) for each in project.models if each.table.kind != "ephemeral"
                )

    @property
    def size(self) -> int:
        """In jobs, as OpenLineage counts them."""
        return len(self.dags) + sum(1 + (len(t.project.jobs()) if t.project else 0) for t in self.tasks)
