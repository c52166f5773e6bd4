"""Events as Airflow 3's OpenLineage provider sends them."""

from dataclasses import dataclass, field

from benchmarks.blame.simulator.calendar import stamp
from benchmarks.blame.simulator.deployment import Dag, Task
from benchmarks.blame.simulator.ledger import Blame
from benchmarks.blame.simulator.openlineage import Facets, Run, dataset, error, select_from
from benchmarks.blame.simulator.wire import Event

PRODUCER = "https://github.com/apache/airflow/tree/providers-openlineage/2.20.3"


@dataclass
class DagRun:
    """It outlives a clear, which starts it again under a new OpenLineage id."""

    dag: Dag
    run_type: str
    due_at: float
    clears: int = 0
    states: dict[Task, str] = field(default_factory=dict)
    tries: dict[Task, int] = field(default_factory=dict)
    # Why each task did not succeed.
    blames: dict[Task, set[Blame]] = field(default_factory=dict)

    def describe(self) -> Facets:
        due, dag = stamp(self.due_at), self.dag
        timetable = {"expression": dag.cron, "interval": 0.0, "run_immediately": False, "timezone": "UTC"}
        dates = ("data_interval_start", "data_interval_end", "logical_date", "run_after")
        run = {"run_id": f"{self.run_type}__{due}", "run_type": self.run_type, "clear_number": self.clears}
        return {
            "dag": {"dag_id": dag.name, "timetable": timetable, "timetable_summary": dag.cron},
            "dagRun": {"dag_id": dag.name} | run | dict.fromkeys(dates, due),
        }

    def nominal_time(self) -> Facets:
        return {"nominalTime": dict.fromkeys(("nominalStartTime", "nominalEndTime"), stamp(self.due_at))}


def new_run(dag: Dag, run_id: str) -> Run:
    return Run(PRODUCER, dag.scheduler, dag.name, run_id, "AIRFLOW", "DAG")


def new_try(task: Task, run_id: str, parent: Run) -> Run:
    return Run(PRODUCER, task.dag.scheduler, task.job, run_id, "AIRFLOW", "TASK", parent)


def dag_started(run: Run, dag_run: DagRun, time: float) -> Event:
    tasks = dag_run.dag.tasks
    order = {
        task.name: {
            "downstream_task_ids": [each.name for each in tasks if task in each.after],
            "emits_ol_events": True,
        }
        for task in tasks
    }
    facets = {"airflowDagRun": dag_run.describe()} | dag_run.nominal_time()
    return run.event("START", time, facets, {"airflow": {"tasks": order}})


def dag_ended(run: Run, dag_run: DagRun, time: float) -> Event:
    states = {task.name: state for task, state in dag_run.states.items()}
    failed = not {"failed", "upstream_failed"}.isdisjoint(states.values())
    facets = {
        "airflowDagRun": dag_run.describe(),
        "airflowState": {"dagRunState": "failed" if failed else "success", "tasksState": states},
    }
    facets |= dag_run.nominal_time() | error("task_failure" if failed else None)
    return run.event("FAIL" if failed else "COMPLETE", time, facets)


def task_event(
    run: Run,
    dag_run: DagRun,
    task: Task,
    state: str,
    time: float,
    message: str | None = None,
    bare: bool = False,
) -> Event:
    """A `bare` event comes from the scheduler, for a task whose worker has died."""
    operator = "SQLExecuteQuery" if task.output else "Bash" if task.project else "ShortCircuit"
    about = {
        "task": {"task_id": task.name, "retries": task.retries, "operator_class": f"{operator}Operator"},
        "taskInstance": {"try_number": dag_run.tries[task], "log_url": f"http://airflow:8080/{run.id}"},
    }
    facets = {"airflow": dag_run.describe() | about} | dag_run.nominal_time() | error(message)
    if bare or (table := task.output) is None:
        return run.event(state, time, facets)
    name = f"{table.schema}.{table.name}"
    sql = {"sql": {"query": f"TRUNCATE TABLE {name};\nINSERT INTO {name} {select_from(table)}"}}
    return run.event(state, time, facets, sql, list(map(dataset, table.inputs)), [dataset(table)])
