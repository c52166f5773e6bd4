"""Faults that are old, accepted or only apparent, on a table that has an SLO."""

import pytest

from monitors.incidents.actions import act
from monitors.incidents.records import TimelineEntry
from tests.support.airflow import DagRun
from tests.support.dbt import Invocation
from tests.support.deployment import ALERTS
from tests.support.events import MINUTE, at, run
from tests.support.slos import incidents, reviewed, slo, told
from tests.support.warehouses import Warehouse

QUIET = ALERTS | {"remind_every": "0s"}
NINE_DAYS = 9 * 24


@pytest.fixture
def watch_mart(deployment, tmp_path):
    """Gives `mart` a row from hour 0, and a check that fails from hour 1."""

    def declare(*slos):
        warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
        warehouse.table("ts TIMESTAMP", [at(0)], name="mart")
        check = {"type": "freshness", "max_age": "55m"}
        config = warehouse.config(check, options={"namespace": "n"}, table="mart", slos=slos)
        deployment.configure(-NINE_DAYS, **config, alerts=QUIET)
        return warehouse

    return declare


def causes(deployment):
    return [incident.cause.kind for incident in incidents(deployment)]


def test_a_skip_of_last_week_is_not_the_cause_of_a_table_that_went_stale_today(deployment, watch_mart):
    warehouse = watch_mart(slo())
    old = -NINE_DAYS
    deployment.send(DagRun("d", old).task("rates", old, [], ["rates"]).end(old + 0.1, rates="success"))
    deployment.send(
        DagRun("d", old + 1).end(old + 1.1, rates="skipped"), run(0, "build", ["rates"], ["mart"])
    )
    for time in (0.5, 1, 1.25, 1.26):
        told(deployment, time)
    assert causes(deployment) == ["check_failed"]
    warehouse.insert([at(1.5)], "mart")
    assert told(deployment, 1.5) + told(deployment, 1.75) == ["resolved page"]


def test_an_old_failure_resolved_by_hand_does_not_swallow_a_check_that_fails_today(deployment, watch_mart):
    watch_mart()
    old = -NINE_DAYS
    deployment.send(run(old, "load", [], ["rates"]), run(old + 1, "load", [], ["rates"], "FAIL"))
    assert len(deployment.sweep(old + 1.1)) == 1
    act(deployment.store, deployment.config, 1, TimelineEntry(at(old + 2), "resolve", "kim"))
    deployment.send(run(0, "build", ["rates"], ["mart"]))
    assert [told(deployment, time) for time in (0.5, 1)] == [[], ["opened warn"]]
    assert causes(deployment) == ["check_failed"]


def test_an_accepted_check_costs_budget_and_pages_nobody(deployment, watch_mart):
    watch_mart(slo())
    deployment.send(run(0, "build", [], ["mart"]))
    for time in (0.5, 1, 1.25, 1.26):
        told(deployment, time)
    assert [incident.severity for incident in incidents(deployment)] == ["page"]
    deployment.accept("mart", 1.3, "freshness")
    assert [message for time in (1.35, 1.5, 1.75, 2) for message in told(deployment, time)] == [
        "resolved page"
    ]
    assert reviewed(deployment, 2).slos[0].failures == 5


def test_the_late_end_of_a_dbt_model_does_not_page(deployment):
    deployment.configure(datasets=[{"table": "mart", "every": "1m", "slos": [slo("lineage", 0.999)]}])
    deployment.send(Invocation(0).model("mart").model("other").end())
    events = Invocation(1).model("mart").model("other", end="FAIL").end()
    late, failed = events.pop(2), events.pop(3)
    deployment.send(events)
    said = [message for minutes in (4, 5, 6) for message in told(deployment, 1 + minutes * MINUTE)]
    deployment.send(late, failed, arrived=1 + 6.5 * MINUTE)
    assert said + told(deployment, 1 + 7 * MINUTE) == ["opened warn"]
    assert reviewed(deployment, 1.2).slos[0].failures == 0


