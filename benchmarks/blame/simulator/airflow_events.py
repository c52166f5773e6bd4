"""Events as Airflow 3's OpenLineage provider sends them."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from openlineage.client.uuid import generate_static_uuid

from benchmarks.blame.simulator.calendar import DAY, instant, stamp
from benchmarks.blame.simulator.deployment import Dag, Lineage, Task
from benchmarks.blame.simulator.ledger import Blame
from benchmarks.blame.simulator.openlineage import Facets, Run, dataset, error, select_from
from benchmarks.blame.simulator.wire import Event

PRODUCER = "https://github.com/apache/airflow/tree/providers-openlineage/2.20.3"
SQL = "airflow.providers.common.sql.operators.sql.SQLExecuteQueryOperator"
BASH = "airflow.providers.standard.operators.bash.BashOperator"
PYTHON = "airflow.providers.standard.decorators.python._PythonDecoratedOperator"
GATE = "airflow.providers.standard.operators.python.ShortCircuitOperator"
SENSOR = "airflow.providers.standard.sensors.external_task.ExternalTaskSensor"
ERRORS = {
    SQL: "could not serialize access",
    BASH: "Bash command failed",
    PYTHON: "The API answered 503",
    GATE: "The bucket cannot be listed",
    SENSOR: "Sensor has timed out; run duration of 1803.2 seconds exceeds the specified timeout of 1800.0.",
}


@dataclass
class DagRun:
    """It outlives a clear, which starts it again under a new OpenLineage id."""

    dag: Dag
    run_type: str
    due_at: float
    # The try that updated its asset.
    started_by: "Try | None" = None
    clears: int = 0
    states: dict[Task, str] = field(default_factory=dict)
    tries: Counter[tuple[Task, int | None]] = field(default_factory=Counter)
    failed_indexes: dict[Task, list[int]] = field(default_factory=dict)
    # Why each task did not succeed.
    blames: dict[Task, set[Blame]] = field(default_factory=dict)

    @property
    def day(self) -> int:
        return int(self.due_at // DAY)

    @property
    def partition(self) -> int | None:
        return self.day if self.dag.partitioned else None

    @property
    def partition_date(self) -> float | None:
        return self.due_at if self.dag.partitioned else None

    @property
    def run_id(self) -> str:
        return f"{self.run_type}__{stamp(self.due_at)}"

    @property
    def instant(self) -> datetime:
        return datetime.fromisoformat(stamp(self.due_at))

    def describe(self) -> Facets:
        """A run that an asset started has no logical date."""
        dates = () if self.started_by else ("data_interval_start", "data_interval_end", "logical_date")
        run = {"run_id": self.run_id, "run_type": self.run_type, "clear_number": self.clears}
        return {
            "dag": {"dag_id": self.dag.name} | _timetable(self.dag),
            "dagRun": {"dag_id": self.dag.name}
            | run
            | dict.fromkeys((*dates, "run_after"), stamp(self.due_at)),
        }

    def nominal_time(self) -> Facets:
        times = dict.fromkeys(("nominalStartTime", "nominalEndTime"), stamp(self.due_at))
        return {} if self.started_by else {"nominalTime": times}

    def facets(self) -> Facets:
        facets = {"airflowDagRun": self.describe()} | self.nominal_time()
        if producer := self.started_by:
            update = {"asset_uri": producer.task.outlet, "dag_run_id": producer.dag_run.run_id}
            upstream = {"dependency_type": "IMPLICIT_ASSET_DEPENDENCY", "airflow": {"asset_events": [update]}}
            facets["jobDependencies"] = {"upstream": [upstream | producer.run.reference()], "downstream": []}
        return facets

    def reported_state(self, task: Task) -> str:
        """A mapped task has one entry, which its last index overwrites."""
        failed = self.failed_indexes.get(task)
        return "success" if failed and len(task.regions) - 1 not in failed else self.states[task]


@dataclass(frozen=True)
class Try:
    task: Task
    index: int | None
    dag_run: DagRun
    run: Run

    @property
    def error(self) -> str:
        return ERRORS[_operator(self.task)]

    def event(self, state: str, time: float, message: str | None = None, *, bare: bool = False) -> Event:
        """A `bare` event comes from the scheduler, for a task whose worker has died."""
        task, dag_run = self.task, self.dag_run
        instance = {
            "try_number": dag_run.tries[task, self.index],
            "log_url": f"http://airflow:8080/{self.run.id}",
        }
        instance |= {} if self.index is None else {"map_index": self.index}
        about = {"task": _describe(task) | self._sensing(state), "taskInstance": instance}
        facets = {"airflow": dag_run.describe() | about} | dag_run.nominal_time() | error(message)
        if bare or task.lineage is not Lineage.SQL:
            return self.run.event(state, time, facets)
        sql, table = {"sql": {"query": ";\n".join(self.statements())}}, task.output
        return self.run.event(state, time, facets, sql, list(map(dataset, table.inputs)), [dataset(table)])

    def statements(self) -> list[str]:
        """They run in one transaction, so a failure leaves the table as it was."""
        task, table = self.task, self.task.output
        # A night's run loads the day before, as `macros.ds_add(ds, -1)` gives it.
        keys = {"ds": instant(self.dag_run.due_at - DAY).date()} if task.dag.partitioned else {}
        keys |= {} if self.index is None else {"region": task.regions[self.index]}
        where = " where " + " and ".join(f"{key} = '{value}'" for key, value in keys.items()) if keys else ""
        empty = f"delete from {table.short_name}{where}" if keys else f"truncate table {table.short_name}"
        if task.lineage is Lineage.SQL:
            return [empty, f"insert into {table.short_name} {select_from(table)}{where}"]
        # The rows are in the statement, so it differs from run to run even where nothing is partitioned.
        values = ", ".join(f"'{value}'" for value in (self.run.id[:8], *keys.values()))
        return [empty, f"insert into {table.short_name} ({', '.join(('id', *keys))}) values ({values})"]

    def query_events(self, number: int, statement: str, run_id: str, state: str, time: float) -> list[Event]:
        job = f"{self.task.job}.query.{number}"
        run = Run(PRODUCER, self.run.namespace, job, run_id, "AIRFLOW", "QUERY", self.run)
        sql, outputs = {"sql": {"query": statement}}, [dataset(self.task.output)]
        return [run.event(kind, time, {}, sql, [], outputs) for kind in ("START", state)]

    def _sensing(self, state: str) -> Facets:
        """The date that it looks for is known once it has poked."""
        if (other := self.task.awaits) is None:
            return {}
        date = stamp(self.dag_run.day * DAY + other.dag.offset)
        return {
            "external_dag_id": other.dag.name,
            "external_task_id": other.name,
            "external_task_ids": str([other.name]),
        } | ({} if state == "START" else {"external_dates_filter": date})


def _run_id(dag_run: DagRun, *parts: object) -> str:
    """As Airflow's provider makes it."""
    name = ".".join(map(str, (dag_run.dag.scheduler, dag_run.dag.name, *parts)))
    return str(generate_static_uuid(dag_run.instant, name.encode()))


