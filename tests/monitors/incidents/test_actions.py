import pytest

from monitors.alerts.messages import Severity
from monitors.alerts.silences import Silence
from monitors.config.sections import Config
from monitors.incidents.actions import act, add_silence, consumer_report, open_by_hand
from monitors.incidents.records import TimelineEntry
from tests.support.events import at, run
from tests.support.slos import external, incidents, observe, slo, told

HOURLY = [{"namespace": "n", "name": "load", "schedule": "0 * * * *"}]
PAGING = [{"table": "mart", "slos": [slo("lineage", 0.999)]}]


def do(deployment, action, time, incident=1, config=None):
    act(deployment.store, config or deployment.config, incident, TimelineEntry(at(time), action, "kim"))


def load(deployment, time, end="COMPLETE"):
    deployment.send(run(time, "load", [], ["raw"], end))
    return told(deployment, time + 0.01)


@pytest.fixture
def paged(deployment):
    deployment.configure(datasets=PAGING)
    deployment.send(run(1, "load", [], ["raw"], "FAIL"), run(1.01, "build", ["raw"], ["mart"]))
    assert told(deployment, 1.1) == ["opened page"]
    return deployment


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


def test_a_report_without_the_servers_config_still_reaches_its_routes(deployment):
    open_by_hand(deployment.store, Config(), consumer_report("low", None, None, at(1)), Severity.PAGE, "kim")
    assert [told(deployment, time, everything=True) for time in (1.1, 1.2)] == [["opened page"], []]


def test_a_page_is_not_buried_in_an_incident_that_was_resolved_by_hand(deployment):
    deployment.configure(datasets=[external()])
    deployment.send(run(1, "build", [], ["mart"], "FAIL"))
    told(deployment, 1.1)
    do(deployment, "resolve", 1.2)
    observe(deployment, "..xx", 1.5)
    assert told(deployment, 1.5) == ["opened page"]


def test_a_symptom_is_not_left_open_inside_a_cause_that_was_resolved_by_hand(deployment):
    deployment.configure(datasets=[external()])
    deployment.send(run(1, "load", [], ["raw"], "FAIL"))
    observe(deployment, "." * 30 + "x", 1)
    assert told(deployment, 1.1) == ["opened warn"] * 2
    do(
        deployment,
        "resolve",
        1.12,
        next(incident.id for incident in incidents(deployment) if incident.cause.job),
    )
    deployment.send(run(1.15, "build", ["raw"], ["mart"]))
    told(deployment, 1.2)
    deployment.send(run(1.6, "load", [], ["raw"]), run(1.7, "build", ["raw"], ["mart"]))
    observe(deployment, "...", 1.75)
    told(deployment, 1.75)
    assert [message["event"] for message in deployment.messages()].count("resolved") == 2


@pytest.mark.parametrize("what", [{"job": "load"}, {"dataset": "ra*"}])
def test_a_silence_is_quiet_during_and_alerts_after(deployment, what):
    deployment.configure(0.5, jobs=HOURLY)
    add_silence(deployment.store, Silence(at(1.5), at(4), "migration", **what), at(1.5))
    load(deployment, 1)
    assert [told(deployment, time) for time in (2.5, 3.9, 4)] == [[], [], ["opened warn"]]


def test_a_silence_on_one_affected_table_hides_nothing(deployment):
    add_silence(deployment.store, Silence(at(0), at(4), "migration", dataset="mart"), at(0))
    deployment.send(run(1, "load", [], ["raw"], "FAIL"), run(1.01, "build", ["raw"], ["mart"]))
    assert told(deployment, 1.1) == ["opened warn"]


def test_a_flapping_job_reopens_once_and_resolves_when_it_settles(deployment):
    said = [load(deployment, 1 + n / 10, "COMPLETE" if n % 2 else "FAIL") for n in range(6)]
    assert said == [["opened warn"], ["resolved warn"], ["opened warn"], [], [], []]
    assert told(deployment, 2) == ["resolved warn"]


@pytest.mark.parametrize("arrives_late", [False, True])
def test_a_miss_in_our_own_downtime_waits_for_late_events(deployment, arrives_late):
    deployment.configure(0.5, jobs=HOURLY)
    load(deployment, 1)
    assert told(deployment, 2.5, everything=True) == told(deployment, 2.6) == []
    deployment.send(run(2, "load", [], ["raw"]) if arrives_late else [], arrived=2.62)
    assert told(deployment, 2.7) == ([] if arrives_late else ["opened warn"])
    assert all("events may have been lost" in incident.title for incident in incidents(deployment))


def test_a_failure_on_another_table_after_a_resolution_by_hand_opens_another(deployment):
    deployment.send(run(1, "load", [], ["legacy"], "FAIL"))
    told(deployment, 1.1)
    do(deployment, "resolve", 1.2)
    deployment.send(run(2, "load", [], ["orders"], "FAIL"))
    (message,) = deployment.sweep(2.1)
    assert (message["event"], message["incident"]["cause"]["dataset"]["name"]) == ("opened", "orders")
    do(deployment, "resolve", 2.2, incident=2)
    deployment.send(run(3.7, "load", [], ["orders"]))
    assert told(deployment, 3.8) == []


def test_a_job_that_goes_on_to_fail_on_other_tables_gives_one_update(deployment):
    messages = []
    for index in range(4):
        deployment.send(run(1 + index / 10, "load", [], [f"t{index}"], "FAIL"))
        messages += told(deployment, 1.05 + index / 10)
    assert messages == ["opened warn", "updated warn"]
