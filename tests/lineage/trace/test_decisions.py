import pytest

from sql.errors import InputError
from tests.support.airflow import DAILY, DagRun
from tests.support.dbt import checks, model
from tests.support.events import at, run

HOURLY = [{"namespace": "n", "name": "load", "schedule": "0 * * * *"}]


def daily(time, end="COMPLETE", **options):
    dag = DagRun("d", time, timetable=DAILY, **options).task("load", time, [], ["t"], end)
    return dag.end(time + 0.1, load="success" if end == "COMPLETE" else "failed")


def test_an_accepted_failure_is_no_cause_from_then_on(estate):
    estate.send(run(1, "load", [], ["a"]), run(2, "load", [], ["a"], "FAIL"), run(3, "build", ["a"], ["b"]))
    estate.accept("load", 5)
    assert estate.verdict("b", 4) == ("broken", "failed load")
    assert estate.verdict("a", 6) == estate.verdict("b", 6) == ("healthy",)


def test_a_new_failure_counts_again(estate):
    estate.send(run(1, "load", [], ["a"], "FAIL"), run(3, "load", [], ["a"], "FAIL", run_id="new"))
    estate.accept("load", 2)
    assert [cause.run_id for cause in estate.trace("a", 4).causes] == ["new"]


def test_a_lost_run_can_be_accepted_by_naming_its_table(estate):
    estate.send(run(1, "load", [], ["t"]), run(2, "load", [], ["t"], None))
    estate.accept("t", 30)
    assert estate.verdict("t", 100) == ("healthy",)


def test_an_accepted_gate_frees_what_it_blocked(estate):
    blocked = DagRun("d", 2).task("gate", 2, end="FAIL").end(2.5, gate="failed", load="upstream_failed")
    estate.send(DagRun("d", 1).task("load", 1, [], ["t"]).end(1.5, gate="success", load="success"), blocked)
    estate.accept("d.gate", 3)
    assert estate.verdict("t", 4) == ("healthy",)


def test_an_accepted_test_counts_when_it_fails_again(estate):
    estate.send(model(1, "t"), checks(2, "t", unique="fail"), checks(5, "t", unique="fail"))
    estate.accept("t.test", 3)
    assert estate.verdict("t", 4) == ("healthy",)
    assert estate.verdict("t", 6) == ("broken", "test_failed t.test")


@pytest.mark.parametrize("name", ["d", "d.load", "t"])
def test_an_accepted_miss_is_no_cause_until_the_next_slot(estate, name):
    estate.send(daily(0))
    estate.accept(name, 25)
    assert estate.verdict("t", 26) == ("healthy",)
    assert estate.trace("t", 49).causes[0].since == at(48)


def test_an_accepted_miss_leaves_the_list(estate):
    estate.send(daily(0))
    estate.accept("d", 25)
    assert estate.missed(26) == {}
    assert (estate.missed(49)["d"].due_at, estate.missed(49)["d"].count) == (at(48), 1)


def test_only_a_cause_can_be_accepted(estate):
    estate.send(run(1, "load", [], ["t"]))
    with pytest.raises(InputError, match="load is no cause now"):
        estate.accept("load", 2)


def test_a_table_with_two_causes_asks_which(estate):
    estate.send(run(1, "eu", [], ["t"], "FAIL"), run(2, "us", [], ["t"], "FAIL"))
    with pytest.raises(InputError, match="Name one:\n  eu\n  us"):
        estate.accept("t", 3)


def test_retiring_a_dag_retires_its_tasks(estate):
    estate.send(daily(0, "FAIL"), run(1, "build", ["t"], ["u"]))
    estate.retire("d", 30)
    assert estate.verdict("t", 29) == ("broken", "failed d.load", "missed d.load")
    assert (estate.verdict("t", 31), estate.verdict("u", 31), estate.missed(99)) == (
        ("unknown",),
        ("healthy",),
        {},
    )
    assert estate.trace("t", 31).gaps[0].message == "Its only writer is retired."


def test_retiring_one_writer_leaves_the_other(estate):
    estate.send(run(1, "new", [], ["t"]), run(2, "old", [], ["t"], "FAIL"))
    estate.retire("old", 3)
    assert estate.verdict("t", 4) == ("healthy",)


def test_a_declared_job_that_never_ran_can_be_retired(estate):
    estate.configure(jobs=HOURLY)
    estate.retire("load", 5)
    assert (list(estate.missed(4)), list(estate.missed(9))) == (["load"], [])


def test_a_retired_job_that_runs_again_is_watched_again(estate):
    estate.send(daily(0), daily(72))
    estate.retire("d", 1)
    assert estate.verdict("t", 73) == ("healthy",)
    assert estate.missed(97)["d"].due_at == at(96)


def test_slots_that_passed_in_retirement_were_not_missed(estate):
    estate.send(daily(0), daily(80, kind="manual"))
    estate.retire("d", 1)
    assert estate.missed(81) == {}
    assert estate.missed(97)["d"].due_at == at(96)


def test_age_retires_no_failure_and_no_miss(estate):
    estate.send(daily(0), run(1, "other", [], ["u"], "FAIL"))
    assert estate.verdict("t", 24 * 400) == ("broken", "missed d.load")
    assert estate.verdict("u", 24 * 400) == ("broken", "failed other")


def test_a_trace_lists_the_decisions_that_it_rests_on(estate):
    for name in ("a", "b", "other"):
        estate.send(run(1, f"load_{name}", [], [name], "FAIL"))
    estate.send(run(2, "build", ["a", "b"], ["t"]))
    estate.accept("load_a", 3)
    estate.accept("load_other", 3)
    estate.retire("load_b", 4)
    assert estate.trace("t", 2.5).decisions == []
    assert sorted(each.reason for each in estate.trace("t", 5).decisions) == ["it is fine", "it was removed"]
