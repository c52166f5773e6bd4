"""Builds the events of an Airflow DAG run, with only the facets that the rules read."""

import uuid

from tests.support.events import at, event, parent, run

DAILY = {"expression": "0 0 * * *", "timezone": "UTC", "interval": 0.0}


def job_type(kind):
    return {"jobType": {"integration": "AIRFLOW", "jobType": kind, "processingType": "BATCH"}}


class DagRun:
    """Collects its events in `events`. `order` maps each task to the tasks that wait for it."""

    def __init__(
        self, dag, time, order=None, kind="scheduled", due=None, timetable=None, version=3, cleared=0
    ):
        self.dag, self.run_id = dag, str(uuid.uuid4())
        due = at(time if due is None else due).isoformat()
        dates = {"run_after": due, "logical_date": due} if version == 3 else {"data_interval_end": due}
        self.facet = {
            "dag": {"dag_id": dag, "timetable": timetable or {}},
            "dagRun": {"run_id": f"{kind}__{due}", "run_type": kind, "clear_number": cleared} | dates,
        }
        tasks = {task: {"downstream_task_ids": after} for task, after in (order or {}).items()}
        job_facets = job_type("DAG") | {"airflow": {"tasks": tasks}}
        self.start = event("START", time, dag, self.run_id, [], [], {"airflowDagRun": self.facet}, job_facets)
        self.events = [self.start]

    def task(self, name, time, inputs=(), outputs=(), end="COMPLETE", tries=(1, 0), index=-1, **options):
        """`tries` is the try number, then the retries allowed."""
        facet = self.facet | {
            "task": {"task_id": name, "retries": tries[1]},
            "taskInstance": {"try_number": tries[0], "map_index": index, "log_url": f"http://logs/{name}"},
        }
        options |= {"run_facets": {"airflow": facet} | parent(self.start), "job_facets": job_type("TASK")}
        self.last_task = run(time, f"{self.dag}.{name}", inputs, outputs, end, **options)
        self.events += self.last_task
        return self

    def end(self, time, **states):
        kind = "FAIL" if {"failed", "upstream_failed"} & set(states.values()) else "COMPLETE"
        facets = {"airflowState": {"tasksState": states}}
        self.events.append(event(kind, time, self.dag, self.run_id, [], [], facets, job_type("DAG")))
        return self.events


def marked_success(task_events, time):
    """What Airflow 3 sends when a person sets the state in the UI."""
    job, run_id = task_events[0]["job"]["name"], task_events[0]["run"]["runId"]
    return event("COMPLETE", time, job, run_id, job_facets=job_type("TASK"))
