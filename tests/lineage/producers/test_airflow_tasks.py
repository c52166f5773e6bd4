"""Hooks' queries, branches, cleanups and renamed tasks."""

import pytest

from tests.support.airflow import DagRun
from tests.support.events import run

TRUNCATE, INSERT = ("truncate a", [], ["a"]), ("insert into a select * from src", ["src"], ["a"])
SECOND = ("insert into b select * from a", ["a"], ["b"])


def hook(time, *statements, end="COMPLETE", **options):
    return DagRun("d", time).task("load", time, end=end, **options).queries(*statements).events


def test_a_hooks_queries_are_their_tasks_work(deployment):
    deployment.send(run(0, "first", [], ["src"], "FAIL"), hook(1, TRUNCATE, INSERT, SECOND))
    assert deployment.status("b", 2) == ("broken", "failed first")
    assert deployment.trace("b", 2).built_by.name == "d.load"


def test_a_task_that_fails_halfway_has_not_written_the_rest_either(deployment):
    deployment.send(hook(0, TRUNCATE, INSERT, SECOND), hook(1, TRUNCATE, end="FAIL"))
    assert deployment.status("a", 2) == deployment.status("b", 2) == ("broken", "failed d.load")


def test_the_queries_of_a_try_that_will_be_repeated_break_nothing(deployment):
    deployment.send(hook(0, TRUNCATE, INSERT), hook(1, TRUNCATE, end="FAIL", tries=(1, 3)))
    assert deployment.status("a", 1.1) == ("healthy",)


def test_fewer_queries_in_the_next_run_clear_the_failure(deployment):
    deployment.send(hook(0, TRUNCATE, INSERT, INSERT, end="FAIL"), hook(1, TRUNCATE, INSERT))
    assert deployment.status("a", 2) == ("healthy",)


def branch(time, taken, is_empty=False):
    dag = DagRun("d", time, {"pick": ["a", "b"], "a": ["after_a"], "b": [], "after_a": []}).task("pick", time)
    dag.start["job"]["facets"]["airflow"]["tasks"]["b"]["emits_ol_events"] = not is_empty
    ran = {"a": ["a", "after_a"], "b": ["b"], None: []}[taken]
    for task in ran:
        if not (task == "b" and is_empty):
            dag.task(task, time + 0.1, [], [task])
    states = {task: "success" if task in ran else "skipped" for task in ("a", "b", "after_a")}
    return dag.end(time + 0.2, pick="success", **states)


@pytest.mark.parametrize(
    ("taken", "is_empty", "status"),
    [("b", False, "healthy"), ("b", True, "at_risk"), (None, False, "at_risk")],
)
def test_a_branch_that_was_not_taken_is_no_fault_if_another_did_some_work(
    deployment, taken, is_empty, status
):
    deployment.send(branch(0, "a", is_empty), branch(1, taken, is_empty))
    assert deployment.status("a", 2)[0] == deployment.status("after_a", 2)[0] == status


@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("truncate t", "broken"),
        ("delete from t", "broken"),
        ("truncate t; insert into t select * from copy", "healthy"),
    ],
)
def test_a_cleanup_fixes_nothing_but_a_fallback_load_does(deployment, sql, status):
    deployment.send(DagRun("d", 0).task("load", 0, [], ["t"]).events)
    dag = DagRun("d", 1).task("load", 1, [], ["t"], "FAIL").task("after", 1.1, [], ["t"], sql=sql)
    deployment.send(dag.end(1.2, "COMPLETE", load="failed", after="success"))
    assert deployment.status("t", 2)[0] == status


def test_a_table_whose_only_task_was_removed_is_not_called_healthy(deployment):
    deployment.send(DagRun("d", 0).task("load", 0, [], ["t"], "FAIL").end(0.1, load="failed"))
    deployment.send(DagRun("d", 1).task("other", 1).end(1.1, other="success"))
    answer = deployment.trace("t", 2)
    assert (answer.status, answer.causes, answer.gaps[0].message) == (
        "unknown",
        [],
        "Its only writer has been removed.",
    )


def test_insert_rows_names_its_table_only_in_its_sql(deployment):
    rows = ("INSERT INTO raw.returns  VALUES (%s,%s)", [], [])
    deployment.send(hook(0, rows), hook(1, end="FAIL"), run(2, "build", ["db.raw.returns"], ["mart"]))
    assert deployment.status("mart", 3) == ("broken", "failed d.load")
    deployment.send(hook(4, rows, end="FAIL"), hook(6, rows))
    assert "add rows twice" in deployment.trace("db.raw.returns", 5).rerun[0].note
    assert deployment.status("db.raw.returns", 7) == ("healthy",)


@pytest.mark.parametrize(("after", "told_at"), [([], None), (["next"], 1.3)])
def test_the_end_of_a_map_index_may_arrive_after_that_of_its_dag_run(deployment, after, told_at):
    dag = (
        DagRun("d", 1, {"each": after})
        .task("each", 1, [], ["t"], None, index=0)
        .task("each", 1, [], ["t"], index=1)
    )
    deployment.send(dag.end(1.2, each="success"))
    assert [time for time in (1.21, 1.3) if deployment.sweep(time)] == [told_at] * bool(told_at)
