import json
import re
import shlex
from datetime import timedelta

import msgspec
import pytest

from lineage.attempts import Step
from lineage.names import Name
from monitors.alerts.messages import Message
from monitors.alerts.wording import wording_of
from tests.support.airflow import DAILY, DagRun
from tests.support.dbt import MODES, Invocation, Project, checks, model
from tests.support.events import parent, run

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
    assert shlex.split(step.command) == [
        "airflow",
        "tasks",
        "clear",
        "my dag",
        "-t",
        "it's; $x",
        "--downstream",
        "--only-failed",
        *DATES,
    ]


def test_a_dbt_command_survives_the_shell(deployment):
    deployment.send(model(1, "a b;c", end="FAIL"))
    (step,) = deployment.trace("a b;c", 2).rerun
    assert step.command == "OPENLINEAGE_NAMESPACE=n dbt-ol build --select 'a b;c'"


def test_a_pattern_that_clears_other_tasks_says_so(deployment):
    deployment.send(DagRun("d", 1, {"load": [], "load_more": []}).task("load", 1, [], ["t"], "FAIL").events)
    assert (
        deployment.trace("t", 2).rerun[0].note
        == "Airflow matches -t as a substring, so this also clears load_more, if they failed."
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


def commands(deployment, name, time):
    steps = deployment.trace(name, time).rerun
    return [step.command and step.command.partition(" --start-date")[0] for step in steps]


def test_a_model_that_failed_inside_a_task_is_rerun_through_the_task(deployment):
    dag = DagRun("d", 1, {"dbt": ["test"], "test": []}).task("dbt", 1, end="FAIL", lasts=timedelta(hours=1))
    dbt = Invocation(1.1, dag.last_task[0]).model("t", end="FAIL")
    deployment.send(dbt.end(), dag.end(2.1, dbt="failed", test="upstream_failed"))
    assert commands(deployment, "t", 3) == ["airflow tasks clear d -t dbt --downstream --only-failed"]


def test_a_task_that_was_built_on_bad_data_is_cleared_alone(deployment):
    deployment.send(run(0, "first", [], ["a"], "FAIL"))
    deployment.send(
        DagRun("d", 1, {"b": ["c"], "c": []}).task("b", 1, ["a"], ["t"]).end(2, b="success", c="success")
    )
    assert commands(deployment, "t", 3) == [None, "airflow tasks clear d -t b"]


def test_a_task_that_only_appends_is_not_repeated_by_a_paste(deployment):
    deployment.send(run(0, "first", [], ["a"], "FAIL"))
    deployment.send(DagRun("d", 1).task("b", 1, ["a"], ["t"], sql="insert into t select * from a").events)
    _, step = deployment.trace("t", 3).rerun
    assert step.command is None
    assert "add rows twice" in step.note
    assert "airflow tasks clear d -t b" in step.note


def test_a_task_is_cleared_with_its_setup(deployment):
    dag = DagRun("d", 1, {"create": ["load", "drop"], "load": ["drop"], "drop": []})
    dag.start["job"]["facets"]["airflow"]["tasks"]["create"]["is_setup"] = True
    deployment.send(
        dag.task("load", 1, [], ["t"], "FAIL").end(2, create="success", load="failed", drop="success")
    )
    assert commands(deployment, "t", 3) == ["airflow tasks clear d -t load --downstream"]


@pytest.mark.parametrize(
    ("version", "command"),
    [("3.3.2", "airflow dags clear d --run-id by_asset --only-failed --yes"), ("3.1.0", None)],
)
def test_a_run_without_a_logical_date_is_cleared_once_by_its_id(deployment, version, command):
    dag = DagRun("d", 1, {"a": [], "b": []}, "asset_triggered")
    dag.facet["dagRun"] |= {"logical_date": None, "run_id": "by_asset"}
    dag.task("a", 1, [], ["a"], "FAIL").task("b", 1, [], ["b"], "FAIL")
    for event in dag.events:
        event["run"]["facets"]["processing_engine"] = {"version": version}
    deployment.send(dag.events, run(2, "build", ["a", "b"], ["t"]))
    assert set(commands(deployment, "t", 3)) == {command, None}
    assert commands(deployment, "t", 3).count(command) == (1 if command else 3)


def test_a_task_that_gets_its_turn_in_the_latest_run_is_not_also_cleared_in_an_earlier_one(deployment):
    order = {"first": ["load"], "load": []}
    deployment.send(
        DagRun("d", 0, order).task("load", 0, [], ["t"], "FAIL").end(0.5, first="success", load="failed")
    )
    deployment.send(
        DagRun("d", 1, order).task("first", 1, end="FAIL").end(1.5, first="failed", load="upstream_failed")
    )
    assert [step.job.name for step in deployment.trace("t", 2).rerun] == ["d.first"]


def test_a_job_that_is_twice_on_one_path_is_rerun_twice(deployment):
    deployment.send(
        DagRun("copy", 1).task("it", 1, ["src"], ["a"], "FAIL").events, run(2, "change", ["a"], ["b"])
    )
    deployment.send(DagRun("copy", 3).task("it", 3, ["b"], ["t"]).events)
    assert jobs(deployment, "t", 4) == ["copy.it", "change", "copy.it"]


def test_a_warning_goes_into_the_alert_with_its_command(deployment):
    deployment.send(DagRun("d", 1, {"load": [], "load_more": []}).task("load", 1, [], ["t"], "FAIL").events)
    (message,) = deployment.sweep(2)
    (lines,) = wording_of(msgspec.convert(message, Message)).commands
    assert [line.split()[:2] for line in lines.splitlines()] == [["#", "Airflow"], ["airflow", "tasks"]]


@pytest.mark.parametrize(
    ("has_done_work", "wanted"), [(False, ["outer -t start"]), (True, ["inner -t load", None])]
)
def test_a_triggered_dag_is_started_anew_only_if_that_repeats_nothing(deployment, has_done_work, wanted):
    order = {"start": ["build"], "build": []}
    deployment.send(
        DagRun("outer", 0, order).task("build", 0, [], ["t"]).end(0.5, start="success", build="success")
    )
    outer = DagRun("outer", 1, order).task("start", 1, end="FAIL", lasts=timedelta(minutes=30))
    inner = DagRun("inner", 1.1, kind="manual")
    inner.start["run"]["facets"] |= parent(outer.last_task[0])
    if has_done_work:
        inner.task("first", 1.15)
    deployment.send(inner.task("load", 1.2, [], ["raw"], "FAIL").end(1.3, load="failed"))
    deployment.send(outer.end(1.6, start="failed", build="upstream_failed"))
    assert [command and " ".join(command.split()[3:6]) for command in commands(deployment, "t", 2)] == wanted


@pytest.mark.parametrize("mode", MODES)
def test_a_models_failed_test_is_left_to_its_rebuild(deployment, tmp_path, mode):
    shop = Project(mode, tmp_path, stg=["orders"], mart=["stg"])
    deployment.send(shop.invoke(1, {"stg": 10}, tests={"stg": "fail"}), shop.invoke(2, {"mart": 10}))
    selected = [
        re.search(r"build --select (\w+)", step.command)[1] for step in deployment.trace("mart", 3).rerun
    ]
    assert selected == ["stg", "mart"]


def test_another_projects_test_is_not_run_by_the_rebuild(deployment):
    other = Invocation(2).checks("t", unique="fail").end()
    deployment.send(
        Invocation(1).model("t").end(), json.loads(json.dumps(other).replace("run-shop", "run-bi"))
    )
    assert jobs(deployment, "t", 3) == ["model.shop.t", "t.test"]


def test_a_warning_in_place_of_a_command_is_not_followed_by_advice_to_run_the_job():
    job = Name("airflow", "d.load")
    assert Step(job, None, "Clear index 1 alone.").lines == ["# d.load (airflow): Clear index 1 alone."]
    assert Step(job, None).lines == ["# run d.load (airflow)"]
