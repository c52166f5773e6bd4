"""Builds the events of an Airflow DAG run, with only the facets that the rules read."""

import uuid
from datetime import timedelta

from lineage.producers.airflow.run_ids import dag_run_id, task_run_id
from tests.support.events import NAMESPACE, at, event, parent, run

DAILY = {"expression": "0 0 * * *", "timezone": "UTC", "interval": 0.0}


def job_type(kind):
    return {"jobType": {"integration": "AIRFLOW", "jobType": kind, "processingType": "BATCH"}}


class DagRun:
    """Collects its events in `events`. `order` maps each task to the tasks that wait for it."""

    has_real_ids = False

    def __init__(
        self, dag, time, order=None, kind="scheduled", due=None, timetable=None, version=3, cleared=0
    ):
        self.instant = at(time if due is None else due)
        due = self.instant.isoformat()
        self.dag, self.run_id = (
            dag,
            dag_run_id(NAMESPACE, self.instant, dag, cleared) if self.has_real_ids else str(uuid.uuid4()),
        )
        dates = {"run_after": due, "logical_date": due} if version == 3 else {"data_interval_end": due}
        self.facet = {
            "dag": {"dag_id": dag, "timetable": timetable or {}},
            "dagRun": {"run_id": f"{kind}__{due}", "run_type": kind, "clear_number": cleared} | dates,
        }
        tasks = {task: {"downstream_task_ids": after} for task, after in (order or {}).items()}
        job_facets = job_type("DAG") | {"airflow": {"tasks": tasks}}
        self.start = event("START", time, dag, self.run_id, [], [], {"airflowDagRun": self.facet}, job_facets)
        self.events = [self.start]

    def task(
        self,
        name,
        time,
        inputs=(),
        outputs=(),
        end="COMPLETE",
        tries=(1, 0),
        index=-1,
        sql=None,
        about=None,
        bash=None,
        **options,
    ):
        """`tries` is the try number, then the retries allowed. `about` holds more attributes of the task."""
        facets = job_type("TASK") | ({"sql": {"query": sql}} if sql else {})
        facets |= {"sourceCode": {"language": "bash", "sourceCode": bash}} if bash else {}
        facet = self.facet | {
            "task": {"task_id": name, "retries": tries[1]} | (about or {}),
            "taskInstance": {"try_number": tries[0], "map_index": index, "log_url": f"http://logs/{name}"},
        }
        options |= {"run_facets": {"airflow": facet} | parent(self.start), "job_facets": facets}
        self.last_task = run(time, f"{self.dag}.{name}", inputs, outputs, end, **options)
        for sent in self.last_task if self.has_real_ids else ():
            sent["run"]["runId"] = task_run_id(NAMESPACE, self.instant, self.dag, name, tries[0], index)
        self.events += self.last_task
        return self

    def queries(self, *statements):
        """What a SQL hook reports after the last task's end. A statement is its SQL, inputs and outputs."""
        start, end = self.last_task
        for number, (sql, inputs, outputs) in enumerate(statements, 1):
            options = {"run_facets": parent(start), "job_facets": job_type("QUERY") | {"sql": {"query": sql}}}
            time, job = at(end["eventTime"]) + timedelta(seconds=1), f"{start['job']['name']}.query.{number}"
            self.events += run(time, job, inputs, outputs, end["eventType"], timedelta(), **options)
        return self

    def end(self, time, kind=None, error=None, **states):
        kind = kind or (
            "FAIL" if error or {"failed", "upstream_failed"} & set(states.values()) else "COMPLETE"
        )
        facets = {"airflowState": {"tasksState": states}, "airflowDagRun": self.facet}
        facets |= {"errorMessage": {"message": error}} if error else {}
        self.events.append(event(kind, time, self.dag, self.run_id, [], [], facets, job_type("DAG")))
        return self.events


class RealDagRun(DagRun):
    """With the run ids that the provider gives."""

    has_real_ids = True


def marked_success(task_events, time):
    """What Airflow 3 sends when a person sets the state in the UI."""
    job, run_id = task_events[0]["job"]["name"], task_events[0]["run"]["runId"]
    return event("COMPLETE", time, job, run_id, job_facets=job_type("TASK"))
