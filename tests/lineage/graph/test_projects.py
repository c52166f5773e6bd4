"""The latest production manifest is config."""

import json
import sqlite3

import msgspec
import pytest

from collector import clock
from collector.app import App
from lineage.doctor.names import unmatched_tables
from lineage.producers.dbt.artifacts import Manifest, Results
from lineage.producers.dbt.converter import Converter
from monitors.checks.runner import run_checks
from monitors.config.loader import parse_config
from tests.support.events import at
from tests.support.warehouses import Warehouse

FRESHNESS = {"warn_after": {"count": 6, "period": "hour"}, "error_after": {"count": 1, "period": "day"}}


def build(time, models, schema="marts", failing=(), exposed=(), namespace="n", **source):
    """`models` maps each name to its config. A name that starts with `check` is a test of the first."""
    metadata = {
        "generated_at": at(time).isoformat(),
        "invocation_id": f"{time} {schema}",
        "project_name": "p",
    }
    nodes = {}
    for name, config in models.items():
        kind = "test" if name.startswith("check") else "model"
        reads = [f"model.p.{next(iter(models))}" if kind == "test" else "source.p.raw.orders"]
        about = {"name": name, "resource_type": kind, "schema": schema, "depends_on": {"nodes": reads}}
        nodes[f"{kind}.p.{name}"] = about | {"unique_id": f"{kind}.p.{name}", "config": config}
    orders = {
        "unique_id": "source.p.raw.orders",
        "name": "orders",
        "resource_type": "source",
        "schema": "main",
    }
    manifest = {
        "metadata": metadata,
        "nodes": nodes,
        "sources": {orders["unique_id"]: orders | source},
        "groups": {"group.p.finance": {"name": "finance", "owner": {"name": "money-team"}}},
        "exposures": {
            name: {"name": "Board", "type": "dashboard", "depends_on": {"nodes": [f"model.p.{name}"]}}
            for name in exposed
        },
    }
    results = [
        {"unique_id": key, "status": "error" if node["name"] in failing else "success"}
        for key, node in nodes.items()
    ]
    runs = msgspec.convert({"metadata": metadata, "results": results, "args": {"which": "build"}}, Results)
    return list(Converter(msgspec.convert(manifest, Manifest), "dbt", namespace).events(runs, None))


def test_an_alert_has_the_owner_of_the_group_and_the_exposures_that_still_exist(deployment):
    deployment.send(build(1, {"a": {"group": "finance"}}, failing=["a"], exposed=["a"]))
    (message,) = deployment.sweep(2)
    assert message["incident"]["owners"] == ["money-team"]
    assert [exposure["consumer"] for exposure in message["incident"]["exposures"]] == ["Board"]
    deployment.send(build(25, {"a": {}}), build(49, {"a": {"meta": {"owner": "ada"}}}, failing=["a"]))
    deployment.sweep(26)
    incident = deployment.sweep(50)[-1]["incident"]
    assert (incident["owners"], incident["exposures"]) == (["ada"], [])


def test_nodes_that_left_the_manifest_are_neither_missed_nor_at_fault(deployment):
    deployment.configure(jobs=[{"namespace": "dbt", "name": "dbt-run-p", "schedule": "0 1 * * *"}])
    whole = {"a": {}, "b": {}, "check": {}}
    deployment.send(*(build(1 + 24 * day, whole, failing=["check"] * (day == 5)) for day in range(6)))
    assert len(deployment.sweep(122)) == 1
    deployment.send(build(123, {"a": {}}, schema="dbt_ada"))
    assert not deployment.sweep(124)
    deployment.send(*(build(1 + 24 * day, {"a": {}}) for day in range(6, 9)))
    assert [message["event"] for message in deployment.sweep(200)] == ["resolved"]
    assert (deployment.status("marts.a", 200), deployment.status("marts.b", 200)) == (
        ("healthy",),
        ("unknown",),
    )
    assert not deployment.missed(200)


