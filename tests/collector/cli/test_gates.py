import json
from contextlib import closing

import pytest

from sql.store import open_store
from tests.support.airflow import DagRun
from tests.support.gates import task
from tests.support.ports import wait_for
from tests.support.tokens import bearer, issue
from tests.support.warehouses import Warehouse

CONTRACT = {
    "apiVersion": "v3.1.0",
    "kind": "DataContract",
    "id": "orders",
    "version": "1.0.0",
    "status": "active",
    "schema": [{"name": "t", "properties": [{"name": "id", "logicalType": "integer", "required": True}]}],
}


@pytest.fixture
def configured(hopwatch, receiver, tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    warehouse.table("id integer", [1])
    warehouse.table("id integer", [None, 2], name="staged")
    alerts = {"group_wait": "0s", "routes": [{"to": receiver.url}]}
    hopwatch.configure(
        **warehouse.config({"type": "not_null", "column": "id"}), alerts=alerts, sweep_every="1s"
    )
    (tmp_path / "orders.yaml").write_text(json.dumps(CONTRACT))
    return warehouse


def test_without_a_server_it_stops_alerts_and_quarantines(hopwatch, configured, receiver):
    stopped = hopwatch.run("gate", "t", "--table", "staged")
    assert (stopped.returncode, "Stop. 1 of 1 check on staged failed" in stopped.stdout) == (1, True)
    assert len(receiver.taken("opened")) == 1
    assert hopwatch.run("gate", "orders.yaml", "--table", "staged", "--mode", "quarantine").returncode == 0
    assert hopwatch.run("quarantine", "resolve", "--contract", "orders").stdout == "Resolved 1 row.\n"


def test_a_server_finishes_a_gate_that_it_took_before_it_was_killed(hopwatch, configured):
    dag = DagRun("d", 0, {"load": ["gate"], "gate": []}).task("load", 0.1, [], ["built"])
    run = task(dag.facet["dagRun"]["run_id"], upstream_task_ids=["load"])
    hopwatch.serve().post(dag.events[:-1])
    asked = {"dataset": "built", "checks": [], "lineage": True, "lineage_wait": 120, "run": run}
    route = f"gates/{hopwatch.http.post('/api/v1/gates', json=asked).json()['id']}"
    hopwatch.kill()
    hopwatch.serve()
    wait_for(lambda: hopwatch.get(route)["state"] == "running")
    hopwatch.post(dag.events[-1])
    assert wait_for(lambda: hopwatch.get(route)["status"]) == "pass"

    assert hopwatch.http.post("/api/v1/gates", json={"dataset": "t", "checks": []}).status_code == 400
    assert hopwatch.get("gates/checks", dataset="t")["checks"][0]["check"] == "not_null(id)"
    answer = hopwatch.json("gate", "t", "--table", "staged", "--mode", "quarantine", "--url", hopwatch.url)
    assert (answer["status"], answer["stop"]) == ("fail", False)
    assert [row["row"] for row in hopwatch.get("quarantine", dataset="t")["rows"]] == [{"id": None}]


def test_a_gate_token_gets_no_rows_of_a_table_that_it_names(hopwatch, configured):
    def sample_for(token):
        answer = hopwatch.http.get(f"/api/v1/gates/{gate['id']}", headers=bearer(token)).json()
        return answer["results"] and [answer["results"][0]["sample"]]

    with closing(open_store(hopwatch.environment["HOPWATCH_DB"])) as store:
        gating, reading = (issue(store, f"may-{scope}", scope) for scope in ("gate", "read"))
    request = {"dataset": "t", "table": "staged"}
    gate = hopwatch.serve().http.post("/api/v1/gates", json=request, headers=bearer(gating)).json()
    assert wait_for(lambda: sample_for(reading)) == [[{"id": None}]]
    assert sample_for(gating) == [None]
