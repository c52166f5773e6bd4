import shlex

from tests.support.airflow import DAILY, DagRun
from tests.support.dbt import checks, model
from tests.support.events import run

DATES = ["--start-date", "2026-10-01T01:00:00+00:00", "--end-date", "2026-10-01T01:00:00+00:00", "--yes"]


def jobs(estate, name, time):
    return [step.job.name for step in estate.trace(name, time).rerun]


def test_each_job_comes_after_all_that_feed_it(estate):
    estate.send(run(1, "z", [], ["a"], "FAIL"), run(2, "y", ["a"], ["b"]), run(2, "sound", [], ["s"]))
    estate.send(run(3, "x", ["b"], ["c"]), run(4, "w", ["a", "c", "s"], ["t"]))
    assert jobs(estate, "t", 5) == ["z", "y", "x", "w"]
    assert {step.command for step in estate.trace("t", 5).rerun} == {None}


def test_what_is_repaired_is_left_out(estate):
    estate.send(run(1, "load", [], ["a"], "FAIL"), run(2, "mid", ["a"], ["b"]), run(3, "top", ["b"], ["t"]))
    estate.send(run(4, "load", [], ["a"]), run(6, "mid", ["a"], ["b"]))
    assert (jobs(estate, "t", 5), jobs(estate, "t", 7)) == (["mid", "top"], ["top"])


def test_a_table_that_was_built_soundly_needs_no_rebuild(estate):
    estate.send(run(1, "load", [], ["a"]), run(2, "build", ["a"], ["t"]), run(3, "load", [], ["a"], "FAIL"))
    assert jobs(estate, "t", 4) == ["load"]


def test_a_sound_table_between_the_cause_and_a_failed_job_is_left_out(estate):
    estate.send(run(1, "load", [], ["a"]), run(2, "mid", ["a"], ["b"]), run(3, "load", [], ["a"], "FAIL"))
    estate.send(run(4, "top", ["b"], ["t"], "FAIL"))
    assert jobs(estate, "t", 5) == ["load", "top"]


def test_a_failed_test_means_rebuild_then_test_then_the_readers(estate):
    estate.send(model(1, "t"), checks(2, "t", unique="fail"), model(3, "mart", ["t"]))
    assert jobs(estate, "mart", 4) == ["model.shop.t", "t.test", "model.shop.mart"]


def test_an_airflow_command_survives_the_shell(estate):
    estate.send(DagRun("my dag", 1).task("it's; $x", 1, [], ["t"], "FAIL").events)
    (step,) = estate.trace("t", 2).rerun
    assert shlex.split(step.command) == ["airflow", "tasks", "clear", "my dag", "-t", "it's; $x", *DATES]


def test_a_dbt_command_survives_the_shell(estate):
    estate.send(model(1, "a b;c", end="FAIL"))
    (step,) = estate.trace("a b;c", 2).rerun
    assert step.command == "dbt build --select 'a b;c' && OPENLINEAGE_NAMESPACE=n dbt-ol send-events"


def test_a_pattern_that_clears_other_tasks_says_so(estate):
    estate.send(DagRun("d", 1, {"load": [], "load_more": []}).task("load", 1, [], ["t"], "FAIL").events)
    assert (
        estate.trace("t", 2).rerun[0].note
        == "Airflow matches -t as a substring, so this also clears load_more."
    )


def test_a_missed_dag_is_unpaused_not_cleared(estate):
    estate.send(DagRun("d", 0, timetable=DAILY).task("load", 0, [], ["t"]).end(1, load="success"))
    assert [step.command for step in estate.trace("t", 25).rerun] == ["airflow dags unpause d"]
