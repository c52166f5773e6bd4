"""Runs the scheduler in a child process, where a long sweep cannot keep ingest from the interpreter."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue

from collector.children import child_process
from collector.installation import Installation
from collector.interpreter import tune_interpreter
from collector.progress import Done
from monitors.config.sections import Config
from sql.errors import StoreUnavailableError
from sql.store import Store

TICK_SECONDS = 0.25
RESTART_SECONDS = 2
# Longer than a delivery takes, so that a restart does not make one be sent twice.
FINISH_SECONDS = 5
STOP_SECONDS = FINISH_SECONDS + 3
HUNG_SECONDS = 60
STOP = "stop"

logger = logging.getLogger(__name__)


class Watcher:
    """Keeps the child running. The child ends as soon as this process does, however that happens."""

    def __init__(
        self,
        installation: Installation,
        server: str,
        on_work: Callable[[Done], None],
    ) -> None:
        self._store, self._config = installation.store, installation.declared
        self._server, self._on_work = server, on_work
        self._stopping = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, name="watcher", daemon=True)

    def start(self) -> None:
        self._supervisor.start()

    def reconfigure(self, config: Config) -> None:
        """The child, and any that replaces it, goes on with this config."""
        self._config = config

    def stop(self) -> None:
        self._stopping.set()
        self._supervisor.join(STOP_SECONDS + 2)

    def _supervise(self) -> None:
        url = self._store.url.render_as_string(hide_password=False)
        while not self._stopping.is_set():
            try:
                with child_process(_watch, url, self._server) as (child, pipe), suppress(EOFError, OSError):
                    if self._converse(pipe):
                        pipe.send(STOP)
                        child.join(STOP_SECONDS)
            except OSError as error:
                logger.error("The monitor process cannot be started, and will be tried again: %s", error)
            else:
                if not self._stopping.is_set():
                    logger.error(
                        "The monitor process ended with code %s, and is being restarted", child.exitcode
                    )
            self._stopping.wait(RESTART_SECONDS)

    def _converse(self, pipe: Connection) -> bool:
        """Each side speaks only when asked, so neither blocks on a full pipe when the other is frozen.

        Returns whether the child has begun, and is fit to finish its work.
        """
        sent, has_begun, is_awaited, silence = None, False, True, 0.0
        while not self._stopping.is_set():
            if not is_awaited:
                config = self._config
                pipe.send(None if config is sent else config)
                sent, is_awaited, silence = config, True, 0.0
            elif pipe.poll(TICK_SECONDS):
                for each in pipe.recv():
                    self._on_work(each)
                has_begun, is_awaited = True, False
                self._stopping.wait(TICK_SECONDS if sent else 0)
            # Counted, not timed: a pause of the whole machine is no fault of the child's.
            elif (silence := silence + TICK_SECONDS) > HUNG_SECONDS and has_begun:
                logger.error("The monitor process has not answered for %s s.", HUNG_SECONDS)
                return False
        return has_begun


def _watch(parent: Connection, url: str, server: str) -> None:
    if hasattr(os, "nice"):
        # A late sweep catches up. A late answer to a sender loses its event.
        os.nice(5)
    from collector.scheduler import Scheduler

    tune_interpreter()
    store, scheduler, config = Store(url), None, None
    runs: SimpleQueue[Done] = SimpleQueue()
    # The parent's end closes when it does. Work that is cut off is safe to repeat.
    with suppress(EOFError, OSError):
        parent.send([])
        while (message := parent.recv()) != STOP:
            config = message or config
            if scheduler and message:
                scheduler.reconfigure(message)
            elif config and not scheduler:
                with suppress(StoreUnavailableError):
                    scheduler = Scheduler(Installation(store, config), runs.put, server)
                    scheduler.start()
            parent.send([runs.get() for _ in range(runs.qsize())])
        if scheduler:
            scheduler.stop(FINISH_SECONDS)
    os._exit(0)
