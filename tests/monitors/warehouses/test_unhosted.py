"""Engines that cannot run here. Their SQL is parsed in their dialect, then translated and run on DuckDB."""

import re

import duckdb
import pytest
import sqlglot

from monitors.warehouses.registry import ENGINES
from tests.monitors.warehouses import testbeds
from tests.monitors.warehouses.shop import CASES, NOW, TABLES

URLS = {
    "bigquery": "bigquery://shop/main?location=EU",
    "databricks": "databricks://token:secret@workspace.invalid/shop/main?http_path=/sql/1",
    "redshift": "redshift://reader:secret@cluster.invalid/shop",
}
AWARE = {"bigquery": "TIMESTAMP", "databricks": "timestamp", "redshift": "timestamp with time zone"}

NAIVE = {"bigquery": "DATETIME", "databricks": "timestamp_ntz", "redshift": "timestamp without time zone"}


@pytest.fixture(scope="module")
def stand_in():
    with duckdb.connect() as connection:
        connection.execute("ATTACH ':memory:' AS shop; USE shop; SET TimeZone = 'UTC'; CREATE SCHEMA public")
        for schema in ("public", "main"):
            connection.execute(f"USE shop.{schema}")
            for name, (columns, rows) in TABLES.items():
                testbeds.ScratchWarehouse("duckdb:///shop", connection.execute).load(name, columns, rows)
        yield connection


@pytest.fixture(params=URLS)
def unhosted(request, stand_in, monkeypatch):
    dialect = request.param

    def run(engine, connection, sql, parameters):
        for name, value in (parameters or {}).items():
            sql = re.sub(rf"@`{name}`|(?<=CAST\():{name}\b", f"'{value}'", sql)
        tree = sqlglot.parse_one(sql, dialect)
        if "ordinal_position" in sql:
            place = "shop", "public" if dialect == "redshift" else "main"
            return [
                (*place, table, name, {"aware": AWARE[dialect], "naive": NAIVE[dialect]}.get(kind, kind))
                for table, (columns, _) in TABLES.items()
                for name, kind in columns.items()
            ]
        if re.search("TABLE_STORAGE|svv_table_info", sql):
            return [(True,)] if "privilege" in sql else []
        # Older releases of sqlglot carry Redshift's length over, which DuckDB refuses.
        return stand_in.execute(tree.sql("duckdb").replace("TEXT(MAX)", "TEXT")).fetchall()

    monkeypatch.setattr(ENGINES[dialect], "connect", lambda *_: object())
    monkeypatch.setattr(ENGINES[dialect], "run", run)
    return testbeds.ScratchWarehouse(URLS[dialect], None)


def test_every_check_parses_and_its_translation_gives_the_exact_answer(unhosted):
    results = [(unhosted.evaluate(check, NOW, table=table), wanted) for table, check, *wanted in CASES]
    assert [result.message for result, wanted in results if [result.status, result.value] != wanted] == []


def test_the_catalogs_queries_parse(unhosted):
    with unhosted.session() as session:
        assert len(session.catalog()) == len(TABLES)
        if query := session.engine.functions_query(["shop", "main", "t"]):
            assert len(sqlglot.parse_one(query, session.engine.dialect).selects) == 3
