import select
import socket
import threading
from contextlib import suppress

import pytest

from collector.app import App
from collector.operations.client import Remote
from collector.operations.lineage import Tracer
from collector.roles import ServerRole
from collector.server import connections, main
from collector.server.startup import address_of, listen
from sql.errors import StoreUnavailableError
from tests.support.events import run
from tests.support.ports import wait_for
from tests.support.processes import plain_client

HEAD = b"POST %s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 5000000\r\n\r\n"


@pytest.fixture
def served(deployment, monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 0.4)
    monkeypatch.setattr(main, "KEEP_ALIVE_SECONDS", 1)
    monkeypatch.setattr(main, "tune_interpreter", lambda: None)
    with listen("127.0.0.1", 0) as listener:
        server = main.build_server(
            App(deployment.store, deployment.config), listener, None, ServerRole.INGEST
        )
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        wait_for(lambda: server.started)
        yield server, listener
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize(
    ("start", "drip"),
    [
        (HEAD % b"/api/v1/lineage" + b"[" * 100, b""),
        (HEAD % b"/api/v1/lineage/batch" + b"[" * 2**20, b" "),
        (HEAD % b"/login", b"a"),
        (b"POST /api/v1/lineage HTTP/1.1\r\nX-Slow: ", b"a"),
        (b"GET /healthz HTTP/1.1\r\n\r\n", b"\r\n"),
        (b"", b""),
    ],
    ids=["small body", "large body", "another route", "headers", "blank lines", "nothing"],
)
def test_a_request_that_stalls_or_drips_is_ended_and_gives_its_room_back(served, start, drip):
    server, listener = served
    with socket.create_connection(listener.getsockname()) as sender:
        sender.sendall(start)

        def is_closed():
            with suppress(ConnectionError):
                sender.sendall(drip)
                return select.select([sender], [], [], 0)[0] and not sender.recv(65536)
            return True

        wait_for(is_closed)
    wait_for(lambda: server.config.app._ingest.memory.held_bytes == 0)
    with plain_client(address_of(listener)) as client:
        assert client.post("/api/v1/lineage", json=run(1, "load")[0]).status_code == 201


def test_a_stalled_sender_is_told_to_try_again(served):
    with socket.create_connection(served[1].getsockname(), timeout=30) as sender:
        sender.sendall(HEAD % b"/api/v1/lineage")
        assert sender.recv(1000).startswith(b"HTTP/1.1 503")


def test_a_command_gives_up_on_an_answer_that_drips():
    done = threading.Event()

    def drip():
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not done.wait(0.02):
                connection.sendall(b"a")

    with listen("127.0.0.1", 0) as listener:
        threading.Thread(target=drip, daemon=True).start()
        remote = Remote(address_of(listener))
        remote.answer_seconds = 0.3
        with pytest.raises(StoreUnavailableError, match="no whole answer"):
            remote.call(Tracer.missed)
        done.set()
