"""What the pages, `trace` and `init` say of a table that will miss its deadline."""

import json
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.support.chains import history, minutes, night
from tests.support.events import at
from tests.support.ports import wait_for
from tests.support.warehouses import Warehouse


def test_a_slow_load_shows_wherever_its_table_does(hopwatch, page, tmp_path):
    now = datetime.now(UTC).replace(second=0, microsecond=0)
    shift, due = now - minutes(12, 70), now + timedelta(minutes=50)
    events = [*history(), *night(12, load=90)[:1]]
    hopwatch.configure(datasets=[{"table": "mart", "ready_by": f"{due.minute} {due.hour} * * *"}])
    lines = (
        json.dumps(event | {"eventTime": (at(event["eventTime"]) + shift).isoformat()}) for event in events
    )
    (tmp_path / "events.jsonl").write_text("\n".join(lines))
    hopwatch.run("ingest", "events.jsonl")
    hopwatch.serve()

    page.goto(hopwatch.url)
    page.locator("a[href*='eta?']").click()
    expect(page.locator("main")).to_contain_text("after its deadline, because load is running slow")
    expect(page.locator("main")).to_contain_text("Ready times")
    assert "Deadline  It will be ready at about" in hopwatch.run("trace", "mart").stdout

    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    warehouse.table("id int")
    hopwatch.run("init", warehouse.url, "--config", "starter.yaml")
    assert "- {table: mart, ready_by: " in (hopwatch.folder / "starter.yaml").read_text()


def test_the_overview_gives_no_all_clear_for_a_late_table(hopwatch):
    now = datetime.now(UTC).replace(second=0, microsecond=0)
    shift, due = now - minutes(12, 70), now - timedelta(minutes=5)
    events = [*history(), *night(12)[:-1]]
    hopwatch.configure(datasets=[{"table": "mart", "ready_by": f"{due.minute} {due.hour} * * *"}])
    lines = (json.dumps(event | {"eventTime": str(at(event["eventTime"]) + shift)}) for event in events)
    hopwatch.run("ingest", stdin="\n".join(lines).encode())
    http = hopwatch.serve().http
    wait_for(lambda: hopwatch.get("incidents")["is_sweeping"])

    text = http.get("/").text
    assert "No open incidents, but 1 table is late" in text
    assert "<b>1</b> late table<" in text
    assert "<b>3</b> healthy tables, but 1 late<" in text
