"""Hooks' queries, branches, cleanups and renamed tasks."""

import pytest

from lineage.producers.airflow.events import POLLED_PRODUCER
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


def test_a_table_that_a_removed_task_blocked_waits_for_its_own_task(deployment):
    order = {"check": ["load"], "load": []}
    deployment.send(
        DagRun("d", 0, order).task("load", 0, [], ["t"]).end(0.5, check="success", load="success")
    )
    failed = (
        DagRun("d", 1, order).task("check", 1, end="FAIL").end(1.5, check="failed", load="upstream_failed")
    )
    deployment.send(failed, DagRun("d", 2, {"load": []}).end(2.5, load="skipped"))
    assert deployment.status("t", 3) == ("broken", "failed d.check (fixed)")
    assert [step.job.name for step in deployment.trace("t", 3).rerun] == ["d.load"]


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


def mapped(time, tables, state, order=None, sql=None, **options):
    """Whether an index has loaded or has skipped itself, it sends the same events."""
    dag = DagRun("d", time, order or {"load": []}, **options)
    for index, table in enumerate(tables):
        dag.task("load", time + index / 100, [], [table], index=index, sql=sql)
    return dag.end(time + 0.5, load=state)


def test_the_last_map_index_has_loaded_nothing_if_its_task_is_called_skipped(deployment):
    deployment.send(mapped(1, "ab", "success"), mapped(2, "ab", "skipped"), mapped(4, "ab", "success"))
    assert deployment.status("a", 3) == deployment.status("b", 5) == ("healthy",)
    assert (deployment.status("b", 3), deployment.sweep(3)) == (("at_risk", "skipped d.load"), [])


def test_a_polled_end_calls_a_task_skipped_only_if_every_map_index_was(deployment):
    *events, end = mapped(2, "ab", "skipped")
    deployment.send(mapped(1, "ab", "success"), events, end | {"producer": POLLED_PRODUCER})
    assert deployment.status("a", 3) == ("at_risk", "skipped d.load")


def test_a_skipped_map_index_clears_no_failure(deployment):
    failed = DagRun("d", 1, {"load": []}).task("load", 1, [], ["t"], "FAIL", index=0).end(1.5, load="failed")
    deployment.send(failed, mapped(2, "t", "skipped"))
    assert deployment.status("t", 3) == ("broken", "failed d.load")


@pytest.mark.parametrize(("tables", "has_command"), [("t", True), ("tt", False)])
def test_a_skipped_map_index_is_not_cleared_with_those_that_have_loaded(deployment, tables, has_command):
    deployment.send(mapped(1, tables, "skipped"))
    (step,) = deployment.trace("t", 2).rerun
    assert (bool(step.command), "only the map indexes" in (step.note or "")) == (has_command, not has_command)


@pytest.mark.parametrize(
    ("sql", "has_command"),
    [
        ("delete from t where store = 1; insert into t select * from src", True),
        ("insert into t values (1) on conflict do nothing", True),
        ("insert into t select * from src", False),
        ("update t set total = total + 1", False),
        ("call load_store(1)", False),
    ],
)
def test_but_all_are_cleared_if_their_sql_is_safe_to_repeat(deployment, sql, has_command):
    deployment.send(mapped(1, "tt", "skipped", sql=sql))
    (step,) = deployment.trace("t", 2).rerun
    assert ("tasks clear d -t load" in step.command) if has_command else ("(at least 1)" in step.note)


def test_no_command_repeats_a_map_index_downstream_that_only_appends(deployment):
    deployment.send(DagRun("d", 0).task("load", 0, [], ["t"]).end(0.5, load="success"))
    dag = DagRun("d", 1, {"load": ["copy"], "copy": []}).task("load", 1, [], ["t"])
    dag.task("copy", 1.1, [], ["a"], index=0, sql="insert into a values (1)")
    dag.task("copy", 1.2, [], ["b"], index=1, sql="truncate b; insert into b values (1)")
    deployment.send(dag.end(1.5, load="skipped", copy="success"))
    (step,) = deployment.trace("t", 2).rerun
    assert (step.command, step.note.partition(",")[0]) == (None, "d.copy only appends to a")


def on_airflow_2(time, skipping="", after=None, rule=None):
    """An index that skips itself sends no end. `after` is the state of the task that waits for `load`."""
    order = {"first": ["load"]} | ({"load": ["next"], "next": []} if after else {"load": []})
    dag = DagRun("d", time, order, version=2).task("first", time)
    for index, table in enumerate("ab"):
        dag.task("load", time + 0.1, [], [table], None if table in skipping else "COMPLETE", index=index)
    if after == "success":
        dag.task("next", time + 0.3, about={"trigger_rule": rule})
    states = {"first": "success", "load": "skipped" if "b" in skipping else "success"}
    return dag.end(time + 0.5, **states, **({"next": after} if after else {}))


@pytest.mark.parametrize("skipping", ["a", "ab"])
@pytest.mark.parametrize(("after", "rule"), [(None, None), ("skipped", None), ("success", "none_failed")])
def test_on_airflow_2_any_map_index_that_skips_itself_is_seen(deployment, skipping, after, rule):
    deployment.send(on_airflow_2(1, "", after and "success"), on_airflow_2(2, skipping, after, rule)[::-1])
    assert (deployment.status("a", 3), deployment.sweep(3)) == (("at_risk", "skipped d.load"), [])
    assert deployment.status("b", 3)[0] == ("at_risk" if "b" in skipping else "healthy")
    assert [step.job.name for step in deployment.trace("a", 3).rerun] == ["d.load"]


@pytest.mark.parametrize(("after", "rule"), [("upstream_failed", None), ("success", "all_done")])
def test_but_one_that_may_have_died_is_lost(deployment, after, rule):
    deployment.send(on_airflow_2(2, "a", after, rule))
    assert deployment.status("a", 3) == ("broken", "lost d.load")


def test_in_a_mapped_group_the_skipped_index_may_never_have_started(deployment):
    dag = DagRun("d", 1, {"check": ["load"], "load": []}).task("check", 1, index=0).task("check", 1, index=1)
    deployment.send(dag.task("load", 1.1, [], ["t"], index=0).end(1.5, check="skipped", load="skipped"))
    assert deployment.status("t", 2) == ("healthy",)


def test_a_map_index_that_is_rerun_alone_does_not_take_the_state_of_the_last(deployment):
    deployment.send(mapped(1, "ab", "skipped"), mapped(2, "a", "skipped", due=1, cleared=1))
    assert (deployment.status("a", 3), deployment.status("b", 3)[0]) == (("healthy",), "at_risk")


def test_creating_a_missing_table_first_does_not_hide_that_a_rerun_appends(deployment):
    setup = ("CREATE TABLE IF NOT EXISTS db.raw.returns (id int)", [], ["db.raw.returns"])
    rows = ("INSERT INTO db.raw.returns VALUES (1)", [], ["db.raw.returns"])
    deployment.send(hook(0, setup, rows), hook(1, setup, rows, end="FAIL"))
    assert "add rows twice" in deployment.trace("db.raw.returns", 2).rerun[0].note
