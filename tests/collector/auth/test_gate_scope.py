import pytest

from hopwatch_airflow.client import Client, RefusedError
from hopwatch_airflow.gating import plan_tasks
from sql.store import open_store
from tests.support.contracts import contract_text
from tests.support.events import run
from tests.support.processes import Hopwatch
from tests.support.tokens import bearer, issue
from tests.support.warehouses import Warehouse

QUERY = "SELECT count(*) FROM {table} WHERE kind = {{ kind }} OR kind || '' = '{{ kind }}'"


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate_scope")
    is_file = request.param == "sqlite"
    warehouse = Warehouse(
        f"sqlite:///{folder}/w.db" if is_file else request.getfixturevalue("postgres").new_database()
    )
    warehouse.table("id int, kind text", [(1, "a"), (2, "b")])
    hopwatch = Hopwatch(folder)
    checks = (
        {"type": "row_count", "name": "rows", "min": 1},
        {"type": "query", "name": "own", "min": 1, "query": QUERY},
    )
    hopwatch.configure(**warehouse.config(*checks))
    store = open_store(hopwatch.environment["HOPWATCH_DB"])
    hopwatch.token, sender = issue(store, "airflow", "gate"), issue(store, "sender", "ingest")
    store.close()
    try:
        hopwatch.serve().http.headers.update(bearer(sender))
        hopwatch.post(run(1, "load", [], ["t"]))
        yield hopwatch
    finally:
        hopwatch.kill()


@pytest.fixture
def client(server):
    return Client(server.url, server.token)


def test_it_does_all_that_airflow_needs_and_sees_no_dataset(server, client):
    client.ping()
    assert len(plan_tasks(client, None, "t", "fail")) == 2
    assert client.run_gate({"dataset": "t", "parameters": {"kind": "a"}})["status"] == "pass"
    assert server.http.get("/api/v1/datasets?limit=1", headers=bearer(server.token)).json()["datasets"] == []


def test_it_brings_no_contract_or_check_of_its_own(client):
    with pytest.raises(RefusedError, match=r"403.*needs the write scope"):
        client.run_gate({"contract_text": contract_text({"name": "id", "required": True})})
    with pytest.raises(RefusedError, match="400"):
        client.run_gate({"dataset": "t", "checks": [{"type": "query", "query": "SELECT 1"}]})


@pytest.mark.parametrize("text", ["x' OR id = 1 OR '1' = '", "x\\' OR id = 1 --"])
def test_what_it_sends_stays_a_name_or_a_value(client, text):
    def status(check, **request):
        return client.run_gate({"dataset": "t", "checks": [check], **request})["status"]

    assert status("own", parameters={"kind": text}) == status("rows", partition={"kind": text}) == "fail"
    assert status("rows", partition={"1 = 1 OR kind": text}) == "error"
    assert status("rows", table="(SELECT 1 AS id) AS t") == status("rows", table=text) == "error"
