import pytest

from tests.support.warehouses import Warehouse


@pytest.fixture(params=["sqlite", "postgresql"])
def warehouse(request, tmp_path):
    """An empty warehouse, on each engine in turn."""
    if request.param == "sqlite":
        return Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    return Warehouse(request.getfixturevalue("postgres_url"))
