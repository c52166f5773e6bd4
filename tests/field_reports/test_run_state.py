"""Runs whose events come late, twice, under odd ids, or not at all."""

import uuid
from itertools import permutations

import pytest

from tests.support.airflow import DagRun
from tests.support.dbt import Invocation
from tests.support.events import MINUTE, at, dataset, event, parent, run
from tests.support.exploring import edges, job_names, runs

ID = str(uuid.UUID(int=0xABCDEF))


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_every_arrival_order_gives_one_run(deployment, order):
    events = [event("START", 1, "load", "r", ["a"]), event("RUNNING", 2, "load", "r")]
    events.append(event("COMPLETE", 3, "load", "r", [], ["t"]))
    for index in order:
        deployment.send(events[index], arrived=4)
    (only,) = runs(deployment, "load")
    assert (only.outcome, only.started_at, only.ended_at) == ("succeeded", at(1), at(3))
    assert edges(deployment, "t") == {"a > load", "load > t"}


def test_a_second_delivery_changes_nothing(deployment):
    events = run(1, "load", ["a"], ["t"], "FAIL")
    deployment.send(events)
    before = edges(deployment, "t"), runs(deployment, "load")
    assert len(deployment.sweep(1.1)) == 1
    assert deployment.send(events, arrived=1.2) == 0
    assert (deployment.sweep(1.3), edges(deployment, "t"), runs(deployment, "load")) == ([], *before)


def test_a_failure_under_another_run_id_is_one_cause(deployment):
    dag = event("START", 1, "dag", "d")
    start = event("START", 1.1, "load", "one", [], ["t"], parent(dag))
    deployment.send(dag, start, event("FAIL", 1.2, "load", "two"), event("FAIL", 1.3, "dag", "d"))
    assert [cause.job.name for cause in deployment.trace("t", 3).causes] == ["load"]
    assert deployment.trace("t", 1.25).status == "broken"


@pytest.mark.parametrize("step", [1, -1])
def test_a_reused_run_id_ends_well_and_keeps_its_failure_in_history(deployment, step):
    kinds = ("START", "FAIL", "START", "COMPLETE")
    deployment.send([event(kind, hour, "load", "r", [], ["t"]) for hour, kind in enumerate(kinds)][::step])
    assert deployment.status("t", 1.5) == deployment.status("t", 2.5) == ("broken", "failed load")
    assert deployment.status("t", 4) == ("healthy",)


def test_repeated_starts_are_one_run_timed_from_the_first(deployment):
    deployment.send([event("START", 1 + n * MINUTE, "poke", "r") for n in range(5)])
    deployment.send(event("COMPLETE", 2, "poke", "r"))
    assert [(entry.outcome, entry.started_at) for entry in runs(deployment, "poke")] == [("succeeded", at(1))]


@pytest.mark.parametrize(("own", "cited"), [("scheduled__2026-10-01",) * 2, (ID, ID.upper())])
def test_a_parent_is_linked_whatever_its_run_id_looks_like(deployment, own, cited):
    child = run(1.1, "load", run_facets=parent(event("START", 1, "dag", cited)))
    deployment.send(run(1, "dag", run_id=own), child)
    assert runs(deployment, "load")[0].parent_run_id == own


def test_a_parent_named_only_at_the_start_is_kept(deployment):
    dag = run(1, "dag")
    deployment.send(
        dag, event("START", 1, "load", "r", [], [], parent(dag[0])), event("COMPLETE", 2, "load", "r")
    )
    assert job_names(deployment) == ["dag", "load"]
    assert [entry.parent.name for entry in runs(deployment, "load")] == ["dag"]


@pytest.mark.parametrize("step", [1, -1])
def test_a_misnamed_parent_is_found_by_run_id_and_leaves_no_phantom(deployment, step):
    for day in range(9):
        child = run(day * 24, "load", [], ["t"], run_facets=parent(event("START", 0, "wrong", f"d{day}")))
        for events in [child, run(day * 24, "dag", run_id=f"d{day}")][::step]:
            deployment.send(events)
    assert job_names(deployment) == ["dag", "load"]
    assert runs(deployment, "load")[0].parent.name == "dag"
    assert list(deployment.missed(11 * 24)) == ["dag"]


def test_one_failed_model_with_three_aborted_below_it_is_one_incident(deployment):
    build = Invocation(1).model("a", ["raw"], "FAIL")
    for source, name in ("ab", "bc", "cd"):
        build.model(name, [source], "ABORT")
    deployment.send(Invocation(0).model("a", ["raw"]).end(), build.end())
    assert [message["incident"]["cause"]["job"]["name"] for message in deployment.sweep(1.2)] == [
        "model.shop.a"
    ]


def test_a_skipped_task_does_not_make_its_table_look_fresh(deployment):
    for hour, state in ((1, "success"), (2, "skipped")):
        deployment.send(DagRun("d", hour).task("load", hour, [], ["t"]).end(hour + 0.1, load=state))
    assert deployment.trace("t", 3).built_at < at(2)


@pytest.mark.parametrize(("severity", "status"), [("error", "broken"), ("WARN", "healthy")])
def test_a_failed_assertion_inside_complete_pages_unless_it_only_warns(deployment, severity, status):
    result = {"assertions": [{"assertion": "unique", "success": False, "severity": severity}]}
    tested = dataset("t") | {"inputFacets": {"dataQualityAssertions": result}}
    deployment.send(run(1, "load", [], ["t"]), run(2, "check", [tested]))
    assert (deployment.trace("t", 2.1).status, len(deployment.sweep(2.1))) == (status, status == "broken")
