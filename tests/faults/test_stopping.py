import signal
import sqlite3
import threading
import time
from contextlib import closing

from tests.support.family import family_of, is_running, needs_proc, signal_all
from tests.support.ports import wait_for
from tests.support.traffic import Traffic

pytestmark = needs_proc


def test_kill_9_under_load_loses_nothing(serve, receiver, tmp_path):
    server = serve(url := f"sqlite:///{tmp_path}/store.db")
    with Traffic(server) as traffic:
        traffic.fail(server, "notified_before")
        wait_for(receiver.taken)
        receiver.status = 503
        traffic.fail(server, "in_the_outbox")
        wait_for(lambda: receiver.requests[-1][0] == 503)
        traffic.flow()
        traffic.fail(server, "just_acknowledged")
        signal_all(family_of(server), signal.SIGKILL)
        server.process.wait()
        receiver.status = 200
        server.serve()
        traffic.flow()
    assert traffic.answers["no answer"]
    traffic.assert_nothing_is_lost(url, receiver)


def test_sigterm_finishes_what_was_begun_and_leaves_nothing_behind(serve, receiver, tmp_path, monkeypatch):
    server = serve(url := f"sqlite:///{tmp_path}/store.db")
    # The receiver keeps a delivery under way until the server has been told to stop.
    may_answer, answer = threading.Event(), receiver.Handler.send_response
    monkeypatch.setattr(
        receiver.Handler, "send_response", lambda *given: may_answer.wait(30) and answer(*given)
    )
    with Traffic(server) as traffic, closing(sqlite3.connect(tmp_path / "store.db", timeout=30)) as store:
        traffic.flow()
        traffic.fail(server, "being_sent")
        wait_for(lambda: receiver.requests)
        # With the write lock taken, every sender's event is in the queue.
        store.execute("BEGIN IMMEDIATE")
        time.sleep(0.5)
        pids, before = family_of(server), len(traffic.acknowledged)
        # As systemd does.
        signal_all(pids, signal.SIGTERM)
        wait_for(lambda: "Shutting down" in server.log)
        store.rollback()
        may_answer.set()
        assert server.process.wait(30) == 0
        assert len(traffic.acknowledged) > before
        assert store.execute("SELECT state, attempts FROM outbox").fetchall() == [("sent", 1)]
    wait_for(lambda: not any(map(is_running, pids)), 5)
    traffic.assert_nothing_is_lost(url, receiver)
    assert server.json("servers") == {"servers": []}


def test_a_monitor_process_that_dies_is_replaced(serve, receiver, tmp_path):
    server = serve(url := f"sqlite:///{tmp_path}/store.db")
    wait_for(lambda: any(replica["holds"] for replica in server.get("servers")["servers"]))
    signal_all(family_of(server)[1:], signal.SIGKILL)
    traffic = Traffic(server)
    traffic.fail(server, "load")
    traffic.assert_nothing_is_lost(url, receiver)
    assert "is being restarted" in server.log
