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


def test_an_interval_has_one_observation_across_restarts(deployment, warehouse):
    deployment.configure(**warehouse.config(FRESH, slos=[slo()]))
    for time in (0, 0.1, 0.2, 0.25, 0.3, 1.75):
        told(deployment, time, everything=True)
    found = status(deployment, 1.75)
    assert (found.observations, found.coverage, found.latest.passed) == (3, 3 / 8, False)


def test_an_error_is_a_gap(deployment, warehouse):
    deployment.configure(**warehouse.config(FRESH, slos=[slo()]))
    told(deployment, 0)
    warehouse.execute("DROP TABLE t")
    for time in (0.25, 0.5, 0.75):
        told(deployment, time)
    found = status(deployment, 0.75)
    assert (found.observations, found.coverage, found.level) == (1, 0.25, "no_data")


def test_a_daily_check_speaks_through_the_night(deployment, warehouse):
    deployment.configure(**warehouse.config(FRESH | {"max_age": "9d", "every": "1d"}, slos=[slo()]))
    for time in (7, 27):
        told(deployment, time)
    assert status(deployment, 27).level == "ok"


def test_a_threshold_replaces_the_limit_of_the_check(deployment, warehouse):
    deployment.configure(**warehouse.config(FRESH, slos=[slo(threshold="20m")]))
    told(deployment, 0.5)
    assert not status(deployment, 0.5).latest.passed


def test_a_threshold_does_not_pass_a_table_that_was_loaded_twice(deployment, warehouse):
    warehouse.table("ts TIMESTAMP", [at(0)], name="source")
    warehouse.insert([at(0)])
    check = {"type": "completeness", "source": "source"}
    deployment.configure(**warehouse.config(check, slos=[slo("completeness", threshold=0.99)]))
    told(deployment, 31)
    assert not status(deployment, 31).latest.passed


def test_lineage_is_sampled_between_runs_and_a_repair_rewrites_nothing(deployment):
    deployment.configure(datasets=[LINEAGE])
    deployment.sweep(0)
    deployment.send(run(0.1, "build", [], ["mart"], "FAIL"))
    assert [told(deployment, time) for time in (0.25, 0.5)] == [["opened page"], []]
    deployment.send(run(0.6, "build", [], ["mart"]))
    assert [told(deployment, time) for time in (0.65, 0.75, 1)] == [["resolved page"], [], []]
    assert (status(deployment, 1).observations, status(deployment, 1).attainment) == (4, 0.5)


@pytest.mark.parametrize(("upstream_slos", "passed"), [([], True), ([slo("lineage")], False)])
def test_a_failed_test_upstream_counts_only_if_its_table_has_an_slo(deployment, upstream_slos, passed):
    deployment.configure(datasets=[LINEAGE, {"table": "stg", "slos": upstream_slos}])
    deployment.send(model(0, "stg"), checks(0.1, "stg", unique="fail"), model(0.2, "mart", ["stg"]))
    assert told(deployment, 0.25) == ["opened warn" if passed else "opened page"]
    assert status(deployment, 0.25).latest.passed is passed


def test_a_failed_test_upstream_counts_if_it_blocked_the_build(deployment):
    deployment.configure(datasets=[LINEAGE])
    deployment.send(Invocation(0).model("stg").checks("stg", unique="pass").model("mart", ["stg"]).end())
    deployment.send(Invocation(1).model("stg").checks("stg", unique="fail").end())
    assert told(deployment, 1.25) == ["opened page"]
    assert not status(deployment, 1.25).latest.passed


@pytest.mark.parametrize("threshold", [{}, {"threshold": "1h"}])
def test_how_far_history_reaches_says_nothing_of_freshness(deployment, warehouse, threshold):
    warehouse.insert([at(-48)])
    retention = {"type": "freshness", "min_oldest_age": "7d"}
    deployment.configure(**warehouse.config(FRESH, retention, slos=[slo(**threshold)]))
    told(deployment, 0.25)
    assert status(deployment, 0.25).latest.passed


@pytest.mark.parametrize("severity", ["error", "warn"])
def test_a_rule_with_no_rows_to_check_is_a_gap(deployment, warehouse, severity):
    warehouse.execute("DELETE FROM t")
    check = {"type": "not_null", "column": "ts", "name": "dated", "severity": severity}
    deployment.configure(**warehouse.config(check, slos=[slo("validity", check="dated")]))
    told(deployment, 0.25)
    assert status(deployment, 0.25).observations == 0


def test_an_empty_table_is_stale_also_for_a_check_that_only_warns(deployment, warehouse):
    warehouse.execute("DELETE FROM t")
    deployment.configure(**warehouse.config(FRESH | {"severity": "warn"}, slos=[slo()]))
    told(deployment, 0.25)
    assert not status(deployment, 0.25).latest.passed
