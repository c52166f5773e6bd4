"""Environments without any config."""

from datetime import timedelta

import pytest

from lineage.graph.environments import environment_of_run, is_development_run
from lineage.names import Name
from lineage.runs.history import latest_run
from lineage.status.refresh import pending_statuses
from tests.support.airflow import DagRun
from tests.support.dbt import MODES, Project
from tests.support.events import NAMESPACE, parent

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


def nightly(shop, days, **place):
    return [shop.invoke(24 * day + 2, **place) for day in days]


def under_airflow(events, time):
    dag_run = DagRun("d", time).task("dbt", time, lasts=timedelta(minutes=30))
    for event in events:
        if "run" in event and event["job"]["name"] == "dbt-run-shop":
            event["run"]["facets"] = event["run"]["facets"] | parent(dag_run.last_task[0])
    return dag_run.events + events


@pytest.mark.parametrize("place", [{"schema": "dbt_acme"}, {"database": "dev"}])
def test_a_scheduled_build_is_no_copy_of_one_by_hand(deployment, shop, place):
    deployment.send(*nightly(shop, range(5), **place), shop.invoke(110, schema="alex"))
    assert deployment.sweep(111) == []
    deployment.send(shop.invoke(122, FAILURE, **place))
    assert (len(deployment.sweep(123)), last_invocation(deployment, 123)) == (1, ("production", False))


def test_a_new_model_of_a_scheduled_build_is_no_copy_either(deployment, shop):
    deployment.send(*nightly(shop, range(5), schema="dbt_acme"))
    shop.reads["new"] = ["mart"]
    deployment.send(shop.invoke(110, schema="alex"))
    deployment.send(shop.invoke(122, {"stg": 10, "mart": 10, "new": "error"}, schema="dbt_acme"))
    assert len(deployment.sweep(123)) == 1


def test_a_build_under_airflow_is_no_copy_of_one_by_hand(deployment, shop):
    deployment.send(
        shop.invoke(1, schema="alex"), under_airflow(shop.invoke(2, FAILURE, schema="dbt_acme"), 2)
    )
    assert len(deployment.sweep(3)) == 1


def test_a_scheduled_copy_of_a_scheduled_build_alerts_nobody(deployment, shop):
    deployment.send(*nightly(shop, range(5)), under_airflow(shop.invoke(100, FAILURE, schema="dev"), 100))
    assert deployment.sweep(101) == []


def test_a_developer_who_builds_every_morning_has_no_schedule(deployment, shop):
    mornings = [shop.invoke(hour, schema="dbt_alex") for hour in (9, 33.5, 57.2, 81, 105.9, 129.1)]
    deployment.send(shop.invoke(1), *mornings, shop.invoke(153, FAILURE, schema="dbt_alex"))
    assert last_invocation(deployment, 154) == ("dev", True)


def test_the_trace_of_a_developers_model_names_its_environment(deployment):
    shop = Project("default", stg=["orders"])
    deployment.send(shop.invoke(1), shop.invoke(2, schema="dbt_alex"))
    traces = (deployment.trace_job(f"{schema}.shop.stg.build.run", 3) for schema in ("marts", "dbt_alex"))
    assert [trace.environment for trace in traces] == ["production", "dev"]
