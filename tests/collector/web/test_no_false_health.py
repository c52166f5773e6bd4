"""No page shows green on evidence that has gone stale, or beside a fault that it leaves out."""

import re

import pytest

from tests.support.airflow import DAILY, DagRun
from tests.support.events import at, run
from tests.support.slos import slo
from tests.support.warehouses import Warehouse


def green_badges(client, path):
    answer = client.get(path)
    answer.raise_for_status()
    # The history of a check is rightly green where it passed.
    present = re.sub(r"<details.*?</details>", "", answer.text, flags=re.S)
    return re.findall(r'class="badge good">.*?</span> (.*?)</span>', present)


@pytest.fixture
def warehouse(tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    warehouse.table("ts timestamp", [at(1)])
    return warehouse


@pytest.mark.parametrize("trouble", ["the warehouse is down", "the polls have stopped"])
def test_an_automatic_monitor_passes_only_while_it_runs(deployment, client_at, warehouse, tmp_path, trouble):
    watch = {"tables": ["t"], "every": "1h"}
    deployment.configure(warehouses={"w": {"url": warehouse.url, "namespace": "n", "watch": watch}})
    paths = "/watched", "/dataset?name=t"
    for hour in (1, 2):
        deployment.watch(hour)
    assert all("pass" in green_badges(client_at(2), path) for path in paths)
    if trouble == "the warehouse is down":
        (tmp_path / "warehouse.db").unlink()
        deployment.watch(3)
    client = client_at(3 if trouble == "the warehouse is down" else 9)
    assert [green_badges(client, path) for path in paths] == [[], []]


def test_the_slo_of_a_broken_table_is_not_ok_while_its_check_cannot_run(deployment, client_at, warehouse):
    deployment.configure(
        **warehouse.config({"type": "freshness", "max_age": "1d"}, options={"namespace": "n"}, slos=[slo()])
    )
    deployment.send(run(0.5, "load", [], ["t"], "FAIL"))
    for hour in (1, 1.25):
        deployment.poll(hour)
        deployment.sweep(hour)
    assert "ok" in green_badges(client_at(1.25), "/dataset?name=t")
    warehouse.execute("ALTER TABLE t RENAME COLUMN ts TO other")
    deployment.poll(1.5)
    client = client_at(1.5)
    assert [green_badges(client, path) for path in ("/dataset?name=t", "/slos")] == [[], []]
    assert "but 1 cannot be measured now" in client.get("/").text


def test_a_job_with_a_missing_interval_shows_it_wherever_its_last_success_does(deployment, client_at):
    for day, state in enumerate(["success", "success", "failed", "success"]):
        hour, end = 24 * day, "FAIL" if state == "failed" else "COMPLETE"
        dag = DagRun("etl", hour, {"load": []}, timetable=DAILY)
        dag.task("load", hour + 0.1, [], ["raw"], end, sql=f"call load('{at(hour):%Y-%m-%d}')")
        deployment.send(dag.end(hour + 0.2, load=state))
    client = client_at(73)
    for path in ("/jobs", "/search?q=etl.load"):
        assert "1 interval missing" in client.get(path).text, path
    assert 'data-tip="etl.load (n): failed"' in client.get("/dataset?name=raw").text


def test_the_week_shows_a_fault_that_outlasts_its_incident(deployment, client_at):
    deployment.send(run(1, "load", [], ["raw"], "FAIL"))
    deployment.sweep(2)
    client_at(2).post("/incidents/1", data={"action": "resolve"})
    assert 'class="track warn"' in client_at(3).get("/").text
    deployment.send(run(4, "load", [], ["raw"]))
    deployment.sweep(5)
    assert 'class="track good"' in client_at(5).get("/").text
