import pytest
from sqlalchemy import func, select

from lineage.graph.lookup import find_dataset
from lineage.status.check_faults import checks_of
from monitors.anomaly import catalog_poll
from monitors.anomaly.catalog_poll import check_watched
from monitors.checks.trends import pass_rates
from monitors.config.settings import monitors_of
from monitors.warehouses.engine import CatalogEntry, TableColumn
from monitors.warehouses.sqlite import Sqlite
from sql.schema import check_results
from tests.support.deployment import Deployment
from tests.support.events import at, run
from tests.support.warehouses import Warehouse

LEARNED = 200


def configure(deployment, warehouse, watch="*", **sections):
    deployment.configure(
        warehouses={"w": {"url": warehouse.url, "namespace": "n", "watch": watch}}, **sections
    )


def check(deployment, time, dataset=None):
    arguments = (
        deployment.store,
        deployment.settings,
        deployment.config.warehouses,
        monitors_of(deployment.config),
        dataset,
        None,
    )
    _, results = check_watched(*arguments, lambda: at(time))
    return {(result.dataset.removeprefix("public."), result.check): result for result in results}


def stored(deployment):
    with deployment.store.read() as connection:
        return connection.scalar(select(func.count()).select_from(check_results))


@pytest.fixture
def file(tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    for name in ("raw", "mart", "tmp_a"):
        warehouse.table("id int, ts text", name=name)
    return warehouse


@pytest.fixture
def stale(deployment, file, monkeypatch):
    """`raw` and `mart` were written every six hours until LEARNED."""
    configure(deployment, file, {"every": "6h"})
    deployment.send(run(1, "load", [], ["raw"]), run(2, "build", ["raw"], ["mart"]))
    for hour in range(0, LEARNED, 6):
        entries = [
            CatalogEntry((table,), [TableColumn("id", "int")], None, at(hour)) for table in ("raw", "mart")
        ]
        monkeypatch.setattr(Sqlite, "catalog", lambda *_, entries=entries: entries)
        deployment.watch(hour)
    assert deployment.status("mart", LEARNED) == ("healthy",)
    return deployment


@pytest.mark.parametrize(
    ("watch", "tables"),
    [
        (["*", "!tmp_*"], {"raw", "mart"}),
        ("MA*", {"raw", "mart"}),
        ({}, {"raw"}),
        ({"tables": "mart", "lineage": False}, {"mart"}),
        ({"tables": "mart", "exclude": "raw"}, {"mart"}),
    ],
)
def test_patterns_and_lineage_choose_the_tables(deployment, file, watch, tables):
    configure(deployment, file, watch)
    deployment.send(run(1, "load", ["x'; DROP TABLE mart; --"], ["raw"]))
    deployment.send(run(1, "other", [], [{"namespace": "elsewhere", "name": "mart"}]))
    assert {table for table, _ in check(deployment, 2)} == tables


def test_a_pattern_that_matches_nothing_is_reported(deployment, file):
    configure(deployment, file, ["raw", "marts.*"])
    assert check(deployment, 1)["w", "watch"].message == "The pattern marts.* matches no table."


def test_a_declared_check_replaces_the_automatic_one(deployment, file):
    configure(deployment, file, datasets=[{"table": "raw", "warehouse": "w", "checks": [{"type": "schema"}]}])
    assert set(check(deployment, 1, "raw")) == {("raw", "auto_freshness"), ("raw", "auto_volume")}


def test_a_lost_column_is_a_risk_and_a_warning_until_accepted(store, warehouse):
    deployment = Deployment(store)
    warehouse.table("id int, amount int")
    configure(deployment, warehouse)
    deployment.watch(1)
    deployment.watch(2)
    assert deployment.status("t", 2) == ("unknown",)
    warehouse.execute("ALTER TABLE t DROP COLUMN amount")
    deployment.watch(3)
    assert deployment.status("t", 3) == ("at_risk", "check_failed auto_schema")
    assert [(message["event"], message["incident"]["severity"]) for message in deployment.sweep(3)] == [
        ("opened", "warn")
    ]
    deployment.accept("t", 3.5)
    assert check(deployment, 4)["t", "auto_schema"].status == "pass"
    assert [message["event"] for message in deployment.sweep(4)] == ["resolved"]


def test_a_dropped_table_is_reported_and_in_time_forgotten(deployment, file):
    configure(deployment, file)
    deployment.watch(1)
    file.execute("DROP TABLE raw")
    assert check(deployment, 2)["raw", "auto_schema"].status == "warn"
    assert deployment.sweep(2) == []
    deployment.watch(3)
    assert "dropped" in deployment.sweep(3)[0]["incident"]["title"]
    assert ("raw", "auto_schema") not in check(deployment, 200)
    (ended,) = deployment.sweep(200)
    assert (ended["event"], "No fix was seen" in ended["incident"]["title"]) == ("resolved", True)


@pytest.mark.parametrize(("day", "rows", "is_fixed"), [(11, 1000, True), (18, 300, False)])
def test_a_wrong_size_that_becomes_normal_does_not_end_as_if_fixed(
    deployment, file, monkeypatch, day, rows, is_fixed
):
    def poll(hour, rows):
        entry = CatalogEntry(("raw",), [TableColumn("id", "int")], rows)
        monkeypatch.setattr(Sqlite, "catalog", lambda *_: [entry])
        deployment.watch(hour)

    configure(deployment, file, "raw")
    for hour in (*range(0, 240, 24), 240, 242):
        poll(hour, 1000 if hour < 240 else 300)
    assert [message["event"] for message in deployment.sweep(242)] == ["opened"]
    poll(24 * day, rows)
    (ended,) = deployment.sweep(24 * day)
    assert (ended["event"], "No fix was seen" in ended["incident"]["title"]) == ("resolved", not is_fixed)


def test_only_changes_are_stored_and_only_so_many(deployment, file, monkeypatch):
    monkeypatch.setattr(catalog_poll, "RESULTS_KEPT", 3)
    configure(deployment, file, "raw")
    for hour in range(5):
        deployment.watch(hour)
    assert stored(deployment) == 4
    for hour in range(5, 10):
        file.execute(f"ALTER TABLE raw ADD COLUMN c{hour} int")
        deployment.watch(hour)
    assert stored(deployment) == 5


def test_an_unreachable_warehouse_is_one_fault_and_drops_no_table(deployment, file, tmp_path):
    configure(deployment, file)
    deployment.watch(1)
    (tmp_path / "warehouse.db").rename(tmp_path / "away.db")
    assert [result.status for result in check(deployment, 2).values()] == ["error"]
    assert len(deployment.sweep(2)) == 1
    assert "unreachable" in deployment.trace("raw", 2).gaps[-1].message
    (tmp_path / "away.db").rename(tmp_path / "warehouse.db")
    deployment.watch(2.01)
    assert [message["event"] for message in deployment.sweep(2.01)] == ["resolved"]


def test_stale_tables_under_green_jobs_are_one_warning_at_the_root(stale):
    stale.send(run(219, "load", [], ["raw"]), run(219.5, "build", ["raw"], ["mart"]))
    stale.watch(220)
    assert stale.status("mart", 220) == ("at_risk", "check_failed auto_freshness")
    (opened,) = stale.sweep(220)
    assert (opened["incident"]["cause"]["dataset"]["name"], opened["incident"]["severity"]) == ("raw", "warn")


def test_a_failed_load_explains_the_stale_tables_downstream(stale):
    stale.send(run(204, "load", [], ["raw"], "FAIL"))
    assert len(stale.sweep(204.1)) == 1
    stale.watch(220)
    assert stale.status("mart", 220) == ("at_risk", "failed load")
    assert len(stale.trace("mart", 220).symptoms) == 2
    assert stale.sweep(220) == []


def test_an_automatic_monitor_never_pages_even_upstream_of_an_slo(stale, file):
    slo = {"indicator": "lineage", "target": 0.999, "consumer": "payouts", "consequence": "underpaid"}
    configure(stale, file, {"every": "6h"}, datasets=[{"table": "mart", "warehouse": "w", "slos": [slo]}])
    stale.watch(220)
    assert [message["incident"]["severity"] for message in stale.sweep(220)] == ["warn"]


def test_a_table_still_stale_after_the_repair_keeps_the_incident_open(stale):
    stale.send(run(204, "load", [], ["raw"], "FAIL"))
    stale.watch(220)
    stale.sweep(220)
    stale.send(run(221, "load", [], ["raw"]))
    stale.sweep(221.1)
    stale.send(run(223, "load", [], ["raw"]), run(223.1, "build", ["raw"], ["mart"]))
    stale.watch(228)
    stale.sweep(228)
    stale.watch(234)
    stale.sweep(234)
    told = [(message["event"], message["incident"]["cause"]["kind"]) for message in stale.messages()]
    assert told == [("opened", "failed"), ("updated", "failed"), ("updated", "check_failed")]


def test_a_pass_rate_counts_polls_though_only_changes_are_stored(deployment, file):
    configure(deployment, file, watch={"tables": ["raw"], "every": "1h"})
    for hour in range(12):
        if hour == 10:
            file.execute("ALTER TABLE raw DROP COLUMN ts")
        deployment.watch(hour)
    with deployment.snapshot(11.5) as snapshot:
        checks = checks_of(snapshot, find_dataset(snapshot, "raw"))
        today = pass_rates(snapshot.connection, checks, snapshot.at)["schema"][-1]
        assert (today.measured, today.failed) == (11, 2)
        assert {check.checked_at(snapshot.connection, snapshot.at) for check in checks} == {at(11)}


def test_a_check_on_retention_does_not_replace_automatic_freshness(deployment, file):
    retention = {"type": "freshness", "min_oldest_age": "30d", "time_column": "ts"}
    configure(deployment, file, datasets=[{"table": "raw", "warehouse": "w", "checks": [retention]}])
    assert ("raw", "auto_freshness") in check(deployment, 1, "raw")
