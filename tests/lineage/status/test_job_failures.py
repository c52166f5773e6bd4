"""Failures of jobs that report no tables."""

from datetime import timedelta

import pytest

from tests.support.airflow import DAILY, DagRun, marked_success
from tests.support.dbt import Invocation
from tests.support.events import at, parent, run

ORDER = {"fetch": ["send"], "send": []}


def dag_run(time, end="COMPLETE", **options):
    dag = DagRun("d", time, ORDER, **options).task("fetch", time + 0.1, end=end)
    if end == "FAIL":
        return dag.end(time + 0.3, fetch="failed", send="upstream_failed")
    return dag.task("send", time + 0.2).end(time + 0.3, fetch="success", send="success")


def told(deployment, time):
    return [(sent["event"], sent["incident"]["cause"]["job"]["name"]) for sent in deployment.sweep(time)]


def test_a_failed_task_is_one_incident_with_the_tasks_that_it_blocks(deployment):
    deployment.send(dag_run(0), dag_run(1, "FAIL"))
    assert told(deployment, 2) == [("opened", "d.fetch")]
    for job in ("d", "d.fetch", "d.send"):
        assert deployment.status(job, 2, job=True) == ("broken", "failed d.fetch")
        assert [step.job.name for step in deployment.trace_job(job, 2).rerun] == ["d.fetch"]
    deployment.send(dag_run(3))
    assert told(deployment, 4) == [("resolved", "d.fetch")]
    assert deployment.status("d", 4, job=True) == ("healthy",)


def test_the_incident_waits_for_a_task_that_is_still_blocked(deployment):
    deployment.send(dag_run(0), dag_run(1, "FAIL"))
    deployment.sweep(2)
    again = DagRun("d", 3, ORDER, due=1, cleared=1).task("fetch", 3.1)
    deployment.send(again.end(3.2, fetch="success", send="upstream_failed"))
    assert told(deployment, 4) == [("updated", "d.fetch")]
    assert deployment.status("d.send", 4, job=True) == ("broken", "failed d.fetch (fixed)")
    (step,) = deployment.trace_job("d.send", 4).rerun
    assert "--downstream --only-failed" in step.command


def test_a_retry_is_no_failure_until_it_fails_to_come(deployment):
    deployment.send(DagRun("d", 1, ORDER).task("fetch", 1.1, end="FAIL", tries=(1, 1)).events)
    assert (told(deployment, 1.5), told(deployment, 2.2)) == ([], [("opened", "d.fetch")])


def test_a_task_that_fails_in_a_green_dag_run_is_reported(deployment):
    dag = DagRun("d", 1, ORDER).task("fetch", 1.1, end="FAIL").task("send", 1.2)
    deployment.send(dag.end(1.3, "COMPLETE", fetch="failed", send="success"))
    assert told(deployment, 2) == [("opened", "d.fetch")]


def test_a_task_that_died_without_a_word_is_named_by_its_dag_run(deployment):
    deployment.send(DagRun("d", 1, ORDER).end(1.3, fetch="failed", send="upstream_failed"))
    assert told(deployment, 2) == [("opened", "d.fetch")]


@pytest.mark.parametrize("running", [(), ("a",), ("a", "b")])
def test_a_dag_run_that_times_out_is_one_incident(deployment, running):
    dag = DagRun("d", 1, {"a": ["c"], "b": ["c"], "c": []})
    for task in running:
        dag.task(task, 1.1, end=None)
    deployment.send(dag.end(1.5, error="timed_out", a="skipped", b="skipped", c="skipped"))
    (message,) = deployment.sweep(2)
    assert "dagrun_timeout" in message["incident"]["cause"]["message"]
    commands = [step["command"].partition(" --start")[0] for step in message["incident"]["rerun"]]
    assert sorted(commands) == [f"airflow tasks clear d -t {task} --downstream" for task in "ab"]


