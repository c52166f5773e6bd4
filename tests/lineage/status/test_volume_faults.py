"""A green load with too few or too many rows, which a daily volume check finds only at 06:00."""

import pytest

from tests.support.airflow import DAILY, DagRun
from tests.support.events import at, run
from tests.support.slos import incidents
from tests.support.warehouses import Warehouse

USUAL = 40


@pytest.fixture
def yesterday(deployment, tmp_path):
    """Gives each named table a month of usual days, then the given rows, and checks them."""
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    config = warehouse.config({"type": "volume"}, options={"namespace": "n"})

    def check(**rows):
        for name, count in rows.items():
            days = [day for day in range(-30, -1) for _ in range(USUAL)] + [-1] * count
            warehouse.table("ts TIMESTAMP", [at(24 * day + 12) for day in days], name=name)
        deployment.configure(
            **config | {"datasets": [config["datasets"][0] | {"table": table} for table in rows]}
        )
        deployment.poll(6)
        return warehouse

    return check


def causes(deployment, table):
    answer = deployment.trace(table, 7)
    return answer.status, [f"{root.kind} {root.dataset.name}" for root in answer.causes]


@pytest.mark.parametrize("rows", [0, 2 * USUAL])
def test_what_was_built_before_the_check_ran_is_broken_too(deployment, yesterday, rows):
    deployment.send(
        run(1, "load", [], ["raw"]), run(2, "a", ["raw"], ["mart"]), run(2, "b", ["raw"], ["feed"])
    )
    yesterday(raw=rows, mart=rows)
    assert causes(deployment, "mart") == causes(deployment, "feed") == ("broken", ["check_failed raw"])


def test_a_reader_from_before_the_day_was_over_is_only_at_risk(deployment, yesterday):
    deployment.send(run(-23, "load", [], ["raw"]), run(-22, "a", ["raw"], ["mart"]))
    yesterday(raw=0)
    assert causes(deployment, "mart") == ("at_risk", ["check_failed raw"])


@pytest.mark.parametrize(("loaded_at", "rows"), [(-1, 2 * USUAL), (1, 0)])
def test_a_failure_explains_neither_too_many_rows_nor_a_short_load_before_it(
    deployment, yesterday, loaded_at, rows
):
    deployment.send(run(loaded_at, "load", [], ["raw"]), run(3, "load", [], ["raw"], "FAIL"))
    yesterday(raw=rows)
    assert causes(deployment, "raw") == ("broken", ["failed raw", "check_failed raw"])


def test_a_skip_is_the_cause_of_the_short_table(deployment, yesterday):
    deployment.send(DagRun("d", -23).task("load", -23, [], ["raw"]).end(-22.9, load="success"))
    deployment.send(DagRun("d", 1).end(1.1, load="skipped"))
    yesterday(raw=0)
    assert causes(deployment, "raw") == ("broken", ["skipped raw"])
    assert [message["incident"]["cause"]["kind"] for message in deployment.sweep(7)] == ["skipped"]


def test_a_failure_that_came_after_the_build_does_not_break_it(deployment, yesterday):
    deployment.send(run(1, "load", [], ["raw"]), run(1, "side", [], ["rates"]))
    deployment.send(run(2, "a", ["raw", "rates"], ["mart"]), run(3, "side", [], ["rates"], "FAIL"))
    yesterday(raw=0, mart=0)
    effects = {root.dataset.name: root.effect for root in deployment.trace("mart", 7).causes}
    assert effects == {"raw": "broken", "rates": "at_risk"}


def test_a_rerun_that_loads_twice_is_a_new_fault(deployment, yesterday):
    deployment.send(run(-23, "load", [], ["raw"]), run(5.5, "load", [], ["raw"], "FAIL"))
    warehouse = yesterday(raw=0)
    assert [message["incident"]["cause"]["kind"] for message in deployment.sweep(6)] == ["failed"]
    deployment.send(run(7, "load", [], ["raw"]))
    warehouse.insert([at(-12)] * 2 * USUAL, "raw")
    deployment.poll(7.1)
    told = {message["event"]: message["incident"]["cause"]["kind"] for message in deployment.sweep(7.1)}
    assert told == {"resolved": "failed", "opened": "check_failed"}


def test_it_is_new_too_while_a_table_built_on_the_short_one_awaits_its_rebuild(deployment, yesterday):
    deployment.send(run(-23, "load", [], ["raw"]), run(5.5, "load", [], ["raw"], "FAIL"))
    warehouse = yesterday(raw=0)
    deployment.send(run(6.2, "a", ["raw"], ["mart"]))
    deployment.sweep(6.3)
    deployment.send(run(7, "load", [], ["raw"]))
    warehouse.insert([at(-12)] * 2 * USUAL, "raw")
    deployment.poll(7.1)
    told = {message["event"]: message["incident"]["cause"]["kind"] for message in deployment.sweep(7.1)}
    assert told == {"updated": "failed", "opened": "check_failed"}


