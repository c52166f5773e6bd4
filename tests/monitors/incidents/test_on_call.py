import pytest

from monitors.alerts.silences import Mute, add_silence
from monitors.config.sections import Config
from monitors.incidents.actions import act, consumer_report, open_by_hand
from monitors.incidents.records import Severity
from monitors.incidents.timeline import TimelineEntry
from tests.support.events import at, run
from tests.support.slos import external, incidents, observe, slo, told

HOURLY = [{"namespace": "n", "name": "load", "schedule": "0 * * * *"}]
PAGING = [{"table": "mart", "slos": [slo("lineage", 0.999)]}]


def do(estate, action, time, incident=1, config=None):
    act(estate.store, config or estate.config, incident, TimelineEntry(at(time), action, "kim"))


def load(estate, time, end="COMPLETE"):
    estate.send(run(time, "load", [], ["raw"], end))
    return told(estate, time + 0.01)


@pytest.fixture
def paged(estate):
    estate.configure(datasets=PAGING)
    estate.send(run(1, "load", [], ["raw"], "FAIL"), run(1.01, "build", ["raw"], ["mart"]))
    assert told(estate, 1.1) == ["opened page"]
    return estate


def test_a_page_is_repeated_and_a_warning_is_not(paged):
    paged.send(run(1.2, "other", [], ["t"], "FAIL"))
    said = [told(paged, time) for time in (1.3, 1.6, 1.9, 2.1)]
    assert said == [["opened warn"], ["reminder page"], [], ["reminder page"]]


@pytest.mark.parametrize("action", ["acknowledge", "mitigate", "resolve"])
def test_reminders_stop_when_someone_acts(paged, action):
    do(paged, action, 1.2)
    assert told(paged, 2) == told(paged, 3, everything=True) == []


def test_reminders_stop_when_the_cause_is_fixed(paged):
    assert (load(paged, 1.2), told(paged, 3)) == (["updated page"], [])


def test_a_new_failure_after_a_resolution_by_hand_opens_another(paged):
    do(paged, "resolve", 1.2)
    assert load(paged, 2, "FAIL") == ["opened page"]


def test_a_resolution_without_the_servers_config_still_reaches_its_routes(paged):
    do(paged, "resolve", 1.2, config=Config())
    assert [told(paged, time) for time in (1.3, 1.4)] == [["resolved page"], []]


def test_a_report_without_the_servers_config_still_reaches_its_routes(estate):
    open_by_hand(estate.store, Config(), consumer_report("low", None, None, at(1)), Severity.PAGE, "kim")
    assert [told(estate, time, everything=True) for time in (1.1, 1.2)] == [["opened page"], []]


def test_a_page_is_not_buried_in_an_incident_that_was_resolved_by_hand(estate):
    estate.configure(datasets=[external()])
    estate.send(run(1, "build", [], ["mart"], "FAIL"))
    told(estate, 1.1)
    do(estate, "resolve", 1.2)
    observe(estate, "..xx", 1.5)
    assert told(estate, 1.5) == ["opened page"]


def test_a_symptom_is_not_left_open_inside_a_cause_that_was_resolved_by_hand(estate):
    estate.configure(datasets=[external()])
    estate.send(run(1, "load", [], ["raw"], "FAIL"))
    observe(estate, "." * 30 + "x", 1)
    assert told(estate, 1.1) == ["opened warn"] * 2
    do(estate, "resolve", 1.12, next(each.id for each in incidents(estate) if each.cause.job))
    estate.send(run(1.15, "build", ["raw"], ["mart"]))
    told(estate, 1.2)
    estate.send(run(1.6, "load", [], ["raw"]), run(1.7, "build", ["raw"], ["mart"]))
    observe(estate, "...", 1.75)
    told(estate, 1.75)
    assert [each["event"] for each in estate.messages()].count("resolved") == 2


@pytest.mark.parametrize("what", [{"job": "load"}, {"dataset": "ra*"}])
def test_a_silence_is_quiet_during_and_alerts_after(estate, what):
    estate.configure(0.5, jobs=HOURLY)
    add_silence(estate.store, Mute(at(1.5), at(4), "migration", **what))
    load(estate, 1)
    assert [told(estate, time) for time in (2.5, 3.9, 4)] == [[], [], ["opened warn"]]


def test_a_silence_on_one_affected_table_hides_nothing(estate):
    add_silence(estate.store, Mute(at(0), at(4), "migration", dataset="mart"))
    estate.send(run(1, "load", [], ["raw"], "FAIL"), run(1.01, "build", ["raw"], ["mart"]))
    assert told(estate, 1.1) == ["opened warn"]


def test_a_flapping_job_reopens_once_and_resolves_when_it_settles(estate):
    said = [load(estate, 1 + n / 10, "COMPLETE" if n % 2 else "FAIL") for n in range(6)]
    assert said == [["opened warn"], ["resolved warn"], ["opened warn"], [], [], []]
    assert told(estate, 2) == ["resolved warn"]


@pytest.mark.parametrize("arrives_late", [False, True])
def test_a_miss_in_our_own_downtime_waits_for_late_events(estate, arrives_late):
    estate.configure(0.5, jobs=HOURLY)
    load(estate, 1)
    assert told(estate, 2.5, everything=True) == told(estate, 2.6) == []
    estate.send(run(2, "load", [], ["raw"]) if arrives_late else [], arrived=2.62)
    assert told(estate, 2.7) == ([] if arrives_late else ["opened warn"])
    assert all("events may have been lost" in each.title for each in incidents(estate))
