"""Two tables go stale, and only afterwards is the load above both seen to be missed."""

import pytest

from monitors.alerts.silences import Mute, add_silence
from monitors.incidents.actions import act
from monitors.incidents.timeline import TimelineEntry
from tests.support.airflow import DagRun
from tests.support.events import at, run
from tests.support.slos import incidents, slo, told
from tests.support.warehouses import Warehouse

ALERTS = {
    "group_wait": "0s",
    "remind_every": "0s",
    "routes": [{"to": "http://127.0.0.1:9/", "type": "pagerduty", "key": "k"}],
}


@pytest.fixture
def stale(estate, tmp_path):
    """The warning about `early` opens first, and then the page about `promised`."""
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    config = warehouse.config(options={"namespace": "n"})
    datasets = []
    for name, max_age, slos in (("early", "65m", []), ("promised", "80m", [slo()])):
        warehouse.table("ts TIMESTAMP", [at(1)], name=name)
        checks = [{"type": "freshness", "max_age": max_age}]
        datasets.append(config["datasets"][0] | {"table": name, "checks": checks, "slos": slos})
        estate.send(run(1.05, f"build_{name}", ["raw"], [name]))
    jobs = [{"namespace": "n", "name": "etl", "schedule": "0 * * * *", "grace": "55m"}]
    estate.configure(0.5, **config | {"datasets": datasets}, jobs=jobs, alerts=ALERTS)
    estate.send(DagRun("etl", 1).task("load", 1, [], ["raw"]).end(1.01, load="success"))
    for time in (1.25, 2.25, 2.5, 2.75, 2.76):
        told(estate, time)
    return {each.severity: each.id for each in incidents(estate)}


def test_the_incident_that_paged_survives_a_merge_so_nobody_is_woken_twice(estate, stale):
    assert stale["warn"] < stale["page"]
    assert told(estate, 2.95) == ["updated page"]
    assert [(each.id, each.cause.kind) for each in incidents(estate)] == [(stale["page"], "missed")]


def test_acknowledging_reaches_the_alert_of_each_merged_incident_once(estate, stale):
    told(estate, 2.95)
    for _ in range(2):
        act(estate.store, estate.config, stale["page"], TimelineEntry(at(2.96), "acknowledge", "kim"))
    acknowledged = [each["incident"]["id"] for each in estate.messages() if each["event"] == "acknowledged"]
    assert sorted(acknowledged) == sorted(stale.values())


def test_silencing_a_merged_incident_silences_the_one_that_lives_on(estate, stale):
    told(estate, 2.95)
    silence = add_silence(estate.store, Mute(at(3), at(4), "known", incident=stale["warn"]))
    assert silence.incident == stale["page"]
