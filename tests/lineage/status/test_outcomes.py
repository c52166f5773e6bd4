from datetime import timedelta

import pytest

from tests.support.airflow import DagRun, job_type, marked_success
from tests.support.events import at, event, parent, run

STREAMING = {"jobType": {"processingType": "STREAMING", "integration": "FLINK"}}
CHAIN = {"gate": ["middle"], "middle": ["load"], "load": []}


def good_run(time, order=None, **options):
    states = dict.fromkeys(order or ["load"], "success")
    return DagRun("d", time, order, **options).task("load", time + 0.1, [], ["t"]).end(time + 0.2, **states)


@pytest.mark.parametrize("end", ["FAIL", "ABORT"])
def test_fail_and_abort_are_failures(deployment, end):
    deployment.send(run(1, "load", [], ["t"], end))
    assert deployment.status("t", 2) == ("broken", "failed load")


def test_a_failure_needs_no_start(deployment):
    deployment.send(event("FAIL", 1, "load", "r", [], ["t"]))
    assert deployment.status("t", 2) == ("broken", "failed load")


def test_outputs_named_only_at_the_start_are_written(deployment):
    deployment.send(event("START", 1, "load", "r", [], ["t"]), event("COMPLETE", 2, "load", "r"))
    assert deployment.status("t", 3) == ("healthy",)


def test_other_is_no_ending_for_a_generic_job(deployment):
    deployment.send(run(1, "load", [], ["t"]), event("OTHER", 2, "load", "r", [], ["t"]))
    assert deployment.status("t", 100) == ("healthy",)


def test_a_failed_try_with_retries_left_is_no_cause(deployment):
    retried = DagRun("d", 2).task("load", 2, [], ["t"], "FAIL", tries=(1, 1))
    deployment.send(good_run(1), retried.task("load", 2.2, [], ["t"], tries=(2, 1)).end(2.3, load="success"))
    assert [deployment.status("t", time) for time in (2.1, 2.25, 9)] == [("healthy",)] * 3


def test_the_last_try_is_a_failure(deployment):
    retried = DagRun("d", 2).task("load", 2, [], ["t"], "FAIL", tries=(1, 1))
    deployment.send(retried.task("load", 2.2, [], ["t"], "FAIL", tries=(2, 1)).events)
    assert deployment.status("t", 2.3) == ("broken", "failed d.load")


def test_a_cleared_task_gets_its_retries_anew(deployment):
    cleared = DagRun("d", 2, due=1, cleared=1).task("load", 2, [], ["t"], "FAIL", tries=(2, 1))
    deployment.send(good_run(1), cleared.task("load", 2.2, [], ["t"], "FAIL", tries=(3, 1)).events)
    assert [deployment.status("t", time)[0] for time in (2.1, 2.3)] == ["healthy", "broken"]


def test_a_retry_that_never_comes_is_a_failure(deployment):
    deployment.send(good_run(1), DagRun("d", 2).task("load", 2, [], ["t"], "FAIL", tries=(1, 3)).events)
    assert deployment.status("t", 2.9) == ("healthy",)
    assert deployment.status("t", 3.1) == ("broken", "failed d.load")


def test_no_retry_comes_after_the_dag_run_has_ended(deployment):
    deployment.send(DagRun("d", 2).task("load", 2, [], ["t"], "FAIL", tries=(1, 3)).end(2.1, load="failed"))
    assert deployment.status("t", 2.2) == ("broken", "failed d.load")


def test_the_next_scheduled_run_is_no_retry_even_without_parents(deployment):
    facets = {"airflow": {"task": {"retries": 2}, "taskInstance": {"try_number": 1}}}
    for time in range(1, 5):
        deployment.send(run(time * 2, "d.load", [], ["t"], "FAIL", run_facets=facets))
    assert deployment.status("t", 8.1) == ("broken", "failed d.load")


def test_a_retry_under_way_clears_nothing(deployment):
    deployment.send(DagRun("d", 1).task("load", 1, [], ["t"], "FAIL").end(1.1, load="failed"))
    deployment.send(DagRun("d", 2).task("load", 2, [], ["t"], "FAIL", tries=(1, 1)).events)
    assert deployment.status("t", 2.1) == ("broken", "failed d.load")


def test_a_run_is_lost_once_its_parent_has_ended(deployment):
    outer = run(2, "flow", end="FAIL", lasts=timedelta(minutes=30))
    deployment.send(
        run(1, "load", [], ["t"]), outer, run(2.1, "load", [], ["t"], None, run_facets=parent(outer[0]))
    )
    assert deployment.status("t", 2.4) == ("healthy",)
    assert deployment.status("t", 2.6) == ("broken", "lost load")


