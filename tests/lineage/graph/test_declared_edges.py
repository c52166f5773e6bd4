"""Edges from the config, from assets and from sensors."""

import pytest

from lineage.doctor.checkup import check_up
from tests.support.airflow import DagRun
from tests.support.events import run


def job(name, **tables):
    return {"namespace": "n", "name": name} | tables


def load(time, end="COMPLETE", dag="d", **about):
    events = DagRun(dag, time, {"load": []}).task("load", time + 0.1, end=end, about=about)
    return events.end(time + 0.2, load="failed" if end == "FAIL" else "success")


def assets(*uris):
    return str([{"uri": uri, "extra": {}} for uri in uris])


def advice(deployment, kind, time=9):
    with deployment.snapshot(time) as snapshot:
        return [finding for finding in check_up(snapshot).findings if finding.kind == kind]


def test_a_source_that_nothing_writes_is_a_gap_until_the_config_names_its_writer(deployment):
    deployment.send(load(0), load(1, "FAIL"), run(2, "build", ["db.raw.t"], ["mart"]))
    assert [gap.dataset.name for gap in deployment.trace("mart", 3).gaps] == ["db.raw.t"]
    (finding,) = advice(deployment, "no_tables")
    assert finding.config == 'jobs:\n  - {namespace: "n", name: "d.load", inputs: [], outputs: []}'
    deployment.configure(jobs=[job("d.load", outputs=["raw.t"])])
    assert deployment.status("mart", 3) == ("broken", "failed d.load")
    assert deployment.trace("mart", 3).gaps == advice(deployment, "no_tables") == []


def test_a_task_that_is_declared_to_write_nothing_is_not_listed(deployment):
    deployment.send(load(1, "FAIL"), load(1, "FAIL", "sensor", operator_class="FileSensor"))
    deployment.configure(jobs=[job("d.load", outputs=[])])
    assert advice(deployment, "no_tables") == []


def test_two_jobs_meet_in_a_table_that_only_the_config_names(deployment):
    deployment.configure(
        jobs=[job("d.load", outputs="raw.t"), job("e.load", inputs=["RAW.T"], outputs=["out"])]
    )
    deployment.send(load(1, "FAIL"), load(2, dag="e"))
    assert deployment.status("out", 3) == ("broken", "failed d.load")
    (message,) = deployment.sweep(3)
    assert [dataset["name"] for dataset in message["incident"]["datasets"]] == ["raw.t", "out"]


def test_the_stored_status_follows_when_an_event_first_names_the_table(deployment):
    deployment.configure(jobs=[job("d.load", outputs=["raw.t"])])
    deployment.send(load(1, "FAIL"))
    deployment.sweep(2)
    deployment.send(run(3, "build", ["db.raw.t"], ["mart"]), load(4))
    (message,) = deployment.sweep(5)
    assert [dataset["name"] for dataset in message["incident"]["datasets"]] == ["mart"]


def test_an_ambiguous_or_misspelt_table_is_tied_to_nothing_and_doctor_says_so(deployment):
    deployment.configure(jobs=[job("d.load", outputs=["raw.t", "raw.tt"])])
    deployment.send(load(1, "FAIL"), run(2, "build", ["a.raw.t", "b.raw.t"], ["mart"]))
    assert deployment.status("mart", 3) == ("healthy",)
    ambiguous, unknown = advice(deployment, "unmatched_table")
    assert "may be a.raw.t (n), b.raw.t (n)" in ambiguous.message
    assert "raw.tt" in unknown.message


def test_an_outlet_and_an_inlet_with_plain_names_are_tables(deployment):
    deployment.send(
        run(0, "first", [], ["db.src.t"], "FAIL"), load(1, inlets=assets("src.t"), outlets=assets("raw.t"))
    )
    deployment.send(run(2, "build", ["db.raw.t"], ["mart"]))
    assert deployment.status("mart", 3) == ("broken", "failed first")


def test_an_outlet_that_only_announces_another_jobs_table_does_not_write_it(deployment):
    deployment.send(run(0, "build", [], ["db.mart.t"]), load(1, "FAIL", outlets=assets("mart.t")))
    assert deployment.status("db.mart.t", 3) == ("healthy",)


def triggered(dag, time, asset, table=None, **about):
    timetable = {"dataset_condition": {"__type": "dataset", "uri": asset}}
    events = DagRun(dag, time, {"load": []}, "dataset_triggered", timetable=timetable)
    return events.task("load", time + 0.1, [], [table] if table else [], about=about).end(
        time + 0.2, load="success"
    )


def test_a_table_is_at_risk_while_the_producer_of_its_asset_fails(deployment):
    deployment.send(
        load(0, outlets=assets("landed")), triggered("mid", 0.2, "landed", outlets=assets("s3://b/clean"))
    )
    deployment.send(triggered("last", 0.4, "s3://b/clean", "t"), run(1, "build", ["t"], ["mart"]))
    assert deployment.sweep(1.5) == []
    deployment.send(load(2, "FAIL", outlets=assets("landed")))
    assert deployment.status("t", 3) == deployment.status("mart", 3) == ("at_risk", "failed d.load")
    assert [step.job.name for step in deployment.trace("mart", 3).rerun] == ["d.load"]
    (message,) = deployment.sweep(3)
    assert [dataset["name"] for dataset in message["incident"]["datasets"]] == ["t", "mart"]
    deployment.send(load(4, outlets=assets("landed")))
    assert [message["event"] for message in deployment.sweep(4.21)] == ["resolved"]


