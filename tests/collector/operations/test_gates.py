"""What a gate says of warnings and bad rows, wherever it is read."""

import json
import logging
from urllib.request import urlopen

import pytest

from hopwatch_airflow.client import Client
from hopwatch_airflow.gating import pass_gate
from tests.support.processes import Hopwatch
from tests.support.warehouses import Warehouse

SAID = "only because its failing rules are warnings: soft"


@pytest.fixture(scope="module")
def hopwatch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    warehouse = Warehouse(f"sqlite:///{folder}/w.db")
    warehouse.table("id INT PRIMARY KEY, x TEXT, other TEXT", [(7, "<b>bad</b>", "unread")])
    rule = {"type": "accepted_values", "column": "x", "values": ["good"]}
    checks = rule | {"name": "soft", "severity": "warn"}, rule | {"name": "hard"}
    idle = rule | {"name": "idle", "severity": "warn", "where": "id < 0"}
    started = Hopwatch(folder)
    started.configure(**warehouse.config(*checks, idle, time_column=None))
    try:
        yield started.serve()
    finally:
        started.kill()


def page_of(hopwatch, gate):
    with urlopen(f"{hopwatch.url}/gate?id={gate['id']}") as response:
        return response.read().decode()


def test_a_pass_on_warnings_is_said_everywhere(hopwatch, caplog):
    with caplog.at_level(logging.WARNING):
        gate = pass_gate(Client(hopwatch.url, None), {"dataset": "t", "checks": ["soft"], "mode": "fail"}, 60)
    assert (gate["stop"], gate["passed_on_warnings"]) == (False, True)
    assert SAID in caplog.text
    assert "bad" not in caplog.text
    assert SAID in page_of(hopwatch, gate)
    assert SAID in " ".join(hopwatch.run("gate", "t", "--check", "soft").stdout.split())


def test_a_warning_for_want_of_rows_is_no_failing_rule(hopwatch):
    gate = json.loads(hopwatch.run("gate", "t", "--check", "idle", "--json").stdout)
    assert (gate["status"], gate["passed_on_warnings"]) == ("warn", False)


def test_a_failed_gate_shows_its_samples(hopwatch):
    gate = json.loads(hopwatch.run("gate", "t", "--json").stdout)
    assert (gate["stop"], gate["passed_on_warnings"]) == (True, False)
    assert gate["results"][1]["sample"] == [{"id": 7, "x": "<b>bad</b>"}]
    page = page_of(hopwatch, gate)
    assert ("&lt;b&gt;bad" in page, "unread" in page, SAID in page) == (True, False, False)
    assert "id=7, x=<b>bad</b>" in hopwatch.run("gate", "t").stdout
