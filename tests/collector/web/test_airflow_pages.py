"""Signing in with an Airflow account, and repairs, against a stand-in for Airflow on loopback."""

import http.server
import threading
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.airflow import RealDagRun
from tests.support.airflow_api import LOGIN, USERS, AirflowApi
from tests.support.ports import wait_for

TOKEN = "a token for the producers"


@pytest.fixture(params=[3, 2])
def api(request):
    stand_in = AirflowApi(lambda: datetime.now(UTC), request.param)

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked = httpx.Request(
                self.command, f"http://airflow{self.path}", headers=dict(self.headers), content=body
            )
            response = stand_in.answer(asked)
            self.send_response(response.status_code)
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_POST = answer  # noqa: N815

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stand_in.entry = {
            "url": f"http://127.0.0.1:{server.server_port}",
            "namespace": "n",
            "sign_in": True,
        } | LOGIN
        yield stand_in
        server.shutdown()


def sign_in(hopwatch, name, password=None):
    hopwatch.http.cookies.clear()
    return hopwatch.http.post(
        "/login", data={"username": name, "password": password or USERS[name]}
    ).status_code


def may(hopwatch):
    report = hopwatch.http.post("/api/v1/incidents", json={"summary": "x"}, headers={"Origin": hopwatch.url})
    return hopwatch.http.get("/api/v1/incidents").status_code, report.status_code


def test_airflow_decides_who_reads_and_the_config_who_writes(hopwatch, api):
    hopwatch.environment["HOPWATCH_TOKEN"] = TOKEN
    hopwatch.configure(airflow=[api.entry | {"writers": ["ada"]}])
    hopwatch.serve()
    assert (sign_in(hopwatch, "ada", "a guess"), may(hopwatch)) == (401, (401, 401))
    assert (sign_in(hopwatch, "bob"), may(hopwatch)) == (303, (200, 403))
    assert hopwatch.http.get("/incidents/1/repair").status_code == 403
    assert (sign_in(hopwatch, "ada"), may(hopwatch)) == (303, (200, 201))
    assert hopwatch.get("incidents/1")["timeline"][0]["by"] == "ada"
    assert all(USERS["ada"].encode() not in path.read_bytes() for path in hopwatch.folder.iterdir())

    hopwatch.configure(airflow=[api.entry])
    assert hopwatch.run("reload", "--url", hopwatch.url).returncode == 0
    assert may(hopwatch) == (200, 403)
    cookies = dict(hopwatch.http.cookies)
    hopwatch.http.post("/logout", headers={"Origin": hopwatch.url})
    hopwatch.http.cookies.update(cookies)
    assert may(hopwatch) == (401, 401)

    api.interceptor = lambda request: None if "version" in request.url.path else httpx.Response(200, json={})
    assert sign_in(hopwatch, "ada", "an Airflow that accepts everybody") == 503


def test_a_server_that_is_open_to_all_does_not_offer_it(hopwatch):
    hopwatch.configure(airflow=[{"url": "http://127.0.0.1:9", "namespace": "n", "sign_in": True} | LOGIN])
    assert "would keep nobody out" in hopwatch.run("serve", "--port", "0").stderr


@pytest.mark.parametrize("api", [3], indirect=True)
def test_a_repair_starts_only_when_its_dry_run_is_confirmed(hopwatch, api, page):
    cleared, usual = [], api.routes

    def clear(query, body, dag):
        cleared.append(body["dry_run"])
        return {"task_instances": api.instances_of(api.runs[dag, body["dag_run_id"]])}

    api.routes = lambda: [(r"POST /dags/([^/]+)/clearTaskInstances", clear), *usual()]
    began = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=10)
    dag = RealDagRun("d", began, {"load": []}).task("load", began, [], ["raw"], "FAIL")
    api.observe(*dag.end(began + timedelta(minutes=2), load="failed"))
    hopwatch.environment["HOPWATCH_TOKEN"] = TOKEN
    hopwatch.configure(airflow=[api.entry | {"writers": ["ada"], "repair": True}], sweep_every="1s")
    hopwatch.serve().http.headers["Authorization"] = f"Bearer {TOKEN}"
    hopwatch.post(dag.events)
    wait_for(lambda: hopwatch.get("incidents")["incidents"])

    page.goto(f"{hopwatch.url}/incidents/1/repair")
    page.locator("[name=username]").fill("ada")
    page.locator("[name=password]").fill(USERS["ada"])
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("Clears load in the run")
    assert all(cleared)
    page.get_by_role("button", name="Start the repair").click()
    wait_for(lambda: not all(cleared))
    assert page.url.endswith("/incidents/1")
