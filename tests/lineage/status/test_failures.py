import pytest

from tests.support.airflow import DagRun
from tests.support.events import at, dataset, event, parent, run

OVERWRITTEN = dataset("t", lifecycleStateChange={"lifecycleStateChange": "OVERWRITE"})


def load(time, end="COMPLETE", **options):
    state = "success" if end == "COMPLETE" else "failed"
    return DagRun("d", time, **options).task("load", time, [], ["t"], end).end(time + 0.1, load=state)


def mapped(time, *ends, output="t"):
    dag = DagRun("d", time)
    for index, end in enumerate(ends):
        dag.task("load", time + index / 100, [], [output.format(index)], end, index=index)
    return dag.end(time + 0.5, load="success")


def nominal(hour):
    return {"nominalTime": {"nominalStartTime": at(hour).isoformat()}}


def test_a_failure_taints_only_the_outputs_that_it_named(deployment):
    deployment.send(run(1, "load", [], ["t", "u"]), run(2, "load", [], ["t"], "FAIL"))
    assert (deployment.status("t", 3), deployment.status("u", 3)) == (("broken", "failed load"), ("healthy",))


def test_a_failure_that_named_no_output_taints_the_known_ones(deployment):
    deployment.send(run(1, "load", [], ["t"]), run(2, "load", [], ["u"]), run(3, "load", end="FAIL"))
    assert deployment.status("t", 4) == deployment.status("u", 4) == ("broken", "failed load")


def test_a_bare_failure_taints_what_a_job_event_declared(deployment):
    declared = {k: v for k, v in event("", 0, "load", "", [], ["t"]).items() if k not in ("run", "eventType")}
    deployment.send(declared, run(1, "load", end="FAIL"))
    assert deployment.status("t", 2) == ("broken", "failed load")


@pytest.mark.parametrize("other_run", ["r", "s"])
def test_failure_wins_on_equal_times(deployment, other_run):
    deployment.send(
        event("FAIL", 1, "load", "r", [], ["t"]), event("COMPLETE", 1, "load", other_run, [], ["t"])
    )
    assert deployment.status("t", 2) == ("broken", "failed load")


@pytest.mark.parametrize("outputs", [[], ["u"]])
def test_runs_that_do_not_write_the_dataset_clear_nothing(deployment, outputs):
    deployment.send(
        run(1, "load", [], ["t"], "FAIL"), *(run(n, "load", ["t"], outputs) for n in range(2, 12))
    )
    assert deployment.status("t", 12) == ("broken", "failed load")


def test_a_streak_of_failures_is_one_cause_dated_by_its_first(deployment):
    deployment.send(run(1, "load", [], ["t"]), *(event("FAIL", n, "load", f"r{n}") for n in (2, 3, 4)))
    (cause,) = deployment.trace("t", 5).causes
    assert (cause.since, cause.run_id) == (at(2), "r4")


def test_another_writers_append_does_not_clear_a_failure(deployment):
    deployment.send(run(1, "eu", [], ["t"]), run(2, "eu", [], ["t"], "FAIL"))
    deployment.send(*(run(time, "us", [], ["t"]) for time in range(3, 12)))
    assert deployment.status("t", 12) == ("broken", "failed eu")


def test_another_writers_overwrite_clears_a_failure(deployment):
    deployment.send(
        run(1, "eu", [], ["t"]), run(2, "eu", [], ["t"], "FAIL"), run(3, "full", [], [OVERWRITTEN])
    )
    assert deployment.status("t", 4) == ("healthy",)


def test_a_failure_stays_cleared_when_the_overwriter_later_appends(deployment):
    deployment.send(
        run(1, "eu", [], ["t"]), run(2, "eu", [], ["t"], "FAIL"), run(3, "full", [], [OVERWRITTEN])
    )
    deployment.send(run(4, "full", [], ["t"]))
    assert deployment.status("t", 5) == ("healthy",)


def test_an_overwrite_is_read_from_sql(deployment):
    sql = {"sql": {"query": "TRUNCATE TABLE t; INSERT INTO t SELECT 1"}}
    deployment.send(
        run(1, "eu", [], ["t"]), run(2, "eu", [], ["t"], "FAIL"), run(3, "full", [], ["t"], job_facets=sql)
    )
    assert deployment.status("t", 4) == ("healthy",)


def test_an_ad_hoc_attempt_is_cleared_by_the_usual_writer(deployment):
    deployment.send(run(1, "load", [], ["t"]), run(2, "adhoc", [], ["t"], "FAIL"), run(4, "load", [], ["t"]))
    assert deployment.status("t", 3) == ("broken", "failed adhoc")
    assert deployment.status("t", 5) == ("healthy",)


