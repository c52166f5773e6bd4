"""Runs gates in a child process, where decoding a thousand failing rows cannot hold up ingest."""

import logging
import os
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from collector import clock
from collector.children import EXIT_SECONDS, child_process
from collector.gate_worker import GateWorker
from collector.installation import Installation
from collector.live import Live
from monitors.config.sections import Config
from monitors.gates.queue import has_work
from sql.errors import StoreUnavailableError
from sql.store import Store

IDLE_SECONDS = 1
TICK_SECONDS = 0.2
STOP_SECONDS = 5

logger = logging.getLogger(__name__)


class GateRunner:
    """Starts the child at the first gate, so that a server without gates pays nothing for them."""

    def __init__(self, live: Live) -> None:
        self._live, self._store = live, live.last.store
        self._stopping = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, name="gates", daemon=True)

    def start(self) -> None:
        self._supervisor.start()

    def stop(self) -> None:
        self._stopping.set()
        self._supervisor.join(STOP_SECONDS)

    def _supervise(self) -> None:
        while not self._stopping.wait(IDLE_SECONDS):
            with suppress(StoreUnavailableError):
                if has_work(self._store, clock.now()):
                    self._run_child()

    def _run_child(self) -> None:
        url, sent = self._store.url.render_as_string(hide_password=False), self._live.last.declared
        with child_process(_work, url, sent) as (child, pipe), suppress(OSError):
            while child.is_alive() and not self._stopping.wait(TICK_SECONDS / 4):
                if self._live.last.declared is not sent:
                    pipe.send(sent := self._live.last.declared)
        if not self._stopping.is_set():
            logger.error("The gate process ended with code %s. Its gates will be run again.", child.exitcode)


def _work(parent: Connection, url: str, config: Config) -> None:
    live = Live(Installation(Store(url), config))
    worker = GateWorker(live.last.store, live.current)
    # The parent's end closes when it does.
    with suppress(EOFError, OSError):
        while True:
            if parent.poll(TICK_SECONDS):
                config = parent.recv()
            with suppress(StoreUnavailableError):
                if config is not live.last.declared:
                    live.reconfigure(config)
                worker.tick()
    # Work that is cut off has written nothing. A store that hangs must not keep us: the leases end anyway.
    handing_back = threading.Thread(target=worker.hand_back, daemon=True)
    handing_back.start()
    handing_back.join(EXIT_SECONDS)
    os._exit(0)
