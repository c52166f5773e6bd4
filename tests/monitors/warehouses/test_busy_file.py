from sqlalchemy import insert

from monitors.warehouses.engine import BUSY
from sql.schema import outages
from tests.support.events import at


def test_a_load_that_holds_the_file_is_an_incident_only_after_an_hour(estate, tmp_path):
    estate.configure(warehouses={"dw": {"url": f"duckdb:///{tmp_path}/dw.duckdb"}})
    with estate.store.write() as connection:
        connection.execute(insert(outages).values(warehouse="dw", since=at(0), reason=f"{BUSY} on dw.duckdb"))
    assert len(estate.sweep(0.9)) == 0
    assert len(estate.sweep(1.1)) == 1
