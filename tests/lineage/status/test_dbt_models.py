from datetime import timedelta

import pytest

from tests.support.airflow import DagRun
from tests.support.dbt import Invocation, model
from tests.support.events import run

ORDER = {"gate": ["dbt"], "dbt": []}


def whole(time, under=None):
    return Invocation(time, under).model("stg", ["raw"]).model("mart", ["stg"]).model("aside", ["raw"]).end()


def stg_fails(time, under=None):
    return Invocation(time, under).model("stg", ["raw"], "FAIL").end()


def in_task(time, invocation, end="COMPLETE", task="dbt", **options):
    dag = DagRun("d", time, ORDER).task(task, time, end=end, lasts=timedelta(minutes=10), **options)
    dag.events += invocation(time + 0.01, dag.last_task[0]) if invocation else []
    return dag


def good(time):
    return in_task(time, whole).end(time + 0.5, gate="success", dbt="success")


def test_without_a_parent_only_the_readers_of_a_failed_model_are_blocked(deployment):
    deployment.send(whole(1), stg_fails(2))
    assert deployment.status("mart", 3) == ("broken", "failed model.shop.stg")
    assert deployment.status("aside", 3) == ("healthy",)


def test_a_block_reaches_through_absent_models(deployment):
    deployment.send(whole(1), Invocation(1.5).model("report", ["mart"]).end(), stg_fails(2))
    (cause,) = deployment.trace("report", 3).causes
    assert (cause.effect, [hop.name for hop in cause.path]) == ("broken", ["stg", "mart", "report"])


def test_a_model_left_out_of_a_successful_invocation_is_healthy(deployment):
    deployment.send(whole(1), Invocation(2).model("aside", ["raw"]).end())
    assert deployment.status("mart", 3) == ("healthy",)


def test_a_blocked_model_stays_broken_until_it_is_built(deployment):
    deployment.send(whole(1), stg_fails(2), Invocation(3).model("stg", ["raw"]).end(), whole(5))
    assert deployment.status("mart", 4) == ("broken", "failed model.shop.stg (fixed)")
    assert deployment.status("mart", 6) == ("healthy",)


def test_without_an_invocation_a_failed_input_is_only_a_risk(deployment):
    deployment.send(model(1, "stg", ["raw"]), model(2, "mart", ["stg"]), model(3, "stg", ["raw"], "FAIL"))
    assert deployment.status("mart", 4) == ("at_risk", "failed model.shop.stg")


@pytest.mark.parametrize("end", ["ABORT", "OTHER"])
def test_an_aborted_model_is_a_consequence(deployment, end):
    deployment.send(Invocation(1).model("stg", ["raw"], "FAIL").model("mart", ["stg"], end).end())
    assert deployment.status("mart", 2) == ("broken", "failed model.shop.stg")


def test_an_aborted_model_without_an_invocation_blames_its_failed_input(deployment):
    deployment.send(model(1, "stg", ["raw"], "FAIL"), model(2, "mart", ["stg"], "ABORT"))
    assert deployment.status("mart", 3) == ("broken", "failed model.shop.stg")


def test_an_aborted_model_blames_its_input_though_the_invocation_sent_nothing(deployment):
    deployment.send(Invocation(1).model("stg", ["raw"], "FAIL").model("mart", ["stg"], "ABORT").events[1:])
    assert deployment.status("mart", 2) == ("broken", "failed model.shop.stg")


def test_a_model_that_its_task_built_last_is_blocked_by_a_failed_sibling(deployment):
    deployment.send(good(1), in_task(2, stg_fails, "FAIL").end(2.5, gate="success", dbt="failed"))
    assert (
        deployment.status("mart", 3) == deployment.status("aside", 3) == ("broken", "failed model.shop.stg")
    )


def test_another_tasks_selection_blocks_nothing(deployment):
    deployment.send(good(1), in_task(2, stg_fails, "FAIL", "hourly").events)
    assert deployment.status("aside", 3) == ("healthy",)
    assert deployment.status("mart", 3) == ("at_risk", "failed model.shop.stg")


def test_a_parse_error_is_blamed_on_the_task(deployment):
    deployment.send(good(1), in_task(2, None, "FAIL").end(2.5, gate="success", dbt="failed"), good(4))
    assert deployment.status("mart", 3) == ("broken", "failed d.dbt")
    assert deployment.status("mart", 5) == ("healthy",)


def test_a_parse_error_is_blamed_on_the_task_without_dag_events(deployment):
    deployment.send(good(1)[1:-1], in_task(2, None, "FAIL").events[1:])
    assert deployment.status("mart", 3) == ("broken", "failed d.dbt")


def test_a_failed_invocation_with_no_models_is_the_innermost_wrapper(deployment):
    def empty(time, under):
        start, end = Invocation(time, under).end()
        return [start, end | {"eventType": "FAIL"}]

    deployment.send(good(1), in_task(2, empty, "FAIL").end(2.5, gate="success", dbt="failed"))
    assert deployment.status("mart", 3) == ("broken", "failed dbt-run-shop")


def test_a_blocked_dbt_task_passes_the_blame_up(deployment):
    failed = DagRun("d", 2, ORDER).task("gate", 2, end="FAIL").end(2.5, gate="failed", dbt="upstream_failed")
    deployment.send(good(1), failed)
    assert deployment.status("mart", 3) == ("broken", "failed d.gate")
    assert [step.job.name for step in deployment.trace("mart", 3).rerun] == ["d.gate"]


def test_a_skipped_dbt_task_puts_its_models_at_risk(deployment):
    deployment.send(good(1), DagRun("d", 2, ORDER).end(2.5, gate="success", dbt="skipped"))
    assert deployment.status("mart", 3) == ("at_risk", "skipped d.dbt")