def test_a_hung_task_is_reported_and_not_its_dag(deployment):
    deployment.send(*map(dag_run, range(3)), DagRun("d", 3, ORDER).task("fetch", 3.1, end=None).events)
    assert (told(deployment, 3.5), told(deployment, 6)) == ([], [("opened", "d.fetch")])


def test_a_dag_run_whose_tasks_never_start_is_reported(deployment):
    deployment.send(*map(dag_run, range(3)), DagRun("d", 3, ORDER).events)
    assert told(deployment, 6) == [("opened", "d")]


def test_a_dag_run_whose_closing_event_was_lost_is_not(deployment):
    deployment.send(*map(dag_run, range(3)), dag_run(3)[:-1])
    assert told(deployment, 6) == []


def test_a_producer_that_never_reports_an_end_is_not(deployment):
    deployment.send(run(1, "script", end=None))
    assert told(deployment, 30) == []


def test_one_failed_map_index_is_not_hidden_by_the_others(deployment):
    dag = DagRun("d", 1, {"each": []}).task("each", 1.1, end="FAIL", index=0).task("each", 1.2, index=1)
    deployment.send(dag.end(1.3, "FAIL", each="success"))
    assert told(deployment, 2) == [("opened", "d.each")]


@pytest.mark.parametrize("how", ["accept", "retire", "mark", "remove"])
def test_a_person_can_end_it(deployment, how):
    failed = DagRun("d", 1, {"fetch": []}).task("fetch", 1.1, end="FAIL")
    deployment.send(failed.end(1.2, fetch="failed"))
    deployment.sweep(2)
    if how == "mark":
        deployment.send(marked_success(failed.last_task, 3))
    elif how == "remove":
        deployment.send(DagRun("d", 3, {"other": []}).task("other", 3.1).end(3.2, other="success"))
    else:
        getattr(deployment, how)("d.fetch", 3)
    assert told(deployment, 4) == [("resolved", "d.fetch")]


def test_a_rerun_of_an_old_version_of_the_dag_removes_no_task(deployment):
    deployment.send(dag_run(24, "FAIL", timetable=DAILY))
    old = DagRun("d", 25, {"other": []}, due=0, cleared=1, timetable=DAILY)
    deployment.send(old.task("other", 25.1).end(25.2, other="success"))
    assert deployment.status("d.fetch", 26, job=True) == ("broken", "failed d.fetch")


def test_another_tasks_dbt_run_does_not_close_a_failed_one(deployment):
    for name, time, end in (("a", 1, "FAIL"), ("b", 2, "COMPLETE")):
        dag = DagRun(name, time, {"dbt": []}).task("dbt", time, end=end, lasts=at(0.5) - at(0))
        start, last = Invocation(time + 0.1, dag.last_task[0]).end()
        deployment.send(dag.events, start, last | {"eventType": end})
    assert told(deployment, 3) == [("opened", "dbt-run-shop")]


def test_a_failure_that_its_parent_got_over_is_not_reported(deployment):
    outer = run(1, "script", lasts=at(1) - at(0))
    deployment.send(outer, run(1.5, "probe", end="FAIL", run_facets=parent(outer[0])))
    assert told(deployment, 3) == []


def test_a_jobs_trace_leaves_out_another_writers_failure(deployment):
    deployment.send(run(0, "a", [], ["t"]), run(0, "b", [], ["t"]), run(1, "b", [], ["t"], "FAIL"))
    assert deployment.status("a", 2, job=True) == ("healthy",)
    assert deployment.status("b", 2, job=True) == ("broken", "failed b")


def test_a_new_task_that_has_only_ever_failed_is_not_cleared_by_another_writer(deployment):
    deployment.send(
        DagRun("d", 1).task("new", 1, [], ["t"], "FAIL").end(1.1, new="failed"), run(2, "old", [], ["t"])
    )
    assert deployment.status("t", 3) == ("broken", "failed d.new")


def test_a_task_without_tables_is_broken_when_its_dag_does_not_start(deployment):
    dag = DagRun("d", 0, {"a": [], "b": []}, timetable=DAILY).task("a", 0).task("b", 0, [], ["t"])
    deployment.send(dag.end(0.1, a="success", b="success"))
    assert deployment.status("d.a", 25, job=True) == ("broken", "missed d")


