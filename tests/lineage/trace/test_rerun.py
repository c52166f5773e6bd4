import shlex

from tests.support.airflow import DAILY, DagRun
from tests.support.dbt import checks, model
from tests.support.events import run

DATES = ["--start-date", "2026-10-01T01:00:00+00:00", "--end-date", "2026-10-01T01:00:00+00:00", "--yes"]


def jobs(deployment, name, time):
    return [step.job.name for step in deployment.trace(name, time).rerun]


def test_each_job_comes_after_all_that_feed_it(deployment):
    deployment.send(run(1, "z", [], ["a"], "FAIL"), run(2, "y", ["a"], ["b"]), run(2, "sound", [], ["s"]))
    deployment.send(run(3, "x", ["b"], ["c"]), run(4, "w", ["a", "c", "s"], ["t"]))
    assert jobs(deployment, "t", 5) == ["z", "y", "x", "w"]
    assert {step.command for step in deployment.trace("t", 5).rerun} == {None}


def test_what_is_repaired_is_left_out(deployment):
    deployment.send(
        run(1, "load", [], ["a"], "FAIL"), run(2, "mid", ["a"], ["b"]), run(3, "top", ["b"], ["t"])
    )
    deployment.send(run(4, "load", [], ["a"]), run(6, "mid", ["a"], ["b"]))
    assert (jobs(deployment, "t", 5), jobs(deployment, "t", 7)) == (["mid", "top"], ["top"])


def test_a_table_that_was_built_soundly_needs_no_rebuild(deployment):
    deployment.send(
        run(1, "load", [], ["a"]), run(2, "build", ["a"], ["t"]), run(3, "load", [], ["a"], "FAIL")
    )
    assert jobs(deployment, "t", 4) == ["load"]


def test_a_sound_table_between_the_cause_and_a_failed_job_is_left_out(deployment):
    deployment.send(run(1, "load", [], ["a"]), run(2, "mid", ["a"], ["b"]), run(3, "load", [], ["a"], "FAIL"))
    deployment.send(run(4, "top", ["b"], ["t"], "FAIL"))
    assert jobs(deployment, "t", 5) == ["load", "top"]


def test_a_failed_test_means_rebuild_then_test_then_the_readers(deployment):
    deployment.send(model(1, "t"), checks(2, "t", unique="fail"), model(3, "mart", ["t"]))
    assert jobs(deployment, "mart", 4) == ["model.shop.t", "t.test", "model.shop.mart"]


def test_an_airflow_command_survives_the_shell(deployment):
    deployment.send(DagRun("my dag", 1).task("it's; $x", 1, [], ["t"], "FAIL").events)
    (step,) = deployment.trace("t", 2).rerun
    assert shlex.split(step.command) == ["airflow", "tasks", "clear", "my dag", "-t", "it's; $x", *DATES]


def test_a_dbt_command_survives_the_shell(deployment):
    deployment.send(model(1, "a b;c", end="FAIL"))
    (step,) = deployment.trace("a b;c", 2).rerun
    assert step.command == "OPENLINEAGE_NAMESPACE=n dbt-ol build --select 'a b;c'"


def test_a_pattern_that_clears_other_tasks_says_so(deployment):
    deployment.send(DagRun("d", 1, {"load": [], "load_more": []}).task("load", 1, [], ["t"], "FAIL").events)
    assert (
        deployment.trace("t", 2).rerun[0].note
        == "Airflow matches -t as a substring, so this also clears load_more."
    )


def test_a_missed_dag_is_unpaused_not_cleared(deployment):
    deployment.send(DagRun("d", 0, timetable=DAILY).task("load", 0, [], ["t"]).end(1, load="success"))
    assert [step.command for step in deployment.trace("t", 25).rerun] == ["airflow dags unpause d"]


def test_each_run_that_failed_on_a_table_of_its_own_is_cleared(deployment):
    for hour, table in ((1, "b"), (2, "a")):
        deployment.send(
            DagRun("d", hour).task("load", hour, [], [table], "FAIL").end(hour + 0.1, load="failed")
        )
    deployment.send(run(3, "build", ["a", "b"], ["t"]))
    first, second, last = deployment.trace("t", 4).rerun
    assert ("T01:00" in first.command, "T02:00" in second.command, last.job.name) == (True, True, "build")
