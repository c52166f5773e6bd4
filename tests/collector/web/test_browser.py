"""The pages in a real Chromium, against the real server."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from collector.demo.main import recording_ending_by
from tests.support.events import run
from tests.support.ports import free_port, wait_for

TOKEN = "the-on-call-token"
expect.set_options(timeout=20_000)


def ago(minutes):
    return datetime.now(UTC) - timedelta(minutes=minutes)


def test_an_alert_leads_through_login_to_the_cause_and_is_acknowledged(hopwatch, receiver, page):
    hopwatch.configure(sweep_every="1s", alerts={"group_wait": "0s"}, access={"tokens": {"on-call": TOKEN}})
    hopwatch.serve("--webhook", receiver.url)
    hopwatch.http.headers["Authorization"] = f"Bearer {TOKEN}"
    events = b"[" + b",".join(recording_ending_by("load_fails", ago(0))) + b"]"
    assert hopwatch.http.post("/api/v1/lineage/batch", content=events).is_success

    def alert():
        return next(
            (
                message["incident"]
                for message in receiver.taken("opened")
                if message["incident"]["cause"]["kind"] == "failed"
            ),
            None,
        )

    wait_for(alert)
    page.goto(alert()["url"])
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button", name="Sign in").click()

    expect(page.locator(".cause")).to_contain_text('column "status" does not exist')
    expect(page.locator(".cause")).to_be_in_viewport()
    expect(page.locator(".node.root")).to_contain_text("load_raw_orders")
    expect(page.locator(".node.root")).to_be_in_viewport()
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#timeline")).to_contain_text("acknowledged by on-call")
    assert hopwatch.get(f"incidents/{alert()['id']}")["state"] == "acknowledged"

    page.get_by_label("Note").fill("A fix is in review")
    page.get_by_role("button", name="Silence", exact=True).click()
    expect(page.locator("main")).to_contain_text("by on-call: A fix is in review")
    page.locator(".node.focus").click()
    expect(page.locator(".summary")).to_contain_text("broken")
    page.get_by_role("button", name="Sign out").click()
    page.goto(alert()["url"])
    expect(page.get_by_label("Token")).to_be_visible()


def test_an_empty_install_lands_on_setup_and_sees_its_first_event(hopwatch, page):
    page.goto(hopwatch.serve().url)
    expect(page.get_by_role("status")).to_contain_text("Waiting for the first event")
    expect(page.locator("main")).to_contain_text(f"export OPENLINEAGE_URL={hopwatch.url}")
    hopwatch.post(run(ago(1), "load", outputs=["raw"]))
    expect(page.get_by_role("status")).to_contain_text("First event received")
    expect(page.locator("[data-load]")).to_contain_text("No schedule is known for load")


def test_the_picker_reads_local_time_and_links_keep_it(hopwatch, page):
    hopwatch.serve().post(
        run("2026-10-01T01:00:00Z", "load", outputs=["raw"], end="FAIL"),
        run("2026-10-01T05:00:00Z", "load", outputs=["raw"]),
    )
    page.goto(f"{hopwatch.url}/dataset?name=raw")
    expect(page.locator(".summary")).to_contain_text("healthy")
    page.get_by_label("As of").fill("2026-10-01T12:00:01")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".summary")).to_contain_text("broken load failed")
    expect(page.locator(".cause")).to_contain_text("10:00 GMT+9")
    page.locator(".node.job").click()
    expect(page.locator(".summary")).to_contain_text("last run failed")


def test_the_graph_unfolds_and_a_refresh_keeps_its_view_or_says_it_is_stale(hopwatch, page):
    hopwatch.serve().post(
        run(ago(9), "load", outputs=["raw"]), *(run(ago(8), f"job{n}", ["raw"], [f"t{n}"]) for n in range(12))
    )
    page.clock.install()
    page.goto(f"{hopwatch.url}/dataset?name=raw")
    page.get_by_label("Show 8 more downstream").press("Enter")
    expect(page.locator(".node.job")).to_have_count(13)
    page.wait_for_load_state()
    before = page.locator("#graph").get_attribute("viewBox")
    page.locator("#graph").press("+")
    expect(page).to_have_url(re.compile("#view="))
    zoomed = page.locator("#graph").get_attribute("viewBox")
    assert float(zoomed.split()[2]) < float(before.split()[2])

    hopwatch.post(run(ago(1), "load", outputs=["raw"], end="FAIL"))
    page.clock.fast_forward(21_000)
    expect(page.locator(".summary")).to_contain_text("broken")
    expect(page.locator("#graph")).to_be_focused()
    assert float(page.locator("#graph").get_attribute("viewBox").split()[2]) == pytest.approx(
        float(zoomed.split()[2]), rel=0.05
    )

    hopwatch.kill()
    page.clock.fast_forward(21_000)
    expect(page.get_by_role("alert")).to_contain_text("The collector does not answer")
    page.faults.clear()


def test_event_text_stays_text_on_every_page_under_a_prefix_and_fits_a_phone(hopwatch, page):
    text = "<img src=x onerror=alert(1)>\"'{{7*7}}&" + "long" * 30
    hopwatch.configure(sweep_every="1s", public_url=f"http://127.0.0.1:{free_port()}/watch")
    facets = {
        "errorMessage": {"message": text},
        "custom": {"env": [{"name": "DB_PASSWORD", "value": "hunter2"}]},
    }
    events = run(ago(2), text, [f"in{text}"], [f"out{text}"], end="FAIL", run_facets=facets)
    hopwatch.serve().post(events)
    wait_for(lambda: hopwatch.get("incidents")["incidents"])
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{hopwatch.url}/watch")
    for link in (
        "long failed",
        "this run",
        "Show 2 events",
        "out<img",
        "Jobs",
        "<img",
        "Datasets",
        "Incidents",
    ):
        page.get_by_role("link", name=link).first.click()
        page.wait_for_load_state()
        expect(page.locator("main")).to_contain_text("<img src=x")
        assert page.url.startswith(f"{hopwatch.url}/watch/")
        assert page.locator("main img").count() == 0
        assert "hunter2" not in page.content()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_refresh_keeps_a_choice_and_no_action_loses_a_note_or_counts_twice(hopwatch, page):
    hopwatch.configure(sweep_every="1s")
    hopwatch.serve().post(run(ago(9), "load", outputs=["raw"], end="FAIL"))
    wait_for(lambda: hopwatch.get("incidents")["incidents"])
    page.clock.install()
    page.goto(f"{hopwatch.url}/incidents/1")
    page.get_by_label("Note").fill("On it")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#timeline")).to_contain_text("On it")

    page.wait_for_load_state()
    page.get_by_label("For how long").select_option("7d")
    with page.expect_response(page.url):
        page.clock.fast_forward(121_000)
    expect(page.get_by_role("alert")).to_contain_text("Refreshing waits")
    expect(page.get_by_label("For how long")).to_have_value("7d")

    for path, form in (
        ("incidents/1", {"action": "acknowledge", "note": "On it"}),
        ("incidents/1", {"action": "silence", "duration": "1h", "note": "Planned"}),
        ("silences/1/end", {}),
    ):
        answers = [hopwatch.http.post(f"/{path}", data=form, headers={"Origin": hopwatch.url}) for _ in "12"]
        assert [answer.status_code for answer in answers] == [303, 303]
    assert hopwatch.get("silences")["silences"] == []

    hopwatch.post(run(ago(1), "load", outputs=["raw"]))
    wait_for(lambda: not hopwatch.get("incidents")["incidents"])
    page.get_by_label("Note").fill("Reran it")
    page.get_by_role("button", name="Resolve").click()
    expect(page.locator("#timeline")).to_contain_text("Reran it")


def test_the_python_card_runs_as_it_is_pasted(hopwatch, page):
    page.goto(f"{hopwatch.serve().url}/setup")
    exports, program = (
        page.locator(f"section:has(h2:text-is('{card}')) pre").text_content() for card in ("dbt", "Python")
    )
    script = f'{exports}\nexec "$0" -c "$1"'
    subprocess.run(
        ["sh", "-c", script, sys.executable, program], check=True, env={"PATH": os.environ["PATH"]}
    )
    assert hopwatch.get("trace", name="raw.orders")["status"] == "healthy"
