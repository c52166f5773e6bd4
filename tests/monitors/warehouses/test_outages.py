import subprocess
import sys

import msgspec
from sqlalchemy import insert, select

from monitors.anomaly.automatic import TableState
from sql.migrate import upgrade
from sql.schema import check_results, outages, watched_tables
from sql.store import Store
from tests.support.events import at


def test_a_load_that_holds_the_file_is_an_incident_only_after_an_hour(deployment, tmp_path):
    deployment.configure(warehouses={"dw": {"url": f"duckdb:///{tmp_path}/dw.duckdb"}})
    with deployment.store.write() as connection:
        connection.execute(insert(outages).values(warehouse="dw", since=at(0), reason="locked", is_busy=True))
    assert len(deployment.sweep(0.9)) == 0
    assert len(deployment.sweep(1.1)) == 1


def test_a_locked_file_is_stored_as_busy_and_its_checks_as_unreachable(deployment, tmp_path):
    path = tmp_path / "dw.duckdb"
    deployment.configure(
        warehouses={"dw": {"url": f"duckdb:///{path}", "timeout": "1s"}},
        datasets=[{"table": "t", "warehouse": "dw", "checks": [{"type": "row_count"}]}],
    )
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", hold, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        deployment.poll(0)
        writer.communicate(b"\n")
    with deployment.store.read() as connection:
        assert connection.scalar(select(outages.c.is_busy)) is True
        assert connection.scalar(select(check_results.c.unmeasured)) == "unreachable"


def test_a_released_store_gets_its_reasons_from_its_messages(blank_url):
    down = "the warehouse dw is unreachable: a writer holds the lock on dw.duckdb"
    results = [("error", None, down), ("error", None, "no table t"), ("warn", 0, "No rows."), ("warn", 1, "")]
    with Store(blank_url).write_any_format() as connection:
        upgrade(connection, to="0009")
        for status, failing_rows, message in results:
            row = {
                "check_key": 1,
                "dataset": "t",
                "check_name": "c",
                "check_type": "x",
                "evaluated_at": at(0),
            }
            row |= {"status": status, "failing_rows": failing_rows, "message": message}
            connection.execute(insert(check_results), row)
        connection.execute(insert(outages), {"warehouse": "dw", "since": at(0), "reason": down})
        for key, signal in enumerate(["rows 5", "writes 5 None"]):
            row = {"table_key": key, "leaf_key": key, "warehouse": "dw", "parts": "[]"}
            connection.execute(insert(watched_tables), row | {"body": f'{{"signal":"{signal}"}}'})
        upgrade(connection)
        reasons = connection.scalars(select(check_results.c.unmeasured).order_by(check_results.c.id))
        assert reasons.all() == ["unreachable", None, "no_rows", None]
        assert connection.scalar(select(outages.c.is_busy)) is True
        bodies = connection.scalars(select(watched_tables.c.body).order_by(watched_tables.c.table_key))
        assert [msgspec.json.decode(body, type=TableState).by_count for body in bodies] == [True, False]
