"""The one event that would have told of a fault never comes."""

from datetime import timedelta

import pytest

from tests.support.airflow import DagRun
from tests.support.events import at, run
from tests.support.recordings import recording


@pytest.mark.parametrize(
    ("name", "heard", "dropped", "table"),
    [
        ("airflow3/model_error_direct_and_via_snapshot", 66, 61, "stg_customers"),
        ("airflow2/duckdb_structured_after_default", 238, 236, "stg_orders"),
        ("airflow3/dbt_test_fails_structured_logs", 234, 179, "stg_orders"),
    ],
)
def test_a_dbt_node_whose_failure_was_dropped_does_not_leave_its_table_healthy(
    deployment, name, heard, dropped, table
):
    events = recording(name)[:heard]
    assert events.pop(dropped)["eventType"] == "FAIL"
    deployment.send(events)
    answer = deployment.trace(table, max(at(event["eventTime"]) for event in events) + timedelta(minutes=6))
    assert answer.status in ("broken", "at_risk")
    assert "lost" in [root.kind for root in answer.causes]


def test_a_retry_that_succeeds_does_not_vouch_for_the_try_that_hung(deployment):
    deployment.send(*(DagRun("d", n).task("t", n, [], ["raw"]).end(n + 0.1, t="success") for n in (1, 2, 3)))
    hung = DagRun("d", 4).task("t", 4, [], ["raw"], end=None, tries=(1, 1))
    deployment.send(hung.task("t", 7, [], ["raw"], tries=(2, 1)).end(7.1, t="success"))
    deployment.send(run(6, "build", ["raw"], ["mart"]))
    assert deployment.status("raw", 9) == ("healthy",)
    assert deployment.status("mart", 9) == ("broken", "lost d.t (fixed)")


def test_a_dag_run_without_its_end_does_not_break_the_branch_that_it_never_takes(deployment):
    def branching(time, taken, other):
        dag_run = DagRun("d", time, {"pick": ["full", "delta"]}).task("pick", time)
        dag_run.task(taken, time + 0.01, [], [f"{taken}_table"])
        return dag_run.end(time + 0.1, **{"pick": "success", taken: "success", other: "skipped"})

    deployment.send(branching(0, "full", "delta"), *(branching(n, "delta", "full") for n in (1, 2, 3)))
    before = deployment.status("full_table", 3.5)
    deployment.send(branching(4, "delta", "full")[:-1])
    assert deployment.status("full_table", 9) == before
    assert deployment.status("delta_table", 9) == ("healthy",)


def test_a_cleared_dag_run_without_its_end_does_not_break_what_it_had_already_written(deployment):
    order = {"a": [], "b": []}
    first = DagRun("d", 1, order).task("a", 1, [], ["one"]).task("b", 1, [], ["two"], end="FAIL")
    deployment.send(first.end(1.1, a="success", b="failed"))
    deployment.send(DagRun("d", 2, order, due=1, cleared=1).task("b", 2, [], ["two"], tries=(2, 0)).events)
    assert deployment.status("one", 30) == deployment.status("two", 30) == ("healthy",)
