import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from collector.app import App, LiveApp
from collector.server.scheduler import Scheduler
from tests.monitors.alerts.services import PagerDuty, Slack
from tests.monitors.alerts.story import configure, fail
from tests.support.events import run
from tests.support.ports import wait_for


def outbox(hopwatch, statement="SELECT state, attempts FROM outbox"):
    with closing(sqlite3.connect(hopwatch.folder / "store.db", timeout=10)) as store, store:
        return store.execute(statement).fetchall()


@pytest.mark.slow
def test_a_kill_before_the_send_or_before_the_mark_loses_no_alert(hopwatch, start):
    hook, watcher = start(), start()
    alerts = {"group_wait": "0s", "routes": [hook.route], "heartbeat": watcher.url}
    hopwatch.configure(sweep_every="1s", alerts=alerts)
    hopwatch.serve()
    # Keeps the message from being claimed, so that the kill lands between commit and send.
    outbox(hopwatch, "CREATE TRIGGER hold BEFORE UPDATE ON outbox BEGIN SELECT RAISE(IGNORE); END")
    hopwatch.post(run(datetime.now(UTC) - timedelta(seconds=5), "load", [], ["raw"], "FAIL"))
    wait_for(lambda: outbox(hopwatch) and watcher.requests)
    hopwatch.kill()
    assert (outbox(hopwatch), hook.requests) == ([("pending", 0)], [])
    outbox(hopwatch, "DROP TRIGGER hold")

    hook.gate.clear()
    hopwatch.serve()
    wait_for(lambda: hook.requests)
    hopwatch.kill()
    assert outbox(hopwatch) == [("pending", 1)]
    hook.gate.set()
    # Puts the end of the message's lease out of reach: the only server need not wait for it.
    outbox(hopwatch, "UPDATE outbox SET next_attempt_at = next_attempt_at + 3600000000")

    hopwatch.serve()
    wait_for(lambda: outbox(hopwatch) == [("sent", 2)])
    first, second = (request.body for request in hook.requests)
    assert first == second and first["event"] == "opened"
    assert hopwatch.get("alerts/undelivered") == {"deliveries": []}
    assert "s3cret" not in hopwatch.log


def test_alerts_test_names_the_route_that_fails(hopwatch, start):
    pager, slack = start(PagerDuty), start(Slack)
    slack.refusals = [(404, {})]
    hopwatch.configure(alerts={"routes": [pager.route, slack.route]})
    done = hopwatch.run("alerts", "test")
    assert done.returncode == 1
    assert [line.split(": ")[1] for line in done.stdout.splitlines()] == [
        "delivered",
        "it answered 404 Not Found",
    ]
    assert "s3cret" not in done.stdout + done.stderr


@pytest.mark.slow
def test_a_webhook_over_https_needs_a_trusted_certificate(hopwatch, receiver, tls):
    hopwatch.uses_real_processes = True  # A process loads the certificate authorities once.
    receiver.socket = tls.wrap_socket(receiver.socket, server_side=True)
    hopwatch.configure(alerts={"routes": [{"to": receiver.url.replace("http:", "https:")}]})
    refused = hopwatch.run("alerts", "test")
    assert (refused.returncode, receiver.requests) == (1, [])
    assert "CERTIFICATE_VERIFY_FAILED" in refused.stdout
    hopwatch.environment["SSL_CERT_FILE"] = str(hopwatch.folder / "cert")
    assert hopwatch.run("alerts", "test").returncode == 0
    assert receiver.taken()


def test_a_message_that_nothing_sends_is_listed(hopwatch, deployment, start):
    configure(deployment, start().route)
    fail(deployment, datetime.now(UTC) - timedelta(minutes=6))
    deployment.sweep(datetime.now(UTC) - timedelta(minutes=5))
    done = hopwatch.run("alerts", "undelivered", "--db", f"sqlite:///{hopwatch.folder}/deployment0.db")
    assert done.returncode == 1
    assert "`opened` of incident 1 has not reached 127.0.0.1" in done.stdout


def test_an_empty_store_is_no_proof_that_all_was_delivered(hopwatch):
    assert "holds no events at all: check --db" in hopwatch.run("alerts", "undelivered").stdout


def test_the_heartbeat_follows_only_a_good_sweep(deployment, start, monkeypatch):
    watcher = start()
    deployment.configure(alerts={"heartbeat": watcher.url})
    scheduler = Scheduler(LiveApp(App(deployment.store, deployment.config)), lambda _: None, "host:1")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("collector.server.scheduler.sweep", lambda *_, **__: 1 / 0)
        scheduler._sweep(deployment.store)
    time.sleep(0.2)
    assert watcher.requests == []
    scheduler._sweep(deployment.store)
    assert wait_for(lambda: watcher.requests)[0].command == "GET"
