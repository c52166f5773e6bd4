"""The poll against Airflow 2, whose events never reach Hopwatch."""

import json
import os
import shutil
from contextlib import closing, suppress
from pathlib import Path

import httpx
import pytest

from e2e.support.environments import installed
from e2e.support.shell import Shell
from e2e.support.startup import NO_TELEMETRY
from e2e.support.waiting import wait_until
from monitors.airflow.client import Airflow
from monitors.airflow.config import AirflowConfig
from tests.support.ports import free_port
from tests.support.processes import Hopwatch

LOGIN = {"username": "hopwatch", "password": "only for this test"}


@pytest.fixture
def airflow(tmp_path):
    port = free_port()
    shutil.copytree(Path(__file__).with_name("airflow2_dags"), tmp_path / "dags")
    (tmp_path / "sent").mkdir()
    environment = NO_TELEMETRY | {
        "PATH": os.pathsep.join([str(installed("airflow2")), os.environ["PATH"]]),
        "HOME": str(tmp_path),
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__API__AUTH_BACKENDS": "airflow.api.auth.backend.basic_auth",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__OPENLINEAGE__NAMESPACE": "old",
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(
            {"type": "file", "log_file_path": f"{tmp_path}/sent/event"}
        ),
        "AIRFLOW__SCHEDULER__MIN_FILE_PROCESS_INTERVAL": "3600",
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
    }
    url = f"http://127.0.0.1:{port}"

    def answers():
        shell.assert_services_run()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/api/v1/version", trust_env=False).is_success

    with closing(Shell(tmp_path, environment, tmp_path)) as shell:
        shell.run("airflow db migrate")
        shell.start("scheduler", "airflow scheduler --skip-serve-logs")
        shell.run("airflow sync-perm")
        person = "--firstname a --lastname b --email hopwatch@example.com --role Op"
        shell.run(f"airflow users create --username hopwatch --password '{LOGIN['password']}' {person}")
        shell.start("webserver", f"airflow webserver --hostname 127.0.0.1 --port {port} --workers 1")
        wait_until("Airflow's web server", answers)
        yield url


def test_runs_reasons_and_a_repair_all_go_through_version_1_of_the_api(airflow, tmp_path):
    entry = {"url": airflow, "namespace": "old", "every": "3s", "repair": True} | LOGIN
    hopwatch = Hopwatch(tmp_path)
    hopwatch.configure(airflow=[entry], sweep_every="1s", alerts={"group_wait": "0s"})
    hopwatch.serve()

    def ask(*words):
        return json.loads(hopwatch.run(*words, "--json", "--url", hopwatch.url).stdout or "{}")

    def outcomes(job):
        return [run["outcome"] for run in ask("runs", job).get("runs", ())]

    try:
        wait_until("three runs", lambda: outcomes("daily") == ["succeeded", "failed", "succeeded"])
        assert outcomes("daily.load") == ["succeeded", "failed", "retrying", "succeeded"]
        findings = {finding["kind"]: finding["message"] for finding in ask("doctor")["findings"]}
        assert "broken.py: ModuleNotFoundError" in findings["import_error"]
        assert "forgotten" in findings["paused_dags"]

        # The real events have the same run ids, so they add no run.
        before = [run["run_id"] for job in ("daily", "daily.load") for run in ask("runs", job)["runs"]]
        assert hopwatch.run("ingest", "sent", "--url", hopwatch.url).returncode == 0
        assert [
            run["run_id"] for job in ("daily", "daily.load") for run in ask("runs", job)["runs"]
        ] == before

        (incident,) = wait_until("an incident", lambda: ask("incidents")["incidents"])
        (tmp_path / "mended").touch()
        assert ask("repair", incident["id"], "--yes")["state"] == "succeeded"
        wait_until("the incident to resolve", lambda: not ask("incidents")["incidents"], seconds=90)

        with closing(Airflow(AirflowConfig(**entry))) as client:
            assert client.accepts(**LOGIN)
            assert not client.accepts("hopwatch", "another")
    finally:
        hopwatch.kill()
