"""What a dataset's page shows beside its trace."""

import re
from html import unescape

from tests.support.events import at, run
from tests.support.warehouses import Warehouse


def test_the_calendar_is_loaded_afterwards_and_as_of_the_same_time(deployment, client_at):
    for day, end in enumerate(("COMPLETE", "FAIL", "COMPLETE")):
        deployment.send(
            run(24 * day + 1, "load", [], ["raw"], end), run(24 * day + 2, "build", ["raw"], ["mart"])
        )
    client = client_at(60)
    page = client.get("/dataset", params={"name": "mart", "at": at(27).isoformat()}).text
    calendar = client.get(unescape(re.search(r'data-load="\.([^"]+)"', page)[1])).text
    day = r'class="day \w+ (\w+)"'
    assert (re.findall(day, page), re.findall(day, calendar)) == ([], ["loaded", "stale"])


def test_a_warning_is_no_pass_in_the_pass_rate(deployment, client_at, tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    warehouse.table("ts timestamp", [at(0)])
    deployment.configure(**warehouse.config({"type": "freshness", "max_age": "90m", "severity": "warn"}))
    for hour in (1, 2):
        deployment.poll(hour)
    text = client_at(2).get("/dataset?name=t").text
    assert "freshness <b>50%</b>" in text
    assert re.findall(r'class="bar (good|warn|bad)"', text) == ["warn"]
