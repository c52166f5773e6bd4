"""Keeps a worker running in a child process, where it cannot keep ingest from the interpreter.

The protocol is the same for every worker. The child sends reports of the tasks that have ended since it last
spoke, and the parent answers with a new config, None or STOP. Each side speaks only when spoken to, so
neither blocks on a full pipe when the other is frozen.
"""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Protocol

from collector.app import App, LiveApp
from collector.server import processes
from sql.errors import StoreUnavailableError
from sql.store import Store

TICK_SECONDS = 0.2
IDLE_SECONDS = 1
RESTART_SECONDS = 2
HUNG_SECONDS = 60
# For a worker to finish.
STOP_SECONDS = 8

logger = logging.getLogger(__name__)


class Command(Enum):
    STOP = auto()


@dataclass(frozen=True)
class TaskReport:
    kind: str
    seconds: float
    is_ok: bool


class Worker(Protocol):
    """Lives in the child. It may be killed at any moment, so its work must be safe to repeat."""

    def tick(self) -> None: ...
    def stop(self) -> None: ...


OnReport = Callable[[TaskReport], None]
StartWorker = Callable[[LiveApp, OnReport], Worker]


class Supervisor:
    """Replaces a child that dies or hangs, and passes it each new config. It ends when this process does."""

    def __init__(
        self,
        name: str,
        start_worker: StartWorker,
        live: LiveApp,
        report: OnReport,
        is_needed: Callable[[], bool] = lambda: True,
    ) -> None:
        """No child is started until `is_needed` says so. `start_worker` is pickled."""
        self._name, self._start_worker, self._live = name, start_worker, live
        self._report, self._is_needed = report, is_needed
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name=f"{name} supervisor", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(STOP_SECONDS + 2 * processes.EXIT_SECONDS)

    def _supervise(self) -> None:
        while not self._stopping.is_set():
            pause = IDLE_SECONDS
            try:
                if self._is_needed():
                    pause = RESTART_SECONDS
                    self._run_child()
            except StoreUnavailableError:
                # Ingest and the monitors each report it.
                pass
            except Exception:
                logger.exception("The %s process cannot be started, and will be tried again", self._name)
            self._stopping.wait(pause)

    def _run_child(self) -> None:
        url = self._live.last.store.url.render_as_string(hide_password=False)
        with (
            processes.child_process(_work, url, self._start_worker) as (child, pipe),
            suppress(EOFError, OSError),
        ):
            if self._converse(pipe):
                pipe.send(Command.STOP)
                child.join(STOP_SECONDS)
        if not self._stopping.is_set():
            logger.error(
                "The %s process ended with code %s, and is being restarted", self._name, child.exitcode
            )

    def _converse(self, pipe: Connection) -> bool:
        """Returns whether the child has begun, and is fit to finish its work."""
        sent, silence = None, 0.0
        while not self._stopping.is_set():
            if pipe.poll(TICK_SECONDS):
                for run in pipe.recv():
                    self._report(run)
                if self._stopping.wait(TICK_SECONDS if sent else 0):
                    break
                config = self._live.last.declared
                pipe.send(None if config is sent else config)
                sent, silence = config, 0.0
            # Counted, not timed: a pause of the whole machine is no fault of the child's.
            elif sent and (silence := silence + TICK_SECONDS) > HUNG_SECONDS:
                logger.error("The %s process has not answered for %s s.", self._name, HUNG_SECONDS)
                return False
        return sent is not None


def _work(parent: Connection, url: str, start_worker: StartWorker) -> None:
    store, config, live, worker = Store(url), None, None, None
    runs: SimpleQueue[TaskReport] = SimpleQueue()
    with suppress(EOFError, OSError):
        parent.send([])
        while (message := parent.recv()) is not Command.STOP:
            config = message or config
            # While the store is away, each tick tries again, and the worker goes on with the old config.
            with suppress(StoreUnavailableError):
                if config and live is None:
                    live = LiveApp(App(store, config))
                elif config and live and config is not live.last.declared:
                    live.reconfigure(config)
            if live:
                with suppress(StoreUnavailableError):
                    worker = worker or start_worker(live, runs.put)
                    worker.tick()
            parent.send([runs.get() for _ in range(runs.qsize())])
        if worker:
            with suppress(StoreUnavailableError):
                worker.stop()
    # Python would wait for the threads that a driver has left behind.
    os._exit(0)
