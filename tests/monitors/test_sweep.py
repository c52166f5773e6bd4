import pytest

from tests.support.estate import ALERTS, Estate
from tests.support.events import MINUTE, at, run
from tests.support.recordings import SCENARIOS, recording
from tests.support.warehouses import Warehouse

HOURLY = [{"namespace": "n", "name": "load", "schedule": "0 * * * *"}]


@pytest.fixture
def estate(store):
    return Estate(store)


def gist(messages):
    causes = [(each["event"], each["incident"]["cause"]) for each in messages]
    return [
        f"{event} {c['kind']} {c['job']['name'] if c['job'] else c['dataset']['name']}{' fixed' * c['fixed']}"
        for event, c in causes
    ]


def cycle(time, end="COMPLETE"):
    builds = [each for n in range(20) for each in run(time + MINUTE, f"build{n}", ["raw"], [f"mart{n}"])]
    return run(time, "load", [], ["raw"], end) + builds


def test_one_cause_is_one_incident_until_the_data_is_sound(estate):
    estate.send(cycle(1), cycle(2, "FAIL"))
    (opened,) = estate.sweep(2.1)
    assert gist([opened]) == ["opened failed load"]
    assert len(opened["incident"]["datasets"]) == 21
    estate.send(cycle(3, "FAIL"))
    assert estate.sweep(3.1) == estate.sweep(3.2, everything=True) == []
    estate.send(run(4, "load", [], ["raw"]))
    assert gist(estate.sweep(4.1)) == ["updated failed load fixed"]
    estate.send(cycle(5))
    assert gist(estate.sweep(5.1)) == ["resolved failed load fixed"]


def test_independent_causes_stay_apart(estate):
    estate.send(
        run(1, "a", [], ["x"], "FAIL"), run(1, "b", [], ["y"], "FAIL"), run(1.1, "join", ["x", "y"], ["z"])
    )
    assert sorted(gist(estate.sweep(1.2))) == ["opened failed a", "opened failed b"]


def test_a_fault_that_passes_within_the_group_wait_tells_nobody(estate):
    estate.configure(alerts=ALERTS | {"group_wait": "30m"})
    estate.send(run(1, "load", [], ["raw"], "FAIL"), run(1, "other", [], ["t"], "FAIL"))
    assert estate.sweep(1.1) == []
    estate.send(run(1.2, "load", [], ["raw"]))
    assert estate.sweep(1.3) == []
    assert gist(estate.sweep(1.6)) == ["opened failed other"]


def test_old_history_tells_nobody_but_a_new_failure_does(estate):
    estate.send(run(1, "load", [], ["raw"], "FAIL"), arrived=50)
    assert estate.sweep(50) == []
    estate.send(run(51, "load", [], ["raw"], "FAIL"))
    assert gist(estate.sweep(51.1)) == ["opened failed load"]


@pytest.mark.parametrize("arrived", [4, 48])
def test_a_failure_of_the_last_two_days_is_announced_however_late_it_arrives(estate, arrived):
    repaired = [run(1, "other", [], ["x"], "FAIL"), run(2, "other", [], ["x"])]
    estate.send(run(1, "load", [], ["raw"], "FAIL"), *repaired, arrived=arrived)
    assert gist(estate.sweep(arrived)) == ["opened failed load"]


def test_a_missed_run_alerts_from_our_own_clock_and_names_the_tables(estate):
    estate.configure(jobs=HOURLY, since=0.5)
    estate.send(cycle(1))
    assert estate.sweep(1.1) == estate.sweep(2.2) == []
    (opened,) = estate.sweep(2.25)
    assert opened["incident"]["title"] == (
        "load did not start (due 2026-10-01 02:00:00 UTC); going stale: raw, mart0, mart1 and 18 more"
    )
    assert estate.sweep(3.3) == []
    estate.send(cycle(4))
    assert gist(estate.sweep(4.1)) == ["resolved missed load"]


def test_a_declared_job_without_datasets_resolves_when_it_runs(estate):
    estate.configure(jobs=HOURLY, since=0.5)
    assert estate.sweep(0.6) == []
    assert gist(estate.sweep(1.3)) == ["opened missed load"]
    estate.send(run(1.5, "load"))
    assert gist(estate.sweep(1.6)) == ["resolved missed load"]


def test_a_run_that_never_ends_alerts_without_any_further_event(estate):
    estate.send(*(run(hour, "load", [], ["raw"]) for hour in (1, 2, 3)), run(4, "load", [], ["raw"], None))
    assert estate.sweep(4.5) == []
    assert gist(estate.sweep(5.1)) == ["opened lost load"]


