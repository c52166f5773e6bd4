import pytest

from monitors.alerts.silences import Silence
from monitors.incidents.actions import act, add_silence
from monitors.incidents.records import TimelineEntry
from tests.support.airflow import DagRun
from tests.support.deployment import ALERTS
from tests.support.events import at, run
from tests.support.slos import external, incidents, observe, slo, told
from tests.support.warehouses import Warehouse

MARTS = [f"mart{n}" for n in range(20)]
CALM = "." * 2600

PAGER = {
    "group_wait": "0s",
    "remind_every": "0s",
    "routes": [{"to": "http://127.0.0.1:9/", "type": "pagerduty", "key": "k"}],
}


QUIET = ALERTS | {"remind_every": "0s"}


class TestAMissedDagUpstreamOfTwentyTables:
    @pytest.fixture
    def warehouse(self, tmp_path):
        warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
        for name in MARTS:
            warehouse.table("ts TIMESTAMP", [at(1)], name=name)
        return warehouse

    def start(self, deployment, warehouse, grace):
        check = {"type": "freshness", "max_age": "80m"}
        config = warehouse.config(check, options={"namespace": "n"})
        tables = [config["datasets"][0] | {"table": name, "slos": [slo()]} for name in MARTS]
        jobs = [{"namespace": "n", "name": "etl", "schedule": "0 * * * *", "grace": grace}]
        deployment.configure(0.5, **config | {"datasets": tables}, jobs=jobs, alerts=QUIET)
        deployment.send(self.load(1), self.builds(1.05))
        assert told(deployment, 1.25) == []

    def load(self, time):
        return DagRun("etl", time).task("load", time, [], ["raw"]).end(time + 0.01, load="success")

    def builds(self, time):
        return [event for name in MARTS for event in run(time, f"build_{name}", ["raw"], [name])]

    def mend(self, deployment, warehouse):
        (incident,) = incidents(deployment)
        assert (incident.severity, incident.cause.kind, len(incident.slos)) == ("page", "missed", 20)
        deployment.send(self.load(3))
        assert told(deployment, 3.02) == ["updated page"]
        assert incidents(deployment)[0].title.startswith("Fixed, waiting for rebuild")
        for name in MARTS:
            warehouse.insert([at(3)], name)
        deployment.send(self.builds(3.05))
        # The sweep may come before the poll that finds them fresh.
        assert deployment.sweep(3.1) == []
        assert incidents(deployment)[0].title.startswith("Fixed, waiting for checks")
        later = [message for time in (3.11, 3.25, 3.26) for message in told(deployment, time)]
        assert {message.split()[0] for message in later} == {"resolved"}
        assert [incident.id for incident in incidents(deployment, resolved=True)] == [incident.id]
        assert incidents(deployment) == []

    def test_the_cause_comes_first(self, deployment, warehouse):
        self.start(deployment, warehouse, "15m")
        said = [told(deployment, time) for time in (2.25, 2.5, 2.75, 2.76)]
        assert said == [["opened warn"], [], [], ["updated page"]]
        self.mend(deployment, warehouse)

    def test_the_symptoms_come_first(self, deployment, warehouse):
        self.start(deployment, warehouse, "40m")
        assert set(told(deployment, 2.5)) == {"opened warn"}
        assert told(deployment, 2.75) + told(deployment, 2.76) == ["updated warn", "updated page"]
        self.mend(deployment, warehouse)


def test_no_data_resolves_nothing(deployment):
    deployment.configure(datasets=[external()], alerts=QUIET)
    observe(deployment, "..xx", 0)
    assert [told(deployment, time) for time in (0, 9)] == [["opened page"], []]
    observe(deployment, "..", 10)
    assert told(deployment, 10) == ["resolved page"]


@pytest.mark.parametrize(
    ("when_spent", "said"), [("warn", ["opened warn"]), ("page", ["opened page"]), ("ignore", [])]
)
def test_a_slow_burn_that_spends_the_budget(deployment, when_spent, said):
    deployment.configure(datasets=[external(when_spent=when_spent)], alerts=QUIET)
    observe(deployment, "x".ljust(180, ".") * 14, 0)
    assert [told(deployment, time) for time in (0, 0.1, 9)] == [said, [], []]
    assert all("14 failures, of 13 allowed" in incident.cause.message for incident in incidents(deployment))


def test_an_outage_that_spends_the_last_of_the_budget_is_one_incident(deployment):
    deployment.configure(datasets=[external()], alerts=QUIET)
    observe(deployment, "x".ljust(220, ".") * 12, 0)
    deployment.send(run(0.1, "build", [], ["mart"], "FAIL"))
    assert told(deployment, 0.2) == ["opened warn"]
    observe(deployment, "x", 0.25)
    assert told(deployment, 0.25) == []
    observe(deployment, "x", 0.5)
    assert told(deployment, 0.5) == ["updated page"]
    deployment.send(run(0.6, "build", [], ["mart"]))
    observe(deployment, "..", 1)
    assert told(deployment, 1) == ["resolved page"]


