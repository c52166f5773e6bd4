"""dbt runs whose closing events are late or never come."""

from datetime import timedelta

import pytest

from tests.support.airflow import DagRun
from tests.support.dbt import Invocation
from tests.support.events import MINUTE


def without_end(events, job):
    return [event for event in events if event["job"]["name"] != job or event["eventType"] == "START"]


def only_end(events, job):
    return [event for event in events if event not in without_end(events, job)]


def build(time, aside="COMPLETE", under=None):
    return Invocation(time, under).model("stg", ["raw"]).model("mart", ["stg"]).model("aside", ["raw"], aside)


def told(deployment, *times):
    found = (message for time in times for message in deployment.sweep(time))
    return [f"{e['event']} {e['incident']['id']} {e['incident']['cause']['job']['name']}" for e in found]


@pytest.fixture(autouse=True)
def history(deployment):
    deployment.send(build(1).end())
    deployment.sweep(1.5)


def test_a_model_in_a_successful_invocation_succeeded(deployment):
    deployment.send(without_end(build(2).end(), "model.shop.mart"))
    assert deployment.status("mart", 3) == ("healthy",)
    assert told(deployment, 2.1, 3) == []


def test_an_invocation_that_only_sends_earlier_results_vouches_for_nothing(deployment):
    events = without_end(build(2).end(), "model.shop.mart")
    events[0]["eventTime"] = events[-1]["eventTime"]
    deployment.send(events)
    assert deployment.status("mart", 3) == ("broken", "lost model.shop.mart")


def test_a_model_that_dbt_went_on_from_succeeded(deployment):
    deployment.send(without_end(build(2, "FAIL").end(), "model.shop.stg"))
    assert deployment.status("mart", 3) == ("healthy",)


@pytest.mark.parametrize(("result", "status"), [("pass", "healthy"), ("skipped", "broken")])
def test_only_a_test_that_ran_shows_that_its_model_was_built(deployment, result, status):
    deployment.send(without_end(build(2, "FAIL").checks("mart", unique=result).end(), "model.shop.mart"))
    assert deployment.status("mart", 3)[0] == status


def test_an_end_that_is_a_few_minutes_late_alerts_nobody(deployment):
    events = build(2, "FAIL").end()
    deployment.send(without_end(events, "model.shop.mart"))
    assert told(deployment, 2 + 5 * MINUTE) == ["opened 1 model.shop.aside"]
    deployment.send(only_end(events, "model.shop.mart"), arrived=2 + 8 * MINUTE)
    assert told(deployment, 2 + 8 * MINUTE, 3) == []


def test_an_end_that_never_comes_alerts_without_any_further_event(deployment):
    deployment.send(without_end(build(2, "FAIL").end(), "model.shop.aside"))
    assert told(deployment, 2 + 5 * MINUTE) == []
    assert told(deployment, 2 + 10 * MINUTE) == ["opened 1 model.shop.aside"]


def test_the_models_that_die_with_dbt_are_one_incident_at_once(deployment):
    dag = DagRun("d", 2).task("dbt", 2, end="FAIL", lasts=timedelta(minutes=5))
    running = Invocation(2, dag.last_task[0]).model("stg", ["raw"], None).model("aside", ["raw"], None)
    deployment.send(dag.events, running.events)
    (opened,) = deployment.sweep(2 + 6 * MINUTE)
    assert {table["name"] for table in opened["incident"]["datasets"]} == {"stg", "mart", "aside"}
    assert deployment.status("aside", 3) == ("broken", "lost model.shop.aside")


def test_a_late_failure_takes_over_the_incident_of_the_wrapper_that_was_blamed(deployment):
    def in_task(time, end, stg):
        dag = DagRun("d", time).task("dbt", time, end=end, lasts=timedelta(minutes=5))
        return dag.events, Invocation(time, dag.last_task[0]).model("stg", ["raw"], stg).end()

    deployment.send(*in_task(2, "COMPLETE", "COMPLETE"))
    task, (start, *failure, end) = in_task(3, "FAIL", "FAIL")
    deployment.send(task, start, end)
    assert told(deployment, 3.1) == ["opened 1 dbt-run-shop"]
    deployment.send(failure, arrived=3.15)
    assert told(deployment, 3.15, 3.2) == ["updated 1 model.shop.stg"]


def test_a_kill_is_blamed_for_all_that_it_kept_from_running_and_a_failure_only_below_itself(deployment):
    def in_task(time, end):
        dag = DagRun("d", time).task("dbt", time, end=end, lasts=timedelta(minutes=9))
        return dag, Invocation(time, dag.last_task[0])

    dag, invocation = in_task(2, "COMPLETE")
    deployment.send(dag.events, build(2, under=dag.last_task[0]).model("other", ["raw"]).end())
    dag, invocation = in_task(3, "FAIL")
    deployment.send(dag.events, invocation.model("stg", ["raw"], "FAIL").model("aside", ["raw"], None).events)
    assert deployment.status("other", 4) == ("broken", "lost model.shop.aside")
    assert deployment.status("mart", 4) == ("broken", "failed model.shop.stg", "lost model.shop.aside")


def test_a_model_below_a_failure_was_passed_over_though_only_its_start_came(deployment):
    deployment.send(Invocation(2).model("stg", ["raw"], "FAIL").model("mart", ["stg"], None).end())
    assert deployment.status("mart", 3) == ("broken", "failed model.shop.stg")


def test_the_start_of_a_skipped_test_is_no_failed_test(deployment):
    events = Invocation(2).model("stg", ["raw"], "FAIL").checks("mart", unique="skipped").end()
    start, end = (event for event in events if event["job"]["name"] == "mart.test")
    start["inputs"] = end["inputs"]
    deployment.send(without_end(events, "mart.test"))
    assert deployment.status("mart", 3) == ("broken", "failed model.shop.stg")


def test_a_task_without_an_end_had_ended_when_the_next_one_started(deployment):
    def dag(time, end, lasts):
        return DagRun("d", time, {"load": ["copy"], "copy": []}).task(
            "load", time, [], ["a"], end, lasts=lasts
        )

    deployment.send(dag(2, "COMPLETE", timedelta(minutes=30)).end(2.6, load="success"))
    deployment.send(dag(3, "FAIL", timedelta(minutes=1)).end(3.1, load="failed"))
    deployment.send(
        dag(4, None, None).task("copy", 4.1, ["a"], ["b"]).end(4.2, load="success", copy="success")
    )
    assert deployment.status("b", 5) == ("healthy",)


def test_the_default_mode_sends_nodes_only_if_dbt_was_not_killed(deployment):
    dag = DagRun("d", 2).task("dbt", 2, end="FAIL", lasts=timedelta(minutes=5))
    sent = (
        Invocation(2, dag.last_task[0]).model("stg", ["raw"], "FAIL", sql="select 1").model("aside", [], None)
    )
    deployment.send(dag.events, sent.events)
    assert told(deployment, 2 + 6 * MINUTE) == ["opened 1 model.shop.stg"]
