"""A made-up daily DAG with a day that is still missing, and a Python task that has just failed."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from lineage.timestamps import DAY

DAG, NAMESPACE, WAREHOUSE = "payments", "finance", "postgres://ledger:5432"
TABLE, TOTALS, PYTHON_TASK = "ledger.raw.payments", "ledger.marts.daily_payments", "email_statements"
# Each task, with the tables that it reads and writes.
TASKS = {"load": ([], [TABLE]), "sum_by_day": ([TABLE], [TOTALS]), PYTHON_TASK: ([], [])}
DAYS = 18
# By the number of days before the last run.
LOAD_FAILS, REPAIRED = (3, 9), 9
LOAD_ERROR = "could not serialize access due to concurrent update"
PYTHON_ERROR = "SMTPAuthenticationError: (535, 'Authentication credentials invalid')"
TASK_TAKES = timedelta(minutes=2)

Event = dict[str, Any]


def events(now: datetime) -> list[bytes]:
    last = now.replace(second=0, microsecond=0) - timedelta(minutes=20)
    runs = [
        _dag_run(last - back * DAY, "load" if back in LOAD_FAILS else None if back else PYTHON_TASK)
        for back in range(DAYS, -1, -1)
    ]
    runs.append(_dag_run(last - REPAIRED * DAY, None, cleared_after=timedelta(hours=5)))
    ordered = sorted((event for run in runs for event in run), key=lambda event: event["eventTime"])
    return [json.dumps(event).encode() for event in ordered]


def _dag_run(
    due_at: datetime, failing: str | None, cleared_after: timedelta = timedelta()
) -> Iterator[Event]:
    due, time, names = due_at.isoformat(), due_at + cleared_after, list(TASKS)
    schedule = {"expression": f"{due_at.minute} {due_at.hour} * * *", "timezone": "UTC"}
    about = {
        "dag": {"dag_id": DAG, "timetable": schedule},
        "dagRun": {
            "run_id": f"scheduled__{due}",
            "run_type": "scheduled",
            "clear_number": int(bool(cleared_after)),
        }
        | {"run_after": due, "logical_date": due},
    }
    order = {name: {"downstream_task_ids": names[place + 1 : place + 2]} for place, name in enumerate(names)}
    dag = _run(DAG, "DAG", {"airflowDagRun": about}, {"airflow": {"tasks": order}})
    yield dag | _at("START", time)
    states = dict.fromkeys(names, "upstream_failed")
    for name, (inputs, outputs) in TASKS.items():
        facets = {
            "airflow": about
            | {"task": {"task_id": name}, "taskInstance": {"try_number": 1, "map_index": -1}},
            "parent": {"run": {"runId": dag["run"]["runId"]}, "job": {"namespace": NAMESPACE, "name": DAG}},
        }
        sql = {"sql": {"query": f"CALL {name}('{due_at.date()}')"}} if outputs else {}
        task = _run(f"{DAG}.{name}", "TASK", facets, sql) | {
            "inputs": _tables(inputs),
            "outputs": _tables(outputs),
        }
        yield task | _at("START", time + timedelta(seconds=1))
        time += TASK_TAKES
        states[name] = "failed" if name == failing else "success"
        if name == failing:
            error = {"errorMessage": {"message": LOAD_ERROR if outputs else PYTHON_ERROR}}
            yield _with_facets(task, error) | _at("FAIL", time)
            break
        yield task | _at("COMPLETE", time)
    closing = _with_facets(dag, {"airflowState": {"tasksState": states}})
    yield closing | _at("FAIL" if failing else "COMPLETE", time + timedelta(seconds=1))


def _run(job: str, kind: str, run_facets: Event, job_facets: Event) -> Event:
    usual = {
        "jobType": {"integration": "AIRFLOW", "jobType": kind, "processingType": "BATCH"},
        "ownership": {"owners": [{"name": "finance-team"}]},
    }
    return {
        "producer": "hopwatch-demo",
        "job": {"namespace": NAMESPACE, "name": job, "facets": usual | job_facets},
        "run": {"runId": str(uuid4()), "facets": run_facets},
    }


def _with_facets(event: Event, facets: Event) -> Event:
    return event | {"run": event["run"] | {"facets": event["run"]["facets"] | facets}}


def _at(kind: str, time: datetime) -> Event:
    return {"eventType": kind, "eventTime": time.isoformat()}


def _tables(names: list[str]) -> list[Event]:
    return [{"namespace": WAREHOUSE, "name": name} for name in names]
