import pytest
import sqlalchemy

from tests.support.deployment import ALERTS, Deployment
from tests.support.events import MINUTE, at, run
from tests.support.recordings import SCENARIOS, recording
from tests.support.slos import slo
from tests.support.warehouses import Warehouse

HOURLY = [{"namespace": "n", "name": "load", "schedule": "0 * * * *"}]


@pytest.fixture
def deployment(store):
    return Deployment(store)


def gist(messages):
    causes = [(message["event"], message["incident"]["cause"]) for message in messages]
    return [
        f"{event} {c['kind']} {c['job']['name'] if c['job'] else c['dataset']['name']}{' fixed' * c['fixed']}"
        for event, c in causes
    ]


def cycle(time, end="COMPLETE"):
    builds = [event for n in range(20) for event in run(time + MINUTE, f"build{n}", ["raw"], [f"mart{n}"])]
    return run(time, "load", [], ["raw"], end) + builds


def test_one_cause_is_one_incident_until_the_data_is_sound(deployment):
    deployment.send(cycle(1), cycle(2, "FAIL"))
    (opened,) = deployment.sweep(2.1)
    assert gist([opened]) == ["opened failed load"]
    assert len(opened["incident"]["datasets"]) == 21
    deployment.send(cycle(3, "FAIL"))
    assert deployment.sweep(3.1) == deployment.sweep(3.2, everything=True) == []
    deployment.send(run(4, "load", [], ["raw"]))
    assert gist(deployment.sweep(4.1)) == ["updated failed load fixed"]
    deployment.send(cycle(5))
    assert gist(deployment.sweep(5.1)) == ["resolved failed load fixed"]


def test_independent_causes_stay_apart(deployment):
    deployment.send(
        run(1, "a", [], ["x"], "FAIL"), run(1, "b", [], ["y"], "FAIL"), run(1.1, "join", ["x", "y"], ["z"])
    )
    assert sorted(gist(deployment.sweep(1.2))) == ["opened failed a", "opened failed b"]


def test_a_fault_that_passes_within_the_group_wait_tells_nobody(deployment):
    deployment.configure(alerts=ALERTS | {"group_wait": "30m"})
    deployment.send(run(1, "load", [], ["raw"], "FAIL"), run(1, "other", [], ["t"], "FAIL"))
    assert deployment.sweep(1.1) == []
    deployment.send(run(1.2, "load", [], ["raw"]))
    assert deployment.sweep(1.3) == []
    assert gist(deployment.sweep(1.6)) == ["opened failed other"]


def test_a_cause_that_is_found_during_the_group_wait_does_not_start_it_again(deployment, tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    warehouse.table("ts TIMESTAMP", [at(0)])
    config = warehouse.config({"type": "freshness", "max_age": "1h"}, options={"namespace": "n"})
    deployment.configure(**config, alerts=ALERTS | {"group_wait": "30m"})
    deployment.send(run(0, "load", [], ["t"]))
    deployment.poll(1.1)
    assert deployment.sweep(1.1) == []
    deployment.send(run(1, "load", [], ["t"], "FAIL"), arrived=1.4)
    assert deployment.sweep(1.4) == deployment.sweep(1.59) == []
    assert gist(deployment.sweep(1.6)) == ["opened failed load"]


def test_old_history_tells_nobody_but_a_new_failure_does(deployment):
    deployment.send(run(1, "load", [], ["raw"], "FAIL"), arrived=50)
    assert deployment.sweep(50) == []
    deployment.send(run(51, "load", [], ["raw"], "FAIL"))
    assert gist(deployment.sweep(51.1)) == ["opened failed load"]


@pytest.mark.parametrize("arrived", [4, 48])
def test_a_failure_of_the_last_two_days_is_announced_however_late_it_arrives(deployment, arrived):
    repaired = [run(1, "other", [], ["x"], "FAIL"), run(2, "other", [], ["x"])]
    deployment.send(run(1, "load", [], ["raw"], "FAIL"), *repaired, arrived=arrived)
    assert gist(deployment.sweep(arrived)) == ["opened failed load"]


def test_a_missed_run_alerts_from_our_own_clock_and_names_the_tables(deployment):
    deployment.configure(jobs=HOURLY, since=0.5)
    deployment.send(cycle(1))
    assert deployment.sweep(1.1) == deployment.sweep(2.2) == []
    (opened,) = deployment.sweep(2.25)
    assert opened["incident"]["title"] == (
        "load did not start (due 2026-10-01 02:00:00 UTC); going stale: raw, mart0, mart1 and 18 more"
    )
    assert deployment.sweep(3.3) == []
    deployment.send(cycle(4))
    assert gist(deployment.sweep(4.1)) == ["resolved missed load"]


def test_a_declared_job_without_datasets_resolves_when_it_runs(deployment):
    deployment.configure(jobs=HOURLY, since=0.5)
    assert deployment.sweep(0.6) == []
    assert gist(deployment.sweep(1.3)) == ["opened missed load"]
    deployment.send(run(1.5, "load"))
    assert gist(deployment.sweep(1.6)) == ["resolved missed load"]


def test_a_run_that_never_ends_alerts_without_any_further_event(deployment):
    deployment.send(
        *(run(hour, "load", [], ["raw"]) for hour in (1, 2, 3)), run(4, "load", [], ["raw"], None)
    )
    assert deployment.sweep(4.5) == []
    assert gist(deployment.sweep(5.1)) == ["opened lost load"]


def test_an_imported_event_from_the_future_alerts_when_its_time_comes(deployment):
    deployment.send(
        run(1, "load", [], ["raw"]), run(3, "load", [], ["raw"], "FAIL"), arrived=1, is_recorded=True
    )
    assert deployment.sweep(1.1) == []
    assert gist(deployment.sweep(3.1)) == ["opened failed load"]


@pytest.mark.parametrize("decide", [Deployment.accept, Deployment.retire])
def test_a_decision_resolves_the_incident(deployment, decide):
    deployment.send(cycle(1), cycle(2, "FAIL"))
    deployment.sweep(2.1)
    decide(deployment, "load", 3)
    assert gist(deployment.sweep(3)) == ["resolved failed load"]


def test_a_page_route_hears_nothing_of_a_warning(deployment):
    deployment.configure(alerts=ALERTS | {"routes": [{"to": "http://127.0.0.1:9/", "severity": "page"}]})
    deployment.send(cycle(1, "FAIL"))
    assert deployment.sweep(1.1) == []


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if not scenario["schedules"]])
def test_a_recording_played_live_opens_one_incident_per_injected_fault(new_deployment, name):
    deployment, events, sent = new_deployment(), recording(name), 0
    wanted = set()
    for point in sorted(SCENARIOS[name]["checkpoints"], key=lambda step: step["after_events"]):
        deployment.send(events[sent : point["after_events"]])
        sent = point["after_events"]
        deployment.sweep(point["at"])
        wanted |= {job["name"] for job in point["root_jobs"] if "judgement_call" not in point}
    opened = {
        message["incident"]["cause"]["job"]["name"]
        for message in deployment.messages()
        if message["event"] == "opened"
    }
    assert opened == wanted


