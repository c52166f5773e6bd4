"""A stand-in for Airflow's REST API, which learns what happened from the events that Airflow would send.

It keeps Airflow's page limit and field names. e2e/ has the same questions put to the real thing.
"""

import json
import re
from datetime import datetime
from email.utils import format_datetime
from itertools import count, takewhile
from urllib.parse import unquote

import httpx

from lineage.timetables import Cron

PAGE_LIMIT = 100
VERSIONS = {3: ("3.3.2", "v2"), 2: ("2.11.0", "v1")}
USERS = {"hopwatch": "the password of hopwatch", "ada": "the password of ada", "bob": "the password of bob"}
LOGIN = {"username": "hopwatch", "password": USERS["hopwatch"]}
V1_NAMES = {"logical_date": "execution_date", "next_dagrun_run_after": "next_dagrun_create_after"}


def _time(text):
    return datetime.fromisoformat(text) if text else None


class AirflowApi:
    def __init__(self, clock, major=3):
        self.clock, self.major = clock, major
        # Runs and task instances are kept in the order of their last change.
        self.dags, self.runs, self.instances, self.tries = {}, {}, {}, {}
        self.import_errors, self.pools, self.heartbeat_at = [], [], None
        self.requests, self.changed_at, self.token = [], None, "first"
        # Called with a request. What it returns, if anything, is the answer.
        self.interceptor = lambda request: None
        self._ids, self._by_run = count(), {}

    @property
    def transport(self):
        return httpx.MockTransport(self.answer)

    # What happens in Airflow

    def dag(self, dag_id, **changes):
        usual = {"dag_id": dag_id, "is_paused": False, "fileloc": f"/dags/{dag_id}.py", "max_active_runs": 16}
        dag = self.dags.setdefault(dag_id, usual | {"timezone": "UTC", "tasks": {}})
        dag.update(changes)
        return dag

    def observe(self, *events):
        for event in events:
            facets, at = event.get("run", {}).get("facets", {}), _time(event["eventTime"])
            if "airflowDagRun" in facets:
                self._observe_run(event, facets, at)
            elif "airflow" in facets and "taskInstance" in facets["airflow"]:
                self._observe_task(event["eventType"], facets["airflow"], at)

    def _observe_run(self, event, facets, at):
        run = self._run(facets["airflowDagRun"], at)
        if event["eventType"] == "START":
            run.update(state="running", start_date=at, end_date=None)
            tasks = event["job"]["facets"].get("airflow", {}).get("tasks", {})
            self.dag(run["dag_id"])["tasks"] = {
                name: task["downstream_task_ids"] for name, task in tasks.items()
            }
            for name in tasks.keys() - {task["task_id"] for task in self.instances_of(run)}:
                operator = "Operator" if tasks[name].get("emits_ol_events", True) else "EmptyOperator"
                self.instance(run, name, -1, at)["operator"] = operator
            return
        run.update(state="success" if event["eventType"] == "COMPLETE" else "failed", end_date=at)
        states = facets.get("airflowState", {}).get("tasksState", {})
        for task in self.instances_of(run):
            state = states.get(task["task_id"]) if task["map_index"] < 0 else task["state"]
            state = "failed" if state in ("running", "up_for_retry") else state
            if state != task["state"]:
                changed = self.instance(run, task["task_id"], task["map_index"], at)
                changed.update(state=state, end_date=task["end_date"] or at)

    def _observe_task(self, kind, facet, at):
        run, about = self._run(facet, at), facet["taskInstance"]
        name, index, number = facet["task"]["task_id"], about.get("map_index", -1), about["try_number"]
        if index >= 0 and (key := (run["dag_id"], run["dag_run_id"], name, -1)) in self.instances:
            del self.instances[key], self._by_run[key[:2]][key]
        task = self.instance(run, name, index, at)
        if number != task["try_number"]:
            if task["try_number"]:
                state = "success" if task["state"] == "success" else "failed"
                ended = task | {"state": state, "end_date": task["end_date"] or at}
                self.tries.setdefault(self._key(task), []).append(ended)
            retries = facet["task"].get("retries") or 0
            is_cleared = task["state"] not in ("up_for_retry", "running")
            most = number - 1 + retries if is_cleared else task["max_tries"]
            task.update(try_number=number, max_tries=most, start_date=at, end_date=None, hostname="worker")
        failed = "up_for_retry" if number <= task["max_tries"] else "failed"
        task["state"] = {"START": "running", "COMPLETE": "success"}.get(kind, failed)
        task["end_date"] = None if kind == "START" else at
        task["operator"] = facet["task"].get("operator_class")

    def _run(self, facet, at):
        told, dag = facet["dagRun"], self.dag(facet["dag"]["dag_id"])
        if expression := (facet["dag"].get("timetable") or {}).get("expression"):
            dag.setdefault("timetable_summary", expression)
        dag.setdefault("timetable_summary", None if not facet["dag"].get("timetable") else "Custom")
        key = dag["dag_id"], told["run_id"]
        dates = {
            name: _time(told.get(name))
            for name in ("logical_date", "run_after", "data_interval_start", "data_interval_end")
        }
        dates["data_interval_end"] = dates["data_interval_end"] or dates["logical_date"]
        fresh = {"dag_id": key[0], "dag_run_id": key[1], "run_type": told["run_type"], "state": "running"}
        run = self.runs.pop(key, None) or fresh | dates | {
            "id": next(self._ids),
            "start_date": at,
            "end_date": None,
        }
        if run["run_type"] == "scheduled" and (due_at := run["run_after"] or run["data_interval_end"]):
            dag["last_due_at"] = max(due_at, dag.get("last_due_at", due_at))
        self.runs[key], run["updated_at"], self.changed_at = run, at, at
        return run

    def instance(self, run, name, index, at):
        key = run["dag_id"], run["dag_run_id"], name, index
        shared = {field: run[field] for field in ("dag_id", "dag_run_id", "logical_date", "run_after")}
        task = self.instances.pop(key, None) or shared | {
            "id": next(self._ids),
            "task_id": name,
            "map_index": index,
            "try_number": 0,
            "max_tries": 0,
            "pool": "default_pool",
        } | dict.fromkeys(("state", "start_date", "end_date"))
        self.instances[key] = self._by_run.setdefault(key[:2], {})[key] = task
        task["updated_at"] = self.changed_at = at
        return task

    def instances_of(self, run):
        return list(self._by_run.get((run["dag_id"], run["dag_run_id"]), {}).values())

    @staticmethod
    def _key(task):
        return task["dag_id"], task["dag_run_id"], task["task_id"], task["map_index"]

    # What it answers

    def answer(self, request):
        self.requests.append(request)
        response = self.interceptor(request) or self._response(request)
        response.headers["Date"] = format_datetime(self.clock(), usegmt=True)
        return response

    def _response(self, request):
        (release, api), path = VERSIONS[self.major], request.url.raw_path.decode().partition("?")[0]
        body = json.loads(request.content or "{}")
        if path == f"/api/{api}/version":
            return httpx.Response(200, json={"version": release})
        if path == "/auth/token" and self.major == 3:
            is_known = USERS.get(body.get("username")) == body.get("password")
            return httpx.Response(201, json={"access_token": self.token}) if is_known else httpx.Response(401)
        if not path.startswith(f"/api/{api}/"):
            return httpx.Response(404, text="<html>Not found</html>")
        logins = [httpx.BasicAuth(*user)._auth_header for user in USERS.items() if self.major == 2]
        if request.headers.get("Authorization") not in (f"Bearer {self.token}", *logins):
            return httpx.Response(401)
        for pattern, respond in self.routes():
            if found := re.fullmatch(pattern, f"{request.method} {path.removeprefix(f'/api/{api}')}"):
                try:
                    answer = respond(request.url.params, body, *map(unquote, found.groups("")))
                except KeyError:
                    break
                return httpx.Response(200, content=json.dumps(answer, default=datetime.isoformat))
        return httpx.Response(404, json={"detail": "Not found"})

    def routes(self):
        run = r"/dags/([^/]+)/dagRuns/([^/]+)"
        return [
            (r"GET /dags", lambda query, _: self._page("dags", map(self._dag, self.dags.values()), query)),
            (r"GET /dags/([^/]+)(?:/details)?", lambda _, __, dag: self._shown(self._dag(self.dags[dag]))),
            (r"GET /dags/([^/]+)/tasks", self._tasks),
            (r"GET /dags/([^/]+)/dagRuns", self._runs),
            (f"GET {run}", lambda _, __, *key: self._shown(self.runs[key])),
            (f"GET {run}/taskInstances", self._instances),
            (rf"GET {run}/taskInstances/([^/]+)(?:/(\d+))?/tries", self._tries),
            (r"POST /dags/~/dagRuns/~/taskInstances/list", self._batch),
            (r"GET /importErrors", lambda query, _: self._page("import_errors", self.import_errors, query)),
            (r"GET /pools", lambda query, _: self._page("pools", self.pools, query)),
            (r"GET (?:/monitor)?/health", self._health),
        ]

    def _dag(self, dag):
        summary, due_at = dag.get("timetable_summary"), dag.get("next_dagrun_run_after")
        if due_at is None and summary and " " in summary:
            due_at = Cron((summary,), dag["timezone"]).after(dag.get("last_due_at") or self.clock())
        if self.major == 3:
            return dag | {"next_dagrun_run_after": due_at}
        interval = summary and {"__type": "CronExpression", "value": summary}
        renamed = {"is_active": not dag.get("is_stale"), "schedule_interval": interval}
        return dag | renamed | {"next_dagrun_run_after": due_at, "timetable_summary": None, "is_stale": None}

    def _tasks(self, query, body, dag):
        tasks = self.dags[dag]["tasks"].items()
        return {"tasks": [{"task_id": name, "downstream_task_ids": after} for name, after in tasks]}

    def _runs(self, query, body, dag):
        found = [run for run in self._matching(self.runs, query) if dag in ("~", run["dag_id"])]
        found.sort(key=lambda run: run["id"], reverse=query.get("order_by") == "-id")
        return self._page("dag_runs", found, query)

    def _instances(self, query, body, *key):
        found = self._matching(self.instances if key[0] == "~" else self._by_run[key], query)
        return self._page("task_instances", sorted(found, key=lambda task: task["id"]), query)

    def _batch(self, query, body):
        keys = ((dag, run) for dag in body["dag_ids"] for run in body["dag_run_ids"])
        found = [task for key in keys for task in self._by_run.get(key, {}).values()]
        return self._page(
            "task_instances", found, {"offset": body["page_offset"], "limit": body["page_limit"]}
        )

    def _tries(self, query, body, dag, run, task, index):
        key = dag, run, task, int(index or -1)
        listed = [*map(self._shown, (*self.tries.get(key, ()), self.instances[key]))]
        return {"task_instances": listed}

    def _health(self, query, body):
        status = "unhealthy" if self.heartbeat_at else "healthy"
        return {
            "scheduler": {"status": status, "latest_scheduler_heartbeat": self.heartbeat_at or self.clock()}
        }

    def _matching(self, rows, query):
        found = reversed(rows.values())
        if since := _time(query.get("updated_at_gte")):
            found = takewhile(lambda row: row["updated_at"] >= since, found)
        for name in ("state", "pool"):
            if wanted := query.get_list(name):
                found = [row for row in found if row[name] in wanted]
        for name, bound in (
            (name, _time(text)) for name, text in query.items() if name.endswith(("e_gte", "e_lte"))
        ):
            field, is_floor = name[:-4], name.endswith("gte")
            found = [
                row
                for row in found
                if row[field] and (row[field] >= bound if is_floor else row[field] <= bound)
            ]
        return found

    def _page(self, key, rows, query):
        rows, offset = list(rows), int(query.get("offset", 0))
        page = rows[offset : offset + min(int(query.get("limit", 50)), PAGE_LIMIT)]
        return {key: [*map(self._shown, page)], "total_entries": len(rows)}

    def _shown(self, row):
        hidden = ("updated_at", "tasks", "last_due_at", *(("run_after",) if self.major == 2 else ()))
        names = V1_NAMES if self.major == 2 else {}
        return {names.get(name, name): value for name, value in row.items() if name not in hidden}
