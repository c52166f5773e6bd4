import socket
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from collector.server.main import await_store
from lineage.ingest import log
from sql.errors import StoreUnavailableError
from tests.support.events import run
from tests.support.ports import free_port, wait_for
from tests.support.processes import COMMAND, Hopwatch

QUICK = {"sweep_every": "1s"}


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


def alerts_to(receiver):
    return {"group_wait": "0s", "routes": [{"to": receiver.url}]}


@pytest.mark.slow
def test_an_alert_outlives_a_dead_receiver_and_a_killed_server(hopwatch, receiver, store_url):
    hopwatch.environment["HOPWATCH_DB"] = store_url
    hopwatch.configure(**QUICK, alerts=alerts_to(receiver))
    receiver.status = 503
    hopwatch.serve().post(run(ago(seconds=30), "load", [], ["raw"], "FAIL"))
    wait_for(lambda: "503" in hopwatch.run("incidents").stdout)
    hopwatch.kill()
    receiver.status = 200
    hopwatch.serve().post(run(ago(seconds=5), "load", [], ["raw"]))
    wait_for(lambda: receiver.taken("resolved"))

    opened, resolved = receiver.taken()
    assert opened["id"] == receiver.requests[0][1]["id"] != resolved["id"]
    assert opened["incident"]["cause"]["job"] == {"namespace": "n", "name": "load"}
    assert resolved["incident"]["url"] == f"{hopwatch.url}/incidents/{opened['incident']['id']}"
    assert hopwatch.get(f"incidents/{opened['incident']['id']}")["resolved_at"]
    assert "s3cret" not in hopwatch.log


def test_a_declared_job_that_never_sends_anything_alerts(hopwatch, receiver):
    job = {"namespace": "n", "name": "export", "max_gap": "1s", "grace": "1s"}
    hopwatch.configure(**QUICK, jobs=[job], alerts={"group_wait": "0s"})
    hopwatch.serve("--webhook", receiver.url)
    (message,) = wait_for(receiver.taken)
    assert message["incident"]["title"].startswith("export did not start")


def test_a_stale_table_alerts_though_no_event_ever_arrives(hopwatch, receiver):
    def insert(moment):
        with closing(sqlite3.connect(hopwatch.folder / "dwh.db")) as warehouse, warehouse:
            warehouse.execute("CREATE TABLE IF NOT EXISTS orders (ts TIMESTAMP)")
            warehouse.execute("INSERT INTO orders VALUES (?)", [moment.isoformat()])

    insert(ago(hours=3))
    checks = [{"type": "freshness", "max_age": "1h"}]
    dataset = {"table": "orders", "warehouse": "dwh", "time_column": "ts", "every": "1s", "checks": checks}
    hopwatch.configure(
        **QUICK,
        alerts=alerts_to(receiver),
        warehouses={"dwh": {"url": "sqlite:///dwh.db"}},
        datasets=[dataset],
    )
    hopwatch.serve()
    assert wait_for(receiver.taken)[0]["incident"]["cause"]["kind"] == "check_failed"
    insert(ago(minutes=1))
    wait_for(lambda: receiver.taken("resolved"))
    assert hopwatch.json("check", "--url", hopwatch.url)["results"][0]["status"] == "pass"


@pytest.mark.slow
def test_one_server_per_sqlite_file_but_commands_work_beside_it(hopwatch):
    hopwatch.serve()
    second = Hopwatch(hopwatch.folder).run("serve", "--port", 0)
    assert (second.returncode, "A server is running" in second.stderr) == (2, True)
    assert hopwatch.run("rebuild").returncode == 0
    taken = Hopwatch(hopwatch.folder, f"sqlite:///{hopwatch.folder}/other.db").run(
        "serve", "--port", hopwatch.port
    )
    assert (taken.returncode, "Choose another --host or --port" in taken.stderr) == (2, True)


def test_the_server_waits_for_postgresql_and_says_so_once(postgres, monkeypatch, caplog):
    url = postgres.url("not_there_yet")
    naps = []

    def nap(seconds):
        naps.append(seconds)
        if len(naps) == 3:
            postgres.new_database("not_there_yet")

    monkeypatch.setattr("collector.server.main.time", SimpleNamespace(sleep=nap))
    with closing(await_store(url)) as store:
        assert log.is_empty(store)
    assert (len(naps), caplog.text.count("Waiting for the store")) == (3, 1)


def test_a_sqlite_file_that_cannot_be_opened_is_not_waited_for(tmp_path):
    (tmp_path / "store.db").write_text("not a database " * 20)
    with pytest.raises(StoreUnavailableError, match="not a database"):
        await_store(f"sqlite:///{tmp_path}/store.db")


@pytest.mark.slow
def test_a_server_without_its_store_holds_its_port_open_and_stops_cleanly(hopwatch):
    port, environment = free_port(), hopwatch.environment
    command = [
        COMMAND,
        "serve",
        "--port",
        str(port),
        "--db",
        f"postgresql://u:hunter2@127.0.0.1:{free_port()}/d",
    ]
    with subprocess.Popen(command, cwd=hopwatch.folder, env=environment, stderr=subprocess.PIPE) as server:
        try:
            said = server.stderr.readline().decode()
            socket.create_connection(("127.0.0.1", port)).close()
        finally:
            server.terminate()
    assert ("Waiting for the store" in said, "hunter2" in said, server.returncode) == (True, False, 0)
