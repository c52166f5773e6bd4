"""What a deployment is made of: tables, dbt projects, and the DAGs and crontab lines that run them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from benchmarks.blame.simulator.calendar import DAY, HOUR, MINUTE

DATABASE, WAREHOUSE = "analytics", "postgres://warehouse:5432"
# In place of an Airflow installation.
CRON = "cron"


class Lineage(Enum):
    """How anyone could learn which table a task writes. All but the first are Python tasks."""

    SQL = auto()
    CONFIG = auto()
    ASSET = auto()
    HOOK = auto()
    NONE = auto()


@dataclass(eq=False)
class Table:
    schema: str
    name: str
    inputs: list["Table"] = field(default_factory=list, repr=False)
    # `source` is the application's own table. The others are dbt's materializations.
    kind: str = "table"
    checks: tuple[str, ...] = ()
    has_slos: bool = False
    lineage: Lineage = Lineage.SQL
    # Those of the DAGs that an update of its asset starts.
    triggers: list["Table"] = field(default_factory=list, repr=False)

    @property
    def short_name(self) -> str:
        return f"{self.schema}.{self.name}"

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

    @property
    def invocation_job(self) -> str:
        return f"dbt-run-{self.name}"

    def jobs(self) -> set[str]:
        built = [model for model in self.models if model.table.kind != "ephemeral"]
        tests = (self.test_job_of(model, number) for model in built for number in range(len(model.tests)))
        return {self.invocation_job, *map(self.job_of, built), *tests}


def test_name(model: Model, number: int) -> str:
    return f"not_null_{model.table.name}_c{number}"


@dataclass(eq=False)
class Task:
    """It writes `output`, builds `project`, senses `awaits`, or only has to succeed before others start."""

    dag: "Dag" = field(repr=False)
    name: str
    seconds: float
    retries: int
    after: list["Task"] = field(default_factory=list, repr=False)
    output: Table | None = None
    project: Project | None = None
    # The task of another DAG that this ExternalTaskSensor waits for.
    awaits: "Task | None" = field(default=None, repr=False)
    is_awaited: bool = False
    # Whether it can skip the tasks after it.
    is_gate: bool = False
    # If it is mapped, the slice of the table that each index writes.
    regions: tuple[str, ...] = ()

    @property
    def job(self) -> str:
        return self.dag.name if self.dag.scheduler == CRON else f"{self.dag.name}.{self.name}"

    @property
    def lineage(self) -> Lineage | None:
        return self.output.lineage if self.output else None

    @property
    def outlet(self) -> str | None:
        """The name of its asset, which need not be that of its table."""
        if self.lineage is Lineage.ASSET:
            return self.output.short_name
        return f"{self.output.name}_landed" if self.output and self.output.triggers else None

    @property
    def jobs(self) -> set[str]:
        queries = [f"{self.job}.query.{number}" for number in (1, 2)] if self.lineage is Lineage.HOOK else []
        return {self.job, *queries, *(self.project.jobs() if self.project else ())}

    @property
    def tables(self) -> list[Table]:
        if self.project:
            return [model.table for model in self.project.models if model.table.kind != "ephemeral"]
        return [self.output] if self.output else []


@dataclass(eq=False)
class Dag:
    name: str
    # The Airflow installation, which is also the namespace of its jobs, or CRON.
    scheduler: str
    # It is due `offset` seconds into each `period`.
    period: int
    offset: int
    # How many DAGs lie above it, at most.
    tier: int
    # Each comes after those that it waits for.
    tasks: list[Task] = field(default_factory=list, repr=False)
    # Whether each run writes only one day, which follows from its logical date.
    partitioned: bool = False
    catchup: bool = False
    # The task whose asset starts it, in place of a time.
    triggered_by: Task | None = field(default=None, repr=False)
    # For a crontab line: whether the config has its schedule.
    is_declared: bool = False

    @property
    def cron(self) -> str:
        hour, minute = self.offset // HOUR, self.offset % HOUR // MINUTE
        hours = hour if self.period == DAY else "*" if self.period == HOUR else f"*/{self.period // HOUR}"
        return f"{minute} {hours} * * *"

    @property
    def tables(self) -> list[Table]:
        return [table for task in self.tasks for table in task.tables]

    @property
    def jobs(self) -> set[str]:
        return {self.name}.union(*(task.jobs for task in self.tasks))

    def below(self, task: Task) -> list[Task]:
        found = [task]
        for other in self.tasks:
            if any(parent in found for parent in other.after):
                found.append(other)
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
                    (task, project, model) for model in project.models if model.table.kind != "ephemeral"
                )

    @property
    def size(self) -> int:
        """In jobs, as OpenLineage counts them."""
        return sum(len(dag.jobs) for dag in self.dags)