@pytest.mark.parametrize("has_started", [True, False])
def test_and_while_that_producer_is_skipped(deployment, has_started):
    deployment.send(load(0, outlets=assets("landed")), triggered("last", 0.4, "landed", "t"))
    skipped = DagRun("d", 2, {"load": []})
    if has_started:
        skipped.task("load", 2.1, about={"outlets": assets("landed")})
    deployment.send(skipped.end(2.2, load="skipped"))
    assert deployment.status("t", 3) == ("at_risk", "skipped d.load")
    assert deployment.sweep(3) == []
    deployment.send(load(4, outlets=assets("landed")), triggered("last", 4.4, "landed", "t"))
    assert deployment.status("t", 5) == ("healthy",)


def waiter(time, end, table="t", **about):
    about = {"operator_class": "ExternalTaskSensor", "external_dag_id": "up"} | about
    dag = DagRun("w", time, {"wait": ["build"], "build": []}).task("wait", time + 0.5, end=end, about=about)
    if end == "FAIL":
        return dag.end(time + 0.7, wait="failed", build="upstream_failed")
    return dag.task("build", time + 0.6, [], [table] if table else []).end(
        time + 0.7, wait="success", build="success"
    )


def upstream(time, failing=None, **options):
    dag = DagRun("up", time, {"fetch": ["load"], "load": [], "other": []}, **options)
    states = {
        "fetch": "success",
        "load": "upstream_failed" if failing == "fetch" else "success",
        "other": "success",
    }
    for task in [task for task, state in states.items() if state == "success"]:
        dag.task(task, time + 0.1, end="FAIL" if task == failing else "COMPLETE")
    return dag.end(time + 0.2, **states | ({failing: "failed"} if failing else {}))


@pytest.mark.parametrize(
    ("failing", "about", "cause"),
    [
        ("load", {"external_task_ids": "['load']"}, "up.load"),
        ("fetch", {"external_task_id": "load"}, "up.fetch"),
        ("other", {}, "up.other"),
        ("other", {"external_task_id": "load"}, "w.wait"),
        (
            "load",
            {"external_task_id": "load", "external_dates_filter": "2026-10-01T00:00:00+00:00"},
            "w.wait",
        ),
        (None, {"external_task_id": "load"}, "w.wait"),
    ],
)
def test_a_sensor_that_gives_up_blames_what_it_waited_for(deployment, failing, about, cause):
    deployment.send(
        upstream(0), waiter(0, "COMPLETE", **about), upstream(1, failing), waiter(1, "FAIL", **about)
    )
    assert deployment.status("t", 2) == ("broken", f"failed {cause}")


@pytest.mark.parametrize("table", ["t", None])
def test_the_sensor_is_cleared_after_its_upstream_and_is_not_forgotten(deployment, table):
    deployment.send(upstream(0), waiter(0, "COMPLETE", table), upstream(1, "load"), waiter(1, "FAIL", table))
    (message,) = deployment.sweep(2)
    assert [step["job"]["name"] for step in message["incident"]["rerun"]] == ["up.load", "w.wait"]
    deployment.send(upstream(3, due=1, cleared=1))
    (message,) = deployment.sweep(4)
    assert (message["event"], [step["job"]["name"] for step in message["incident"]["rerun"]]) == (
        "updated",
        ["w.wait"],
    )


def test_a_sensor_whose_upstream_never_started_shares_the_missed_runs_incident(deployment):
    hourly = {"expression": "0 * * * *", "timezone": "UTC", "interval": 0.0}
    deployment.send(upstream(0, timetable=hourly), waiter(0, "COMPLETE"), waiter(1, "FAIL"))
    assert deployment.status("t", 1.8) == ("broken", "missed up")
    assert [step.job.name for step in deployment.trace("t", 1.8).rerun] == ["up", "w.wait"]
    assert len(deployment.sweep(1.8)) == 1


def test_a_table_waits_for_its_asset_through_each_block_until_the_producer_has_run(deployment):
    order = {"first": ["second"], "second": ["load"], "load": []}

    def producer(time, *ran, failing=None, **options):
        dag = DagRun("d", time, order, **options)
        for task in ran:
            about = {"outlets": assets("landed")} if task == "load" else {}
            dag.task(task, time + 0.1, end="FAIL" if task == failing else "COMPLETE", about=about)
        states = dict.fromkeys(order, "upstream_failed") | dict.fromkeys(ran, "success")
        return dag.end(time + 0.2, **states | ({failing: "failed"} if failing else {}))

    deployment.send(producer(0, *order), triggered("last", 0.4, "landed", "t"))
    deployment.send(producer(2, "first", "second", failing="second"), producer(4, "first", failing="first"))
    assert deployment.status("d.load", 5, job=True) == ("broken", "failed d.first", "failed d.second")
    assert deployment.status("t", 5) == ("at_risk", "failed d.first", "failed d.second")
    deployment.send(producer(6, "first", due=4, cleared=1))
    assert "failed d.first (fixed)" in deployment.status("t", 7)
