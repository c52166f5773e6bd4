"""Faults that are old, accepted or only apparent, on a table that has an SLO."""

import pytest

from monitors.incidents.actions import act
from monitors.incidents.timeline import TimelineEntry
from tests.support.airflow import DagRun
from tests.support.dbt import Invocation
from tests.support.estate import ALERTS
from tests.support.events import MINUTE, at, run
from tests.support.slos import incidents, reviewed, slo, told
from tests.support.warehouses import Warehouse

QUIET = ALERTS | {"remind_every": "0s"}
NINE_DAYS = 9 * 24


@pytest.fixture
def watch_mart(estate, tmp_path):
    """Gives `mart` a row from hour 0, and a check that fails from hour 1."""

    def declare(*slos):
        warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
        warehouse.table("ts TIMESTAMP", [at(0)], name="mart")
        check = {"type": "freshness", "max_age": "55m"}
        config = warehouse.config(check, options={"namespace": "n"}, table="mart", slos=slos)
        estate.configure(-NINE_DAYS, **config, alerts=QUIET)
        return warehouse

    return declare


def causes(estate):
    return [each.cause.kind for each in incidents(estate)]


def test_a_skip_of_last_week_is_not_the_cause_of_a_table_that_went_stale_today(estate, watch_mart):
    warehouse = watch_mart(slo())
    old = -NINE_DAYS
    estate.send(DagRun("d", old).task("rates", old, [], ["rates"]).end(old + 0.1, rates="success"))
    estate.send(DagRun("d", old + 1).end(old + 1.1, rates="skipped"), run(0, "build", ["rates"], ["mart"]))
    for time in (0.5, 1, 1.25, 1.26):
        told(estate, time)
    assert causes(estate) == ["check_failed"]
    warehouse.insert([at(1.5)], "mart")
    assert told(estate, 1.5) + told(estate, 1.75) == ["resolved page"]


def test_an_old_failure_resolved_by_hand_does_not_swallow_a_check_that_fails_today(estate, watch_mart):
    watch_mart()
    old = -NINE_DAYS
    estate.send(run(old, "load", [], ["rates"]), run(old + 1, "load", [], ["rates"], "FAIL"))
    assert len(estate.sweep(old + 1.1)) == 1
    act(estate.store, estate.config, 1, TimelineEntry(at(old + 2), "resolve", "kim"))
    estate.send(run(0, "build", ["rates"], ["mart"]))
    assert [told(estate, time) for time in (0.5, 1)] == [[], ["opened warn"]]
    assert causes(estate) == ["check_failed"]


def test_an_accepted_check_costs_budget_and_pages_nobody(estate, watch_mart):
    watch_mart(slo())
    estate.send(run(0, "build", [], ["mart"]))
    for time in (0.5, 1, 1.25, 1.26):
        told(estate, time)
    assert [each.severity for each in incidents(estate)] == ["page"]
    estate.accept("mart", 1.3, "freshness")
    assert [each for time in (1.35, 1.5, 1.75, 2) for each in told(estate, time)] == ["resolved page"]
    assert reviewed(estate, 2).slos[0].failures == 5


def test_the_late_end_of_a_dbt_model_does_not_page(estate):
    estate.configure(datasets=[{"table": "mart", "every": "1m", "slos": [slo("lineage", 0.999)]}])
    estate.send(Invocation(0).model("mart").model("other").end())
    events = Invocation(1).model("mart").model("other", end="FAIL").end()
    late, failed = events.pop(2), events.pop(3)
    estate.send(events)
    said = [each for minutes in (4, 5, 6) for each in told(estate, 1 + minutes * MINUTE)]
    estate.send(late, failed, arrived=1 + 6.5 * MINUTE)
    assert said + told(estate, 1 + 7 * MINUTE) == ["opened warn"]
    assert reviewed(estate, 1.2).slos[0].failures == 0


def test_a_rebuild_between_the_poll_and_the_sweep_does_not_let_the_slo_open_first(estate, watch_mart):
    watch_mart(slo(target=1))
    estate.send(run(0, "build", [], ["mart"]))
    assert told(estate, 0.5) == []
    estate.poll(1)
    estate.send(run(1 + 0.1 * MINUTE, "build", [], ["mart"]))
    assert estate.sweep(1 + 0.2 * MINUTE) + estate.sweep(1 + 0.4 * MINUTE) == []
    assert told(estate, 1 + MINUTE) == ["opened warn"]
    assert [each.cause.check for each in incidents(estate, resolved=True)] == ["freshness"]


def test_a_stale_table_that_is_written_between_every_poll_and_sweep_alerts_once(estate, watch_mart):
    watch_mart()
    said = []
    for time in (1 + minutes * MINUTE for minutes in range(6)):
        estate.poll(time)
        estate.send(run(time + 0.1 * MINUTE, "stream", [], ["mart"]))
        said += [each["event"] for each in estate.sweep(time + 0.2 * MINUTE)]
    assert said == ["opened"]


def test_the_rebuild_that_mends_a_stale_table_opens_nothing(estate, watch_mart):
    watch_mart()
    estate.send(run(0, "load", [], ["raw"]), run(0.1, "build", ["raw"], ["mart"]))
    estate.send(run(0.5, "load", [], ["raw"], "FAIL"))
    assert told(estate, 0.6) + told(estate, 1) == ["opened warn"]
    estate.send(run(1.5, "build", ["raw"], ["mart"]), run(2.9, "load", [], ["raw"]))
    told(estate, 3)
    estate.send(run(3 + 0.5 * MINUTE, "build", ["raw"], ["mart"]))
    assert "opened" not in [each["event"] for each in estate.sweep(3 + MINUTE)]
    assert len(incidents(estate, resolved=True)) == 1
