from datetime import timedelta

import pytest

from tests.support.dbt import checks, model
from tests.support.events import event, run


def fails(hour, job="load", output="a"):
    return run(hour, job, [], [output], "FAIL")


def test_an_input_is_judged_when_the_build_started(deployment):
    deployment.send(
        run(1, "load", [], ["a"]), run(2, "build", ["a"], ["b"], lasts=timedelta(hours=2)), fails(3)
    )
    assert deployment.status("b", 5) == ("at_risk", "failed load")


def test_a_repair_during_the_build_comes_too_late(deployment):
    deployment.send(
        fails(1), run(2, "build", ["a"], ["b"], lasts=timedelta(hours=2)), run(3, "load", [], ["a"])
    )
    assert deployment.status("b", 5) == ("broken", "failed load (fixed)")


def test_a_rebuild_on_a_stale_middle_table_repairs_nothing(deployment):
    deployment.send(
        fails(1), run(2, "mid", ["a"], ["b"]), run(3, "load", [], ["a"]), run(4, "top", ["b"], ["c"])
    )
    assert deployment.status("c", 5) == ("broken", "failed load (fixed)")


def test_a_fault_that_came_and_went_between_builds_leaves_no_trace(deployment):
    deployment.send(
        run(1, "load", [], ["a"]), run(2, "build", ["a"], ["b"]), fails(3), run(4, "load", [], ["a"])
    )
    assert deployment.status("b", 5) == ("healthy",)


def test_a_diamond_has_one_cause(deployment):
    deployment.send(
        fails(1), run(2, "l", ["a"], ["l"]), run(3, "r", ["a"], ["r"]), run(4, "top", ["l", "r"], ["t"])
    )
    assert deployment.status("t", 5) == ("broken", "failed load")


def test_a_build_that_lists_other_inputs_is_not_blamed_on_old_ones(deployment):
    deployment.send(fails(1), run(2, "build", ["a"], ["b"]), run(3, "build", ["z"], ["b"]))
    assert deployment.status("b", 4) == ("healthy",)


def test_a_run_without_datasets_removes_no_edge(deployment):
    deployment.send(run(1, "load", [], ["a"]), run(2, "build", ["a"], ["b"]), run(3, "build"), fails(4))
    assert deployment.status("b", 5) == ("at_risk", "failed load")


def test_a_view_is_judged_by_its_inputs_now(deployment):
    deployment.send(run(1, "load", [], ["a"]), model(2, "v", ["a"], materialized="view"), fails(3))
    deployment.send(run(5, "load", [], ["a"]))
    assert deployment.status("v", 4) == ("broken", "failed load")
    assert deployment.status("v", 6) == ("healthy",)


def test_a_table_reads_through_a_view_at_its_own_build(deployment):
    deployment.send(
        model(1, "v", ["a"], materialized="view"), fails(2), model(3, "t", ["v"]), run(4, "load", [], ["a"])
    )
    assert deployment.status("t", 5) == ("broken", "failed load (fixed)")
    assert [step.job.name for step in deployment.trace("t", 5).rerun] == ["model.shop.t"]


def test_a_job_inherits_nothing_from_its_own_output(deployment):
    deployment.send(run(1, "merge", ["a"], ["a"], "FAIL"), run(2, "merge", ["a"], ["a"]))
    assert deployment.status("a", 3) == ("healthy",)


def test_a_job_inherits_nothing_from_its_other_outputs(deployment):
    deployment.send(run(1, "merge", ["a", "b"], ["a", "b"], "FAIL"), run(2, "merge", ["a", "b"], ["a", "b"]))
    assert deployment.status("a", 3) == ("healthy",)


def test_a_job_inherits_nothing_from_its_own_staging_table(deployment):
    deployment.send(
        run(1, "load", ["stage"], ["stage", "t"], "FAIL"), run(2, "load", ["stage"], ["stage", "t"])
    )
    assert deployment.status("t", 3) == ("healthy",)