@pytest.mark.parametrize("rows", [0, 2 * USUAL])
def test_a_bad_load_is_not_forgotten_when_the_next_day_s_load_fails(deployment, yesterday, rows):
    deployment.send(run(1, "load", [], ["raw"]), run(2, "a", ["raw"], ["mart"]))
    yesterday(raw=rows)
    deployment.send(run(25, "load", [], ["raw"], "FAIL"))
    deployment.poll(30)
    assert deployment.status("raw", 31) == ("broken", "check_failed volume", "failed load")
    assert "Wed 2026-09-30" in deployment.trace("raw", 31).causes[0].message
    effects = {root.kind: root.effect for root in deployment.trace("mart", 31).causes}
    assert effects == {"check_failed": "broken", "failed": "at_risk"}


def test_a_check_that_fails_anew_is_not_merged_into_the_cause_of_its_last_failure(deployment, yesterday):
    both = ["prices", "raw"]
    deployment.send(run(-23, "load", [], both), run(5.5, "load", [], both, "FAIL"))
    warehouse = yesterday(raw=0)
    deployment.send(run(6.2, "a", both, ["mart"]))
    deployment.sweep(6.3)
    deployment.send(run(7, "load", [], both))
    warehouse.insert([at(-12)] * USUAL, "raw")
    deployment.poll(7.1)
    deployment.sweep(7.1)
    deployment.send(run(25, "load", [], both))
    warehouse.insert([at(12)] * 2 * USUAL, "raw")
    deployment.poll(30)
    told = deployment.sweep(30)
    for time in (31, 33):
        deployment.send(run(time, "b", ["mart"], ["feed"]))
        told += deployment.sweep(time + 0.1)
        deployment.poll(time + 1)
        told += deployment.sweep(time + 1)
    assert [message["event"] for message in told] == ["opened"]
    assert sorted(incident.cause.kind for incident in incidents(deployment)) == ["check_failed", "failed"]


def test_one_failure_of_a_check_is_not_both_a_symptom_and_a_cause(deployment, yesterday):
    deployment.send(DagRun("d", -23).task("load", -23, [], ["raw"]).end(-22.9, load="success"))
    yesterday(raw=0)
    deployment.send(run(6.2, "early", ["raw"], ["one"]), DagRun("d", 6.4).end(6.5, load="skipped"))
    deployment.send(run(6.6, "late", ["raw"], ["two"]), run(6.8, "join", ["one", "two"], ["mart"]))
    assert causes(deployment, "mart") == ("broken", ["skipped raw"])


def test_a_short_day_stays_explained_when_one_failure_follows_another(deployment, yesterday):
    deployment.send(run(-23, "first", [], ["a"]), run(-23, "second", [], ["b"]))
    deployment.send(run(1, "first", [], ["a"], "FAIL"), run(2, "build", ["a", "b"], ["mart"]))
    yesterday(mart=0)
    deployment.send(run(8, "first", [], ["a"]), run(9, "second", [], ["b"], "FAIL"))
    deployment.send(run(10, "build", ["a", "b"], ["mart"]))
    deployment.poll(11)
    assert deployment.status("mart", 11) == ("broken", "failed second")


def test_a_miss_by_a_learned_schedule_is_the_cause_of_the_short_table(deployment, yesterday):
    deployment.send(*(run(24 * day + 1, "load", [], ["raw"]) for day in range(-9, 0)))
    yesterday(raw=0)
    assert causes(deployment, "raw") == ("broken", ["missed raw"])
    assert [message["incident"]["cause"]["kind"] for message in deployment.sweep(7)] == ["missed"]


def partition(name, day, time, inputs=(), end="COMPLETE", **options):
    dag = DagRun(name, time, {"load": []}, due=24 * day, timetable=DAILY, **options)
    sql = f"insert into {name} select * from source where day = '{at(24 * day).date()}'"
    dag.task("load", time + 0.01, inputs, [name], end, sql=sql)
    return dag.end(time + 0.02, load="failed" if end == "FAIL" else "success")


def test_a_partition_that_is_read_between_its_repair_and_the_next_check_is_healthy(deployment, yesterday):
    deployment.send(partition("raw", -1, -24), partition("raw", 0, 0, end="FAIL"), partition("raw", 1, 24))
    deployment.send(*(partition("sums", day, 24 * day + 0.5, ["raw"]) for day in (-1, 0, 1)))
    warehouse = yesterday(raw=0)
    warehouse.insert([at(12)] * USUAL, "raw")
    deployment.poll(31)
    assert deployment.status("raw", 31.5) == ("broken", "failed raw.load")
    deployment.send(partition("raw", 0, 32, cleared=1), partition("sums", 0, 32.1, ["raw"], cleared=1))
    warehouse.insert([at(-12)] * USUAL, "raw")
    deployment.poll(33)
    assert deployment.status("sums", 34) == ("healthy",)


def test_a_load_that_only_awaits_its_check_is_not_to_be_run_again(deployment, yesterday):
    deployment.send(run(-23, "load", [], ["raw"]), run(1, "load", [], ["raw"], "FAIL"))
    yesterday(raw=0)
    assert [step.job.name for step in deployment.trace("raw", 7).rerun] == ["load"]
    deployment.send(run(7.1, "load", [], ["raw"]))
    answer = deployment.trace("raw", 7.2)
    assert (answer.status, answer.rerun) == ("at_risk", [])
