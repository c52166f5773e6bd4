import gzip
import json
import re
import socket
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.support.events import run
from tests.support.ports import wait_for
from tests.support.postgres import Postgres
from tests.support.processes import Hopwatch

SINGLE, BATCH = "/api/v1/lineage", "/api/v1/lineage/batch"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Hopwatch(tmp_path_factory.mktemp("server")).serve()
    yield running
    running.kill()


def failure(table, time=1):
    return run(time, f"load_{table}", [], [table], "FAIL")[1]


def status_of(server, table):
    return server.get("trace", namespace="n", name=table)["status"]


@pytest.mark.parametrize("packed", [False, True])
def test_a_chunked_body_is_traceable_as_soon_as_it_is_acknowledged(server, packed):
    table = uuid.uuid4().hex
    body = json.dumps(failure(table)).encode()
    body, headers = (gzip.compress(body), {"Content-Encoding": "gzip"}) if packed else (body, {})
    assert server.http.post(SINGLE, content=iter([body[:20], body[20:]]), headers=headers).status_code == 201
    assert status_of(server, table) == "broken"


def test_an_event_from_a_fast_clock_is_seen_at_once(server):
    server.post(failure("fast", datetime.now(UTC) + timedelta(minutes=2)))
    assert status_of(server, "fast") == "broken"


@pytest.mark.parametrize("path", [f"{SINGLE}/", "/api/v1/api/v1/lineage"])
def test_a_slip_in_the_senders_url_loses_nothing(server, path):
    table = uuid.uuid4().hex
    assert server.http.post(path, json=failure(table)).status_code == 201
    assert status_of(server, table) == "broken"


def test_a_batch_keeps_the_neighbours_of_a_bad_event(server):
    answer = server.http.post(BATCH, json=[failure("first"), {"eventTime": 1}, failure("third")]).json()
    assert answer["status"] == "partial_success"
    assert answer["summary"] == {
        "received": 3,
        "successful": 2,
        "failed": 1,
        "retriable": 0,
        "non_retriable": 1,
    }
    assert [(failed["index"], failed["retriable"]) for failed in answer["failed_events"]] == [(1, False)]
    assert [status_of(server, table) for table in ("first", "third")] == ["broken", "broken"]


@pytest.mark.parametrize(
    ("path", "body", "encoding", "status", "complaint"),
    [
        (SINGLE, b"{", "identity", 400, "not valid JSON"),
        (BATCH, b"{}", "identity", 400, "must be a JSON array"),
        (SINGLE, gzip.compress(b"{}")[:-9], "gzip", 400, "not valid gzip"),
        (SINGLE, b"{}", "br", 415, "Use gzip"),
        (SINGLE, gzip.compress(b" " * 40_000_000, 1), "gzip", 413, "32 MiB"),
        (BATCH, b" " * 34_000_000, "identity", 413, "32 MiB"),
    ],
    ids=["syntax", "no array", "cut gzip", "brotli", "bomb", "large"],
)
def test_bad_input_is_refused_with_its_cause(server, path, body, encoding, status, complaint):
    response = server.http.post(path, content=body, headers={"Content-Encoding": encoding})
    assert response.status_code == status
    assert complaint in response.json()["detail"]


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("namespace=n&name=never", 404),
        ("namespace=n&name=a%00b", 404),
        ("name=%00", 404),
        ("", 400),
        ("name=t&at=soon", 400),
    ],
)
def test_a_bad_question_is_a_4xx(server, query, status):
    assert server.http.get(f"/api/v1/trace?{query}").status_code == status


def test_the_api_describes_itself_and_counts_events(server):
    server.post(failure("counted"))
    assert SINGLE in server.http.get("/openapi.json").json()["paths"]
    assert 'hopwatch_events_total{result="accepted"} 0.0' not in server.http.get("/metrics").text


def test_a_killed_server_has_lost_no_acknowledged_event(hopwatch, store_url):
    hopwatch.environment["HOPWATCH_DB"] = store_url
    hopwatch.serve()
    acknowledged = []

    def send():
        with suppress(httpx.TransportError):
            for _ in range(5000):
                event = failure("t")
                if hopwatch.http.post(SINGLE, json=event).status_code == 201:
                    acknowledged.append(event["run"]["runId"])

    with ThreadPoolExecutor(8) as pool:
        senders = [pool.submit(send) for _ in range(8)]
        wait_for(lambda: len(acknowledged) > 300)
        hopwatch.kill()
    assert not any(sender.exception() for sender in senders)
    stored = [sent["run"]["runId"] for sent in hopwatch.exported()]
    assert set(acknowledged) <= set(stored)
    assert len(stored) == len(set(stored))


def test_a_stopped_postgres_gives_503_until_it_is_back(hopwatch, postgres_binaries):
    database = Postgres(postgres_binaries, throwaway=True)
    try:
        hopwatch.environment["HOPWATCH_DB"] = database.url()
        hopwatch.serve().post(failure("before"))
        database.stop()
        response = hopwatch.http.post(SINGLE, json=failure("during"))
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        assert [
            hopwatch.http.get(path).status_code for path in ("/healthz", "/readyz", "/api/v1/missed")
        ] == [200, 503, 503]
        database.start()
        hopwatch.post(failure("after"))
        assert status_of(hopwatch, "before") == "broken"
    finally:
        database.remove()


@pytest.mark.slow
def test_a_locked_sqlite_file_gives_503_and_not_a_hang(hopwatch):
    hopwatch.serve()
    with closing(sqlite3.connect(hopwatch.folder / "store.db", timeout=20)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert hopwatch.http.post(SINGLE, json=failure("t")).status_code == 503
    hopwatch.post(failure("t"))
    assert status_of(hopwatch, "t") == "broken"


def test_bodies_in_flight_are_bounded_and_large_ones_cannot_shut_out_small(server):
    head = b"POST /api/v1/lineage/batch HTTP/1.1\r\nHost: localhost\r\nContent-Length: 32000000\r\n\r\n"
    large = b"[" + b" " * 8_000_000 + b"]"
    with ExitStack() as stack:

        def refused_beside_another_slow_body():
            """Three fill the room, but the server may turn away one that it has not yet read to the end."""
            slow = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            slow.sendall(head + b" " * 31_900_000)
            server.http.get("/metrics")
            return (answer := server.http.post(BATCH, content=large)).is_error and answer

        refusal = wait_for(refused_beside_another_slow_body)
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        server.post(failure("beside_an_import"))
    wait_for(lambda: server.http.post(BATCH, content=large).is_success)


def test_a_batch_of_large_events_is_committed_in_parts_so_that_others_get_a_turn(server):
    def commits():
        return float(re.search(r"commit_seconds_count (\S+)", server.http.get("/metrics").text)[1])

    before = commits()
    bulky = [failure(f"bulky{number}") | {"padding": "x" * 2**21} for number in range(6)]
    assert server.http.post(BATCH, json=bulky).json()["summary"]["successful"] == 6
    assert commits() - before == 3
