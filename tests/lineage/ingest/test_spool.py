"""Events that wait in a folder, and what is said where none do."""

import json
from datetime import UTC, datetime, timedelta

from openlineage.client.event_v2 import Job, Run, RunEvent, RunState
from openlineage.client.transport import get_default_factory

from lineage.environments import Environments
from lineage.ingest import log
from lineage.ingest.spool import Spool
from monitors.watermarks import Watermarks
from tests.support.events import at, run
from tests.support.ports import free_port


def later():
    return datetime.now(UTC) + timedelta(minutes=1)


def test_what_the_stock_transport_could_not_deliver_is_stored_and_its_file_deleted(store, tmp_path):
    (folder := tmp_path / "spool").mkdir()
    http = {"type": "http", "url": f"http://127.0.0.1:{free_port()}", "retry": {"total": 0}}
    transports = [http, {"type": "file", "log_file_path": f"{folder}/event"}]
    settings = {"type": "composite", "continue_on_success": False, "transports": transports}
    run_id = "01936f5e-0000-7000-8000-000000000000"
    event = RunEvent(
        eventType=RunState.FAIL, eventTime=at(1).isoformat(), run=Run(run_id), job=Job("n", "load")
    )
    get_default_factory().create(settings).emit(event)
    spool = Spool(folder, Environments())
    spool.drain(store, lambda: datetime.now(UTC))
    assert log.is_empty(store)
    spool.drain(store, later)
    assert (log.count_events(store), list(folder.iterdir())) == (1, [])


def test_a_file_with_anything_but_events_is_never_deleted(store, tmp_path):
    (folder := tmp_path / "spool").mkdir()
    (folder / "package.json").write_text('{"name": "mine"}')
    (folder / "cut.jsonl").write_text(json.dumps(run(1, "load")[0]) + '\n{"eventTime": "20')
    (folder / "notes.txt").write_text("mine")
    Spool(folder, Environments()).drain(store, later)
    assert (log.count_events(store), len(list(folder.iterdir()))) == (1, 3)


def test_a_trace_says_that_events_may_be_missing_until_its_jobs_have_run_again(deployment):
    deployment.send(run(1, "load", [], ["raw"]), run(6, "build", ["raw"], ["mart"]))
    with deployment.store.write() as connection:
        watermarks = Watermarks(connection)
        watermarks.update(down=at(3), up=at(4))
        watermarks.save(connection)

    def is_said(time):
        return any("events may be missing" in gap.message for gap in deployment.trace("mart", time).gaps)

    assert is_said(7)
    deployment.configure(spool="/somewhere")
    assert not is_said(7)
    deployment.configure()
    deployment.send(run(8, "load", [], ["raw"]))
    assert not is_said(9)


def test_a_file_that_is_still_empty_or_is_appended_to_is_left(store, tmp_path, caplog):
    (folder := tmp_path / "spool").mkdir()
    (folder / "event-1.json").touch()
    (folder / "event").write_text(json.dumps(run(1, "load")[0]))
    Spool(folder, Environments()).drain(store, later)
    assert (len(list(folder.iterdir())), "`append`" in caplog.text) == (2, True)