def test_a_run_is_lost_far_past_its_usual_duration(deployment):
    deployment.send(*(run(time, "load", [], ["t"], lasts=timedelta(minutes=30)) for time in range(4)))
    deployment.send(run(10, "load", [], ["t"], None))
    assert deployment.status("t", 11.5) == ("healthy",)
    assert deployment.status("t", 12.5) == ("broken", "lost load")
    assert deployment.trace("t", 12.5).causes[0].since == at(10.5)


def test_a_late_ending_shows_that_a_run_was_not_lost(deployment):
    deployment.send(run(1, "load", [], ["t"], lasts=timedelta(hours=40)))
    assert deployment.status("t", 30) == ("broken", "lost load")
    assert deployment.status("t", 42) == ("healthy",)


def test_a_later_write_clears_a_lost_run(deployment):
    deployment.send(run(1, "load", [], ["t"], None), run(2, "load", [], ["t"]))
    assert deployment.status("t", 100) == ("healthy",)


def test_a_quick_rerun_clears_a_lost_run_that_is_dated_after_it(deployment):
    deployment.send(*(run(time, "load", [], ["t"], lasts=timedelta(minutes=30)) for time in range(4)))
    deployment.send(run(10, "load", [], ["t"], None), run(10.1, "load", [], ["t"]))
    assert deployment.status("t", 100) == ("healthy",)


def test_a_start_without_an_end_succeeded_if_its_dag_says_so(deployment):
    deployment.send(DagRun("d", 1).task("load", 1, [], ["t"], None).end(2, load="success"))
    assert deployment.status("t", 100) == ("healthy",)


def test_a_killed_try_is_no_cause_once_its_retry_has_written(deployment):
    killed = DagRun("d", 1).task("load", 1, [], ["t"], None, tries=(1, 1))
    deployment.send(killed.task("load", 1.2, [], ["t"], tries=(2, 1)).end(2, load="success"))
    assert deployment.status("t", 3) == ("healthy",)


def test_a_streaming_job_is_never_lost(deployment):
    deployment.send(run(1, "stream", [], ["t"], None, job_facets=STREAMING))
    deployment.send(event("RUNNING", 2, "stream", "r", [], ["t"], job_facets=STREAMING))
    assert deployment.status("t", 1000) == ("healthy",)


def test_a_restarted_stream_clears_its_failure_once_it_has_stayed_up(deployment):
    deployment.send(run(1, "stream", [], ["t"], "FAIL", job_facets=STREAMING))
    deployment.send(event("START", 2, "stream", "r", [], ["t"], job_facets=STREAMING))
    deployment.send(event("RUNNING", 3, "stream", "r", job_facets=STREAMING))
    assert deployment.status("t", 2.05) == ("broken", "failed stream")
    assert deployment.status("t", 4) == ("healthy",)


def test_a_failed_task_that_sent_nothing_is_the_cause(deployment):
    deployment.send(good_run(1), DagRun("d", 2).end(2.5, load="failed"))
    assert deployment.status("t", 3) == ("broken", "failed d.load")
    deployment.send(good_run(4))
    assert deployment.status("t", 5) == ("healthy",)


def test_a_blocked_task_blames_the_task_above_it_and_no_other(deployment):
    failed = DagRun("d", 2, CHAIN | {"aside": []}).task("gate", 2, end="FAIL").task("aside", 2, end="FAIL")
    states = {"middle": "upstream_failed", "load": "upstream_failed"}
    deployment.send(good_run(1, CHAIN), failed.end(2.5, gate="failed", aside="failed", **states))
    assert deployment.status("t", 3) == ("broken", "failed d.gate")
    assert [step.job.name for step in deployment.trace("t", 3).rerun] == ["d.gate"]


def test_a_failed_dag_does_not_taint_the_tasks_that_succeeded(deployment):
    dag = DagRun("d", 2).task("load", 2, [], ["t"]).task("aside", 2.1, [], ["u"], "FAIL")
    deployment.send(dag.end(2.5, load="success", aside="failed"))
    assert deployment.status("t", 3) == ("healthy",)


def test_a_failed_dag_without_task_states_blames_its_failed_task(deployment):
    dag = DagRun("d", 2, CHAIN).task("gate", 2, end="FAIL")
    deployment.send(
        good_run(1, CHAIN), dag.events, event("FAIL", 2.5, "d", dag.run_id, job_facets=job_type("DAG"))
    )
    assert deployment.status("t", 3) == ("broken", "failed d.gate")


