"""No search ends at a limit: the answer is the same however much lies between it and its evidence."""

from datetime import timedelta

from lineage.names import Name
from lineage.trace.downstream import with_downstream
from tests.support.airflow import DagRun
from tests.support.dbt import Invocation
from tests.support.events import MINUTE, dataset, run

SECOND = MINUTE / 60


def opened(deployment, time):
    return [
        message["incident"]["cause"]["job"]["name"]
        for message in deployment.sweep(time)
        if message["event"] == "opened"
    ]


def asserting(table, passed):
    results = {"assertions": [{"assertion": "unique", "column": "id", "success": passed}]}
    return dataset(table) | {"inputFacets": {"dataQualityAssertions": results}}


def test_a_loader_that_fails_on_one_table_and_goes_on_to_many_others_is_alerted(deployment):
    deployment.send(run(0, "copy", [], ["orders"]))
    deployment.sweep(0.5)
    deployment.send(run(1, "copy", [], ["orders"], "FAIL"))
    deployment.send(*(run(1.1 + index * MINUTE, "copy", [], [f"other{index}"]) for index in range(30)))
    assert opened(deployment, 1.59) == ["copy"]
    assert deployment.status("orders", 1.59) == ("broken", "failed copy")


def test_a_failed_test_is_found_behind_hundreds_of_tests_of_other_tables(deployment):
    dag = DagRun("dq", 1).task("check", 1, [asserting("orders", False)], end="FAIL", index=0)
    for index in range(1, 520):
        dag.task("check", 1 + 2 * index * SECOND, [asserting(f"other{index}", True)], index=index)
    deployment.send(run(0, "load", [], ["orders"]), dag.end(2, check="failed"))
    assert deployment.status("orders", 3) == ("broken", "test_failed dq.check")
    assert deployment.status("other7", 3) == ("healthy",)


def test_a_long_streak_of_failures_that_name_no_datasets_keeps_the_edges(deployment):
    deployment.send(run(0, "load", [], ["raw"]), run(1, "build", ["raw"], ["mart"]))
    deployment.send(*(run(2 + index * MINUTE, "build", end="FAIL") for index in range(120)))
    with deployment.snapshot(5) as snapshot:
        assert [table.name for table in with_downstream(snapshot, [Name("n", "raw")])] == ["raw", "mart"]
    assert deployment.trace("mart", 5).causes[0].since.hour == 2


def test_a_run_that_hangs_behind_many_later_runs_is_alerted_by_time_alone(deployment):
    deployment.send(
        *(run(hour, "copy", [], ["orders"]) for hour in (0, 1.3, 3.1)), run(5, "copy", [], ["orders"], None)
    )
    deployment.send(*(run(5.01 + index**2 * SECOND / 4, "copy", ["log"]) for index in range(70)))
    assert opened(deployment, 5.5) == []
    assert "copy" in opened(deployment, 6.01)
    assert "lost copy" in deployment.status("orders", 6.01)


def test_an_overwrite_clears_a_failure_however_many_appends_follow(deployment):
    whole = dataset("t", lifecycleStateChange={"lifecycleStateChange": "OVERWRITE"})
    deployment.send(
        run(0, "first", [], ["t"]), run(1, "first", [], ["t"], "FAIL"), run(2, "second", [], [whole])
    )
    deployment.send(*(run(3 + index * MINUTE, "second", [], ["t"]) for index in range(520)))
    assert deployment.status("t", 11.66) == ("healthy",)


def test_a_model_stays_blocked_behind_hundreds_of_other_selections_that_failed(deployment):
    deployment.send(
        Invocation(0).model("stg").model("mart", ["stg"]).end(), Invocation(1).model("stg", end="FAIL").end()
    )
    deployment.send(Invocation(2).model("stg").end())
    deployment.send(*(Invocation(3 + index / 10).model("other", end="FAIL").end() for index in range(420)))
    assert deployment.status("mart", 45) == ("broken", "failed model.shop.stg (fixed)")


def test_a_task_that_failed_on_its_last_turn_is_a_cause_after_many_other_blocks(deployment):
    order = {"first": ["second"], "second": ["last"], "last": []}
    good = DagRun("d", 0, order)
    for task in order:
        good.task(task, 0.1, [], [task])
    deployment.send(good.end(0.5, **dict.fromkeys(order, "success")))
    second = DagRun("d", 1, order).task("first", 1, [], ["first"]).task("second", 1.1, [], ["second"], "FAIL")
    deployment.send(second.end(1.5, first="success", second="failed", last="upstream_failed"))
    for hour in range(2, 12):
        first = DagRun("d", hour, order).task("first", hour, [], ["first"], "FAIL")
        deployment.send(
            first.end(hour + 0.5, first="failed", second="upstream_failed", last="upstream_failed")
        )
    assert deployment.status("last", 11.6) == ("broken", "failed d.first", "failed d.second")


def test_a_run_times_out_by_its_durations_from_before_a_long_streak_of_failures(deployment):
    deployment.send(*(run(hour, "load", [], ["t"], lasts=timedelta(minutes=1)) for hour in (0, 0.7, 2)))
    deployment.send(*(run(3 + index**2 * SECOND, "load", [], ["t"], "FAIL") for index in range(60)))
    deployment.send(run(5, "load", [], ["t"], None))
    assert "lost load" in deployment.status("t", 6.1)
