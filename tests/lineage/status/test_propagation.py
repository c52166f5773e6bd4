from datetime import timedelta

from tests.support.dbt import checks, model
from tests.support.events import event, run


def fails(hour, job="load", output="a"):
    return run(hour, job, [], [output], "FAIL")


def test_an_input_is_judged_when_the_build_started(estate):
    estate.send(run(1, "load", [], ["a"]), run(2, "build", ["a"], ["b"], lasts=timedelta(hours=2)), fails(3))
    assert estate.verdict("b", 5) == ("at_risk", "failed load")


def test_a_repair_during_the_build_comes_too_late(estate):
    estate.send(fails(1), run(2, "build", ["a"], ["b"], lasts=timedelta(hours=2)), run(3, "load", [], ["a"]))
    assert estate.verdict("b", 5) == ("broken", "failed load (fixed)")


def test_a_rebuild_on_a_stale_middle_table_repairs_nothing(estate):
    estate.send(fails(1), run(2, "mid", ["a"], ["b"]), run(3, "load", [], ["a"]), run(4, "top", ["b"], ["c"]))
    assert estate.verdict("c", 5) == ("broken", "failed load (fixed)")


def test_a_fault_that_came_and_went_between_builds_leaves_no_trace(estate):
    estate.send(run(1, "load", [], ["a"]), run(2, "build", ["a"], ["b"]), fails(3), run(4, "load", [], ["a"]))
    assert estate.verdict("b", 5) == ("healthy",)


def test_a_diamond_has_one_cause(estate):
    estate.send(
        fails(1), run(2, "l", ["a"], ["l"]), run(3, "r", ["a"], ["r"]), run(4, "top", ["l", "r"], ["t"])
    )
    assert estate.verdict("t", 5) == ("broken", "failed load")


def test_a_build_that_lists_other_inputs_is_not_blamed_on_old_ones(estate):
    estate.send(fails(1), run(2, "build", ["a"], ["b"]), run(3, "build", ["z"], ["b"]))
    assert estate.verdict("b", 4) == ("healthy",)


def test_a_run_without_datasets_removes_no_edge(estate):
    estate.send(run(1, "load", [], ["a"]), run(2, "build", ["a"], ["b"]), run(3, "build"), fails(4))
    assert estate.verdict("b", 5) == ("at_risk", "failed load")


def test_a_view_is_judged_by_its_inputs_now(estate):
    estate.send(run(1, "load", [], ["a"]), model(2, "v", ["a"], materialized="view"), fails(3))
    estate.send(run(5, "load", [], ["a"]))
    assert estate.verdict("v", 4) == ("broken", "failed load")
    assert estate.verdict("v", 6) == ("healthy",)


def test_a_table_reads_through_a_view_at_its_own_build(estate):
    estate.send(
        model(1, "v", ["a"], materialized="view"), fails(2), model(3, "t", ["v"]), run(4, "load", [], ["a"])
    )
    assert estate.verdict("t", 5) == ("broken", "failed load (fixed)")
    assert [step.job.name for step in estate.trace("t", 5).rerun] == ["model.shop.t"]


def test_a_job_inherits_nothing_from_its_own_output(estate):
    estate.send(run(1, "merge", ["a"], ["a"], "FAIL"), run(2, "merge", ["a"], ["a"]))
    assert estate.verdict("a", 3) == ("healthy",)


def test_a_job_inherits_nothing_from_its_other_outputs(estate):
    estate.send(run(1, "merge", ["a", "b"], ["a", "b"], "FAIL"), run(2, "merge", ["a", "b"], ["a", "b"]))
    assert estate.verdict("a", 3) == ("healthy",)


def test_a_job_inherits_nothing_from_its_own_staging_table(estate):
    estate.send(run(1, "load", ["stage"], ["stage", "t"], "FAIL"), run(2, "load", ["stage"], ["stage", "t"]))
    assert estate.verdict("t", 3) == ("healthy",)


