import pytest
from sqlalchemy import func, select

from monitors.config.wiring import monitors_of
from monitors.warehouses.engine import CatalogEntry, Column
from monitors.warehouses.sqlite import Sqlite
from monitors.watching import records
from monitors.watching.on_demand import check_watched
from sql.schema import check_results
from tests.support.estate import Estate
from tests.support.events import at, run
from tests.support.warehouses import Warehouse

LEARNED = 200


def configure(estate, warehouse, watch="*", **sections):
    estate.configure(warehouses={"w": {"url": warehouse.url, "namespace": "n", "watch": watch}}, **sections)


def check(estate, time, dataset=None):
    arguments = estate.store, estate.settings, estate.config, monitors_of(estate.config), dataset, None
    _, results = check_watched(*arguments, lambda: at(time))
    return {(each.dataset.removeprefix("public."), each.check): each for each in results}


def stored(estate):
    with estate.store.read() as connection:
        return connection.scalar(select(func.count()).select_from(check_results))


@pytest.fixture
def file(tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    for name in ("raw", "mart", "tmp_a"):
        warehouse.table("id int, ts text", name=name)
    return warehouse


@pytest.fixture
def stale(estate, file, monkeypatch):
    """`raw` and `mart` were written every six hours until LEARNED."""
    configure(estate, file, {"every": "6h"})
    estate.send(run(1, "load", [], ["raw"]), run(2, "build", ["raw"], ["mart"]))
    for hour in range(0, LEARNED, 6):
        entries = [CatalogEntry((each,), [Column("id", "int")], None, at(hour)) for each in ("raw", "mart")]
        monkeypatch.setattr(Sqlite, "catalog", lambda *_, entries=entries: entries)
        estate.watch(hour)
    assert estate.verdict("mart", LEARNED) == ("healthy",)
    return estate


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
def test_patterns_and_lineage_choose_the_tables(estate, file, watch, tables):
    configure(estate, file, watch)
    estate.send(run(1, "load", ["x'; DROP TABLE mart; --"], ["raw"]))
    estate.send(run(1, "other", [], [{"namespace": "elsewhere", "name": "mart"}]))
    assert {table for table, _ in check(estate, 2)} == tables


def test_a_pattern_that_matches_nothing_is_reported(estate, file):
    configure(estate, file, ["raw", "marts.*"])
    assert check(estate, 1)["w", "watch"].message == "The pattern marts.* matches no table."


def test_a_declared_check_replaces_the_automatic_one(estate, file):
    configure(estate, file, datasets=[{"table": "raw", "warehouse": "w", "checks": [{"type": "schema"}]}])
    assert set(check(estate, 1, "raw")) == {("raw", "auto_freshness"), ("raw", "auto_volume")}


def test_a_lost_column_is_a_risk_and_a_warning_until_accepted(store, warehouse):
    estate = Estate(store)
    warehouse.table("id int, amount int")
    configure(estate, warehouse)
    estate.watch(1)
    estate.watch(2)
    assert estate.verdict("t", 2) == ("unknown",)
    warehouse.execute("ALTER TABLE t DROP COLUMN amount")
    estate.watch(3)
    assert estate.verdict("t", 3) == ("at_risk", "check_failed auto_schema")
    assert [(each["event"], each["incident"]["severity"]) for each in estate.sweep(3)] == [("opened", "warn")]
    estate.accept("t", 3.5)
    assert check(estate, 4)["t", "auto_schema"].status == "pass"
    assert [each["event"] for each in estate.sweep(4)] == ["resolved"]


def test_a_dropped_table_is_reported_and_in_time_forgotten(estate, file):
    configure(estate, file)
    estate.watch(1)
    file.execute("DROP TABLE raw")
    assert check(estate, 2)["raw", "auto_schema"].status == "warn"
    assert estate.sweep(2) == []
    estate.watch(3)
    assert "dropped" in estate.sweep(3)[0]["incident"]["title"]
    assert ("raw", "auto_schema") not in check(estate, 200)
    assert [each["event"] for each in estate.sweep(200)] == ["resolved"]


def test_only_changes_are_stored_and_only_so_many(estate, file, monkeypatch):
    monkeypatch.setattr(records, "RESULTS_KEPT", 3)
    configure(estate, file, "raw")
    for hour in range(5):
        estate.watch(hour)
    assert stored(estate) == 4
    for hour in range(5, 10):
        file.execute(f"ALTER TABLE raw ADD COLUMN c{hour} int")
        estate.watch(hour)
    assert stored(estate) == 5


def test_an_unreachable_warehouse_is_one_finding_and_drops_no_table(estate, file, tmp_path):
    configure(estate, file)
    estate.watch(1)
    (tmp_path / "warehouse.db").rename(tmp_path / "away.db")
    assert [each.status for each in check(estate, 2).values()] == ["error"]
    assert len(estate.sweep(2)) == 1
    assert "unreachable" in estate.trace("raw", 2).gaps[-1].message
    (tmp_path / "away.db").rename(tmp_path / "warehouse.db")
    estate.watch(2.01)
    assert [each["event"] for each in estate.sweep(2.01)] == ["resolved"]


def test_stale_tables_under_green_jobs_are_one_warning_at_the_top(stale):
    stale.send(run(219, "load", [], ["raw"]), run(219.5, "build", ["raw"], ["mart"]))
    stale.watch(220)
    assert stale.verdict("mart", 220) == ("at_risk", "check_failed auto_freshness")
    (opened,) = stale.sweep(220)
    assert (opened["incident"]["cause"]["dataset"]["name"], opened["incident"]["severity"]) == ("raw", "warn")


def test_a_failed_load_explains_the_stale_tables_below_it(stale):
    stale.send(run(204, "load", [], ["raw"], "FAIL"))
    assert len(stale.sweep(204.1)) == 1
    stale.watch(220)
    assert stale.verdict("mart", 220) == ("at_risk", "failed load")
    assert len(stale.trace("mart", 220).symptoms) == 2
    assert stale.sweep(220) == []


def test_a_guess_never_pages_even_above_an_slo(stale, file):
    slo = {"indicator": "lineage", "target": 0.999, "consumer": "payouts", "consequence": "underpaid"}
    configure(stale, file, {"every": "6h"}, datasets=[{"table": "mart", "warehouse": "w", "slos": [slo]}])
    stale.watch(220)
    assert [each["incident"]["severity"] for each in stale.sweep(220)] == ["warn"]


def test_a_table_still_stale_after_the_repair_gets_its_own_warning(stale):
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
    latest = {each["incident"]["cause"]["kind"]: each["event"] for each in stale.messages()}
    assert latest == {"failed": "resolved", "check_failed": "opened"}
