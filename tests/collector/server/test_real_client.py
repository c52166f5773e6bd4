from datetime import UTC, datetime

import pytest
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import (
    DatasetEvent,
    Job,
    JobEvent,
    OutputDataset,
    Run,
    RunEvent,
    RunState,
    StaticDataset,
)
from openlineage.client.facet_v2 import error_message_run
from openlineage.client.uuid import generate_new_uuid

from tests.support.processes import Hopwatch

TOKEN = "a-long-enough-token"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Hopwatch(tmp_path_factory.mktemp("server"))
    running.environment["HOPWATCH_TOKEN"] = TOKEN
    running.serve().http.headers["Authorization"] = f"Bearer {TOKEN}"
    yield running
    running.kill()


def client_for(server, transport, key=TOKEN, **options):
    auth = {"type": "api_key", "apiKey": key}
    return OpenLineageClient(
        config={"transport": {"type": transport, "url": server.url, "auth": auth, **options}}
    )


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}], ids=["plain", "gzip"])
@pytest.mark.parametrize("transport", ["http", "async_http"])
def test_events_from_openlineage_python_are_traced(server, transport, options):
    client, namespace = client_for(server, transport, **options), f"{transport}{len(options)}"
    now, job, run_id = datetime.now(UTC).isoformat(), Job(namespace, "load"), str(generate_new_uuid())
    error = error_message_run.ErrorMessageRunFacet(message="disk full", programmingLanguage="python")
    outputs = [OutputDataset(namespace, "orders")]
    client.emit(RunEvent(eventType=RunState.START, eventTime=now, run=Run(run_id), job=job, outputs=outputs))
    client.emit(
        RunEvent(eventType=RunState.FAIL, eventTime=now, run=Run(run_id, {"errorMessage": error}), job=job)
    )
    client.emit(
        JobEvent(eventTime=now, job=Job(namespace, "plan"), outputs=[OutputDataset(namespace, "planned")])
    )
    client.emit(DatasetEvent(eventTime=now, dataset=StaticDataset(namespace, "static")))
    assert client.close(timeout=30)

    (cause,) = server.get("trace", namespace=namespace, name="orders")["causes"]
    assert (cause["kind"], cause["run_id"], cause["message"]) == ("failed", run_id, "disk full")
    assert {
        server.get("trace", namespace=namespace, name=name)["status"] for name in ("planned", "static")
    } == {"unknown"}


def test_a_wrong_api_key_is_refused_and_logged(server):
    event = DatasetEvent(eventTime=datetime.now(UTC).isoformat(), dataset=StaticDataset("wrong", "t"))
    with pytest.raises(OSError, match="401"):
        client_for(server, "http", key="wrong").emit(event)
    assert server.http.get("/api/v1/trace", params={"namespace": "wrong", "name": "t"}).status_code == 404
    assert "Refused an event" in server.log
    assert TOKEN not in server.log


def test_only_the_health_routes_need_no_token(server):
    paths = ("/healthz", "/readyz", "/metrics", "/api/v1/missed")
    assert [server.http.get(path, headers={"Authorization": ""}).status_code for path in paths] == [
        200,
        200,
        401,
        401,
    ]
