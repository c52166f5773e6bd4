"""Starts the server on a scratch store, sends it the recordings over HTTP, and prints what it answers."""

import logging
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import httpx

from collector import clock, server
from collector.cli.output import say
from collector.cli.remote import Remote
from collector.cli.trace_tree import print_trace
from collector.demo import gating, history
from collector.demo.replay import recording_ending_by
from collector.demo.warehouse import TABLE, create_warehouse
from collector.installation import Installation
from collector.listening import address_of, listen
from collector.logs import configure_logging
from lineage.status.faults import CauseKind
from lineage.text import counted
from lineage.trace.answers import Trace
from monitors.incidents.listing import IncidentList
from sql.errors import InputError, StoreUnavailableError

DEFAULT_PORT = 5000
WAIT_SECONDS = 30
SCENES = {
    "A load failed, and dbt then built everything green on stale data": "marts.fct_order_line",
    "A DAG went silent": "raw.fx_rates",
    "A table that no pipeline reports on went stale": TABLE,
}


def run_demo(port: int | None, *, once: bool) -> None:
    configure_logging(logging.ERROR)
    # So that the scratch folder is removed on SIGTERM as on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="hopwatch-demo-") as scratch:
        now = clock.now()
        config = create_warehouse(Path(scratch), now, "" if once else history.config(now))
        installation = Installation.open(f"sqlite:///{scratch}/hopwatch.db", config)
        if not once:
            say("Computing four weeks of history for the web pages.")
            history.live_through(installation, Path(scratch, "warehouse.db"), now)
            installation = gating.gate_batches(installation, Path(scratch, "warehouse.db"))
        with _serving(installation, _listener(port, once=once)) as address:
            events = recording_ending_by("load_fails", now - timedelta(minutes=8))
            events += recording_ending_by("dag_goes_silent", now - timedelta(minutes=4))
            with httpx.Client(base_url=address, trust_env=False, timeout=WAIT_SECONDS) as producer:
                for event in events:
                    producer.post("/api/v1/lineage", content=event).raise_for_status()
            say(f"Sent {counted(len(events), 'event')} recorded from Airflow and dbt to {address}.")
            _show(Remote(address))
            if not once:
                say()
                say(f"Still serving until Ctrl-C. Open {address}, or try:")
                say(f"  {sys.argv[0]} trace dim_customer --url {address}")
                threading.Event().wait()


def _show(collector: Remote) -> None:
    incidents = _await_incidents(collector)
    for number, (scene, dataset) in enumerate(SCENES.items(), 1):
        _heading(f"{number}. {scene}", f"hopwatch trace {dataset}")
        print_trace(collector.get("trace", Trace, name=dataset))
    _heading("One incident per root cause", "hopwatch incidents")
    for incident in reversed(incidents.incidents):
        say(f"{incident.id}  {incident.title}")


def _heading(title: str, command: str) -> None:
    say()
    say((f"━━ {title}", "bold blue"))
    say((f"$ {command}", "dim"))
    say()


def _await_incidents(collector: Remote) -> IncidentList:
    """The server's own timers find the faults, as they would in production."""
    deadline = time.monotonic() + WAIT_SECONDS
    while time.monotonic() < deadline:
        answer = collector.get("incidents", IncidentList)
        if {each.cause.kind for each in answer.incidents if not each.gate_ids} >= {
            CauseKind.FAILED,
            CauseKind.MISSED,
            CauseKind.CHECK_FAILED,
        }:
            return answer
        time.sleep(0.2)
    raise StoreUnavailableError(f"The demo's server did not find its three faults in {WAIT_SECONDS} s.")


def _listener(port: int | None, *, once: bool) -> socket.socket:
    if port is None and not once:
        with suppress(InputError):
            return listen("127.0.0.1", DEFAULT_PORT)
    return listen("127.0.0.1", port or 0)


@contextmanager
def _serving(installation: Installation, listener: socket.socket) -> Iterator[str]:
    running = server.build_server(installation, listener, token=None)
    thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
    address = address_of(listener)
    thread.start()
    try:
        yield address
    finally:
        running.should_exit = True
        thread.join()
        installation.store.close()
