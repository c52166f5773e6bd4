import pytest

from monitors.checks.limits import percent
from tests.support.warehouses import Warehouse

NOW = "2026-10-02T12:00:00Z"
DAY = "2026-10-01 10:00:00"
COMPLETE = {"type": "completeness", "source": "src", "source_time_column": "created"}


@pytest.fixture
def far(tmp_path):
    return Warehouse(f"sqlite:///{tmp_path}/far.db")


@pytest.mark.parametrize(
    ("ours", "theirs", "options", "status", "value"),
    [
        (100, 100, {}, "pass", 1),
        (99, 100, {}, "fail", 0.99),
        (99, 100, {"min_ratio": 0.99}, "pass", 0.99),
        (101, 100, {}, "pass", 1.01),
        (102, 100, {}, "fail", 1.02),
        (102, 100, {"max_ratio": 1.02}, "pass", 1.02),
        (0, 100, {}, "fail", 0),
        (0, 0, {}, "fail", None),
        (100, 100, {"source_where": "1 = 0"}, "fail", None),
    ],
)
def test_completeness_is_yesterdays_share_of_the_source(warehouse, ours, theirs, options, status, value):
    warehouse.table("ts TIMESTAMP", [DAY] * ours)
    warehouse.table("created TIMESTAMP", [DAY] * theirs + ["2026-10-02 00:00:00"], name="src")
    result = warehouse.evaluate(COMPLETE | options, NOW)
    assert (result.status, result.value) == (status, value)


def test_source_and_truth_may_be_in_another_warehouse(warehouse, far):
    warehouse.table("ts TIMESTAMP, x NUMERIC", [(DAY, 50), (DAY, 51)])
    far.table(
        "created TIMESTAMP, cents INT", [(DAY, 5000), (DAY, 5000), ("2026-09-01 00:00:00", 1)], name="src"
    )
    consistent = {
        "type": "consistency",
        "query": "SELECT sum(x) FROM t WHERE ts >= :start",
        "against": "SELECT sum(cents) / 100 FROM src WHERE created >= :start",
        "against_warehouse": "far",
    }
    reconciled = {
        "type": "reconciliation",
        "measure": "sum(x)",
        "window": "yesterday",
        "against": "src",
        "against_warehouse": "far",
        "against_measure": "sum(cents) / 100",
        "against_time_column": "created",
    }
    checks = [COMPLETE | {"source_warehouse": "far"}]
    checks += [check | {"tolerance": share} for check in (consistent, reconciled) for share in (0.01, 0.009)]
    found = warehouse.evaluate_all(checks, NOW, others={"far": far})
    assert [(result.status, result.value) for result in found] == [
        ("pass", 1),
        *[("pass", 0.01), ("fail", 0.01)] * 2,
    ]


def test_consistency_keeps_zero_and_null_apart(warehouse):
    warehouse.table("x INT")
    pairs = {
        ("0", "0"): "pass",
        ("1", "0"): "fail",
        ("NULL", "0"): "fail",
        ("NULL", "NULL"): "fail",
        ("1, 2", "1"): "error",
    }
    checks = [{"type": "consistency", "query": f"SELECT {a}", "against": f"SELECT {b}"} for a, b in pairs]
    assert [result.status for result in warehouse.evaluate_all(checks, NOW)] == list(pairs.values())


def test_reconciliation_scopes_both_sides_alike(warehouse):
    warehouse.table("x INT", [1, 2])
    warehouse.table("x INT", [1, 2, 3], name="src")
    options = [{}, {"where": "x < 3"}, {"against_where": "x > 1"}, {"where": "x > 9"}]
    found = warehouse.evaluate_all(
        [{"type": "reconciliation", "against": "src"} | option for option in options], NOW
    )
    assert [result.status for result in found] == ["fail", "pass", "pass", "warn"]


def test_almost_all_is_not_printed_as_all():
    assert [percent(share) for share in (0.999999, 1, 0.0000002, 250)] == [
        "99.9999%",
        "100%",
        "0.00002%",
        "25,000%",
    ]
