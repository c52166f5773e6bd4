import pkgutil
import re
from importlib import import_module

import pytest

import collector.api
import collector.web.pages
from collector.auth.access import MOST_FAILURES
from collector.server.ingest import HANDLERS
from sql.store import open_store
from tests.support.processes import Hopwatch
from tests.support.tokens import bearer, browser_of, issue

OPEN = {"/healthz", "/readyz", "/login"}


def every_route():
    yield "GET", "/openapi.json"
    yield from (("POST", path + slash) for path in HANDLERS for slash in ("", "/"))
    # A name that looks like the ingest route.
    yield "POST", "/api/v1/contracts/api/v1/lineage/retire"
    for package in (collector.api, collector.web.pages):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            if router := getattr(import_module(module.name), "router", None):
                for route in router.routes:
                    yield from ((method, re.sub(r"\{.*?\}", "1", route.path)) for method in route.methods)


def holders_allowed(method, path):
    if path.rstrip("/") in HANDLERS:
        return {"ingest"}
    if path == "/api/v1/observations":
        return {"ingest", "write"}
    if (method, path) == ("POST", "/api/v1/gates"):
        return {"gate", "write"}
    if path in ("/api/v1/gates/checks", "/api/v1/gates/1"):
        return {"gate", "read", "write"}
    if path == "/logout" or (method == "GET" and path not in ("/contract-editor", "/incidents/1/repair")):
        return {"read", "write"}
    return {"write"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    hopwatch = Hopwatch(tmp_path_factory.mktemp("scopes"))
    store = open_store(hopwatch.environment["HOPWATCH_DB"])
    hopwatch.tokens = {
        scope: issue(store, f"may-{scope}", scope) for scope in ("ingest", "gate", "read", "write")
    }
    store.close()
    yield hopwatch.serve()
    hopwatch.kill()


def test_every_route_admits_its_scopes_and_no_other(server):
    routes = {(method, path) for method, path in every_route() if path not in OPEN}
    assert len(routes) > 70
    for method, path in sorted(routes):
        assert server.http.request(method, path).status_code == 401, (method, path)
        for holder, token in server.tokens.items():
            status = server.http.request(method, path, headers=bearer(token)).status_code
            is_right = (
                status not in (401, 403, 500) if holder in holders_allowed(method, path) else status == 403
            )
            assert is_right, (holder, method, path, status)


def test_a_reader_is_offered_no_action_and_is_told_why(server):
    made = server.http.post(
        "/api/v1/incidents", json={"summary": "Wrong"}, headers=bearer(server.tokens["write"])
    )
    incident = f"/incidents/{made.json()['id']}"
    silence = {"reason": "Known", "incident": made.json()["id"], "duration": "1h"}
    server.http.post(
        "/api/v1/silences", json=silence, headers=bearer(server.tokens["write"])
    ).raise_for_status()
    reader, writer = browser_of(server), browser_of(server)
    reader.post("/login", data={"token": server.tokens["read"]})
    writer.post("/login", data={"token": server.tokens["write"]})
    for path, action in (
        (incident, "Acknowledge"),
        (incident, "End silence"),
        ("/contracts", "New contract"),
    ):
        assert action in writer.get(path).text
        assert action not in reader.get(path).text
    assert "You may only read" in reader.get(incident).text
    refused = reader.post(incident, data={"action": "acknowledge"})
    assert (refused.status_code, "<h1>Forbidden" in refused.text) == (403, True)
    assert "needs the write scope" in refused.text


def test_guessing_at_the_login_is_slowed_without_locking_holders_out(server):
    browser = browser_of(server)
    assert "may only send events" in browser.post("/login", data={"token": server.tokens["ingest"]}).text
    answers = [browser.post("/login", data={"token": "guess"}) for _ in range(MOST_FAILURES)]
    assert [answer.status_code for answer in answers] == [401] * (MOST_FAILURES - 1) + [429]
    assert int(answers[-1].headers["Retry-After"]) > 0
    assert browser.post("/login", data={"token": server.tokens["read"]}).status_code == 303
