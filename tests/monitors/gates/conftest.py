import pytest

from tests.support.warehouses import Warehouse


@pytest.fixture
def lite(tmp_path):
    return Warehouse(f"sqlite:///{tmp_path}/warehouse.db")


@pytest.fixture
def orders(deployment, lite):
    """A table `t` with one NULL id and one negative amount, and a check for each."""
    lite.table("id int, amount int, ts timestamp", [(None, 1, None), (2, -5, None), (3, 7, None)])
    checks = (
        {"type": "not_null", "column": "id", "name": "ids"},
        {"type": "range", "column": "amount", "min": 0, "name": "amounts"},
    )
    deployment.configure(**lite.config(*checks, owner="ops", options={"namespace": "n"}))
    return lite
