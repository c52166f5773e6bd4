import pytest

from monitors.warehouses.session import Session
from tests.monitors.gates.test_verdicts import DAYS, FIRST_DAY, SECOND_DAY
from tests.support.contracts import DuckWarehouse
from tests.support.gates import gate
from tests.support.warehouses import Warehouse


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def warehouse(request, tmp_path):
    if request.param == "postgresql":
        return Warehouse(request.getfixturevalue("postgres_url"))
    path = tmp_path / "dwh.db"
    return DuckWarehouse(path) if request.param == "duckdb" else Warehouse(f"sqlite:///{path}")


def test_a_partition_and_an_interval_never_enter_the_sql(estate, warehouse, monkeypatch):
    sent, rows = [], Session.rows
    monkeypatch.setattr(Session, "rows", lambda self, sql, *rest: sent.append(sql) or rows(self, sql, *rest))
    warehouse.table("id int, ts timestamp, region text", DAYS)
    check = {"type": "not_null", "column": "id", "where": "region LIKE '%u%'"}
    estate.configure(**warehouse.config(check))
    scopes = [
        FIRST_DAY | {"scope_to_interval": True, "partition": {"region": "eu"}},
        SECOND_DAY | {"scope_to_interval": True, "partition": {"region": "o'us"}},
    ]
    assert [gate(estate, 1, **each).status for each in scopes] == ["pass", "fail"]
    assert sent
    assert not any(value in sql for sql in sent for value in ("'eu'", "us'", "2026"))
