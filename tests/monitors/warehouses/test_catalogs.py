from contextlib import closing

import pytest

from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Session
from tests.support.warehouses import Warehouse

FLUSH = "SELECT pg_stat_force_next_flush()"


def catalog(warehouse):
    with closing(Session("w", WarehouseConfig(url=warehouse.url))) as session:
        return {entry.parts[-1]: entry for entry in session.catalog()}


@pytest.fixture
def parted(postgres):
    warehouse = Warehouse(postgres.new_database())
    warehouse.execute(
        "CREATE TABLE t (id int) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE high PARTITION OF t DEFAULT",
        "CREATE VIEW v AS SELECT * FROM t",
        "INSERT INTO t SELECT generate_series(1, 30)",
        FLUSH,
    )
    return warehouse


def test_partitions_count_towards_their_table_and_views_have_only_columns(parted):
    found = catalog(parted)
    assert {name: entry.row_count for name, entry in found.items()} == {"t": 30, "v": None}
    assert (found["v"].write_signal, found["v"].columns[0].type) == (None, "integer")


@pytest.mark.parametrize(
    ("statement", "rows", "is_a_write"),
    [("UPDATE t SET id = id", 30, True), ("TRUNCATE t", 0, True), ("ANALYZE t", 30, False)],
)
def test_only_writes_move_the_signal(parted, statement, rows, is_a_write):
    before = catalog(parted)["t"]
    parted.execute(statement, FLUSH)
    after = catalog(parted)["t"]
    assert (after.row_count, after.write_signal != before.write_signal) == (rows, is_a_write)


def test_a_reset_of_statistics_does_not_look_like_an_empty_table(parted):
    parted.execute("ANALYZE t", "SELECT pg_stat_reset()")
    assert (catalog(parted)["t"].row_count, catalog(parted)["t"].write_signal) == (None, None)
    parted.execute("INSERT INTO t VALUES (1)", FLUSH)
    assert catalog(parted)["t"].row_count is None
    parted.execute("ANALYZE t")
    assert catalog(parted)["t"].row_count == 31


def test_a_locked_table_does_not_hold_up_the_catalog(parted):
    with parted.engine.begin() as connection:
        connection.exec_driver_sql("LOCK t")
        assert catalog(parted)["t"].row_count == 30


def test_sqlite_shows_only_the_inserts_of_autoincrement_tables(tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/w.db")
    warehouse.table("id INTEGER PRIMARY KEY AUTOINCREMENT", [7], "counted")
    warehouse.table("id int", [7], "plain")
    warehouse.execute("CREATE VIEW broken AS SELECT * FROM gone")
    signals = {name: (entry.write_signal, entry.row_count) for name, entry in catalog(warehouse).items()}
    assert signals == {"counted": ("7", None), "plain": (None, None)}