def test_a_rebuild_between_the_poll_and_the_sweep_does_not_let_the_slo_open_first(deployment, watch_mart):
    watch_mart(slo(target=1))
    deployment.send(run(0, "build", [], ["mart"]))
    assert told(deployment, 0.5) == []
    deployment.poll(1)
    deployment.send(run(1 + 0.1 * MINUTE, "build", [], ["mart"]))
    assert deployment.sweep(1 + 0.2 * MINUTE) + deployment.sweep(1 + 0.4 * MINUTE) == []
    assert told(deployment, 1 + MINUTE) == ["opened warn"]
    assert [incident.cause.check for incident in incidents(deployment, resolved=True)] == ["freshness"]


def test_a_stale_table_that_is_written_between_every_poll_and_sweep_alerts_once(deployment, watch_mart):
    watch_mart()
    said = []
    for time in (1 + minutes * MINUTE for minutes in range(6)):
        deployment.poll(time)
        deployment.send(run(time + 0.1 * MINUTE, "stream", [], ["mart"]))
        said += [message["event"] for message in deployment.sweep(time + 0.2 * MINUTE)]
    assert said == ["opened"]


def test_the_rebuild_that_mends_a_stale_table_opens_nothing(deployment, watch_mart):
    watch_mart()
    deployment.send(run(0, "load", [], ["raw"]), run(0.1, "build", ["raw"], ["mart"]))
    deployment.send(run(0.5, "load", [], ["raw"], "FAIL"))
    assert told(deployment, 0.6) + told(deployment, 1) == ["opened warn"]
    deployment.send(run(1.5, "build", ["raw"], ["mart"]), run(2.9, "load", [], ["raw"]))
    told(deployment, 3)
    deployment.send(run(3 + 0.5 * MINUTE, "build", ["raw"], ["mart"]))
    assert "opened" not in [message["event"] for message in deployment.sweep(3 + MINUTE)]
    assert len(incidents(deployment, resolved=True)) == 1


def test_a_skip_stays_quiet_when_a_failure_explains_the_stale_table(deployment, watch_mart):
    watch_mart(slo())
    deployment.send(DagRun("d", -2).task("rates", -2, [], ["rates"]).end(-1.9, rates="success"))
    deployment.send(run(-1, "load", [], ["orders"], "FAIL"), DagRun("d", -0.5).end(-0.4, rates="skipped"))
    deployment.send(run(0, "build", ["orders", "rates"], ["mart"]))
    for time in (0.5, 1, 1.25, 1.26):
        told(deployment, time)
    assert causes(deployment) == ["failed"]


def test_a_run_that_succeeds_without_loading_does_not_hide_that_the_table_is_still_stale(
    deployment, watch_mart
):
    watch_mart()
    deployment.send(run(0, "load", [], ["mart"]), run(1, "load", [], ["mart"], "FAIL"))
    assert told(deployment, 1.1) == ["opened warn"]
    deployment.send(run(2, "load", [], ["mart"]))
    deployment.sweep(2.1)
    assert told(deployment, 2.2) == ["updated warn"]
    (incident,) = (incident for incident in incidents(deployment) if not incident.merged_into)
    assert (incident.cause.kind, incident.cause.fixed, incident.resolved_at) == ("check_failed", False, None)


def test_a_failed_test_alerts_though_its_model_is_rebuilt_before_the_next_sweep(deployment):
    deployment.send(
        Invocation(0).model("stg", ["raw"]).end(), Invocation(1).checks("stg", unique="fail").end()
    )
    deployment.send(Invocation(1.1).model("stg", ["raw"]).end())
    assert told(deployment, 1.2) == ["opened warn"]
    deployment.send(Invocation(2).checks("stg", unique="pass").end())
    assert told(deployment, 2.1) == ["resolved warn"]
