import pytest

from lineage.forecast.eta import Forecaster
from lineage.graph.lookup import find_dataset
from lineage.snapshot import open_snapshot
from monitors.config.settings import objectives_of
from monitors.slos.budgets import status_at
from tests.support.airflow import DAILY, DagRun
from tests.support.chains import READY_BY_FOUR, history, minutes, night
from tests.support.dbt import Invocation
from tests.support.events import at
from tests.support.warehouses import Warehouse

SLO = {"indicator": "timeliness", "target": 0.9, "consumer": "finance", "consequence": "the report is late"}


def live_through(deployment, events, until=200, **entry):
    """Each message with the minute of the night at which it was sent."""
    deployment.configure(datasets=[READY_BY_FOUR | entry])
    deployment.send(history())
    sent = []
    for minute in range(-5, until, 5):
        now = minutes(12, minute)
        deployment.send(
            [event for event in events if minutes(12, minute - 5) < at(event["eventTime"]) <= now]
        )
        sent += [(minute, message["event"], message["incident"]) for message in deployment.sweep(now)]
    return sent


def test_a_usual_night_sends_nothing(deployment):
    assert live_through(deployment, night(12)) == []


@pytest.mark.parametrize(("slos", "severity"), [([], "warn"), ([SLO], "page")])
def test_one_warning_comes_ahead_and_is_updated_at_the_deadline(deployment, slos, severity):
    sent = live_through(deployment, night(12, load=75), slos=slos)
    (warned_at, _, warning), *_, (updated_at, _, update), (_, last, _) = sent
    assert ({incident["id"] for _, _, incident in sent}, last) == ({1}, "resolved")
    assert (warning["severity"], update["severity"]) == ("warn", severity)
    assert warned_at <= 70 and 120 <= updated_at <= 125
    assert warning["title"].startswith("mart will probably be late")
    assert "load is running slow" in warning["title"]
    assert [risk["is_late"] for risk in update["deadlines"]] == [True]


def test_deadlines_with_one_bottleneck_share_an_incident(deployment):
    deployment.configure(datasets=[READY_BY_FOUR, {"table": "staged", "ready_by": "30 3 * * *"}])
    deployment.send(history(), night(12, load=75)[:1])
    (message,) = deployment.sweep(minutes(12, 58))
    assert len(message["incident"]["deadlines"]) == 2


def test_it_joins_the_incident_of_the_failure_that_explains_it(deployment):
    sent = live_through(deployment, night(12, end="FAIL"), until=130)
    assert [(event, incident["id"]) for _, event, incident in sent] == [("opened", 1), ("updated", 1)]
    assert "load failed" in sent[0][2]["title"] and "mart will probably miss" in sent[0][2]["title"]


@pytest.mark.parametrize(("load", "attainment"), [(20, 1), (75, 0)])
def test_the_slo_counts_each_deadline_once(deployment, load, attainment):
    live_through(deployment, night(12, load=load), slos=[SLO])
    (objective,) = objectives_of(deployment.config, deployment.settings)
    with deployment.store.read() as connection:
        status = status_at(connection, objective, minutes(12, 600))
    assert (status.observations, status.attainment) == (1, attainment)


@pytest.mark.parametrize("is_built", [True, False])
@pytest.mark.parametrize("events_heard", [0, 1])
def test_the_warehouse_shows_what_a_silent_dbt_run_has_built(
    deployment, postgres_url, is_built, events_heard
):
    def build(day):
        invocation = Invocation(24 * day + 2)
        return invocation.model(f"{schema}.staged").model(f"{schema}.mart", [f"{schema}.staged"]).end()

    def readiness(minute):
        with open_snapshot(deployment.store, deployment.settings, minutes(12, minute)) as snapshot:
            return Forecaster(snapshot, find_dataset(snapshot, "mart")).current().status

    pg = Warehouse(postgres_url)
    schema = f"{pg.engine.url.database}.public"
    pg.table("id int", name="mart")
    warehouses = {"w": {"url": pg.url, "namespace": "n"}}
    deployment.configure(datasets=[READY_BY_FOUR], warehouses=warehouses)
    deployment.send(*map(build, range(12)), build(12)[:events_heard])
    deployment.watch(minutes(12, 0))
    pg.execute(*["INSERT INTO mart VALUES (1)"] * is_built, "SELECT pg_stat_force_next_flush()")
    deployment.watch(minutes(12, 15))
    (stalled,) = deployment.sweep(minutes(12, 105))
    assert len(stalled["incident"]["deadlines"]) == (0 if is_built else 1)
    if is_built:
        assert (readiness(105), readiness(125)) == ("on_time", "unknown")
        deployment.send(build(12))
        assert readiness(125) == "ready"


def test_a_missed_deadline_is_news_although_its_cause_is_old(deployment):
    deployment.configure(datasets=[READY_BY_FOUR])
    deployment.send(*(night(day) for day in (6, 7)), night(8, end="FAIL"), arrived=minutes(11, 180))
    assert deployment.sweep(minutes(11, 180)) == []
    sent = [message for minute in (125, 130) for message in deployment.sweep(minutes(12, minute))]
    assert [risk["is_late"] for message in sent for risk in message["incident"]["deadlines"]] == [True]


def test_an_event_that_is_a_few_minutes_late_raises_no_warning(deployment):
    jobs = [{"namespace": "n", "name": "stage", "schedule": "1 2 * * *"}]
    deployment.configure(datasets=[READY_BY_FOUR], jobs=jobs)
    start, end, reading, *_ = night(12, load=1, stage_at=1.9)
    deployment.send(*(night(day, load=1, stage_at=1.9) for day in range(12)), start, reading)
    assert deployment.sweep(minutes(12, 1.95)) == []
    deployment.send(end)
    assert deployment.sweep(minutes(12, 3)) == deployment.sweep(minutes(12, 10)) == []


def test_a_deadline_goes_along_when_its_incident_joins_another(deployment):
    def dag(day, slow=False):
        run = DagRun(
            "d",
            24 * day + 2,
            {"first": ["second"], "second": []},
            timetable=DAILY | {"expression": "0 2 * * *"},
        )
        run.task("first", 24 * day + 2, [], ["one"])
        if slow:
            return run.events[:2]
        return run.task("second", 24 * day + 2.1, [], ["two"]).end(
            24 * day + 2.2, first="success", second="success"
        )

    deployment.configure(datasets=[{"table": table, "ready_by": "0 4 * * *"} for table in ("one", "two")])
    deployment.send(*map(dag, range(12)), dag(12, slow=True))
    sent = [
        message["incident"]
        for minute in range(5, 130, 5)
        for message in deployment.sweep(minutes(12, minute))
    ]
    assert {incident["id"] for incident in sent} == {1}
    assert sorted((risk["dataset"]["name"], risk["is_late"]) for risk in sent[-1]["deadlines"]) == [
        ("one", True),
        ("two", True),
    ]
