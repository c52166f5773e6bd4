import pytest

from tests.support.contracts import DuckWarehouse


@pytest.fixture
def duck(tmp_path):
    return DuckWarehouse(tmp_path / "warehouse.duckdb")


@pytest.fixture(params=["lite", "duck", "pg"], ids=["sqlite", "duckdb", "postgresql"])
def any_engine(request):
    return request.getfixturevalue(request.param)
