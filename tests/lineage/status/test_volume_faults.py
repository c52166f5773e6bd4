"""A green load with too few or too many rows, which a daily volume check finds only at 06:00."""

import pytest

from tests.support.airflow import DagRun
from tests.support.events import at, run
from tests.support.slos import incidents
from tests.support.warehouses import Warehouse

USUAL = 40


@pytest.fixture
def yesterday(estate, tmp_path):
    """Gives each named table a month of usual days, then the given rows, and checks them."""
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    config = warehouse.config({"type": "volume"}, options={"namespace": "n"})

    def check(**rows):
        for name, count in rows.items():
            days = [day for day in range(-30, -1) for _ in range(USUAL)] + [-1] * count
            warehouse.table("ts TIMESTAMP", [at(24 * day + 12) for day in days], name=name)
        estate.configure(**config | {"datasets": [config["datasets"][0] | {"table": each} for each in rows]})
        estate.poll(6)
        return warehouse

    return check


def causes(estate, table):
    answer = estate.trace(table, 7)
    return answer.status, [f"{each.kind} {each.dataset.name}" for each in answer.causes]


@pytest.mark.parametrize("rows", [0, 2 * USUAL])
def test_what_was_built_before_the_check_ran_is_broken_too(estate, yesterday, rows):
    estate.send(run(1, "load", [], ["raw"]), run(2, "a", ["raw"], ["mart"]), run(2, "b", ["raw"], ["feed"]))
    yesterday(raw=rows, mart=rows)
    assert causes(estate, "mart") == causes(estate, "feed") == ("broken", ["check_failed raw"])


def test_a_reader_from_before_the_day_was_over_is_only_at_risk(estate, yesterday):
    estate.send(run(-23, "load", [], ["raw"]), run(-22, "a", ["raw"], ["mart"]))
    yesterday(raw=0)
    assert causes(estate, "mart") == ("at_risk", ["check_failed raw"])


@pytest.mark.parametrize(("loaded_at", "rows"), [(-1, 2 * USUAL), (1, 0)])
def test_a_failure_explains_neither_too_many_rows_nor_a_short_load_before_it(
    estate, yesterday, loaded_at, rows
):
    estate.send(run(loaded_at, "load", [], ["raw"]), run(3, "load", [], ["raw"], "FAIL"))
    yesterday(raw=rows)
    assert causes(estate, "raw") == ("broken", ["failed raw", "check_failed raw"])


def test_a_skip_is_the_cause_of_the_short_table(estate, yesterday):
    estate.send(DagRun("d", -23).task("load", -23, [], ["raw"]).end(-22.9, load="success"))
    estate.send(DagRun("d", 1).end(1.1, load="skipped"))
    yesterday(raw=0)
    assert causes(estate, "raw") == ("broken", ["skipped raw"])
    assert [each["incident"]["cause"]["kind"] for each in estate.sweep(7)] == ["skipped"]


def test_a_failure_that_came_after_the_build_does_not_break_it(estate, yesterday):
    estate.send(run(1, "load", [], ["raw"]), run(1, "side", [], ["rates"]))
    estate.send(run(2, "a", ["raw", "rates"], ["mart"]), run(3, "side", [], ["rates"], "FAIL"))
    yesterday(raw=0, mart=0)
    effects = {each.dataset.name: each.effect for each in estate.trace("mart", 7).causes}
    assert effects == {"raw": "broken", "rates": "at_risk"}


def test_a_rerun_that_loads_twice_is_a_new_fault(estate, yesterday):
    estate.send(run(-23, "load", [], ["raw"]), run(5.5, "load", [], ["raw"], "FAIL"))
    warehouse = yesterday(raw=0)
    assert [each["incident"]["cause"]["kind"] for each in estate.sweep(6)] == ["failed"]
    estate.send(run(7, "load", [], ["raw"]))
    warehouse.insert([at(-12)] * 2 * USUAL, "raw")
    estate.poll(7.1)
    told = {each["event"]: each["incident"]["cause"]["kind"] for each in estate.sweep(7.1)}
    assert told == {"resolved": "failed", "opened": "check_failed"}


def test_it_is_new_too_while_a_table_built_on_the_short_one_awaits_its_rebuild(estate, yesterday):
    estate.send(run(-23, "load", [], ["raw"]), run(5.5, "load", [], ["raw"], "FAIL"))
    warehouse = yesterday(raw=0)
    estate.send(run(6.2, "a", ["raw"], ["mart"]))
    estate.sweep(6.3)
    estate.send(run(7, "load", [], ["raw"]))
    warehouse.insert([at(-12)] * 2 * USUAL, "raw")
    estate.poll(7.1)
    told = {each["event"]: each["incident"]["cause"]["kind"] for each in estate.sweep(7.1)}
    assert told == {"updated": "failed", "opened": "check_failed"}


@pytest.mark.parametrize("rows", [0, 2 * USUAL])
def test_a_bad_load_is_not_forgotten_when_the_next_day_s_load_fails(estate, yesterday, rows):
    estate.send(run(1, "load", [], ["raw"]), run(2, "a", ["raw"], ["mart"]))
    yesterday(raw=rows)
    estate.send(run(25, "load", [], ["raw"], "FAIL"))
    estate.poll(30)
    assert estate.verdict("raw", 31) == ("broken", "check_failed volume", "failed load")
    assert "Wed 2026-09-30" in estate.trace("raw", 31).causes[0].message
    effects = {each.kind: each.effect for each in estate.trace("mart", 31).causes}
    assert effects == {"check_failed": "broken", "failed": "at_risk"}


def test_a_check_that_fails_anew_is_not_merged_into_the_cause_of_its_last_failure(estate, yesterday):
    both = ["prices", "raw"]
    estate.send(run(-23, "load", [], both), run(5.5, "load", [], both, "FAIL"))
    warehouse = yesterday(raw=0)
    estate.send(run(6.2, "a", both, ["mart"]))
    estate.sweep(6.3)
    estate.send(run(7, "load", [], both))
    warehouse.insert([at(-12)] * USUAL, "raw")
    estate.poll(7.1)
    estate.sweep(7.1)
    estate.send(run(25, "load", [], both))
    warehouse.insert([at(12)] * 2 * USUAL, "raw")
    estate.poll(30)
    told = estate.sweep(30)
    for time in (31, 33):
        estate.send(run(time, "b", ["mart"], ["feed"]))
        told += estate.sweep(time + 0.1)
        estate.poll(time + 1)
        told += estate.sweep(time + 1)
    assert [each["event"] for each in told] == ["opened"]
    assert sorted(each.cause.kind for each in incidents(estate)) == ["check_failed", "failed"]


def test_one_failure_of_a_check_is_not_both_a_symptom_and_a_cause(estate, yesterday):
    estate.send(DagRun("d", -23).task("load", -23, [], ["raw"]).end(-22.9, load="success"))
    yesterday(raw=0)
    estate.send(run(6.2, "early", ["raw"], ["one"]), DagRun("d", 6.4).end(6.5, load="skipped"))
    estate.send(run(6.6, "late", ["raw"], ["two"]), run(6.8, "join", ["one", "two"], ["mart"]))
    assert causes(estate, "mart") == ("broken", ["skipped raw"])
