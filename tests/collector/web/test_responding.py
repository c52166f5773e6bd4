"""All that an incident offers, done on its page."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.airflow import DAILY, DagRun
from tests.support.events import dataset, run
from tests.support.ports import wait_for

expect.set_options(timeout=20_000)
TODAY = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=20)
AT_THIS_TIME = DAILY | {"expression": f"{TODAY.minute} {TODAY.hour} * * *"}


def day(back, end="COMPLETE", tasks=("load",)):
    due = TODAY - timedelta(days=back)
    dag = DagRun("d", due, {task: [] for task in tasks}, timetable=AT_THIS_TIME)
    for task in tasks:
        dag.task(task, due + timedelta(seconds=5), [], [f"{task}_t"], end, sql=f"call load('{due.date()}')")
    return dag.end(
        due + timedelta(minutes=1), **dict.fromkeys(tasks, "failed" if end == "FAIL" else "success")
    )


@pytest.fixture
def server(hopwatch):
    def serve(*events, **sections):
        hopwatch.configure(sweep_every="1s", alerts={"group_wait": "0s"}, **sections)
        hopwatch.serve().http.post(
            "/api/v1/lineage/batch", json=[one for batch in events for one in batch]
        ).raise_for_status()
        wait_for(lambda: hopwatch.get("incidents")["incidents"])
        return hopwatch

    return serve


def press(page, name, note=None):
    if note is not None:
        page.get_by_label("Note, or reason").fill(note)
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def test_one_interval_is_accepted_and_then_the_rest(server, page):
    hopwatch = server(day(3), day(2, "FAIL"), day(1, "FAIL"), day(0))
    page.goto(f"{hopwatch.url}/incidents/1")
    page.get_by_label("What to accept").select_option(index=1)
    chosen = page.get_by_label("What to accept").input_value()
    press(page, "Accept", "   ")
    expect(page.get_by_role("alert")).to_contain_text("The reason is empty")
    expect(page.get_by_label("What to accept")).to_have_value(chosen)
    page.faults.clear()
    press(page, "Accept", "A holiday")
    expect(page.locator("#timeline")).to_contain_text("Accepted d.load for")
    again = hopwatch.http.post(
        "/incidents/1", data={"action": "accept", "interval": chosen, "note": "A holiday"}
    )
    assert again.status_code == 303
    assert len(hopwatch.get("trace", name="load_t")["causes"][0]["intervals"]) == 1
    press(page, "Accept", "Nobody reads it")
    wait_for(lambda: not hopwatch.get("incidents")["incidents"])


def test_a_missed_dag_is_named_with_all_its_owners_retired_whole_and_brought_back(server, page):
    tasks = ("a", "b", "c")
    owners = [{"namespace": "n", "name": f"d.{task}", "owner": f"team-{task}"} for task in tasks]
    hopwatch = server(day(3, tasks=tasks), day(2, tasks=tasks), jobs=owners)
    (incident,) = hopwatch.get("incidents")["incidents"]
    assert (incident["heading"], incident["cause"]["owner"].count("team-")) == ("d did not start", 3)
    assert "hopwatch retire d --namespace" in str(incident["remedies"])
    pasted = hopwatch.run(*incident["remedies"][1]["command"].split()[1:])
    assert (pasted.returncode, "Put your reason in the place of WHY" in pasted.stderr) == (2, True)

    page.goto(f"{hopwatch.url}/incidents/1")
    press(page, "Retire", "It was deleted")
    assert hopwatch.get("missed")["missed"] == []
    (table,) = hopwatch.get("datasets", q="a_t")["datasets"]
    assert (table["status"], table["owner"], bool(table["built_at"])) == ("unknown", "team-a", True)
    assert "was retired with d" in hopwatch.run("retire", "d.a", "--undo").stderr
    page.goto(f"{hopwatch.url}/job?name=d.a")
    press(page, "Take back the retirement of d")
    assert [miss["job"]["name"] for miss in hopwatch.get("missed")["missed"]] == ["d"]


def test_a_silence_is_planned_in_local_time_and_marks_the_incident_that_it_covers(server, page):
    hopwatch = server(run(TODAY, "load", [], ["raw"], "FAIL"))
    page.goto(f"{hopwatch.url}/dataset?name=raw")
    page.get_by_role("link", name="Silence it for planned work").click()
    page.get_by_label("From").fill("2020-01-01T09:00")
    page.get_by_label("Reason").fill("Migration")
    press(page, "Add silence")
    expect(page.get_by_role("alert")).to_contain_text("must end in the future")
    expect(page.get_by_label("From")).to_have_value("2020-01-01T09:00")
    page.faults.clear()
    page.get_by_label("From").fill("2099-01-01T09:00")
    press(page, "Add silence")
    (planned,) = hopwatch.get("silences")["silences"]
    assert (planned["starts_at"][:16], planned["dataset"], planned["reason"]) == (
        "2099-01-01T00:00",
        "raw",
        "Migration",
    )
    assert "1 incident needs attention" in hopwatch.http.get("/").text

    page.goto(f"{hopwatch.url}/incidents/1")
    press(page, "Silence", "A fix is in review")
    expect(page.locator("#timeline")).to_contain_text("A fix is in review")
    page.goto(hopwatch.url)
    expect(page.locator("h1")).to_have_text("1 open incident, silenced")


def test_a_review_survives_a_refresh_and_an_error_page_gives_a_note_back(server, page):
    hopwatch = server(run(TODAY, "load", [], ["raw"], "FAIL"))
    hopwatch.http.post("/incidents/1", data={"action": "resolve"})
    page.clock.install()
    page.goto(f"{hopwatch.url}/incidents/1")
    page.get_by_label("The alert was").select_option("too_strict")
    with page.expect_response(page.url):
        page.clock.fast_forward(121_000)
    expect(page.get_by_role("alert")).to_contain_text("Refreshing waits")
    press(page, "Record review")
    assert hopwatch.get("incidents/1")["review"] == "too_strict"
    lost = hopwatch.http.post(
        "/incidents/9", data={"action": "note", "note": "My words"}, headers={"Accept": "text/html"}
    )
    assert (lost.status_code, "My words" in lost.text) == (404, True)


def test_a_refused_interval_stays_chosen_and_a_signed_out_form_keeps_its_note(server, page):
    hopwatch = server(day(3), day(2, "FAIL"), day(1, "FAIL"), day(0))
    page.goto(f"{hopwatch.url}/incidents/1")
    page.get_by_label("What to accept").select_option(index=1)
    chosen = page.get_by_label("What to accept").input_value()
    hopwatch.http.post("/incidents/1", data={"action": "accept", "interval": chosen, "note": "A colleague"})
    wait_for(lambda: len(hopwatch.get("incidents/1")["cause"]["intervals"]) == 1)
    for _ in range(2):
        press(page, "Accept", "Only that day")
        expect(page.get_by_label("What to accept")).to_have_value(chosen)
    page.faults.clear()
    assert hopwatch.get("trace", name="load_t")["status"] == "broken"
    calendar = hopwatch.http.get("/calendar?name=load_t").text
    assert f"{(TODAY - timedelta(days=2)).date()}: accepted as it is" in calendar

    hopwatch.run("token", "create", "ada", "--scope", "write", "--force")
    wait_for(lambda: hopwatch.http.get("/api/v1/incidents").status_code == 401)
    lost = hopwatch.http.post("/incidents/1", data={"note": "My words"}, headers={"Accept": "text/html"})
    assert ("My words" in lost.text, "You are signed out" in lost.text) == (True, True)


def test_a_silence_from_a_tables_page_spares_its_namesake_and_a_typo_is_refused(server, page):
    hopwatch = server(
        *(run(TODAY, f"load_{place}", [], [dataset("raw", place)], "FAIL") for place in ("eu", "us"))
    )
    page.goto(f"{hopwatch.url}/dataset?name=raw&namespace=us")
    page.get_by_role("link", name="Silence it for planned work").click()
    page.get_by_label("Reason").fill("Migration")
    press(page, "Add silence")
    silenced = {
        incident["cause"]["job"]["name"]: bool(incident["silences"])
        for incident in hopwatch.get("incidents")["incidents"]
    }
    assert silenced == {"load_eu": False, "load_us": True}
    typo = hopwatch.http.post("/silences", data={"job": "laod*", "reason": "x", "duration": "1h"})
    assert (typo.status_code, "No job matches" in typo.text) == (400, True)


def test_a_refresh_leaves_a_typed_time_alone(server, page):
    hopwatch = server(run(TODAY, "load", [], ["raw"], "FAIL"))
    page.clock.install()
    page.goto(f"{hopwatch.url}/dataset?name=raw")
    page.get_by_label("As of").fill("2020-01-01T09:00")
    page.locator("h1").click()
    with page.expect_response(page.url):
        page.clock.fast_forward(121_000)
    expect(page.get_by_role("alert")).to_contain_text("Refreshing waits")
    expect(page.get_by_label("As of")).to_have_value("2020-01-01T09:00")
