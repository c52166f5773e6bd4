from datetime import timedelta

from collector import clock
from tests.support.events import run
from tests.support.ports import wait_for
from tests.support.slos import external


def test_the_pages_say_that_nobody_was_paged(hopwatch):
    hopwatch.configure(sweep_every="1s")
    http = hopwatch.serve().http
    hopwatch.post(run(0, "load", [], ["raw"]))
    http.post("/api/v1/incidents", json={"summary": "revenue is low", "severity": "page"})
    assert wait_for(lambda: hopwatch.get("incidents/1")["untold"] == "No route took it.")
    assert hopwatch.get("incidents/1")["unrouted_page"]
    for path in ("/", "/incidents", "/incidents/1", "/doctor"):
        assert "no route, so nobody was" in http.get(path).text, path


def test_a_night_on_call(hopwatch, receiver):
    hopwatch.configure(sweep_every="1s", datasets=[external()], alerts={"group_wait": "0s"})
    post = hopwatch.serve("--webhook", receiver.url).http.post
    assert hopwatch.run("slo", "--gate", "--url", hopwatch.url).returncode == 3

    failed = {"dataset": "mart", "indicator": "freshness", "passed": False}
    sent = [failed | {"observed_at": str(clock.now() - timedelta(minutes=ago))} for ago in (0, 15)]
    assert post("/api/v1/observations", json=[sent[0] | {"dataset": "typo"}]).status_code == 400
    assert post("/api/v1/observations", json=sent).status_code == 201
    wait_for(lambda: receiver.taken("opened"))
    gate = hopwatch.run("slo", "--gate")
    assert (gate.returncode, "SPENT: 2 failures, of 0 allowed" in gate.stdout) == (1, True)

    assert hopwatch.json("incident", "acknowledge", 1, "--url", hopwatch.url)["state"] == "acknowledged"
    assert post("/api/v1/incidents/1/mitigate").json()["state"] == "mitigated"
    assert post("/api/v1/incidents/1/note", json={"note": "a bad deploy"}).status_code == 200
    hopwatch.run("incident", "resolve", 1)
    wait_for(lambda: receiver.taken("resolved"))
    refused = [
        post(f"/api/v1/incidents/{path}").status_code for path in ("1/resolve", "1/review", "9/resolve")
    ]
    assert refused == [400, 400, 404]
    assert post("/api/v1/incidents/1/review", json={"verdict": "right"}).json()["state"] == "reviewed"
    assert "note: a bad deploy" in hopwatch.run("incident", "show", 1).stdout

    quiet = {"reason": "migration", "dataset": "mart", "duration": "1h"}
    assert post("/api/v1/silences", json=quiet).status_code == 201
    reported = post("/api/v1/incidents", json={"summary": "revenue is low", "dataset": "mart"}).json()
    assert [entry["action"] for entry in reported["timeline"]] == ["reported"]
    assert post("/api/v1/silences/1/end").json() == {"silences": []}
    wait_for(lambda: len(receiver.taken("opened")) == 2)
