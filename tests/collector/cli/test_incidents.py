from datetime import timedelta

import pytest

from collector import clock
from tests.support.events import at, run


@pytest.fixture
def failed_load(estate, monkeypatch):
    tables = [f"mart{each}" for each in range(5)]
    estate.send(run(1, "load", [], ["raw"], "FAIL"), run(2, "build", ["raw"], tables))
    estate.sweep(3)
    monkeypatch.setattr(clock, "now", lambda: at(3))


def test_an_incident_names_every_affected_table_and_how_to_respond(failed_load, typed):
    lines = typed("incident show 1")[1].splitlines()
    assert {f"  mart{each}" for each in range(5)} < set(lines)
    assert "  hopwatch incident acknowledge 1" in lines
    assert typed(lines[-1].removeprefix("  hopwatch"))[0] == 0
    assert "Silenced until" in typed("incidents")[1]
    assert "Silence 1 has ended" in typed("silence end 1")[1]
    assert "Silenced until" not in typed("incidents")[1]


def test_a_new_silence_says_what_it_covers(failed_load, typed):
    assert "covers no incident" in typed("silence add --job lod --for 1h --reason typo")[1]
    assert "covers 1 open incident: 1." in typed("silence add --job load --for 1h --reason known")[1]
    code, said = typed("silence add --job load --reason known")
    assert (code, "--for 2h" in said) == (2, True)


def test_resolving_by_hand_does_not_hide_a_fault_that_lasts(failed_load, estate, typed):
    for line in ("incident resolve 1", "incidents", "incident show 1"):
        assert "the fault is still there" in typed(line)[1], line
    assert "Rerun" in typed("incident show 1")[1]
    estate.send(run(4, "load", [], ["raw"]), run(5, "build", ["raw"], [f"mart{each}" for each in range(5)]))
    estate.sweep(6)
    assert "still there" not in typed("incidents --all")[1]


def test_the_list_says_when_nobody_is_looking_for_faults(failed_load, typed, monkeypatch):
    assert "may lack some" not in typed("incidents")[1]
    monkeypatch.setattr(clock, "now", lambda: at(3) + timedelta(minutes=10))
    assert "may lack some" in typed("incidents")[1]


@pytest.mark.parametrize("line", ["incidents", "missed", "incident show 7", "incident ack 7"])
def test_an_empty_store_is_suspected_of_being_the_wrong_one(typed, line):
    assert "check --db, or ask the server with --url" in typed(line)[1]


def test_tracing_the_job_that_an_alert_names_leads_on(failed_load, typed):
    code, said = typed("trace load")
    assert (code, "load is a job" in said) == (2, True)
