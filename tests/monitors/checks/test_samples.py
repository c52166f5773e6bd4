import pytest
import sqlglot

from monitors.checks.history import ResultFilter, stored_results
from monitors.warehouses.bigquery import BigQuery
from monitors.warehouses.engine import TableColumn, WarehouseError
from monitors.warehouses.session import Session
from tests.support.contracts import DuckWarehouse
from tests.support.warehouses import Warehouse

NOW = "2026-10-02T12:00:00Z"
DAY = "2026-10-02 10:00:00"
NOT_NULL = {"type": "not_null", "column": "x"}
WIDE = "id INT PRIMARY KEY, ts TIMESTAMP, x INT, y INT, note TEXT"


@pytest.mark.parametrize(
    ("check", "read"),
    [
        (NOT_NULL, ["x"]),
        (NOT_NULL | {"where": "y > 0"}, ["x", "y"]),
        ({"type": "pattern", "column": "note", "pattern": "x"}, ["note"]),
        ({"type": "expression", "invalid_when": "Y > 0 AND 'note' <> '' -- x"}, ["y"]),
        ({"type": "expression", "valid_when": "EXISTS (SELECT note FROM p WHERE x = t.y)"}, ["y"]),
        ({"type": "references", "column": "y", "parent": "p", "parent_column": "x"}, ["y"]),
        ({"type": "unique", "column": "y"}, ["y"]),
        ({"type": "unique", "column": "x", "count_nulls": True}, ["x"]),
        ({"type": "row_age", "unit": "hour", "less_than": 1}, []),
    ],
)
def test_a_sample_has_the_key_the_time_and_what_the_check_reads(warehouse, check, read):
    warehouse.table(WIDE, [(1, DAY, None, 5, "a"), (2, DAY, None, 5, "b")])
    warehouse.table("x INT, note TEXT", name="p")
    result = warehouse.evaluate(check, NOW)
    assert list(result.sample[0]) == ["id", "ts", *read], result.message


def test_duckdb_lists_a_key_of_several_columns(tmp_path):
    duck = DuckWarehouse(tmp_path / "w.duckdb")
    duck.table("a INT, b INT, x INT, y INT, PRIMARY KEY (a, b)", [(1, 2, None, 4)])
    assert duck.evaluate(NOT_NULL, NOW).sample == [{"a": 1, "b": 2, "x": None}]


def test_a_dataset_asks_for_more_columns_or_for_no_sample(lite):
    lite.table(WIDE, [(1, DAY, None, 5, "a"), (2, DAY, None, 5, "b")])
    assert list(lite.evaluate(NOT_NULL, NOW, sample_columns="NOTE").sample[0]) == ["id", "ts", "x", "note"]
    assert len(lite.evaluate(NOT_NULL, NOW, sample_columns="*").sample[0]) == 5
    assert "no column nope to sample" in lite.evaluate(NOT_NULL, NOW, sample_columns=["nope"]).message
    found = lite.evaluate_all([NOT_NULL, {"type": "unique", "column": "y"}], NOW, sample=False)
    assert [(result.status, result.sample) for result in found] == [("fail", None)] * 2


def latest(deployment):
    with deployment.store.read() as connection:
        return stored_results(connection, ResultFilter()).results[0]


@pytest.mark.parametrize("check", [NOT_NULL, {"type": "unique", "column": "y"}], ids=["not_null", "unique"])
def test_a_poll_fetches_a_sample_only_when_the_status_changes(deployment, lite, queries, check):
    def fetched():
        return sum(sql.startswith('SELECT "id"') for _, sql in queries)

    lite.table(WIDE, [(1, DAY, None, 5, "a"), (2, DAY, None, 5, "b")])
    deployment.configure(**lite.config(check))
    deployment.poll(1)
    first = latest(deployment)
    deployment.poll(2)
    deployment.poll(3)
    assert latest(deployment).evaluated_at > first.evaluated_at
    assert (fetched(), latest(deployment).sample, latest(deployment).message) == (
        1,
        first.sample,
        first.message,
    )
    assert len(first.sample) == 2

    lite.execute("DELETE FROM t", f"INSERT INTO t VALUES (3, '{DAY}', 1, 6, 'c')")
    deployment.poll(4)
    assert (fetched(), latest(deployment).sample) == (1, None)
    lite.insert([(4, DAY, None, 6, "d")])
    deployment.poll(5)
    assert (fetched(), latest(deployment).sample[-1]["id"]) == (2, 4)

    deployment.configure(**lite.config(check, sample_columns=["note"]))
    deployment.poll(6)
    assert latest(deployment).sample[-1]["note"] == "d"


@pytest.fixture
def bigquery(monkeypatch):
    """The SQL that a table `country` with a column `country` is asked. Every count is 1."""
    made = []
    columns = [TableColumn("country", "STRING"), TableColumn("ts", "TIMESTAMP"), TableColumn("ok", "BOOL")]

    def rows(session, sql, parameters=None):
        made.append(sql)
        if "LIMIT 10" in sql and "AS STRING)" not in sql:
            raise WarehouseError("the driver refuses a value")
        return [(1,) * len(sqlglot.parse_one(sql, "bigquery").selects)]

    monkeypatch.setattr(BigQuery, "connect", lambda *_: object())
    monkeypatch.setattr(BigQuery, "find_table", lambda _, __, parts: (["p", "d", parts[-1]], columns))
    monkeypatch.setattr(Session, "rows", rows)
    return made


@pytest.mark.parametrize(
    "check",
    [
        {"type": "not_null", "column": "country"},
        {"type": "unique", "column": "country"},
        {"type": "references", "column": "country", "parent": "other"},
        {"type": "expression", "invalid_when": "country.country = ''"},
        {"type": "reconciliation", "measure": "count(country)", "against": "other"},
        {"type": "query", "query": "SELECT count({column}) FROM {table}", "column": "country"},
        {"type": "query", "query": "SELECT count(country.country) FROM d.country"},
        {"type": "query", "query": "SELECT count(country) FROM `p.d.country` WHERE ok"},
    ],
)
def test_bigquery_reads_a_column_that_is_named_like_its_table(bigquery, check):
    results = _Cloud().evaluate_all([check, {"type": "row_count"}], NOW, table="country")
    assert "error" not in [result.status for result in results], results
    trees = [sqlglot.parse_one(sql, "bigquery") for sql in bigquery]
    tables = [table for tree in trees for table in tree.find_all(sqlglot.exp.Table)]
    assert {table.alias for table in tables if table.name == "country"} == {"hopwatch_row"}, bigquery
    assert not [c for tree in trees for c in tree.find_all(sqlglot.exp.Column) if c.table == "country"]


def test_a_refused_value_is_cast_to_the_engines_own_text_type(bigquery):
    result = _Cloud().evaluate({"type": "not_null", "column": "ok"}, NOW)
    assert bigquery[-1].startswith("SELECT CAST(`ts` AS STRING), `ok` FROM `p`.`d`.`t` WHERE")
    assert result.sample == [{"ts": 1, "ok": 1}]


class _Cloud(Warehouse):
    def __init__(self):
        self.url = "bigquery://p/d"


def test_no_row_leaves_the_warehouse_with_samples_off(lite, queries):
    lite.table(WIDE, [(1, DAY, None, 5, "a"), (2, DAY, None, 5, "b")])
    assert lite.evaluate({"type": "unique", "column": "y"}, NOW, sample=False).status == "fail"
    assert queries
    assert not [sql for _, sql in queries if '"note"' in sql]
