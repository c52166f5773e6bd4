"""One declaration serves the route, the local command and `--url`."""

import pytest

from collector.api.endpoints import router
from collector.auth.policy import scopes_for
from collector.operations.registry import OPERATIONS, PLACEHOLDER
from tests.support.events import run
from tests.support.registry import contract
from tests.support.slos import external
from tests.support.warehouses import Warehouse

AT = "2026-10-01T05:00:00+02:00"


def test_every_operation_has_a_route():
    routes = {(method, route.path) for route in router.routes for method in route.methods}
    assert routes == {(operation.method, operation.path) for operation in OPERATIONS.values()}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=lambda operation: operation.name)
def test_the_middleware_lets_through_the_scopes_that_are_declared(operation):
    path = PLACEHOLDER.sub("1", operation.path)
    assert scopes_for(operation.method, path, b"limit=1") == operation.scopes


def test_a_command_answers_alike_here_and_through_a_server(hopwatch):
    warehouse = Warehouse(f"sqlite:///{hopwatch.folder}/warehouse.db")
    warehouse.table("id integer", [1])
    config = warehouse.config({"type": "not_null", "column": "id"})
    hopwatch.configure(**config | {"datasets": [*config["datasets"], external()]})
    (hopwatch.folder / "a.yaml").write_text(contract("sales/ü 1", "t"))
    hopwatch.serve().post(run(1, "load", ["raw"], ["orders"]))
    url = "--url", hopwatch.url
    assert hopwatch.json("contract", "publish", "a.yaml", *url)["created"]
    silence = hopwatch.json("silence", "add", "--job", "x", "--for", "90s", "--reason", "a move", *url)
    assert silence["reason"] == "a move"

    for command in (
        ("trace", "orders", "--at", AT),
        ("graph", "load", "--job", "--direction", "down", "--at", AT),
        ("contract", "show", "sales/ü 1@v1"),
        ("quarantine", "list", "--state", "all"),
        ("silence", "list"),
    ):
        assert hopwatch.json(*command) == hopwatch.json(*command, *url), command

    # A name is a dataset's only if no contract has it, not if that contract lacks the check.
    for where in ((), url):
        assert hopwatch.json("gate", "t", *where)["contract"] is None
    (hopwatch.folder / "b.yaml").write_text(contract("t", "t"))
    hopwatch.run("contract", "publish", "b.yaml")
    for where in ((), url):
        assert hopwatch.run("gate", "t", "--check", "not_null(id)", *where).returncode == 2
