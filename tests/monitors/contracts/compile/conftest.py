from contextlib import ExitStack

import duckdb
import pytest

from tests.support.contracts import DuckWarehouse
from tests.support.warehouses import Warehouse

COLUMNS = "id integer, code varchar, amount numeric(10, 2), parent integer, day date, ts timestamp"
GOOD = [
    (1, "ab", 10, None, "2026-03-09", "2026-03-09 23:00"),
    (2, "cd", 20, 1, "2026-03-10", "2026-03-10 10:00"),
    (3, "ab", 15.5, 1, "2026-03-10", "2026-03-10 11:30"),
    (4, "cd", 12, 2, "2025-01-01", "2025-01-01 00:00"),
]
BAD = [
    (1, "N/A", 0, 9, "2026-03-08", "2026-03-08 23:00"),
    (1, None, 100, 1, "2026-03-07", "2026-03-07 10:00"),
    (None, "", 10.25, None, "2026-03-07", "2026-03-07 10:00"),
    (None, "ab", None, None, "2026-03-07", "2026-03-07 10:00"),
    (5, "it''s", 11, None, "2026-03-07", "2026-03-07 10:00"),
]


@pytest.fixture(scope="session", params=["postgresql", "duckdb"])
def shop(request, tmp_path_factory):
    """Checks only read, so all tests share the tables `good`, `bad` and `empty`."""
    if request.param == "duckdb":
        warehouse = DuckWarehouse(tmp_path_factory.mktemp("shop") / "shop.duckdb")
    else:
        warehouse = Warehouse(request.getfixturevalue("postgres").new_database())
    for name, rows in (("good", GOOD), ("bad", BAD), ("empty", ())):
        warehouse.table(COLUMNS, rows, name)
    warehouse.table("id varchar, day date", name="drifted")
    warehouse.table('"a ""b""; --" integer', [None, 1], '"odd; name"')
    with ExitStack() as stack:
        if request.param == "duckdb":
            # While one reader has the file open, the others need not start DuckDB again for each query.
            config = {"autoinstall_known_extensions": False}
            stack.enter_context(duckdb.connect(warehouse.path, read_only=True, config=config))
        yield warehouse
