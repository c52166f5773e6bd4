"""The Airflow package's HTTP side against a real server, without Airflow."""

import logging
import threading
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from hopwatch_airflow.client import Client, RefusedError, UnavailableError, address_of
from hopwatch_airflow.gating import GateStoppedError, pass_gate, plan_tasks
from tests.support.ports import free_port, wait_for
from tests.support.processes import Hopwatch, Receiver
from tests.support.warehouses import Warehouse

TOKEN = "a-token-for-airflow"
RUN = {"dag_id": "d", "run_id": "r", "task_id": "gate"}


@pytest.fixture(scope="module")
def onward():
    with Receiver() as receiver:
        yield receiver
        receiver.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory, onward):
    folder = tmp_path_factory.mktemp("gates")
    warehouse = Warehouse(f"sqlite:///{folder}/w.db")
    warehouse.table("id int", [1, 2])
    warehouse.table("id int", [1, None], name="staged")
    hopwatch = Hopwatch(folder)
    hopwatch.environment["HOPWATCH_TOKEN"] = TOKEN
    hopwatch.configure(
        **warehouse.config({"type": "not_null", "column": "id"}, {"type": "row_count"}),
        openlineage={"url": onward.url, "send": ["gates", "checks"]},
    )
    try:
        yield hopwatch.serve()
    finally:
        hopwatch.kill()


@pytest.fixture
def client(server):
    return Client(server.url, TOKEN, outage_timeout=60)


@pytest.fixture
def nobody():
    return Client(f"http://127.0.0.1:{free_port()}", outage_timeout=0)


def ask(client, mode="fail", **request):
    return pass_gate(client, {"dataset": "t", "mode": mode, "run": RUN} | request, 90)


def test_good_data_passes_and_each_result_is_logged(client, caplog):
    caplog.set_level(logging.INFO)

    assert ask(client, logical_date=datetime(2026, 3, 1, tzinfo=UTC), table=None)["status"] == "pass"
    assert "PASS not_null(id) on t: 0 of 2 rows" in caplog.text


def test_bad_data_stops_only_a_fail_gate(client, caplog):
    with pytest.raises(GateStoppedError, match=r"not_null\(id\)"):
        ask(client, table="staged")
    assert "FAIL not_null(id) on staged" in caplog.text
    assert ask(client, "warn", table="staged")["status"] == "fail"
    assert [result["quarantined"] for result in ask(client, "quarantine", table="staged")["results"]] == [
        1,
        0,
    ]


def test_each_planned_task_runs_one_check(client):
    tasks = plan_tasks(client, None, "t", "fail")

    ran = [[result["check"] for result in ask(client, **task)["results"]] for task in tasks]
    assert ran == [["not_null(id)"], ["row_count"]]


def test_gates_and_scheduled_checks_are_sent_onward(client, onward):
    def completed(mark):
        return [
            event for _, event in onward.requests if event["eventType"] == "COMPLETE" and mark in str(event)
        ]

    gate = ask(client, "warn", table="staged")

    (event,) = wait_for(lambda: completed(gate["id"]))
    (table,) = event["inputs"]
    assert (event["job"]["name"], table["name"].rpartition(".")[2]) == ("gate.t", "staged")
    assert table["inputFacets"]["dataQualityMetrics"]["columnMetrics"]["id"]["nullCount"] == 1
    assert wait_for(lambda: completed("'checks."))


@pytest.mark.parametrize("mode", ["fail", "warn"])
def test_a_gate_that_could_never_check_anything_is_refused_in_every_mode(server, client, mode):
    with pytest.raises(RefusedError, match="404"):
        ask(client, mode, dataset="misspelt")
    with pytest.raises(RefusedError, match="401") as refusal:
        ask(Client(server.url, "s3cret"), mode)
    assert "s3cret" not in str(refusal.value)


def test_the_connection_test_needs_the_token(server, client):
    client.ping()
    with pytest.raises(RefusedError, match="401"):
        Client(server.url).ping()


def test_an_outage_stops_only_a_fail_gate(nobody):
    with pytest.raises(GateStoppedError, match=r"Nothing was checked.*cannot be reached"):
        ask(nobody)
    assert [ask(nobody, mode)["status"] for mode in ("warn", "quarantine")] == ["error", "error"]


def test_an_outage_while_listing_never_leaves_a_gate_without_tasks(nobody):
    with pytest.raises(GateStoppedError):
        plan_tasks(nobody, "orders", None, "fail")
    assert plan_tasks(nobody, "orders", None, "warn") == [{"contract": "orders", "checks": None}]


@pytest.mark.parametrize("status", [200, 404, 502])
def test_a_proxys_own_answer_is_an_outage_and_the_resent_request_keeps_its_id(receiver, status):
    receiver.status = status
    with pytest.raises(UnavailableError, match="not an answer of Hopwatch's"):
        Client(receiver.url, outage_timeout=0.3).run_gate({"dataset": "t"})
    assert len(receiver.requests) > 1
    assert len({request["request_id"] for _, request in receiver.requests}) == 1


def test_a_gate_outlasts_a_crash_of_the_server_just_after_it_was_accepted(server, client, monkeypatch):
    restart = threading.Thread(target=server.serve)

    def crash(_):
        clock.sleep = time.sleep
        server.kill()
        restart.start()

    clock = SimpleNamespace(monotonic=time.monotonic, sleep=crash)
    monkeypatch.setattr("hopwatch_airflow.client.time", clock)
    monkeypatch.setattr("tests.support.processes.free_port", lambda: server.port)

    assert ask(client)["status"] == "pass"
    restart.join()


@pytest.mark.parametrize(
    ("fields", "address"),
    [
        (("hopwatch",), "http://hopwatch:5000"),
        (("hopwatch", 443), "https://hopwatch:443"),
        (("hopwatch", None, "https"), "https://hopwatch"),
        (("hopwatch:81",), "http://hopwatch:81"),
        ((" https://example.com/hopwatch/ ", 8443), "https://example.com:8443/hopwatch"),
    ],
)
def test_a_connections_fields_make_an_address(fields, address):
    assert address_of(*fields) == address


@pytest.mark.parametrize("host", [None, "ftp://hopwatch", "hopwatch:port", "https://me:s3cret@hopwatch"])
def test_a_bad_host_is_refused_without_being_shown(host):
    with pytest.raises(RefusedError, match="needs a host") as refusal:
        address_of(host)
    assert "s3cret" not in str(refusal.value)
