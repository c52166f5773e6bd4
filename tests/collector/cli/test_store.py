import gzip
import json
from contextlib import ExitStack

import pytest

from collector.cli.store import rebuild
from collector.replicas import sole_server
from collector.server.health import Heartbeat
from sql.errors import InputError
from sql.members import Duty
from tests.support.deployment import Deployment
from tests.support.events import run
from tests.support.recordings import path_of, recording

LOAD_FAILS = "airflow3/load_fails_mart_green"


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def test_ingest_reads_folders_and_stdin_and_export_gives_it_all_back(hopwatch):
    events, folder = recording(LOAD_FAILS), hopwatch.folder / "in"
    (folder / "deeper").mkdir(parents=True)
    (folder / "a.json").write_text(json.dumps(events[0], indent=2))
    (folder / "b.json").write_text(json.dumps(events[1:10]))
    (folder / "deeper" / "c.jsonl.gz").write_bytes(gzip.compress(lines(events[10:40])))
    (folder / "notes.txt").write_text("not events")
    done = hopwatch.run("ingest", folder, "-", stdin=lines(events[35:]))
    assert (done.returncode, done.stdout) == (0, "Read 75 events, 5 of them already stored.\n")
    assert hopwatch.exported() == events


def test_ingest_names_file_and_line_and_keeps_the_rest(hopwatch):
    start, end = run(1, "load", [], ["t"])
    (hopwatch.folder / "events.jsonl").write_bytes(lines([start]) + b"{oops\n" + lines([{"job": {}}, end]))
    done = hopwatch.run("ingest", "missing.json", "events.jsonl")
    assert done.returncode == 2
    assert [line.partition(": ")[0] for line in done.stderr.splitlines()] == [
        "missing.json",
        "events.jsonl:2",
        "events.jsonl:3",
    ]
    assert hopwatch.exported() == [start, end]


def test_ingest_can_send_to_a_running_collector(hopwatch):
    hopwatch.serve()
    assert (
        hopwatch.run("ingest", path_of(LOAD_FAILS), "--url", hopwatch.url, "--db", "unused").returncode == 0
    )
    assert hopwatch.exported() == recording(LOAD_FAILS)


def test_a_long_rebuild_is_refused_beside_a_server_that_takes_events(store, store_url, monkeypatch, capsys):
    monkeypatch.setattr("collector.cli.store.QUICK_REBUILD", 1)
    Deployment(store).send(run(1, "load", [], ["orders"]))
    with ExitStack() as server:
        server.enter_context(sole_server(store, ""))
        presence = Heartbeat(store, "one:5000", Duty.INGEST, lambda: True)
        presence.renew()
        presence.start()
        server.callback(presence.stop)
        with pytest.raises(InputError, match=r"A server is running on .* or pass --force"):
            rebuild(db=store_url)
        rebuild(force=True, db=store_url)
    rebuild(db=store_url)
    assert capsys.readouterr().out.count("Rebuilt from 2 events.") == 2


def test_prune_goes_only_by_the_servers_config_even_once_it_has_stopped(hopwatch):
    def prune(*options):
        return hopwatch.run("prune", "--keep", "30d", *options)

    def configure(password, **sections):
        warehouses = {"w": {"url": f"sqlite:///{password}.db", "namespace": "shop"}}
        hopwatch.configure(warehouses=warehouses, contracts={"folder": "contracts"}, **sections)

    (hopwatch.folder / "contracts").mkdir()
    configure("one", edges_expire_after="400d")
    hopwatch.serve("--webhook", "http://127.0.0.1:9/").post(run(1, "load"))
    assert prune("--config", hopwatch.folder / "hopwatch.yaml").returncode == 0

    configure("two")
    refused = prune()
    assert refused.returncode == 2
    assert "differs from the server's in edges_expire_after, so" in refused.stderr
    assert hopwatch.run("reload", "--url", hopwatch.url).returncode == 0
    assert prune().returncode == 0

    hopwatch.kill()
    (hopwatch.folder / "hopwatch.yaml").unlink()
    assert "No config was given" in prune().stderr
    assert prune("--force").returncode == 0