def test_two_failed_writers_are_two_causes(deployment):
    deployment.send(run(1, "eu", [], ["t"], "FAIL"), run(2, "us", [], ["t"], "FAIL"))
    assert deployment.status("t", 3) == ("broken", "failed eu", "failed us")


def test_what_an_earlier_appender_read_only_puts_the_table_at_risk(deployment):
    deployment.send(run(1, "load", [], ["a"], "FAIL"), run(2, "eu", ["a"], ["t"]), run(3, "us", [], ["t"]))
    assert deployment.status("t", 4) == ("at_risk", "failed load")


def test_a_wrapper_that_names_the_same_output_is_no_cause(deployment):
    outer = [event("START", 1, "task", "r", [], ["t"]), event("FAIL", 2, "task", "r", [], ["t"])]
    deployment.send(outer, run(1.5, "spark", [], ["t"], "FAIL", run_facets=parent(outer[0])))
    assert deployment.status("t", 3) == ("broken", "failed spark")


def test_one_mapped_index_does_not_clear_another(deployment):
    deployment.send(mapped(1, "COMPLETE", "FAIL", "COMPLETE"))
    assert deployment.status("t", 2) == ("broken", "failed d.load")
    assert deployment.trace("t", 2).causes[0].message.startswith("Map index 1: ")


def test_a_mapped_failure_is_cleared_by_a_whole_run_with_fewer_indexes(deployment):
    deployment.send(mapped(1, "COMPLETE", "COMPLETE", "FAIL"), mapped(2, "COMPLETE"))
    assert deployment.status("t", 3) == ("healthy",)


def test_clearing_one_failed_index_leaves_the_other(deployment):
    deployment.send(mapped(1, "FAIL", "FAIL"))
    deployment.send(
        DagRun("d", 2, due=1, cleared=1).task("load", 2, [], ["t"], index=0).end(2.5, load="success")
    )
    assert deployment.status("t", 3) == ("broken", "failed d.load")


def test_a_bare_mapped_failure_taints_only_its_own_table(deployment):
    deployment.send(mapped(1, "COMPLETE", "COMPLETE", output="t{}"))
    deployment.send(DagRun("d", 2).task("load", 2, end="FAIL", index=1).events)
    assert (deployment.status("t0", 3), deployment.status("t1", 3)) == (
        ("healthy",),
        ("broken", "failed d.load"),
    )


@pytest.mark.parametrize("old", [{"kind": "backfill"}, {"cleared": 1}], ids=["backfill", "cleared"])
class TestARunForAnEarlierPeriod:
    def test_puts_the_table_at_risk_when_it_fails(self, deployment, old):
        deployment.configure(jobs=[{"namespace": "n", "name": "d.load", "partitioned": False}])
        deployment.send(load(24), load(25, "FAIL", due=0, **old), run(26, "build", ["t"], ["u"]))
        assert deployment.status("t", 27) == deployment.status("u", 27) == ("at_risk", "failed d.load")

    def test_does_not_clear_the_current_failure(self, deployment, old):
        deployment.send(load(24, "FAIL"), load(25, due=0, **old))
        assert deployment.status("t", 26) == ("broken", "failed d.load")

    def test_clears_its_own_failure(self, deployment, old):
        deployment.send(load(24), load(25, "FAIL", due=0, **old), load(26, due=0, **old))
        assert deployment.status("t", 27) == ("healthy",)

    def test_does_not_clear_a_current_block(self, deployment, old):
        blocked = (
            DagRun("d", 48).task("gate", 48, end="FAIL").end(48.5, gate="failed", load="upstream_failed")
        )
        deployment.send(load(24), blocked, load(49, due=0, **old))
        assert deployment.status("t", 50) == ("broken", "failed d.gate")


def test_an_old_nominal_time_marks_a_generic_backfill(deployment):
    deployment.send(run(24, "load", [], ["t"], "FAIL", run_facets=nominal(24)))
    deployment.send(run(25, "load", [], ["t"], run_facets=nominal(0)))
    assert deployment.status("t", 26) == ("broken", "failed load")


def test_a_manual_run_clears_a_failure(deployment):
    deployment.send(load(24, "FAIL"), load(25, kind="manual", due=0, version=2))
    assert deployment.status("t", 26) == ("healthy",)


def test_a_failed_manual_run_breaks_the_table(deployment):
    deployment.send(load(24), load(25, "FAIL", kind="manual"))
    assert deployment.status("t", 26) == ("broken", "failed d.load")
