import json

import pytest

from tests.support.events import run
from tests.support.ports import wait_for
from tests.support.processes import Hopwatch
from tests.support.recordings import SCENARIOS, recording

SCENARIO = "airflow3/dbt_model_error"
AT = SCENARIOS[SCENARIO]["checkpoints"][-1]["at"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Hopwatch(tmp_path_factory.mktemp("server")).serve()
    assert running.http.post("/api/v1/lineage/batch", json=recording(SCENARIO)).is_success
    yield running
    running.kill()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("datasets marts --limit 1", "There are more: --offset 1"),
        ("jobs load_raw", "load_orders.load_raw_orders"),
        ("datasets --status broken", "analytics.marts.fct_order_line"),
        ("jobs --status failed", "dbt_build"),
        ("runs dbt_build", "failed"),
        ("graph fct_order_line --format dot --direction up", "digraph lineage"),
        ("columns fct_order_line.quantity", "← analytics.raw.order_items.quantity"),
        ("impact raw.order_items.quantity", "analytics.marts.fct_order_line (amount_eur, quantity)"),
        ("doctor", "Found nothing"),
    ],
)
def test_each_command_prints_a_collectors_answer(server, command, expected):
    done = server.run(*command.split(), "--at", AT, "--url", server.url)
    assert (done.returncode, expected in done.stdout) == (0, True), done.stdout + done.stderr


def test_the_command_line_and_the_api_give_one_graph(server):
    assert server.json("graph", "raw.orders", "--at", AT) == server.get("graph", name="raw.orders", at=AT)
    drawn = server.http.get("/api/v1/graph", params={"job": "dbt_build", "format": "mermaid", "at": AT})
    assert drawn.text.startswith("flowchart LR")


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("graph", 400),
        ("graph?name=nothing", 404),
        ("graph?name=raw.orders&format=png", 400),
        ("datasets?limit=0", 400),
        ("jobs?status=fine", 400),
        ("datasets?q=%00&namespace=%00", 200),
        ("runs?job=%00", 404),
        ("columns?name=fct_order_line.nothing", 404),
        ("impact?job=dbt_build&column=x", 400),
    ],
)
def test_an_odd_question_is_no_server_error(server, query, status):
    assert server.http.get(f"/api/v1/{query}").status_code == status


def test_every_read_route_has_a_typed_answer(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    answers = {path: item["get"]["responses"]["200"] for path, item in paths.items() if "get" in item}
    assert [
        path for path, item in answers.items() if "/api/" in path and "$ref" not in json.dumps(item)
    ] == []


def test_the_doctor_hears_of_a_doubled_path(server):
    server.http.post("/api/v1/api/v1/lineage", json=run(1, "load")[1])
    wait_for(lambda: "doubled_path" in [problem["kind"] for problem in server.get("doctor")["findings"]])
