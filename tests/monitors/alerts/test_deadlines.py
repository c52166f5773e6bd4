import socket
import sys
import threading
from datetime import timedelta

import pytest

from monitors.alerts import deadlines, delivery
from monitors.alerts.channels.registry import CHANNELS
from monitors.alerts.delivery import send_test_alerts
from monitors.alerts.routes import AlertRoute
from tests.monitors.alerts.services import KEY, Dripper
from tests.monitors.alerts.story import configure, fail, stuck, tell
from tests.support.events import at
from tests.support.ports import wait_for

LATE = "it did not finish answering within 0.3 s"
MAIL = "?from=a@example.com&to=b@example.com"
HEADERS = b"HTTP/1.1 200 OK\r\nX: "
LONG_BODY = b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n"
TLS_RECORD = b"\x16\x03\x03\x3f\xff"


@pytest.fixture(autouse=True)
def short_deadlines(monkeypatch):
    for channel in CHANNELS.values():
        monkeypatch.setattr(type(channel), "deadline", timedelta(seconds=0.3))
    monkeypatch.setattr(delivery, "DEADLINE", timedelta(seconds=0.3))


def errors(*routes):
    return [
        result.error
        for result in send_test_alerts([AlertRoute(**route) for route in routes], None, at(1)).results
    ]


def exchanges():
    return [thread for thread in threading.enumerate() if thread.name == "exchange"]


@pytest.mark.parametrize(
    ("channel", "address", "opening", "drop"),
    [
        *((name, "http://{}", HEADERS, b"a") for name in ("webhook", "slack", "teams", "pagerduty", "jsm")),
        ("webhook", "http://{}", b"", b""),
        ("webhook", "http://{}", b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
        ("webhook", "https://{}", TLS_RECORD, b"a"),
        ("smtp", "smtp://{}" + MAIL, b"220 ", b"a"),
        ("smtp", "smtp://{}" + MAIL, b"220 hello\r\n", b"250-more\r\n"),
        ("smtp", "smtps://{}" + MAIL, TLS_RECORD, b"a"),
    ],
)
def test_a_receiver_that_drips_is_hung_up_on(start, channel, address, opening, drop):
    dripper = start(lambda: Dripper(opening, drop))
    assert errors({"to": address.format(dripper.place), "type": channel, "key": KEY}) == [LATE]
    wait_for(lambda: dripper.hung_up == 1 and not exchanges())


def test_it_is_tried_again_and_shown_as_stuck(deployment, start):
    dripper = start(lambda: Dripper(HEADERS))
    configure(deployment, {"to": f"http://{dripper.place}"})
    fail(deployment)
    tell(deployment, 1.1)
    tell(deployment, 1.2)
    assert stuck(deployment, 1.2) == [("opened", "pending", LATE)]
    wait_for(lambda: dripper.hung_up == 2)


def test_a_proxy_that_drips_is_hung_up_on(start, monkeypatch):
    proxy, hook = start(lambda: Dripper(HEADERS)), start()
    monkeypatch.setenv("http_proxy", f"http://{proxy.place}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert errors(hook.route) == [LATE]
    wait_for(lambda: proxy.hung_up == 1)


@pytest.mark.parametrize("channel", ["webhook", "teams"])
def test_a_success_with_an_endless_body_is_delivered(start, channel):
    dripper = start(lambda: Dripper(LONG_BODY))
    assert errors({"to": f"http://{dripper.place}", "type": channel}) == [None]
    wait_for(lambda: dripper.hung_up == 1)


def test_an_endless_mail_reply_is_not_collected(start, monkeypatch):
    monkeypatch.setattr(type(CHANNELS["smtp"]), "deadline", timedelta(seconds=30))
    dripper = start(lambda: Dripper(b"", b"220-more\r\n" * 2000))
    assert "does not end" in errors({"to": f"smtp://{dripper.place}{MAIL}"})[0]


@pytest.mark.slow
def test_apprise_is_hung_up_on(start, monkeypatch):
    monkeypatch.setattr(type(CHANNELS["apprise"]), "deadline", timedelta(seconds=5))
    dripper = start(lambda: Dripper(HEADERS))
    assert errors({"to": f"json://{dripper.place}"}) == ["it did not finish answering within 5 s"]
    wait_for(lambda: dripper.hung_up == dripper.calls and not exchanges())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts all memory towards the limit")
@pytest.mark.slow
def test_apprise_cannot_fill_the_memory_with_an_endless_answer(start, monkeypatch):
    monkeypatch.setattr(type(CHANNELS["apprise"]), "deadline", timedelta(seconds=30))
    dripper = start(lambda: Dripper(LONG_BODY, b"a" * 2**24))
    assert errors({"to": f"json://{dripper.place}"}) == ["Apprise could not deliver it"]
    assert 2**27 < dripper.sent < 2**30


def test_a_heartbeat_that_drips_is_hung_up_on(start, caplog):
    dripper = start(lambda: Dripper(HEADERS))
    delivery.send_heartbeat(f"http://{dripper.place}")
    assert LATE in caplog.text
    wait_for(lambda: dripper.hung_up == 1)


def test_a_hung_name_lookup_holds_one_thread_and_sends_nothing_late(start, monkeypatch):
    hook, answered, look_up = start(), threading.Event(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda *given: answered.wait() and look_up(*given))
    monkeypatch.setattr(deadlines, "SECONDS_TO_UNWIND", 0.05)
    try:
        assert errors(hook.route) == [LATE]
        assert all("previous attempt has not ended" in error for error in errors(hook.route, hook.route))
        assert len(exchanges()) == 1
    finally:
        answered.set()
    wait_for(lambda: not exchanges())
    assert hook.requests == []
    monkeypatch.setattr(type(CHANNELS["webhook"]), "deadline", timedelta(seconds=30))
    assert errors(hook.route) == [None]