def new_run(dag_run: DagRun) -> Run:
    dag = dag_run.dag
    run_id = _run_id(dag_run, dag_run.clears)
    return Run(PRODUCER, dag.scheduler, dag.name, run_id, "AIRFLOW", "DAG")


def new_try(task: Task, index: int | None, dag_run: DagRun, parent: Run) -> Run:
    dag, number = task.dag, dag_run.tries[task, index]
    run_id = _run_id(dag_run, task.name, number, -1 if index is None else index)
    return Run(PRODUCER, dag.scheduler, task.job, run_id, "AIRFLOW", "TASK", parent)


def dag_started(run: Run, dag_run: DagRun, time: float) -> Event:
    order = {
        task.name: {
            "downstream_task_ids": _downstream(task),
            "emits_ol_events": True,
            "operator": _operator(task),
        }
        for task in dag_run.dag.tasks
    }
    return run.event("START", time, dag_run.facets(), {"airflow": {"tasks": order}})


def dag_ended(run: Run, dag_run: DagRun, time: float) -> Event:
    states = {task.name: dag_run.reported_state(task) for task in dag_run.states}
    failed = not {"failed", "upstream_failed"}.isdisjoint(dag_run.states.values())
    facets = {"airflowState": {"dagRunState": "failed" if failed else "success", "tasksState": states}}
    facets |= dag_run.facets() | error("task_failure" if failed else None)
    return run.event("FAIL" if failed else "COMPLETE", time, facets)


def _timetable(dag: Dag) -> Facets:
    if producer := dag.triggered_by:
        asset = {
            "__type": "asset",
            "extra": {},
            "group": "asset",
            "name": producer.outlet,
            "uri": producer.outlet,
        }
        condition = {"__type": "asset_all", "objects": [asset]}
        return {"timetable": {"asset_condition": condition}, "timetable_summary": "Asset"}
    timetable = {"expression": dag.cron, "interval": 0.0, "run_immediately": False, "timezone": "UTC"}
    return {"timetable": timetable, "timetable_summary": dag.cron}


def _describe(task: Task) -> Facets:
    """Lists are sent as their Python text."""
    return {
        "task_id": task.name,
        "retries": task.retries,
        "operator_class": _operator(task).rpartition(".")[2],
        "operator_class_path": _operator(task),
        "mapped": bool(task.regions),
        "trigger_rule": "all_success",
        "upstream_task_ids": str([before.name for before in task.after]),
        "downstream_task_ids": str(_downstream(task)),
        "inlets": "[]",
        "outlets": str([{"uri": task.outlet, "extra": {}, "type": "asset"}] if task.outlet else []),
    }


def _downstream(task: Task) -> list[str]:
    return [other.name for other in task.dag.tasks if task in other.after]


def _operator(task: Task) -> str:
    if task.lineage is Lineage.SQL:
        return SQL
    return BASH if task.project else SENSOR if task.awaits else GATE if task.is_gate else PYTHON