@pytest.mark.parametrize("end", ["COMPLETE", None], ids=["airflow3", "airflow2"])
def test_a_task_that_skips_itself_wrote_nothing(deployment, end):
    deployment.send(good_run(1), DagRun("d", 2).task("load", 2, [], ["t"], end).end(2.5, load="skipped"))
    assert deployment.status("t", 100) == ("at_risk", "skipped d.load")


def test_the_first_skipped_task_of_a_chain_is_named(deployment):
    skipped = DagRun("d", 2, CHAIN).task("gate", 2).end(2.5, gate="success", middle="skipped", load="skipped")
    deployment.send(good_run(1, CHAIN), skipped)
    assert deployment.status("t", 3) == ("at_risk", "skipped d.middle")


def test_each_of_two_skips_that_a_task_waited_for_is_named(deployment):
    order = {"a": ["load"], "b": ["load"], "load": []}
    skipped = DagRun("d", 2, order).task("a", 2).task("b", 2).end(2.5, **dict.fromkeys(order, "skipped"))
    deployment.send(good_run(1, order), skipped)
    assert deployment.status("t", 3) == ("at_risk", "skipped d.a", "skipped d.b")


def test_a_skip_does_not_clear_a_failure(deployment):
    deployment.send(DagRun("d", 1).task("load", 1, [], ["t"], "FAIL").end(1.5, load="failed"))
    deployment.send(DagRun("d", 2).task("load", 2, [], ["t"]).end(2.5, load="skipped"))
    assert deployment.status("t", 3) == ("broken", "failed d.load")


def test_the_branch_not_taken_is_no_cause_if_the_other_wrote_the_table(deployment):
    deployment.send(DagRun("d", 1).task("full", 1.1, [], ["t"]).end(1.5, full="success", delta="skipped"))
    deployment.send(DagRun("d", 2).task("delta", 2.1, [], ["t"]).end(2.5, full="skipped", delta="success"))
    assert deployment.status("t", 3) == ("healthy",)


def test_marking_a_task_by_hand_in_airflow_3_only_lowers_the_failure(deployment):
    dag = DagRun("d", 2).task("load", 2, [], ["t"], "FAIL")
    deployment.send(
        good_run(1), dag.end(2.5, load="failed"), marked_success(dag.last_task, 3), run(4, "b", ["t"], ["u"])
    )
    assert deployment.status("t", 2.9) == ("broken", "failed d.load")
    assert deployment.status("t", 5) == deployment.status("u", 5) == ("at_risk", "marked_success d.load")


def test_marking_a_task_by_hand_in_airflow_2_only_lowers_the_failure(deployment):
    dag = DagRun("d", 2, version=2).task("load", 2, [], ["t"], "FAIL")
    dag.end(2.5, load="failed")
    deployment.send(good_run(1, version=2), dag.end(3, load="success"))
    assert deployment.status("t", 2.9) == ("broken", "failed d.load")
    assert deployment.status("t", 4) == ("at_risk", "marked_success d.load")
    deployment.send(good_run(5, version=2))
    assert deployment.status("t", 6) == ("healthy",)


def test_a_complete_without_the_airflow_facet_is_a_write_if_nothing_had_failed(deployment):
    deployment.send(run(1, "d.load", [], ["t"], job_facets=job_type("TASK")))
    assert deployment.status("t", 2) == ("healthy",)


def test_a_cleared_task_clears_its_failure(deployment):
    deployment.send(DagRun("d", 1).task("load", 1, [], ["t"], "FAIL").end(1.5, load="failed"))
    deployment.send(good_run(2, due=1, cleared=1))
    assert deployment.status("t", 3) == ("healthy",)


def test_a_dag_run_is_not_lost_while_its_task_keeps_retrying(deployment):
    dag = DagRun("d", 10)
    for number in range(1, 6):
        dag.task("load", 9.5 + number / 2, [], ["t"], "FAIL", tries=(number, 9))
    deployment.send(*map(good_run, range(4)), dag.events)
    assert deployment.status("t", 12.5) == ("healthy",)


def test_a_complete_with_no_facets_at_all_on_a_failed_task_was_set_by_hand(deployment):
    dag = DagRun("d", 2).task("load", 2, [], ["t"], "FAIL")
    deployment.send(dag.events, event("COMPLETE", 3, "d.load", dag.last_task[0]["run"]["runId"]))
    assert deployment.status("t", 4) == ("at_risk", "marked_success d.load")