class TestWithAStaleMart:
    @pytest.fixture
    def warehouse(self, deployment, tmp_path):
        warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
        warehouse.table("ts TIMESTAMP", [at(1)], name="mart")
        check = {"type": "freshness", "max_age": "90m"}
        deployment.configure(**warehouse.config(check, table="mart", options={"namespace": "n"}))
        deployment.send(run(1, "load", [], ["raw"]), run(1.1, "build", ["raw"], ["mart"]))
        return warehouse

    def tick(self, deployment, time):
        deployment.poll(time)
        return gist(deployment.sweep(time))

    def test_a_symptom_joins_its_cause_and_waits_for_the_rebuild(self, deployment, warehouse):
        deployment.send(run(2, "load", [], ["raw"], "FAIL"))
        assert self.tick(deployment, 2.1) == ["opened failed load"]
        assert self.tick(deployment, 3) == []
        deployment.send(run(3.1, "load", [], ["raw"]))
        assert self.tick(deployment, 3.5) == ["updated failed load fixed"]
        warehouse.insert([at(3.5)], "mart")
        deployment.send(run(3.55, "build", ["raw"], ["mart"]))
        assert self.tick(deployment, 3.6) == ["resolved failed load fixed"]

    def test_a_symptom_seen_first_becomes_the_causes_incident(self, deployment, warehouse):
        assert self.tick(deployment, 3) == ["opened check_failed mart"]
        deployment.send(run(3.1, "load", [], ["raw"], "FAIL"))
        assert self.tick(deployment, 3.2) == ["updated failed load"]
        assert len({message["incident"]["id"] for message in deployment.messages()}) == 1

    def test_a_failed_poll_resolves_nothing(self, deployment, warehouse):
        assert self.tick(deployment, 3) == ["opened check_failed mart"]
        warehouse.execute("DROP TABLE mart")
        self.tick(deployment, 4)
        assert [message["event"] for message in deployment.messages()] == ["opened", "opened"]
        assert deployment.messages()[1]["incident"]["title"].startswith("Checks on mart cannot measure")
        assert deployment.status("mart", 4) == ("broken", "check_failed freshness")


def test_a_job_that_waits_for_a_failed_load_is_no_second_incident(deployment):
    for hour in range(0, 60, 6):
        deployment.send(run(hour, "load", outputs=["raw"]), run(hour + 0.1, "build", ["raw"], ["mart"]))
    deployment.send(run(60, "load", outputs=["raw"], end="FAIL"))
    told = deployment.sweep(60.05) + deployment.sweep(63)
    assert [
        message["incident"]["cause"]["job"]["name"] for message in told if message["event"] == "opened"
    ] == ["load"]
    assert [symptom.check for symptom in deployment.trace("mart", 63).symptoms] == ["schedule"]

    deployment.send(run(64, "load", outputs=["raw"]))
    assert "opened" not in [message["event"] for message in deployment.sweep(64.1)]
    deployment.send(run(64.2, "build", ["raw"], ["mart"]))
    assert [message["event"] for message in deployment.sweep(64.3)] == ["resolved"]


def test_an_idle_sweep_asks_the_store_no_more_for_a_larger_outage(new_deployment):
    def statements(tables):
        deployment, asked = new_deployment(), []
        deployment.configure(datasets=[{"table": f"t{tables}", "slos": [slo("lineage", 0.999)]}])
        deployment.send(run(1, "load", [], ["t0"], "FAIL"))
        for n in range(tables):
            deployment.send(run(1.1 + n / 100, f"build{n}", [f"t{n}"], [f"t{n + 1}"]))
        (message,) = deployment.sweep(2)
        assert len(message["incident"]["datasets"]) == tables + 1

        def count(*_):
            asked.append(1)

        sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", count)
        try:
            deployment.sweep(2.001)
        finally:
            sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", count)
        return len(asked)

    assert statements(40) == statements(4)