def test_a_timeout_that_lists_only_the_running_task_has_blocked_the_others(deployment):
    order = {"wait": ["load"], "load": []}
    deployment.send(
        DagRun("d", 0, order)
        .task("wait", 0)
        .task("load", 0.1, [], ["t"])
        .end(0.2, wait="success", load="success")
    )
    hung = DagRun("d", 1, order).task("wait", 1, end="FAIL", lasts=at(0.51) - at(0))
    deployment.send(hung.end(1.5, error="timed_out", wait="running"))
    assert deployment.status("t", 2) == ("broken", "failed d.wait")
    (step,) = deployment.trace("t", 2).rerun
    assert "-t wait --downstream --start-date" in step.command
    assert len(deployment.sweep(2)) == 1


def test_the_trace_of_a_task_without_tables_says_so(deployment):
    deployment.send(dag_run(0))
    (gap,) = deployment.trace_job("d.fetch", 1).gaps
    assert gap.message.startswith("d.fetch reports no tables")


def test_a_running_task_that_is_marked_successful_has_not_failed_by_its_kill(deployment):
    dag = DagRun("d", 1, {"wait": []}).task("wait", 1, end="FAIL", lasts=timedelta(hours=1))
    deployment.send(dag.events, marked_success(dag.last_task, 1.99), dag.end(2.1, wait="success"))
    assert deployment.sweep(3) == []


@pytest.mark.parametrize(("failing", "causes"), [("g.load", ["up.g.load"]), ("other", ["down.wait"])])
def test_only_the_task_group_that_a_sensor_waits_for_explains_it(deployment, failing, causes):
    up = DagRun("up", 1, {"g.load": [], "other": []}).task(failing, 1, end="FAIL")
    about = {"operator_class": "ExternalTaskSensor", "external_dag_id": "up", "external_task_group_id": "g"}
    down = DagRun("down", 1, {"wait": []}).task("wait", 2, end="FAIL", about=about)
    deployment.send(up.events, down.end(3, wait="failed"))
    assert [cause.job.name for cause in deployment.trace_job("down.wait", 4).causes] == causes


def test_a_task_that_has_been_repaired_is_not_its_own_cause(deployment):
    deployment.send(dag_run(0), dag_run(1, "FAIL"))
    repair = DagRun("d", 2, ORDER, due=1, cleared=1).task("fetch", 2)
    deployment.send(repair.end(2.5, fetch="success", send="upstream_failed"))
    assert deployment.trace_job("d.fetch", 3).status == "healthy"
    assert [cause.fixed for cause in deployment.trace_job("d.send", 3).causes] == [True]


def test_a_task_that_waited_for_the_dag_it_triggered_is_no_cause_once_that_is_repaired(deployment):
    def child(time, end, trigger, **options):
        dag = DagRun("child", time, {"load": []}, "manual", due=1, **options)
        dag.start["run"]["facets"] |= parent(trigger)
        return dag.task("load", time + 0.1, [], ["raw"], end).end(time + 0.2, load=states[end])

    order, states = {"trigger": ["build"], "build": []}, {"FAIL": "failed", "COMPLETE": "success"}
    deployment.send(DagRun("p", 0, order).task("build", 0, ["raw"], ["mart"]).end(0.1, build="success"))
    dag = DagRun("p", 1, order).task("trigger", 1, end="FAIL", lasts=at(0.4) - at(0))
    deployment.send(
        dag.end(1.5, trigger="failed", build="upstream_failed"), child(1.1, "FAIL", dag.last_task[0])
    )
    assert len(deployment.sweep(2)) == 1
    deployment.send(child(3, "COMPLETE", dag.last_task[0], cleared=1))
    assert deployment.status("mart", 4) == ("broken", "failed child.load (fixed)")
    assert [message["event"] for message in deployment.sweep(4)] == ["updated"]
