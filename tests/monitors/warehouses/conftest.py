import os

import pytest

from tests.monitors.warehouses import shop, testbeds

QUICK = ["sqlite", "postgresql", "duckdb"]
SLOW = ["mysql", "mariadb", "clickhouse", "snowflake", "trino"]


@pytest.fixture(scope="module", params=QUICK + SLOW * ("HOPWATCH_ENGINES" in os.environ))
def testbed(request, tmp_path_factory):
    """The shop's tables, on each engine in turn."""
    with getattr(testbeds, request.param)(tmp_path_factory.mktemp(request.param), request) as opened:
        for name, (columns, rows) in shop.TABLES.items():
            opened.load(name, columns, rows)
        yield opened