def test_a_dags_word_counts_for_tasks_that_name_no_parent(deployment):
    deployment.send(run(1, "d.load", [], ["t"], job_facets=job_type("TASK")))
    deployment.send(
        DagRun("d", 2, CHAIN).end(2.5, gate="failed", middle="upstream_failed", load="upstream_failed")
    )
    assert deployment.status("t", 3) == ("broken", "failed d.gate")


def test_a_skip_after_complete_counts_for_a_task_that_names_no_parent(deployment):
    deployment.send(
        run(2.1, "d.load", [], ["t"], job_facets=job_type("TASK")), DagRun("d", 2).end(2.5, load="skipped")
    )
    assert deployment.status("t", 3) == ("at_risk", "skipped d.load")


def test_a_failed_gate_marked_by_hand_leaves_what_it_blocked_at_risk(deployment):
    dag = DagRun("d", 2, CHAIN).task("gate", 2, end="FAIL")
    deployment.send(
        good_run(1, CHAIN), dag.end(2.5, gate="failed", middle="upstream_failed", load="upstream_failed")
    )
    deployment.send(marked_success(dag.last_task, 3))
    assert deployment.status("t", 4) == ("at_risk", "marked_success d.gate")


def test_a_task_blocked_by_a_failed_load_names_that_load(deployment):
    order = {"extract": ["load"], "load": []}
    dag = DagRun("d", 2, order).task("extract", 2, [], ["a"], "FAIL")
    deployment.send(
        good_run(1, order), dag.end(2.5, extract="failed", load="upstream_failed"), run(3, "b", ["t"], ["u"])
    )
    assert deployment.status("u", 4) == ("broken", "failed d.extract")
    deployment.send(DagRun("d", 5, order, due=2, cleared=1).task("extract", 5, [], ["a"]).events)
    assert deployment.status("t", 5.1) == ("broken", "failed d.extract (fixed)")


def test_a_skip_after_a_mended_block_is_named_beside_it(deployment):
    def day(time, end, **states):
        dag = DagRun("e", time, {"first": ["second"], "second": []}).task("first", time, [], ["a"], end)
        if states["second"] == "success":
            dag.task("second", time + 0.1, [], ["b"])
        return dag.end(time + 0.2, **states)

    deployment.send(day(1, "COMPLETE", first="success", second="success"))
    deployment.send(day(2, "FAIL", first="failed", second="upstream_failed"))
    deployment.send(day(3, "COMPLETE", first="success", second="skipped"))
    assert deployment.status("b", 4) == ("broken", "failed e.first (fixed)", "skipped e.second")


def test_clearing_the_last_run_does_not_make_up_for_the_missed_one_after_it(deployment):
    hourly = {"timetable": {"expression": "0 * * * *", "interval": 0}}
    whole = DagRun("e", 1, **hourly).task("first", 1, [], ["a"]).task("second", 1, [], ["b"])
    cleared = DagRun("e", 2.5, due=1, cleared=1, **hourly).task("first", 2.5, [], ["a"])
    deployment.send(
        *(
            task_run.end(time, first="success", second="success")
            for task_run, time in ((whole, 1.1), (cleared, 2.6))
        )
    )
    assert deployment.status("b", 2.7) == ("broken", "missed e.second")


def test_a_failure_further_up_does_not_hide_the_task_that_blocked_it_before(deployment):
    def dag(time):
        return DagRun("e", time, {"gate": ["first"], "first": ["second"], "second": []})

    good = dag(1).task("first", 1, [], ["a"]).task("second", 1.1, [], ["b"])
    deployment.send(good.end(1.2, gate="success", first="success", second="success"))
    deployment.send(
        dag(2).task("first", 2, [], ["a"], "FAIL").end(2.2, first="failed", second="upstream_failed")
    )
    blocked = {"first": "upstream_failed", "second": "upstream_failed"}
    deployment.send(dag(3).task("gate", 3, end="FAIL").end(3.2, gate="failed", **blocked))
    assert deployment.status("b", 4) == ("broken", "failed e.first", "failed e.gate")


def test_a_task_that_was_skipped_before_and_has_not_run_since_is_named_too(deployment):
    def dag_run(time, *loaded):
        events = DagRun("d", time, {"a": ["b"]})
        for task in loaded:
            events.task(task, time, [], [f"{task}_table"])
        return events.end(
            time + 0.1, **{table: "success" if table in loaded else "skipped" for table in "ab"}
        )

    deployment.send(dag_run(0, "a", "b"), dag_run(1, "a"), dag_run(2), dag_run(3, "a"))
    assert deployment.status("b_table", 2.5) == ("at_risk", "skipped d.a", "skipped d.b")
    assert deployment.status("b_table", 3.5) == ("at_risk", "skipped d.b")
