import pytest

from tests.support.dbt import Invocation, checks, model
from tests.support.events import at, run
from tests.support.slos import slo, status, told
from tests.support.warehouses import Warehouse

FRESH = {"type": "freshness", "max_age": "45m"}
LINEAGE = {"table": "mart", "slos": [slo("lineage", 0.999)]}


@pytest.fixture
def warehouse(tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    warehouse.table("ts TIMESTAMP", [at(0)])
    return warehouse


def test_a_slot_has_one_observation_across_restarts(estate, warehouse):
    estate.configure(**warehouse.config(FRESH, slos=[slo()]))
    for time in (0, 0.1, 0.2, 0.25, 0.3, 1.75):
        told(estate, time, everything=True)
    found = status(estate, 1.75)
    assert (found.observations, found.coverage, found.latest.passed) == (3, 3 / 8, False)


def test_an_error_is_a_gap(estate, warehouse):
    estate.configure(**warehouse.config(FRESH, slos=[slo()]))
    told(estate, 0)
    warehouse.execute("DROP TABLE t")
    for time in (0.25, 0.5, 0.75):
        told(estate, time)
    found = status(estate, 0.75)
    assert (found.observations, found.coverage, found.level) == (1, 0.25, "no_data")


def test_a_daily_check_speaks_through_the_night(estate, warehouse):
    estate.configure(**warehouse.config(FRESH | {"max_age": "9d", "every": "1d"}, slos=[slo()]))
    for time in (7, 27):
        told(estate, time)
    assert status(estate, 27).level == "ok"


def test_a_threshold_replaces_the_limit_of_the_check(estate, warehouse):
    estate.configure(**warehouse.config(FRESH, slos=[slo(threshold="20m")]))
    told(estate, 0.5)
    assert not status(estate, 0.5).latest.passed


def test_a_threshold_does_not_pass_a_table_that_was_loaded_twice(estate, warehouse):
    warehouse.table("ts TIMESTAMP", [at(0)], name="source")
    warehouse.insert([at(0)])
    check = {"type": "completeness", "source": "source"}
    estate.configure(**warehouse.config(check, slos=[slo("completeness", threshold=0.99)]))
    told(estate, 31)
    assert not status(estate, 31).latest.passed


def test_lineage_is_sampled_between_runs_and_a_repair_rewrites_nothing(estate):
    estate.configure(datasets=[LINEAGE])
    estate.sweep(0)
    estate.send(run(0.1, "build", [], ["mart"], "FAIL"))
    assert [told(estate, time) for time in (0.25, 0.5)] == [["opened page"], []]
    estate.send(run(0.6, "build", [], ["mart"]))
    assert [told(estate, time) for time in (0.65, 0.75, 1)] == [["resolved page"], [], []]
    assert (status(estate, 1).observations, status(estate, 1).attainment) == (4, 0.5)


@pytest.mark.parametrize(("upstream_slos", "passed"), [([], True), ([slo("lineage")], False)])
def test_a_failed_test_upstream_counts_only_if_its_table_has_an_slo(estate, upstream_slos, passed):
    estate.configure(datasets=[LINEAGE, {"table": "stg", "slos": upstream_slos}])
    estate.send(model(0, "stg"), checks(0.1, "stg", unique="fail"), model(0.2, "mart", ["stg"]))
    assert told(estate, 0.25) == ["opened warn" if passed else "opened page"]
    assert status(estate, 0.25).latest.passed is passed


def test_a_failed_test_upstream_counts_if_it_blocked_the_build(estate):
    estate.configure(datasets=[LINEAGE])
    estate.send(Invocation(0).model("stg").checks("stg", unique="pass").model("mart", ["stg"]).end())
    estate.send(Invocation(1).model("stg").checks("stg", unique="fail").end())
    assert told(estate, 1.25) == ["opened page"]
    assert not status(estate, 1.25).latest.passed


@pytest.mark.parametrize("threshold", [{}, {"threshold": "1h"}])
def test_how_far_history_reaches_says_nothing_of_freshness(estate, warehouse, threshold):
    warehouse.insert([at(-48)])
    retention = {"type": "freshness", "min_oldest_age": "7d"}
    estate.configure(**warehouse.config(FRESH, retention, slos=[slo(**threshold)]))
    told(estate, 0.25)
    assert status(estate, 0.25).latest.passed


@pytest.mark.parametrize("severity", ["error", "warn"])
def test_a_rule_with_no_rows_to_check_is_a_gap(estate, warehouse, severity):
    warehouse.execute("DELETE FROM t")
    check = {"type": "not_null", "column": "ts", "name": "dated", "severity": severity}
    estate.configure(**warehouse.config(check, slos=[slo("validity", check="dated")]))
    told(estate, 0.25)
    assert status(estate, 0.25).observations == 0


def test_an_empty_table_is_stale_also_for_a_check_that_only_warns(estate, warehouse):
    warehouse.execute("DELETE FROM t")
    estate.configure(**warehouse.config(FRESH | {"severity": "warn"}, slos=[slo()]))
    told(estate, 0.25)
    assert not status(estate, 0.25).latest.passed
