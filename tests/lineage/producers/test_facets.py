import pytest

from tests.support.airflow import DagRun
from tests.support.events import at, dataset, event, run
from tests.support.exploring import edges, impact
from tests.support.facets import named

FAILED = ("broken", "failed load")


def changed(name, change, **more):
    return dataset(name, lifecycleStateChange={"lifecycleStateChange": change} | more)


def after(upstream, **more):
    return {"jobDependencies": {"upstream": [{"job": named(upstream)} | more]}}


@pytest.mark.parametrize(
    ("side", "place"),
    [("inputs", "facets"), ("inputs", "inputFacets"), ("outputs", "facets"), ("outputs", "outputFacets")],
)
@pytest.mark.parametrize(
    ("facet", "kind"),
    [("dataQualityAssertions", "assertion"), ("greatExpectations_assertions", "expectationType")],
)
def test_assertions_count_wherever_they_are(deployment, side, place, facet, kind):
    def check(time, success):
        table = named("t") | {place: {facet: {"assertions": [{kind: "not_null", "success": success}]}}}
        return event("COMPLETE", time, "check", f"r{time}") | {side: [table]}

    deployment.send(run(1, "load", [], ["t"]), check(2, False), check(4, True))
    assert deployment.status("t", 3) == ("broken", "test_failed check")
    assert deployment.status("t", 5) == ("healthy",)


def test_a_passing_airflow_check_that_lists_its_table_as_an_output_clears_no_failure(deployment):
    table = dataset("t", dataQualityAssertions={"assertions": [{"assertion": "rows", "success": True}]})
    dag = DagRun("d", 3).task("check", 3, [], [table])
    for task in dag.last_task:
        task["run"]["facets"]["airflow"]["task"]["operator_class"] = "SQLTableCheckOperator"
    deployment.send(run(1, "load", [], ["t"], "FAIL"), dag.end(3.1, check="success"))
    assert (deployment.status("t", 4), deployment.trace("t", 4).built_at) == (FAILED, None)


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ({"status": "fail"}, "broken"),
        ({"status": "fail", "severity": "warn"}, "healthy"),
        ({"status": "skip"}, "healthy"),
        ({"status": "pass"}, "healthy"),
    ],
)
def test_the_test_facet_evaluates_the_runs_inputs(deployment, result, status):
    facets = {"test": {"tests": [{"name": "positive"} | result]}}
    deployment.send(run(1, "load", [], ["t"]), run(2, "check", ["t"], run_facets=facets))
    assert deployment.trace("t", 3).status == status


def test_the_lineage_facet_says_which_input_feeds_which_output(deployment):
    entries = [named(out) | {"type": "DATASET", "inputs": [named(source)]} for source, out in ("ax", "by")]
    deployment.send(run(1, "load", [], ["a"], "FAIL"))
    deployment.send(run(2, "build", ["a", "b"], ["x", "y"], job_facets={"lineage": {"entries": entries}}))
    assert (deployment.status("x", 3), deployment.status("y", 3)) == (FAILED, ("healthy",))
    assert [affected.dataset.name for affected in impact(deployment, "a").datasets] == ["x"]


def test_a_dataset_event_with_lineage_defines_a_view(deployment):
    snapshot = {"eventTime": at(0).isoformat(), "dataset": dataset("v", lineage={"inputs": [named("a")]})}
    deployment.send(snapshot, run(1, "load", [], ["a"], "FAIL"), run(2, "build", ["v"], ["t"]))
    assert deployment.status("v", 3) == deployment.status("t", 3) == FAILED


@pytest.mark.parametrize("cited", [{}, {"run": {"runId": "bad"}}])
def test_a_build_after_its_failed_dependency_is_broken_until_both_have_run(deployment, cited):
    deployment.send(run(1, "load", end="FAIL", run_id="bad"), run(3, "load"))
    deployment.send(run(2, "build", [], ["t"], run_facets=after("load", **cited)))
    deployment.send(run(4, "build", [], ["t"], run_facets=after("load")))
    assert (deployment.status("t", 2.5), deployment.status("t", 5)) == (FAILED, ("healthy",))
    assert deployment.status("t", 3.5) == ("broken", "failed load (fixed)")
    assert edges(deployment, "t") == {"load > build", "build > t"}
    assert [affected.dataset.name for affected in impact(deployment, "load").datasets] == ["t"]


def test_a_job_that_runs_because_of_a_failure_does_not_suffer_from_it(deployment):
    facets = after("load", status_trigger_rule="EXECUTE_ON_FAILURE")
    deployment.send(run(1, "load", end="FAIL"), run(2, "report", [], ["t"], run_facets=facets))
    assert deployment.status("t", 3) == ("healthy",)


@pytest.mark.parametrize(
    ("change", "status"),
    [("OVERWRITE", "healthy"), ("CREATE", "healthy"), ("ALTER", "broken"), ("DROP", "unknown")],
)
def test_what_another_jobs_change_does_to_a_failure(deployment, change, status):
    deployment.send(run(1, "load", [], ["t"]), run(2, "load", [], ["t"], "FAIL"))
    deployment.send(run(3, "admin", [], [changed("t", change)]))
    assert deployment.trace("t", 4).status == status


def test_a_table_swapped_in_by_a_rename_carries_its_faults(deployment):
    deployment.send(run(1, "load", [], ["a"], "FAIL"), run(2, "build", ["a"], ["tmp"]))
    deployment.send(run(3, "swap", [], [changed("t", "RENAME", previousIdentifier=named("tmp"))]))
    deployment.send(run(4, "clean", [], [changed("tmp", "DROP")]))
    assert deployment.status("t", 5) == FAILED


@pytest.mark.parametrize(
    ("facet", "sql", "is_view"),
    [
        ({"datasetType": "VIEW"}, "", True),
        ({"datasetType": "VIEW", "subType": "MATERIALIZED"}, "", False),
        ({"datasetType": "TABLE"}, "", False),
        (None, "CREATE VIEW s.v AS SELECT 1", True),
        (None, 'drop view x; create or replace\nview "V"(id) as select 1', True),
        (None, "create materialized view s.v as select 1", False),
        (None, "create temporary view v as select 1; insert into s.v select 1", False),
        (None, "-- create view s.v\ncreate view other as select 1; insert into s.v select 1", False),
    ],
)
def test_what_is_built_through_a_view_on_a_failed_load_needs_a_rebuild(deployment, facet, sql, is_view):
    view = dataset("db.s.v", **({"datasetType": facet} if facet else {}))
    deployment.send(run(0, "define", ["a"], [view], job_facets={"sql": {"query": sql}}))
    deployment.send(run(1, "load", [], ["a"], "FAIL"), run(2, "build", ["db.s.v"], ["t"]))
    deployment.send(run(3, "load", [], ["a"]))
    assert deployment.status("t", 4) == (("broken", "failed load (fixed)") if is_view else ("healthy",))
