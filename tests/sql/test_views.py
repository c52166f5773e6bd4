import pytest

from collector import clock
from monitors.slos.objectives import record_definitions
from tests.support.dbt import Invocation
from tests.support.deployment import Deployment
from tests.support.events import DAY, at, event, run
from tests.support.slos import external, observe, reviewed


@pytest.fixture
def deployment(store):
    return Deployment(store)


def rows(deployment, columns, view):
    with deployment.store.read() as connection:
        prefix = "dq." * (connection.dialect.name == "postgresql")
        return [tuple(row) for row in connection.exec_driver_sql(f"SELECT {columns} FROM {prefix}{view}")]


def test_attainment_and_burn_rates_equal_the_review(deployment):
    now = (clock.now() - DAY).total_seconds() / 3600
    targets = {"usual": 0.995, "perfect": 1, "half": 0.95, "empty": 0.9}
    deployment.configure(datasets=[external(table, target=target) for table, target in targets.items()])
    deployment.sweep(now, everything=True)
    for table, marks in {"usual": "." * 2700 + "x .x", "perfect": "x....", "half": "." * 9 + "x"}.items():
        observe(deployment, marks, now - 0.05, table=table)
    columns = ["observations", "attainment", "budget_total", "budget_remaining"]
    attained = {row[0]: row[1:] for row in rows(deployment, f"dataset, {', '.join(columns)}", "attainment")}
    burning = rows(deployment, "dataset, window_name, burn_rate", "burn_rate")
    for slo in reviewed(deployment, now).slos:
        assert attained[slo.dataset] == pytest.approx([getattr(slo, name) for name in columns])
        assert dict(row[1:] for row in burning if row[0] == slo.dataset) == pytest.approx(slo.burn_rates)
    assert len(rows(deployment, "observed_at, value, passed, detail", "sli_observation")) == 2703 + 5 + 10


def test_the_slo_view_returns_to_the_servers_config_after_another_was_tried(deployment):
    deployment.configure(datasets=[external(target=0.99, threshold="1h")])
    deployment.sweep(0, everything=True)
    record_definitions(deployment.store, [], at(1), complete=True)
    deployment.sweep(2)
    columns = "dataset, indicator, target, window_days, sli_threshold, consumer, consequence, owner_email"
    assert rows(deployment, columns, "slo") == [("mart", "freshness", 0.99, 28, 60, "ops", "late", None)]


def test_run_results_are_the_outcomes(deployment):
    deployment.send(
        *(run(hour, "load", [], ["raw"]) for hour in (1, 2, 3)), run(4, "load", [], ["raw"], None)
    )
    deployment.send(
        run(1, "killed", end="ABORT"), Invocation(1).model("a", end="FAIL").model("b", end="ABORT").end()
    )
    deployment.send(run(1, "chatty", end="ABORT", run_id="r"), event("OTHER", 1.1, "chatty", "r"))
    deployment.sweep(4.1), deployment.sweep(6)
    assert sorted(rows(deployment, "node_name, status", "run_result")) == [
        ("chatty", "failed"),
        ("dbt-run-shop", "failed"),
        ("killed", "failed"),
        ("load", "lost"),
        *[("load", "succeeded")] * 3,
        ("model.shop.a", "failed"),
        ("model.shop.b", "blocked"),
    ]


def test_lineage_is_transitive_survives_a_loop_and_forgets_a_retired_job(deployment):
    deployment.send(run(1, "ab", ["a"], ["b"]), run(2, "bc", ["b", "c"], ["c"]), run(3, "cb", ["c"], ["b"]))
    expected = [("a", "b"), ("a", "c"), ("b", "c"), ("c", "b")]
    assert sorted(rows(deployment, "*", "lineage")) == expected
    deployment.sweep(4)
    assert sorted(rows(deployment, "*", "lineage")) == expected
    deployment.retire("bc", 5)
    deployment.sweep(5)
    assert sorted(rows(deployment, "*", "lineage")) == [("a", "b"), ("c", "b")]
