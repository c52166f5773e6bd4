import pytest

from tests.support.airflow import DagRun
from tests.support.events import run
from tests.support.gates import gate, open_incidents, task

ORDER = {"load": ["gate"], "gate": ["swap"], "swap": []}


def told(estate):
    return [(each["event"], each["incident"]["id"]) for each in estate.messages()]


def stop(estate, time, **asked):
    asked = {"checks": [], "lineage": True, "run": task()} | asked
    return gate(estate, time, **asked).stop


@pytest.mark.parametrize("is_told_first", [True, False])
def test_a_stop_for_a_failed_load_is_that_loads_incident_until_the_gate_passes(estate, is_told_first):
    estate.send(run(0, "load", [], ["t"]), run(24, "load", [], ["t"], end="FAIL"))
    if is_told_first:
        estate.sweep(24.1)
    for attempt in (1, 2):
        assert stop(estate, 24.1 + attempt / 10, run=task(try_number=attempt))
        estate.sweep(24.1 + attempt / 10)
    (incident,) = open_incidents(estate)
    assert incident.title.startswith("load failed")
    assert incident.title.endswith("A gate stopped d (r1).")
    assert [each.action for each in incident.timeline].count("merged") == 1

    estate.send(run(25, "load", [], ["t"]))
    estate.sweep(25.1)
    assert open_incidents(estate)[0].title.startswith("Fixed, waiting")
    assert not stop(estate, 25.2, run=task(try_number=3))
    estate.sweep(25.3)
    assert told(estate) == [(event, incident.id) for event in ("opened", "updated", "resolved")]


def test_the_stopped_task_and_its_empty_table_join_too(estate, orders):
    orders.table("id int, amount int", name="s")
    first = DagRun("d", 0, ORDER).task("load", 0.1, ["raw"], ["s"]).task("gate", 0.2)
    first.task("swap", 0.3, ["s"], ["t"]).end(0.4, load="success", gate="success", swap="success")
    estate.send(run(-1, "extract", [], ["raw"]), first.events, run(23.9, "extract", [], ["raw"], end="FAIL"))
    estate.sweep(24)
    today = DagRun("d", 24, ORDER).task("load", 24.1, ["raw"], ["s"])
    estate.send(today.events)
    assert stop(estate, 24.2, checks=None, table="s", run=task(today.facet["dagRun"]["run_id"]))
    estate.sweep(24.2)
    today.task("gate", 24.2, end="FAIL")
    estate.send(today.end(24.3, load="success", gate="failed", swap="upstream_failed"))
    estate.sweep(24.4)
    estate.sweep(24.5, everything=True)
    assert told(estate) == [("opened", 1)]


def test_a_stop_alerts_if_nobody_was_told_of_its_cause(estate):
    estate.send(run(-48, "load", [], ["t"], end="FAIL"), arrived=24)
    assert estate.sweep(24.1) == []
    assert stop(estate, 24.2)
    (message,) = estate.sweep(24.3)
    assert message["incident"]["title"].startswith("A gate stopped d (r1): lineage failed")


def test_bad_rows_found_by_a_later_task_are_an_alert_of_their_own(estate, orders):
    orders.table("id int, amount int", [(None, 1)], name="s")
    estate.send(run(24, "load", [], ["s"], end="FAIL"))
    assert stop(estate, 24.1, table="s")
    assert len(estate.sweep(24.2)) == 1
    assert gate(estate, 24.3, table="s", run=task(task_id="check")).stop
    (message,) = estate.sweep(24.4)
    assert message["incident"]["title"].startswith("A gate stopped d (r1): ids, lineage failed")