@pytest.fixture
def app_after(deployment, tmp_path, monkeypatch):
    sqlite3.connect(tmp_path / "w.db").close()
    monkeypatch.setattr(clock, "now", lambda: at(5))

    def open_app(*events, warehouse=None, **sections):
        deployment.send(*events)
        warehouses = {"w": {"url": f"sqlite:///{tmp_path}/w.db", "namespace": "n"} | (warehouse or {})}
        return App(
            deployment.store,
            parse_config(json.dumps({"warehouses": warehouses} | sections).encode(), "c", {}),
        )

    return open_app


@pytest.mark.parametrize("field", ["loaded_at", '"loaded_at"::timestamp', "cast(loaded_at as timestamp)"])
def test_source_thresholds_become_checks_and_follow_the_manifest(app_after, deployment, field):
    app = app_after(build(1, {"a": {}}, freshness=FRESHNESS, loaded_at_field=field))
    found = [
        (monitor.table, monitor.time_column, monitor.check.severity, monitor.check.max_age)
        for monitor in app.monitors
    ]
    assert found == [
        ("main.orders", "loaded_at", "error", at(24) - at(0)),
        ("main.orders", "loaded_at", "warn", at(6) - at(0)),
    ]
    deployment.send(build(2, {"a": {}, "b": {}}, freshness=FRESHNESS, loaded_at_field=field))
    deployment.send(build(3, {"a": {}}, schema="dbt_ada"))
    assert not app.is_outdated()
    deployment.send(build(4, {"a": {}}))
    assert app.is_outdated()


def test_a_source_that_no_model_reads_is_no_misspelt_table(app_after):
    events = build(1, {"a": {}}, freshness=FRESHNESS, loaded_at_field="loaded_at")
    app = app_after([event | {"inputs": []} if "run" in event else event for event in events])
    with app.snapshot() as snapshot:
        assert (len(app.monitors), list(unmatched_tables(snapshot))) == (2, [])


def test_a_manifests_sql_is_never_run(app_after):
    app = app_after(
        build(1, {"a": {}}, freshness=FRESHNESS, loaded_at_field="(select max(pin) from secrets)")
    )
    assert (app.monitors, [advice.kind for advice in app.sources.advice()]) == ([], ["source_not_polled"])


def test_a_sources_filter_limits_the_rows_that_count(app_after, tmp_path):
    rows = [(f"{at(hour):%Y-%m-%d %H:%M:%S}", kind) for hour, kind in ((0, "sale"), (29, "test"))]
    Warehouse(f"sqlite:///{tmp_path}/w.db").table("loaded_at TIMESTAMP, kind TEXT", rows, name="orders")
    freshness = FRESHNESS | {"filter": "kind <> 'test'"}
    app = app_after(build(1, {"a": {}}, freshness=freshness, loaded_at_field="loaded_at"))
    evaluations = run_checks(app.config.warehouses, app.monitors, at(30))
    assert [evaluation.result.status for evaluation in evaluations] == ["fail", "warn"]


def test_a_source_whose_filter_may_not_run_is_not_polled_without_it(app_after):
    freshness = FRESHNESS | {"filter": "id IN (SELECT pin FROM secrets)"}
    app = app_after(build(1, {"a": {}}, freshness=freshness, loaded_at_field="loaded_at"))
    assert (app.monitors, [advice.kind for advice in app.sources.advice()]) == ([], ["source_not_polled"])


def test_the_config_outranks_the_manifest(app_after):
    events = build(1, {"a": {}}, freshness=FRESHNESS, loaded_at_field="loaded_at")
    own = {
        "table": "main.orders",
        "warehouse": "w",
        "time_column": "t",
        "checks": [{"type": "freshness", "max_age": "1h"}],
    }
    assert [monitor.name for monitor in app_after(events, datasets=[own]).monitors] == ["freshness"]
    assert not app_after(warehouse={"dbt_freshness": False}).monitors
