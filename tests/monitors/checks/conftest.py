import pytest

from monitors.warehouses.session import Session
from tests.support.warehouses import Warehouse


@pytest.fixture(scope="session")
def shared_database(postgres):
    return postgres.new_database()


@pytest.fixture
def pg(shared_database):
    """An empty PostgreSQL warehouse. Emptying one is much quicker than creating one."""
    warehouse = Warehouse(shared_database)
    warehouse.execute("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
    return warehouse


@pytest.fixture
def lite(tmp_path):
    return Warehouse(f"sqlite:///{tmp_path}/warehouse.db")


@pytest.fixture(params=["lite", "pg"], ids=["sqlite", "postgresql"])
def warehouse(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def queries(monkeypatch):
    """Every query that checks make, as (warehouse, SQL)."""
    made, rows = [], Session.rows

    def recorded(session, sql, *rest):
        made.append((session.name, sql))
        return rows(session, sql, *rest)

    monkeypatch.setattr(Session, "rows", recorded)
    return made
