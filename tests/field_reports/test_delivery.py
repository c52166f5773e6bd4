"""Large, concurrent and leaky requests to a real server."""

import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from lineage.ingest.parse import MAX_BYTES
from tests.support.events import dataset, event, run
from tests.support.ports import wait_for
from tests.support.processes import Hopwatch

SINGLE, BATCH = "/api/v1/lineage", "/api/v1/lineage/batch"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Hopwatch(tmp_path_factory.mktemp("server")).serve()
    yield running
    running.kill()


def failure(table, **facets):
    return json.dumps(event("FAIL", 1, f"load_{table}", table, [], [table], facets)).encode()


def status_of(server, table):
    return server.get("trace", namespace="n", name=table)["status"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_ten_megabyte_facet_is_accepted_and_stays_out_of_lists(server, pack):
    table = pack.__name__
    body = pack(failure(table, plan={"text": "x" * 10_000_000}))
    assert server.http.post(SINGLE, content=body).status_code == 201
    assert status_of(server, table) == "broken"
    assert len(json.dumps(server.get("runs", job=f"load_{table}"))) < 1000


@pytest.mark.parametrize(("size", "status"), [(MAX_BYTES, 201), (MAX_BYTES + 1, 413)])
def test_the_size_limit_is_exact_after_decompression(server, size, status):
    body = gzip.compress(failure("edge").ljust(size), 1)
    assert server.http.post(SINGLE, content=body).status_code == status


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads the process table of Linux")
def test_bodies_far_past_the_limits_are_refused_in_bounded_memory(server):
    gigabyte = gzip.compress(b" " * 10_000_000) * 100
    for path in (SINGLE, BATCH):
        assert server.http.post(path, content=gigabyte).status_code == 413
        for opening in (b"[", b'{"a":'):
            response = server.http.post(path, content=opening * 5_000_000)
            assert (response.status_code, "200 levels" in response.text) == (400, True)
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{server.process.pid}/status").read_text())
    assert int(peak[1]) < 400_000


def test_a_latin_1_byte_in_a_batch_loses_no_event(server):
    odd = failure("latin", errorMessage={"message": "caf?"}).replace(b"caf?", b"caf\xe9")
    response = server.http.post(BATCH, content=b"[" + b",".join([failure("before"), odd]) + b"]")
    assert response.is_success
    assert [status_of(server, table) for table in ("before", "latin")] == ["broken", "broken"]


def test_twenty_writers_naming_tables_in_opposite_orders_lose_nothing(hopwatch, store_url):
    hopwatch.environment["HOPWATCH_DB"] = store_url
    tables = [f"t{n}" for n in range(20)]
    events = [event for n in range(40) for event in run(n, "load", [], tables[:: 1 if n % 2 else -1])]
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(hopwatch.serve().post, events))
    assert [attempt["outcome"] for attempt in hopwatch.get("runs", job="load")["runs"]] == ["succeeded"] * 40


def test_credentials_reach_no_answer_log_or_alert(hopwatch, receiver):
    url = "postgres://etl:hunter2@db:5432"
    about = {"schema": {"fields": [{"name": "a", "type": url}]}, "dataSource": {"uri": url}}
    inputs = [dataset("shop.t", "jdbc:sqlserver://db;user=etl;password=hunter2"), dataset(f"{url}/x", "f")]
    facets = {
        "errorMessage": {"message": f"cannot reach {url} with password=hunter2"},
        "custom": {"password": "hunter2"},
        "sql": {"query": "COPY t FROM 's3://b' CREDENTIALS 'hunter2'"},
        "parent": {"run": url},
    }
    options = {"run_facets": facets, "job_facets": facets, "namespace": url}
    hopwatch.configure(sweep_every="1s", alerts={"group_wait": "0s", "routes": [{"to": receiver.url}]})
    hopwatch.serve().post(run(1, "load", [], [dataset("shop.t", url)], job_facets={"sql": {"query": "1"}}))
    hopwatch.post(
        run(datetime.now(UTC), "load", inputs, [dataset("shop.t", url, **about)], "FAIL", **options)
    )
    refused = hopwatch.http.post(SINGLE, json={"eventTime": url, "job": {}})
    table = {"namespace": "postgres://db", "name": "shop.t"}
    said = [
        wait_for(receiver.taken),
        refused.text,
        hopwatch.get("runs", job="load", namespace="postgres://db:5432"),
    ]
    said += [hopwatch.get(route, **table) for route in ("trace", "graph", "columns", "impact")]
    said += [hopwatch.get(route) for route in ("datasets", "jobs", "doctor", "incidents")]
    said.append(hopwatch.http.get("/api/v1/trace", params={"namespace": url, "name": "nothing"}).text)
    assert [text for text in (*said, hopwatch.log) if "hunter2" in str(text)] == []