def test_an_event_from_the_future_alerts_when_its_time_comes(estate):
    estate.send(run(1, "load", [], ["raw"]), run(3, "load", [], ["raw"], "FAIL"), arrived=1)
    assert estate.sweep(1.1) == []
    assert gist(estate.sweep(3.1)) == ["opened failed load"]


@pytest.mark.parametrize("decide", [Estate.accept, Estate.retire])
def test_a_decision_resolves_the_incident(estate, decide):
    estate.send(cycle(1), cycle(2, "FAIL"))
    estate.sweep(2.1)
    decide(estate, "load", 3)
    assert gist(estate.sweep(3)) == ["resolved failed load"]


def test_a_page_route_hears_nothing_of_a_warning(estate):
    estate.configure(alerts=ALERTS | {"routes": [{"to": "http://127.0.0.1:9/", "severity": "page"}]})
    estate.send(cycle(1, "FAIL"))
    assert estate.sweep(1.1) == []


@pytest.mark.parametrize("name", [name for name, each in SCENARIOS.items() if not each["schedules"]])
def test_a_recording_played_live_opens_one_incident_per_injected_fault(new_estate, name):
    estate, events, sent = new_estate(), recording(name), 0
    wanted = set()
    for point in sorted(SCENARIOS[name]["checkpoints"], key=lambda each: each["after_events"]):
        estate.send(events[sent : point["after_events"]])
        sent = point["after_events"]
        estate.sweep(point["at"])
        wanted |= {job["name"] for job in point["root_jobs"] if "judgement_call" not in point}
    opened = {
        each["incident"]["cause"]["job"]["name"] for each in estate.messages() if each["event"] == "opened"
    }
    assert opened == wanted


class TestWithAStaleMart:
    @pytest.fixture
    def warehouse(self, estate, tmp_path):
        warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
        warehouse.table("ts TIMESTAMP", [at(1)], name="mart")
        check = {"type": "freshness", "max_age": "90m"}
        estate.configure(**warehouse.config(check, table="mart", options={"namespace": "n"}))
        estate.send(run(1, "load", [], ["raw"]), run(1.1, "build", ["raw"], ["mart"]))
        return warehouse

    def tick(self, estate, time):
        estate.poll(time)
        return gist(estate.sweep(time))

    def test_a_symptom_joins_its_cause_and_waits_for_the_rebuild(self, estate, warehouse):
        estate.send(run(2, "load", [], ["raw"], "FAIL"))
        assert self.tick(estate, 2.1) == ["opened failed load"]
        assert self.tick(estate, 3) == []
        estate.send(run(3.1, "load", [], ["raw"]))
        assert self.tick(estate, 3.5) == ["updated failed load fixed"]
        warehouse.insert([at(3.5)], "mart")
        estate.send(run(3.55, "build", ["raw"], ["mart"]))
        assert self.tick(estate, 3.6) == ["resolved failed load fixed"]

    def test_a_symptom_seen_first_becomes_the_causes_incident(self, estate, warehouse):
        assert self.tick(estate, 3) == ["opened check_failed mart"]
        estate.send(run(3.1, "load", [], ["raw"], "FAIL"))
        assert self.tick(estate, 3.2) == ["updated failed load"]
        assert len({each["incident"]["id"] for each in estate.messages()}) == 1

    def test_a_failed_poll_resolves_nothing(self, estate, warehouse):
        assert self.tick(estate, 3) == ["opened check_failed mart"]
        warehouse.execute("DROP TABLE mart")
        self.tick(estate, 4)
        assert [each["event"] for each in estate.messages()] == ["opened", "opened"]
        assert estate.messages()[1]["incident"]["title"].startswith("Checks on mart cannot measure")
        assert estate.verdict("mart", 4) == ("broken", "check_failed freshness")


def test_a_job_that_waits_for_a_failed_load_is_no_second_incident(estate):
    for hour in range(0, 60, 6):
        estate.send(run(hour, "load", outputs=["raw"]), run(hour + 0.1, "build", ["raw"], ["mart"]))
    estate.send(run(60, "load", outputs=["raw"], end="FAIL"))
    told = estate.sweep(60.05) + estate.sweep(63)
    assert [each["incident"]["cause"]["job"]["name"] for each in told if each["event"] == "opened"] == [
        "load"
    ]
    assert [each.check for each in estate.trace("mart", 63).symptoms] == ["schedule"]

    estate.send(run(64, "load", outputs=["raw"]))
    assert "opened" not in [each["event"] for each in estate.sweep(64.1)]
    estate.send(run(64.2, "build", ["raw"], ["mart"]))
    assert [each["event"] for each in estate.sweep(64.3)] == ["resolved"]
