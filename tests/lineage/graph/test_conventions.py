"""Environments without any config."""

import pytest

from lineage.graph.environments import environment_of_run, is_development_run
from lineage.names import Name
from lineage.runs.history import latest_run
from lineage.status.refresh import pending_statuses
from tests.support.dbt import MODES, Project
from tests.support.events import NAMESPACE

FAILURE = {"stg": "error", "mart": "skipped"}


@pytest.fixture(params=MODES)
def shop(request, tmp_path):
    return Project(request.param, tmp_path, stg=["orders"], mart=["stg"])


def last_invocation(deployment, time):
    with deployment.snapshot(time) as snapshot:
        run = latest_run(snapshot, Name(NAMESPACE, "dbt-run-shop").key, snapshot.at)
        return environment_of_run(snapshot, run), is_development_run(snapshot, run)


@pytest.mark.parametrize(
    ("place", "environment"),
    [
        ({"schema": "dbt_alex"}, "dev"),
        ({"schema": "dbt_alex_marts"}, "dev"),
        ({"database": "ANALYTICS_DEV"}, "dev"),
        ({"schema": "dbt_cloud_pr_7_12"}, "ci"),
        ({"schema": "ci"}, "ci"),
        ({"schema": "dbt_prod"}, "production"),
        ({"schema": "dbt_marts"}, "production"),
        ({"schema": "devices"}, "production"),
    ],
)
def test_a_copy_in_a_conventional_place_is_not_production(deployment, shop, place, environment):
    deployment.send(shop.invoke(1), shop.invoke(2, FAILURE, **place))
    assert last_invocation(deployment, 3) == (environment, environment != "production")
    assert len(deployment.sweep(3)) == (environment == "production")


@pytest.mark.parametrize("place", [{"schema": "dbt_acme"}, {"database": "dev"}])
def test_the_only_place_is_production_whatever_its_name(deployment, shop, place):
    deployment.send(shop.invoke(1, **place), shop.invoke(2, FAILURE, **place))
    assert len(deployment.sweep(3)) == 1


def test_a_database_called_dev_holds_both_production_and_developers(deployment, shop):
    deployment.send(shop.invoke(1, database="dev"), shop.invoke(2, database="dev", schema="dbt_alex"))
    assert (last_invocation(deployment, 1.5)[0], last_invocation(deployment, 3)[0]) == ("production", "dev")


def test_production_may_move_to_a_conventional_name(deployment, shop):
    deployment.send(shop.invoke(1), shop.invoke(24 * 40, schema="dbt_acme"))
    assert last_invocation(deployment, 24 * 41) == ("production", False)


@pytest.mark.parametrize("schema", ["dbt_alex", "pr_9"])
def test_a_developers_new_model_alerts_nobody(deployment, shop, schema):
    deployment.send(shop.invoke(1), shop.invoke(2, schema=schema) if schema == "dbt_alex" else [])
    shop.reads["new"] = ["orders"]
    deployment.send(shop.invoke(3, {"new": "error"}, schema=schema))
    assert deployment.sweep(4) == []


def test_a_developers_test_neither_breaks_nor_clears_a_shared_source(deployment, shop):
    deployment.send(shop.invoke(1, tests={"orders": "pass"}))
    deployment.send(
        shop.invoke(
            2,
            dict.fromkeys(FAILURE, "skipped"),
            tests={"orders": "fail", "stg": "skipped"},
            schema="dbt_alex",
        )
    )
    assert (deployment.status("marts.mart", 3), deployment.sweep(3)) == (("healthy",), [])
    deployment.send(
        shop.invoke(4, tests={"orders": "fail"}), shop.invoke(5, tests={"orders": "pass"}, schema="dbt_alex")
    )
    assert deployment.status("orders", 6)[0] == "broken"


def test_the_config_overrides_a_name(deployment, shop):
    deployment.configure(environments=[{"name": "production", "schema": "dbt_alex"}])
    deployment.send(shop.invoke(1), shop.invoke(2, FAILURE, schema="dbt_alex"))
    assert len(deployment.sweep(3)) == 1


@pytest.mark.parametrize(
    ("schema", "target", "environment"), [("alex", "dev", "dev"), ("dbt_eu", "prod", "production")]
)
def test_the_targets_name_counts_where_it_is_sent(deployment, tmp_path, schema, target, environment):
    shop = Project("artifacts", tmp_path, stg=["orders"])
    deployment.send(shop.invoke(1, target="prod"), shop.invoke(2, schema=schema, target=target))
    assert last_invocation(deployment, 3)[0] == environment


def test_a_bare_failure_goes_with_the_runs_of_its_profile(deployment):
    shop = Project("logs", stg=["orders"])
    laptop = shop.invoke(2, schema="dbt_alex") + shop.invoke(3, {}, fails=True)
    for event in laptop:
        event["run"]["facets"] = event["run"]["facets"] | {"dbt_run": {"profile_name": "laptop"}}
    deployment.send(shop.invoke(1), laptop)
    assert (last_invocation(deployment, 4), deployment.status("marts.stg", 4)) == (
        ("dev", True),
        ("healthy",),
    )


@pytest.mark.parametrize(
    ("first", "second", "is_complete"), [("dbt_alex", "marts", True), ("marts", "dbt_alex", False)]
)
def test_all_is_worked_out_anew_only_when_a_stored_table_moves(deployment, shop, first, second, is_complete):
    deployment.send(shop.invoke(1, schema=first))
    deployment.sweep(1.5)
    deployment.send(shop.invoke(2, schema=second))
    with deployment.snapshot(3) as snapshot:
        assert pending_statuses(snapshot).is_complete == is_complete