def test_a_job_that_stages_its_input_still_inherits_from_that_input(deployment):
    deployment.send(fails(1), run(2, "build", ["a", "stage"], ["stage", "t"]))
    assert deployment.status("t", 3) == ("broken", "failed load")


def test_a_two_table_loop_clears_once_the_fault_is_gone(deployment):
    def round_at(hour):
        return run(hour, "x", ["a", "y"], ["x"]) + run(hour + 0.1, "y", ["x"], ["y"])

    deployment.send(fails(1), round_at(2), round_at(3), run(4, "load", [], ["a"]), round_at(5))
    assert deployment.status("y", 3.5) == ("broken", "failed load")
    assert deployment.status("y", 4.5) == ("broken", "failed load (fixed)")
    assert deployment.status("x", 6) == deployment.status("y", 6) == ("healthy",)


def test_a_long_loop_clears_once_the_fault_is_gone(deployment):
    def round_at(hour, end="COMPLETE"):
        return [
            run(hour + n / 100, f"j{n}", [f"t{(n - 1) % 9}"], [f"t{n}"], end if n == 4 else "COMPLETE")
            for n in range(9)
        ]

    deployment.send(*round_at(1), *round_at(2, "FAIL"), *round_at(3), *round_at(4))
    assert deployment.status("t8", 2.5) == ("broken", "failed j4")
    assert {deployment.status(f"t{n}", 5) for n in range(9)} == {("healthy",)}


def test_a_loop_of_views_ends(deployment):
    deployment.send(
        model(1, "x", ["y", "a"], materialized="view"), model(1, "y", ["x"], materialized="view"), fails(2)
    )
    assert deployment.status("y", 3) == ("broken", "failed load")


def test_runs_that_are_each_others_parents_end(deployment):
    def child_of(job):
        return {"parent": {"run": {"runId": job}, "job": {"namespace": "n", "name": job}}}

    deployment.send(
        event("FAIL", 1, "x", "x", [], ["t"], child_of("y")),
        event("FAIL", 1, "y", "y", [], [], child_of("x")),
    )
    assert deployment.status("t", 2) == ("broken", "failed x")


@pytest.mark.slow
def test_a_chain_deeper_than_pythons_stack_is_traced_whole(deployment):
    deployment.send(
        fails(0, output="t0"), *(run(n / 100, f"j{n}", [f"t{n - 1}"], [f"t{n}"]) for n in range(1, 1501))
    )
    answer = deployment.trace("t1500", 40)
    assert (answer.status, len(answer.causes[0].path)) == ("broken", 1501)
    assert [step.job.name for step in answer.rerun] == ["load", *(f"j{n}" for n in range(1, 1501))]


class TestTolerates:
    def send(self, deployment, *events):
        deployment.configure(datasets=[{"table": "b", "tolerates": "3h"}])
        deployment.send(run(1, "load", [], ["a"]), *events)

    def test_a_recent_good_write_is_enough(self, deployment):
        self.send(deployment, fails(2), run(3, "build", ["a"], ["b"]), run(5, "load", [], ["a"]))
        assert deployment.status("b", 4) == ("at_risk", "failed load")
        assert deployment.status("b", 6) == ("healthy",)

    def test_an_older_one_is_not(self, deployment):
        self.send(deployment, fails(2), run(4.5, "build", ["a"], ["b"]))
        assert deployment.status("b", 5) == ("broken", "failed load")

    def test_wrong_rows_are_never_tolerated(self, deployment):
        self.send(deployment, checks(2, "a", unique="fail"), run(3, "build", ["a"], ["b"]))
        assert deployment.status("b", 4) == ("broken", "test_failed a.test")

    def test_a_fresh_copy_of_stale_rows_is_not_recent(self, deployment):
        self.send(deployment, fails(2), run(9, "copy", ["a"], ["m"]), run(10, "build", ["m"], ["b"]))
        assert deployment.status("b", 11) == ("broken", "failed load")
