"""A small Airflow 3. Its command line is slow, so it is driven by its API and watched in its database."""

import json
import secrets
from contextlib import suppress
from datetime import UTC, datetime

import httpx

from e2e.support.waiting import wait_until

ROLES = {"hopwatch": "op", "admin": "admin", "ada": "viewer", "bob": "viewer"}
PASSWORDS = {name: secrets.token_hex(8) for name in ROLES}


def airflow_settings(home, dags, database, port):
    """What it takes to run here. Nothing about lineage belongs in these."""
    home.mkdir()
    (passwords := home / "passwords.json").write_text(json.dumps(PASSWORDS))
    return {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__WORKERS": "1",
        "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PARALLELISM": "2",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(passwords),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(map(":".join, ROLES.items())),
        "AIRFLOW__CORE__TEST_CONNECTION": "Enabled",
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
        "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database.url.replace("postgresql:", "postgresql+psycopg2:"),
    }


class Airflow:
    def __init__(self, shell, database):
        self.shell, self.database = shell, database
        self.url = shell.environment["AIRFLOW__API__BASE_URL"]

    def start(self):
        self.shell.run("airflow db migrate")
        self.shell.start("api-server", "airflow api-server")
        self.shell.start("dag-processor", "airflow dag-processor")
        self.start_scheduler()
        self._wait("Airflow's API server", self._answers)

    def start_scheduler(self):
        self.shell.start("scheduler", "airflow scheduler --skip-serve-logs")

    def kill_scheduler(self):
        self.shell.kill("scheduler")

    def run(self, dag):
        """Runs the DAG once, and returns the state that the run ends in."""
        return self.end_of(dag, self.begin(dag))

    def begin(self, dag):
        """Returns the run's number. The first is scheduled, for the latest slot; later ones are manual."""
        print(f"  running {dag}")
        if number := len(self.runs(dag)):
            now = datetime.now(UTC).isoformat(timespec="seconds")
            self.api("POST", f"/api/v2/dags/{dag}/dagRuns", json={"logical_date": now})
        else:
            self.set_paused(dag, False)
        return number

    def set_paused(self, dag, is_paused):
        parsed = "SELECT dag_id FROM serialized_dag WHERE dag_id = %s"
        self._wait(f"{dag} to be parsed", lambda: self.database.column(parsed, dag))
        self.api("PATCH", f"/api/v2/dags/{dag}?update_mask=is_paused", json={"is_paused": is_paused})

    def parse_again(self, dag):
        self.api("PUT", f"/api/v2/parseDagFile/{self.api('GET', f'/api/v2/dags/{dag}')['file_token']}")

    def end_of(self, dag, number):
        """The state that a run ends in. A DAG's runs are numbered from 0."""

        def ended():
            return [state for state in self.runs(dag)[number : number + 1] if state in ("success", "failed")]

        return self._wait(f"a run of {dag} to end", ended)[0]

    def wait_until_idle(self):
        self._wait("Airflow's runs to end", self.is_idle)

    def is_idle(self):
        return not self.database.column("SELECT dag_id FROM dag_run WHERE state IN ('queued', 'running')")

    def tasks(self, dag):
        """The state of each task of the latest run. A mapped one is named as `task[label]`."""
        query = """
            SELECT ARRAY[task_id || coalesce('[' || rendered_map_index || ']', ''), state] FROM task_instance
            WHERE (dag_id, run_id) =
                (SELECT dag_id, run_id FROM dag_run WHERE dag_id = %s ORDER BY id DESC LIMIT 1)
        """
        return dict(self.database.column(query, dag))

    def runs(self, dag):
        return self.database.column("SELECT state FROM dag_run WHERE dag_id = %s ORDER BY id", dag)

    def api(self, method, route, **options):
        with httpx.Client(base_url=self.url, trust_env=False, timeout=120) as http:
            token = http.post(
                "/auth/token", json={"username": "admin", "password": PASSWORDS["admin"]}
            ).json()["access_token"]
            response = http.request(method, route, headers={"Authorization": f"Bearer {token}"}, **options)
        assert response.is_success, response.text
        return response.json()

    def _answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/v2/version", trust_env=False).is_success

    def _wait(self, what, condition):
        def checked():
            self.shell.assert_services_run()
            return condition()

        return wait_until(what, checked)
