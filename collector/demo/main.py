"""Starts the server on a scratch store, and sends it the recordings over HTTP."""

import gzip
import json
import re
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path

import httpx

from collector import clock
from collector.app import App
from collector.demo import billing, payments
from collector.demo.warehouse import create_warehouse
from collector.server.main import build_server
from collector.server.startup import address_of, listen
from lineage.timestamps import parse_timestamp
from sql.errors import InputError

DEFAULT_PORT = 5000
# Far more than it needs, for a busy machine.
WAIT_SECONDS = 300

# Log links hold times too, with their colons escaped.
_MINUTE = re.compile(r"(\d{4}-\d\d-\d\dT\d\d)(:|%3A)(\d\d)")


@contextmanager
def demo_server(port: int | None, *, once: bool) -> Iterator[str]:
    """Gives its address. With `once`, nobody will look at the pages, so they get no history."""
    with tempfile.TemporaryDirectory(prefix="hopwatch-demo-") as scratch:
        now = clock.now()
        config = create_warehouse(Path(scratch), now, "" if once else billing.config(now))
        app = App.open(f"sqlite:///{scratch}/hopwatch.db", config)
        if not once:
            billing.live_through(app, Path(scratch, "warehouse.db"), now)
            app = billing.gate_batches(app, Path(scratch, "warehouse.db"))
        listener = _listener(port, once=once)
        address, running = address_of(listener), build_server(app, listener, token=None)
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield address
        finally:
            running.should_exit = True
            thread.join()
            app.store.close()


def send_recordings(address: str) -> int:
    now = clock.now()
    events = recording_ending_by("load_fails", now - timedelta(minutes=8))
    events += recording_ending_by("dag_goes_silent", now - timedelta(minutes=4))
    events += payments.events(now)
    with httpx.Client(base_url=address, trust_env=False, timeout=WAIT_SECONDS) as producer:
        for event in events:
            producer.post("/api/v1/lineage", content=event).raise_for_status()
    return len(events)


def _listener(port: int | None, *, once: bool) -> socket.socket:
    if port is None and not once:
        with suppress(InputError):
            return listen("127.0.0.1", DEFAULT_PORT)
    return listen("127.0.0.1", port or 0)


def recording_ending_by(name: str, end: datetime) -> list[bytes]:
    """Shifts by whole minutes, so that the runs stay on their cron schedules."""
    text = gzip.decompress(
        files(__package__).joinpath("recordings", f"{name}.jsonl.gz").read_bytes()
    ).decode()
    last = max(parse_timestamp(json.loads(line)["eventTime"]) for line in text.splitlines())
    shift = timedelta(minutes=(end - last) // timedelta(minutes=1))

    def shifted(match: re.Match[str]) -> str:
        moved = parse_timestamp(f"{match[1]}:{match[3]}") + shift
        return f"{moved:%Y-%m-%dT%H}{match[2]}{moved:%M}"

    return _MINUTE.sub(shifted, text).encode().splitlines()