def test_a_cause_mended_just_as_the_budget_ran_out_leaves_no_second_incident(deployment):
    deployment.configure(datasets=[external()], alerts=QUIET)
    deployment.send(run(-4, "build", [], ["mart"], "FAIL"))
    observe(deployment, CALM + "x" * 12, 0)
    assert told(deployment, 0) == ["opened page"]
    observe(deployment, "x", 0.25)
    deployment.sweep(0.25, everything=True)
    deployment.send(run(0.26, "build", [], ["mart"]))
    assert told(deployment, 0.3) == ["resolved page"]


@pytest.mark.parametrize("indicator", ["freshness", "lineage"])
def test_the_afterglow_of_an_outage_does_not_page_for_another_fault(deployment, indicator):
    own = {"table": "mart", "slos": [slo("lineage")]}
    deployment.configure(datasets=[own if indicator == "lineage" else external()], alerts=QUIET)
    deployment.send(run(0, "load", [], ["raw"]), run(0.1, "build", ["raw"], ["mart"], "FAIL"))
    if indicator == "freshness":
        observe(deployment, "xx", 0.5)
    deployment.sweep(0.25), deployment.sweep(0.5)
    deployment.send(run(0.55, "build", ["raw"], ["mart"]))
    assert told(deployment, 0.6) == ["resolved page"]
    deployment.send(run(0.61, "load", [], ["raw"], "FAIL"))
    assert told(deployment, 0.65) == ["opened warn"]


def test_a_failed_load_does_not_explain_invalid_rows(deployment):
    deployment.configure(datasets=[external(indicator="validity")])
    deployment.send(run(0, "build", [], ["mart"], "FAIL"))
    observe(deployment, "..xx", 0.25, indicator="validity")
    assert sorted(told(deployment, 0.25)) == ["opened page", "opened warn"]


@pytest.mark.parametrize("target", [0.995, 1])
def test_an_old_failure_is_news_once_it_burns_a_budget(deployment, target):
    deployment.configure(datasets=[external(target=target)], alerts=ALERTS | {"group_wait": "30s"})
    deployment.send(run(-48, "build", [], ["mart"], "FAIL"), arrived=9)
    assert told(deployment, 9) == []
    observe(deployment, "..xx", 9.25)
    assert [told(deployment, time) for time in (9.25, 9.26)] == [[], ["opened page"]]


def test_imported_history_pages_nobody(deployment):
    deployment.configure(datasets=[{"table": "mart", "slos": [slo("lineage", 0.999)]}])
    deployment.send(run(-48, "build", [], ["mart"], "FAIL"), arrived=9)
    assert [message for slot in range(6) for message in told(deployment, 9 + slot / 4)] == []


@pytest.fixture
def stale(deployment, tmp_path):
    """The warning about `early` opens first, and then the page about `promised`."""
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    config = warehouse.config(options={"namespace": "n"})
    datasets = []
    for name, max_age, slos in (("early", "65m", []), ("promised", "80m", [slo()])):
        warehouse.table("ts TIMESTAMP", [at(1)], name=name)
        checks = [{"type": "freshness", "max_age": max_age}]
        datasets.append(config["datasets"][0] | {"table": name, "checks": checks, "slos": slos})
        deployment.send(run(1.05, f"build_{name}", ["raw"], [name]))
    jobs = [{"namespace": "n", "name": "etl", "schedule": "0 * * * *", "grace": "55m"}]
    deployment.configure(0.5, **config | {"datasets": datasets}, jobs=jobs, alerts=PAGER)
    deployment.send(DagRun("etl", 1).task("load", 1, [], ["raw"]).end(1.01, load="success"))
    for time in (1.25, 2.25, 2.5, 2.75, 2.76):
        told(deployment, time)
    return {incident.severity: incident.id for incident in incidents(deployment)}


def test_the_incident_that_paged_survives_a_merge_so_nobody_is_woken_twice(deployment, stale):
    assert stale["warn"] < stale["page"]
    assert told(deployment, 2.95) == ["updated page"]
    assert [(incident.id, incident.cause.kind) for incident in incidents(deployment)] == [
        (stale["page"], "missed")
    ]


def test_acknowledging_reaches_the_alert_of_each_merged_incident_once(deployment, stale):
    told(deployment, 2.95)
    for _ in range(2):
        act(deployment.store, deployment.config, stale["page"], TimelineEntry(at(2.96), "acknowledge", "kim"))
    acknowledged = [
        message["incident"]["id"] for message in deployment.messages() if message["event"] == "acknowledged"
    ]
    assert sorted(acknowledged) == sorted(stale.values())


def test_silencing_a_merged_incident_silences_the_one_that_lives_on(deployment, stale):
    told(deployment, 2.95)
    silence = add_silence(deployment.store, Silence(at(3), at(4), "known", incident=stale["warn"]), at(3))
    assert silence.incident == stale["page"]