def test_a_job_that_stages_its_input_still_inherits_from_that_input(estate):
    estate.send(fails(1), run(2, "build", ["a", "stage"], ["stage", "t"]))
    assert estate.verdict("t", 3) == ("broken", "failed load")


def test_a_two_table_loop_clears_once_the_fault_is_gone(estate):
    def round_at(hour):
        return run(hour, "x", ["a", "y"], ["x"]) + run(hour + 0.1, "y", ["x"], ["y"])

    estate.send(fails(1), round_at(2), round_at(3), run(4, "load", [], ["a"]), round_at(5))
    assert estate.verdict("y", 3.5) == ("broken", "failed load")
    assert estate.verdict("y", 4.5) == ("broken", "failed load (fixed)")
    assert estate.verdict("x", 6) == estate.verdict("y", 6) == ("healthy",)


def test_a_long_loop_clears_once_the_fault_is_gone(estate):
    def round_at(hour, end="COMPLETE"):
        return [
            run(hour + n / 100, f"j{n}", [f"t{(n - 1) % 9}"], [f"t{n}"], end if n == 4 else "COMPLETE")
            for n in range(9)
        ]

    estate.send(*round_at(1), *round_at(2, "FAIL"), *round_at(3), *round_at(4))
    assert estate.verdict("t8", 2.5) == ("broken", "failed j4")
    assert {estate.verdict(f"t{n}", 5) for n in range(9)} == {("healthy",)}


def test_a_loop_of_views_ends(estate):
    estate.send(
        model(1, "x", ["y", "a"], materialized="view"), model(1, "y", ["x"], materialized="view"), fails(2)
    )
    assert estate.verdict("y", 3) == ("broken", "failed load")


def test_runs_that_are_each_others_parents_end(estate):
    def child_of(job):
        return {"parent": {"run": {"runId": job}, "job": {"namespace": "n", "name": job}}}

    estate.send(
        event("FAIL", 1, "x", "x", [], ["t"], child_of("y")),
        event("FAIL", 1, "y", "y", [], [], child_of("x")),
    )
    assert estate.verdict("t", 2) == ("broken", "failed x")


def test_a_chain_three_thousand_deep_is_traced_whole(estate):
    estate.send(
        fails(0, output="t0"), *(run(n / 100, f"j{n}", [f"t{n - 1}"], [f"t{n}"]) for n in range(1, 3001))
    )
    answer = estate.trace("t3000", 40)
    assert (answer.status, len(answer.causes[0].path)) == ("broken", 3001)
    assert [step.job.name for step in answer.rerun] == ["load", *(f"j{n}" for n in range(1, 3001))]


class TestTolerates:
    def send(self, estate, *events):
        estate.configure(datasets=[{"table": "b", "tolerates": "3h"}])
        estate.send(run(1, "load", [], ["a"]), *events)

    def test_a_recent_good_write_is_enough(self, estate):
        self.send(estate, fails(2), run(3, "build", ["a"], ["b"]), run(5, "load", [], ["a"]))
        assert estate.verdict("b", 4) == ("at_risk", "failed load")
        assert estate.verdict("b", 6) == ("healthy",)

    def test_an_older_one_is_not(self, estate):
        self.send(estate, fails(2), run(4.5, "build", ["a"], ["b"]))
        assert estate.verdict("b", 5) == ("broken", "failed load")

    def test_wrong_rows_are_never_tolerated(self, estate):
        self.send(estate, checks(2, "a", unique="fail"), run(3, "build", ["a"], ["b"]))
        assert estate.verdict("b", 4) == ("broken", "test_failed a.test")

    def test_a_fresh_copy_of_stale_rows_is_not_recent(self, estate):
        self.send(estate, fails(2), run(9, "copy", ["a"], ["m"]), run(10, "build", ["m"], ["b"]))
        assert estate.verdict("b", 11) == ("broken", "failed load")
