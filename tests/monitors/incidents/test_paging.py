import pytest

from tests.support.airflow import DagRun
from tests.support.estate import ALERTS
from tests.support.events import at, run
from tests.support.slos import external, incidents, observe, slo, told
from tests.support.warehouses import Warehouse

MARTS = [f"mart{n}" for n in range(20)]
CALM = "." * 2600
QUIET = ALERTS | {"remind_every": "0s"}


class TestAMissedDagAboveTwentyTables:
    @pytest.fixture
    def warehouse(self, tmp_path):
        warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
        for name in MARTS:
            warehouse.table("ts TIMESTAMP", [at(1)], name=name)
        return warehouse

    def start(self, estate, warehouse, grace):
        check = {"type": "freshness", "max_age": "80m"}
        config = warehouse.config(check, options={"namespace": "n"})
        tables = [config["datasets"][0] | {"table": name, "slos": [slo()]} for name in MARTS]
        jobs = [{"namespace": "n", "name": "etl", "schedule": "0 * * * *", "grace": grace}]
        estate.configure(0.5, **config | {"datasets": tables}, jobs=jobs, alerts=QUIET)
        estate.send(self.load(1), self.builds(1.05))
        assert told(estate, 1.25) == []

    def load(self, time):
        return DagRun("etl", time).task("load", time, [], ["raw"]).end(time + 0.01, load="success")

    def builds(self, time):
        return [each for name in MARTS for each in run(time, f"build_{name}", ["raw"], [name])]

    def mend(self, estate, warehouse):
        (incident,) = incidents(estate)
        assert (incident.severity, incident.cause.kind, len(incident.slos)) == ("page", "missed", 20)
        estate.send(self.load(3))
        assert told(estate, 3.02) == ["updated page"]
        assert incidents(estate)[0].title.startswith("Fixed, waiting for rebuild")
        for name in MARTS:
            warehouse.insert([at(3)], name)
        estate.send(self.builds(3.05))
        # The sweep may come before the poll that finds them fresh.
        assert estate.sweep(3.1) == []
        later = [each for time in (3.11, 3.25, 3.26) for each in told(estate, time)]
        assert {each.split()[0] for each in later} == {"resolved"}
        assert [each.id for each in incidents(estate, resolved=True)] == [incident.id]
        assert incidents(estate) == []

    def test_the_cause_comes_first(self, estate, warehouse):
        self.start(estate, warehouse, "15m")
        said = [told(estate, time) for time in (2.25, 2.5, 2.75, 2.76)]
        assert said == [["opened warn"], [], [], ["updated page"]]
        self.mend(estate, warehouse)

    def test_the_symptoms_come_first(self, estate, warehouse):
        self.start(estate, warehouse, "40m")
        assert set(told(estate, 2.5)) == {"opened warn"}
        assert told(estate, 2.75) + told(estate, 2.76) == ["updated warn", "updated page"]
        self.mend(estate, warehouse)


def test_no_data_resolves_nothing(estate):
    estate.configure(datasets=[external()], alerts=QUIET)
    observe(estate, "..xx", 0)
    assert [told(estate, time) for time in (0, 9)] == [["opened page"], []]
    observe(estate, "..", 10)
    assert told(estate, 10) == ["resolved page"]


@pytest.mark.parametrize(
    ("when_spent", "said"), [("warn", ["opened warn"]), ("page", ["opened page"]), ("ignore", [])]
)
def test_a_slow_burn_that_spends_the_budget(estate, when_spent, said):
    estate.configure(datasets=[external(when_spent=when_spent)], alerts=QUIET)
    observe(estate, "x".ljust(180, ".") * 14, 0)
    assert [told(estate, time) for time in (0, 0.1, 9)] == [said, [], []]
    assert all("14 failures, of 13 allowed" in each.cause.message for each in incidents(estate))


def test_an_outage_that_spends_the_last_of_the_budget_is_one_incident(estate):
    estate.configure(datasets=[external()], alerts=QUIET)
    observe(estate, "x".ljust(220, ".") * 12, 0)
    estate.send(run(0.1, "build", [], ["mart"], "FAIL"))
    assert told(estate, 0.2) == ["opened warn"]
    observe(estate, "x", 0.25)
    assert told(estate, 0.25) == []
    observe(estate, "x", 0.5)
    assert told(estate, 0.5) == ["updated page"]
    estate.send(run(0.6, "build", [], ["mart"]))
    observe(estate, "..", 1)
    assert told(estate, 1) == ["resolved page"]


def test_a_cause_mended_just_as_the_budget_ran_out_leaves_no_second_incident(estate):
    estate.configure(datasets=[external()], alerts=QUIET)
    estate.send(run(-4, "build", [], ["mart"], "FAIL"))
    observe(estate, CALM + "x" * 12, 0)
    assert told(estate, 0) == ["opened page"]
    observe(estate, "x", 0.25)
    estate.sweep(0.25, everything=True)
    estate.send(run(0.26, "build", [], ["mart"]))
    assert told(estate, 0.3) == ["resolved page"]


@pytest.mark.parametrize("indicator", ["freshness", "lineage"])
def test_the_afterglow_of_an_outage_does_not_page_for_another_fault(estate, indicator):
    own = {"table": "mart", "slos": [slo("lineage")]}
    estate.configure(datasets=[own if indicator == "lineage" else external()], alerts=QUIET)
    estate.send(run(0, "load", [], ["raw"]), run(0.1, "build", ["raw"], ["mart"], "FAIL"))
    if indicator == "freshness":
        observe(estate, "xx", 0.5)
    estate.sweep(0.25), estate.sweep(0.5)
    estate.send(run(0.55, "build", ["raw"], ["mart"]))
    assert told(estate, 0.6) == ["resolved page"]
    estate.send(run(0.61, "load", [], ["raw"], "FAIL"))
    assert told(estate, 0.65) == ["opened warn"]


def test_a_failed_load_does_not_explain_invalid_rows(estate):
    estate.configure(datasets=[external(indicator="validity")])
    estate.send(run(0, "build", [], ["mart"], "FAIL"))
    observe(estate, "..xx", 0.25, indicator="validity")
    assert sorted(told(estate, 0.25)) == ["opened page", "opened warn"]


@pytest.mark.parametrize("target", [0.995, 1])
def test_an_old_failure_is_news_once_it_burns_a_budget(estate, target):
    estate.configure(datasets=[external(target=target)], alerts=ALERTS | {"group_wait": "30s"})
    estate.send(run(-48, "build", [], ["mart"], "FAIL"), arrived=9)
    assert told(estate, 9) == []
    observe(estate, "..xx", 9.25)
    assert [told(estate, time) for time in (9.25, 9.26)] == [[], ["opened page"]]


def test_imported_history_pages_nobody(estate):
    estate.configure(datasets=[{"table": "mart", "slos": [slo("lineage", 0.999)]}])
    estate.send(run(-48, "build", [], ["mart"], "FAIL"), arrived=9)
    assert [each for slot in range(6) for each in told(estate, 9 + slot / 4)] == []