def test_a_killed_dbt_task_is_lost(deployment):
    deployment.send(good(1), in_task(2, None, None).end(2.5, gate="success", dbt="failed"))
    assert deployment.status("mart", 3) == ("broken", "lost d.dbt")


def test_a_dbt_task_that_will_be_retried_blocks_nothing(deployment):
    deployment.send(good(1), in_task(2, None, "FAIL", tries=(1, 1)).events)
    assert deployment.status("mart", 2.5) == ("healthy",)
    assert deployment.status("mart", 3.5) == ("broken", "failed d.dbt")


def test_a_retried_dbt_task_clears_its_first_try(deployment):
    dag = in_task(2, stg_fails, "FAIL", tries=(1, 1)).task(
        "dbt", 2.5, tries=(2, 1), lasts=timedelta(minutes=10)
    )
    deployment.send(good(1), whole(2.51, dag.last_task[0]), dag.end(3, gate="success", dbt="success"))
    assert deployment.status("mart", 4) == ("healthy",)


def test_a_build_by_hand_does_not_hide_the_tasks_next_failure(deployment):
    deployment.send(good(1), whole(2), in_task(3, None, "FAIL").end(3.5, gate="success", dbt="failed"))
    assert deployment.status("mart", 4) == ("broken", "failed d.dbt")


def test_a_model_stays_blocked_when_the_next_run_is_skipped(deployment):
    deployment.send(good(1), in_task(2, None, "FAIL").end(2.5, gate="success", dbt="failed"))
    deployment.send(DagRun("d", 3, ORDER).end(3.5, gate="success", dbt="skipped"))
    assert deployment.status("mart", 4) == ("broken", "failed d.dbt")


def test_a_model_stays_blocked_however_many_other_invocations_follow(deployment):
    deployment.send(
        whole(1), stg_fails(2), *(Invocation(3 + n / 10).model("aside", ["raw"]).end() for n in range(210))
    )
    assert deployment.status("mart", 30) == ("broken", "failed model.shop.stg")


def test_compiled_sql_closes_the_hole_that_an_ephemeral_model_leaves(deployment):
    deployment.send(run(1, "load", [], ["db.raw.orders"], "FAIL"))
    deployment.send(
        model(2, "db.marts.orders", sql="with e as (select * from db.raw.orders) select * from e")
    )
    assert deployment.status("marts.orders", 3) == ("broken", "failed load")


def test_a_model_that_failed_on_its_last_turn_still_blocks_what_is_below_it(deployment):
    deployment.send(whole(1), Invocation(1.5).model("report", ["mart"]).end())
    deployment.send(Invocation(2).model("stg", ["raw"]).model("mart", ["stg"], "FAIL").end(), stg_fails(3))
    effects = {root.job.name: root.effect for root in deployment.trace("report", 4).causes}
    assert effects == {"model.shop.stg": "broken", "model.shop.mart": "broken"}


def test_a_parse_error_does_not_hide_the_model_that_failed_before_it(deployment):
    deployment.send(good(1), in_task(2, stg_fails, "FAIL").end(2.5, gate="success", dbt="failed"))
    deployment.send(in_task(3, None, "FAIL").end(3.5, gate="success", dbt="failed"))
    effects = {root.job.name: root.effect for root in deployment.trace("mart", 4).causes}
    assert effects == {"d.dbt": "broken", "model.shop.stg": "broken"}


def test_a_missed_run_takes_over_from_a_blocker_that_has_been_mended(deployment):
    deployment.configure(jobs=[{"namespace": "n", "name": "d", "schedule": "0 * * * *"}])
    deployment.send(good(1), in_task(2, stg_fails, "FAIL").end(2.5, gate="success", dbt="failed"))
    assert deployment.status("mart", 3.5) == ("broken", "failed model.shop.stg", "missed d.dbt")
    deployment.send(Invocation(3.6).model("stg", ["raw"]).end())
    assert deployment.status("mart", 3.9) == ("broken", "missed d.dbt")


def test_a_task_behind_dbt_is_blocked_by_each_model_that_still_fails(deployment):
    def day(time, invocation):
        dag = DagRun("d", time, {"dbt": ["publish"], "publish": []})
        dag.task("dbt", time, end="FAIL" if time > 1 else "COMPLETE", lasts=timedelta(minutes=10))
        dag.events += invocation(time + 0.01, dag.last_task[0]) if invocation else []
        return dag

    deployment.send(
        day(1, whole).task("publish", 1.3, [], ["feed"]).end(1.5, dbt="success", publish="success")
    )
    for time, invocation in ((2, stg_fails), (3, None)):
        deployment.send(day(time, invocation).end(time + 0.5, dbt="failed", publish="upstream_failed"))
    assert deployment.status("feed", 4) == ("broken", "failed d.dbt", "failed model.shop.stg")


def test_a_model_that_was_passed_over_alerts_nobody_while_the_failure_before_it_is_on_its_way(deployment):
    events = Invocation(1).model("a", end="FAIL").model("b", ["a"], "OTHER", materialized="incremental").end()
    late = next(event for event in events if event["eventType"] == "FAIL")
    deployment.send([event for event in events if event is not late])
    assert "model.shop.b" not in [
        message["incident"]["cause"]["job"]["name"] for message in deployment.sweep(1.06)
    ]
    deployment.send(late, arrived=1.1)
    deployment.sweep(1.2)
    assert {message["incident"]["cause"]["job"]["name"] for message in deployment.messages()} == {
        "model.shop.a"
    }
