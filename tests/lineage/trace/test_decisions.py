import pytest

from sql.errors import InputError
from tests.support.airflow import DAILY, DagRun
from tests.support.dbt import checks, model
from tests.support.events import at, run

HOURLY = [{"namespace": "n", "name": "load", "schedule": "0 * * * *"}]


def daily(time, end="COMPLETE", **options):
    dag = DagRun("d", time, timetable=DAILY, **options).task("load", time, [], ["t"], end)
    return dag.end(time + 0.1, load="success" if end == "COMPLETE" else "failed")


def test_an_accepted_failure_is_no_cause_from_then_on(deployment):
    deployment.send(
        run(1, "load", [], ["a"]), run(2, "load", [], ["a"], "FAIL"), run(3, "build", ["a"], ["b"])
    )
    deployment.accept("load", 5)
    assert deployment.status("b", 4) == ("broken", "failed load")
    assert deployment.status("a", 6) == deployment.status("b", 6) == ("healthy",)


def test_a_new_failure_counts_again(deployment):
    deployment.send(run(1, "load", [], ["a"], "FAIL"), run(3, "load", [], ["a"], "FAIL", run_id="new"))
    deployment.accept("load", 2)
    assert [cause.run_id for cause in deployment.trace("a", 4).causes] == ["new"]


def test_a_lost_run_can_be_accepted_by_naming_its_table(deployment):
    deployment.send(run(1, "load", [], ["t"]), run(2, "load", [], ["t"], None))
    deployment.accept("t", 30)
    assert deployment.status("t", 100) == ("healthy",)


def test_an_accepted_gate_frees_what_it_blocked(deployment):
    blocked = DagRun("d", 2).task("gate", 2, end="FAIL").end(2.5, gate="failed", load="upstream_failed")
    deployment.send(
        DagRun("d", 1).task("load", 1, [], ["t"]).end(1.5, gate="success", load="success"), blocked
    )
    deployment.accept("d.gate", 3)
    assert deployment.status("t", 4) == ("healthy",)


def test_an_accepted_test_counts_when_it_fails_again(deployment):
    deployment.send(model(1, "t"), checks(2, "t", unique="fail"), checks(5, "t", unique="fail"))
    deployment.accept("t.test", 3)
    assert deployment.status("t", 4) == ("healthy",)
    assert deployment.status("t", 6) == ("broken", "test_failed t.test")


@pytest.mark.parametrize("name", ["d", "d.load", "t"])
def test_an_accepted_miss_is_no_cause_until_the_next_slot(deployment, name):
    deployment.send(daily(0))
    deployment.accept(name, 25)
    assert deployment.status("t", 26) == ("healthy",)
    assert deployment.trace("t", 49).causes[0].since == at(48)


def test_an_accepted_miss_leaves_the_list(deployment):
    deployment.send(daily(0))
    deployment.accept("d", 25)
    assert deployment.missed(26) == {}
    assert (deployment.missed(49)["d"].due_at, deployment.missed(49)["d"].count) == (at(48), 1)


def test_only_a_cause_can_be_accepted(deployment):
    deployment.send(run(1, "load", [], ["t"]))
    with pytest.raises(InputError, match="load is no cause now"):
        deployment.accept("load", 2)


def test_a_table_with_two_causes_asks_which(deployment):
    deployment.send(run(1, "eu", [], ["t"], "FAIL"), run(2, "us", [], ["t"], "FAIL"))
    with pytest.raises(InputError, match="Name one:\n  eu\n  us"):
        deployment.accept("t", 3)


def test_retiring_a_dag_retires_its_tasks(deployment):
    deployment.send(daily(0, "FAIL"), run(1, "build", ["t"], ["u"]))
    deployment.retire("d", 30)
    assert deployment.status("t", 29) == ("broken", "failed d.load", "missed d.load")
    assert (deployment.status("t", 31), deployment.status("u", 31), deployment.missed(99)) == (
        ("unknown",),
        ("healthy",),
        {},
    )
    assert deployment.trace("t", 31).gaps[0].message == "Its only writer is retired."


def test_retiring_one_writer_leaves_the_other(deployment):
    deployment.send(run(1, "new", [], ["t"]), run(2, "old", [], ["t"], "FAIL"))
    deployment.retire("old", 3)
    assert deployment.status("t", 4) == ("healthy",)


def test_a_declared_job_that_never_ran_can_be_retired(deployment):
    deployment.configure(jobs=HOURLY)
    deployment.retire("load", 5)
    assert (list(deployment.missed(4)), list(deployment.missed(9))) == (["load"], [])


def test_a_retired_job_that_runs_again_is_watched_again(deployment):
    deployment.send(daily(0), daily(72))
    deployment.retire("d", 1)
    assert deployment.status("t", 73) == ("healthy",)
    assert deployment.missed(97)["d"].due_at == at(96)


def test_slots_that_passed_in_retirement_were_not_missed(deployment):
    deployment.send(daily(0), daily(80, kind="manual"))
    deployment.retire("d", 1)
    assert deployment.missed(81) == {}
    assert deployment.missed(97)["d"].due_at == at(96)


def test_age_retires_no_failure_and_no_miss(deployment):
    deployment.send(daily(0), run(1, "other", [], ["u"], "FAIL"))
    assert deployment.status("t", 24 * 400) == ("broken", "missed d.load")
    assert deployment.status("u", 24 * 400) == ("broken", "failed other")


def test_a_trace_lists_the_decisions_that_it_rests_on(deployment):
    for name in ("a", "b", "other"):
        deployment.send(run(1, f"load_{name}", [], [name], "FAIL"))
    deployment.send(run(2, "build", ["a", "b"], ["t"]))
    deployment.accept("load_a", 3)
    deployment.accept("load_other", 3)
    deployment.retire("load_b", 4)
    assert deployment.trace("t", 2.5).decisions == []
    assert sorted(decision.reason for decision in deployment.trace("t", 5).decisions) == [
        "it is fine",
        "it was removed",
    ]


def test_accepting_one_table_does_not_clear_the_failures_of_the_jobs_other_runs(deployment):
    deployment.send(run(0, "load", [], ["a", "beside"]))
    deployment.send(run(1, "load", [], ["a", "beside"], "FAIL"), run(2, "load", [], ["b"], "FAIL"))
    deployment.accept("a", 3)
    assert deployment.status("b", 4) == ("broken", "failed load")
    assert deployment.status("a", 6) == deployment.status("beside", 6) == ("healthy",)


def test_a_failure_on_another_table_counts_though_it_arrives_after_the_accept(deployment):
    deployment.send(run(0, "load", [], ["a"]), run(0.3, "load", [], ["b"]), run(1, "load", [], ["a"], "FAIL"))
    deployment.accept("a", 3)
    deployment.sweep(3.1)
    deployment.send(run(2, "load", [], ["b"], "FAIL"), arrived=3.2)
    assert [message["event"] for message in deployment.sweep(3.3)] == ["opened"]
    assert (deployment.status("a", 4), deployment.status("b", 4)) == (("healthy",), ("broken", "failed load"))
    deployment.accept("load", 5)
    assert deployment.status("b", 6) == ("healthy",)
