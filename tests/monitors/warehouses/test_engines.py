import subprocess
import sys
import threading
from contextlib import closing

import pytest

from lineage.names import Name, normal_name
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.outages import last_poll
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Session
from monitors.warehouses.standard import require_query
from tests.monitors.warehouses import testbeds
from tests.monitors.warehouses.shop import NOW
from tests.support.contracts import DuckWarehouse
from tests.support.events import dataset, run

REDSHIFT = "dwh.c1x.eu-west-1.redshift.amazonaws.com"
WRITER = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"


@pytest.mark.parametrize(
    ("url", "table", "namespace", "name"),
    [
        ("duckdb:////data/shop.duckdb", "orders", "duckdb:///data/shop.duckdb", "shop.main.orders"),
        ("mariadb://u@DB/shop", "orders", "mysql://db:3306", "shop.orders"),
        ("clickhouse://u@db", "orders", "clickhouse://db:8123", "default.orders"),
        ("clickhouse://u@db?secure=true", "orders", "clickhouse://db:8443", "default.orders"),
        ("trino://u:p@db/hive/raw", "marts.orders", "trino://db:443", "hive.marts.orders"),
        ("snowflake://u@xy123.eu-west-1/shop", "t", "snowflake://xy123.eu-west-1.aws", "SHOP.PUBLIC.T"),
        ("bigquery://acme", "`raw.Orders`", "bigquery", "acme.raw.Orders"),
        ("databricks://token:p@host?catalog=main", "raw.orders", "databricks://host", "main.raw.orders"),
        (f"redshift://u@{REDSHIFT}/shop", "orders", "redshift://dwh.eu-west-1:5439", "shop.public.orders"),
    ],
)
def test_a_table_is_named_as_producers_name_it(url, table, namespace, name):
    assert normal_name(WarehouseConfig(url=url).dataset_name(table)) == normal_name(Name(namespace, name))


def test_a_missing_driver_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    result = testbeds.ScratchWarehouse("mariadb://reader@db.invalid/shop", None).evaluate(
        {"type": "row_count"}, NOW
    )
    assert (result.status, "pip install '.[mysql]'" in result.message) == ("error", True)


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("duckdb", "COPY t TO 'out.csv'"),
        ("mysql", "SELECT 1 INTO OUTFILE 'out'"),
        ("bigquery", "SELECT 1; DELETE FROM t WHERE TRUE"),
        ("databricks", "WITH x AS (SELECT 1) INSERT OVERWRITE t SELECT * FROM x"),
        ("snowflake", "SELECT 1 ->> DROP TABLE t"),
        ("trino", "-- nothing"),
    ],
)
def test_only_one_query_is_let_through(dialect, sql):
    with pytest.raises(WarehouseError, match="read-only"):
        require_query(sql, dialect)


def test_a_query_may_mention_writes():
    require_query(
        "/* drop */ (SELECT 'into', ';', `into`, insert(a, 1, 1, 'x'), b ->> '$.c' FROM t)", "mysql"
    )


def test_duckdb_waits_for_a_writer_and_holds_no_lock_between_polls(tmp_path):
    with testbeds.duckdb(tmp_path, None) as testbed:
        testbed.load("t", {"id": "int"}, [(1,)])
    assert testbed.evaluate({"type": "row_count"}, NOW).value == 1
    command = [sys.executable, "-c", WRITER, tmp_path / "shop.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        refused = testbed.evaluate({"type": "row_count"}, NOW, options={"timeout": "1s"})
        assert "a writer holds the lock" in refused.message
        threading.Timer(0.3, writer.stdin.close).start()
        assert testbed.evaluate({"type": "row_count"}, NOW).value == 1


def test_a_loader_can_write_to_duckdb_between_two_queries_of_a_poll(tmp_path):
    duck = DuckWarehouse(tmp_path / "shop.duckdb")
    duck.table("id int")
    load = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute('INSERT INTO t VALUES (1)').close()"
    with closing(Session("w", WarehouseConfig(url=duck.url))) as session:
        for ask in (session.try_to_connect, session.catalog):
            ask()
            subprocess.run([sys.executable, "-c", load, duck.path], check=True)
        assert session.rows("SELECT count(*) FROM t") == [(2,)]


@pytest.mark.parametrize(("entry", "is_watched"), [({}, False), ({"watch": {"lineage": True}}, True)])
def test_duckdb_is_watched_only_on_request(deployment, tmp_path, entry, is_watched):
    duck = DuckWarehouse(tmp_path / "shop.duckdb")
    duck.table("id int")
    deployment.configure(warehouses={"w": {"url": duck.url, "namespace": "n"} | entry})
    deployment.send(run(1, "load", [], [dataset("shop.main.t", "n")]))
    deployment.watch(2)
    with deployment.store.read() as connection:
        assert (last_poll(connection, "w") is not None) == is_watched
    assert deployment.config.warehouses["w"].watch.loads == is_watched
    assert not deployment.config.warehouses["w"].dbt_freshness
