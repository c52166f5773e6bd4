"""Seeded histories of partitioned loads, hooks, sensors, assets and tasks without tables."""

from tests.support.airflow import DagRun
from tests.support.events import at, run
from tests.support.random_events import with_seeded_ids

TABLES = ("raw", "sums", "report", "whole", "closed", "db.landed", "copied")
JOBS = ("p.fetch", "p.load", "p.notify", "p", "w.wait", "python.load")
EVERY_TWO_HOURS = {"expression": "0 */2 * * *", "timezone": "UTC", "interval": 0.0}
SENSOR = {"operator_class": "ExternalTaskSensor", "external_dag_id": "p", "external_task_id": "load"}
OUTLET = {"outlets": "[{'uri': 'landed'}]"}
# Each DAG's tasks run one after the other. A task is its inputs, its outputs and its attributes.
DAGS = {
    "p": {
        "fetch": ([], [], {}),
        "load": ([], ["raw"], {}),
        "sum": (["raw"], ["sums"], {}),
        "notify": ([], [], {}),
    },
    "r": {"report": (["sums"], ["report"], {}), "whole": (["report", "db.landed"], ["whole"], {})},
    "w": {"wait": ([], [], SENSOR), "close": ([], ["closed"], {})},
    "python": {"load": ([], [], OUTLET)},
    "triggered": {"copy": ([], ["copied"], {})},
}


def random_pipelines(rng, hours=12, calm=0.85):
    events = run(-1, "reader", TABLES)
    for hour in range(0, hours, 2):
        for step, dag in enumerate(DAGS):
            if rng.random() < (1 + calm) / 2:
                events += _dag_run(rng, dag, hour + step / 20, hour, calm)
            if hour and rng.random() > calm:
                events += _dag_run(rng, dag, hour + 1 + step / 20, rng.randrange(0, hour, 2), calm, cleared=1)
    return with_seeded_ids(rng, [event for event in events if rng.random() < 1 - (1 - calm) / 10])


def _dag_run(rng, name, time, due, calm, **options):
    tasks = list(DAGS[name])
    order = {task: tasks[index + 1 : index + 2] for index, task in enumerate(tasks)}
    if name == "triggered":
        options |= {
            "kind": "asset_triggered",
            "timetable": {"asset_condition": {"__type": "asset", "uri": "landed"}},
        }
    dag, states = DagRun(name, time, order, due=due, **{"timetable": EVERY_TWO_HOURS} | options), {}
    for task, (inputs, outputs, about) in DAGS[name].items():
        time += 0.01
        if set(states.values()) - {"success"}:
            states[task] = "upstream_failed"
            continue
        end = "COMPLETE" if rng.random() < calm else "FAIL"
        sql = (
            f"delete from {outputs[0]} where hour = '{at(due)}'"
            if task in ("load", "sum", "report") and outputs
            else None
        )
        if task == "sum":
            dag.task(task, time, end=end).queries((sql, inputs, outputs))
        else:
            dag.task(task, time, inputs, outputs, end, sql=sql, about=about)
        states[task] = "success" if end == "COMPLETE" else "failed"
    return dag.end(time + 0.005, **states)
