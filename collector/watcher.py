"""Runs the scheduler in a child process, where a long sweep cannot keep ingest from the interpreter."""

import logging
import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from datetime import UTC, datetime
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection

from collector.installation import Installation
from collector.logs import configure_logging
from monitors.config.sections import Config
from sql.store import Store

RESTART_SECONDS = 2
STOP_SECONDS = 5

logger = logging.getLogger(__name__)


class Watcher:
    """Keeps the child running. The child ends as soon as this process does, however that happens."""

    def __init__(self, installation: Installation) -> None:
        self._url = installation.store.url.render_as_string(hide_password=False)
        self._config = installation.declared
        self._stopping = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, name="watcher", daemon=True)
        self.last_sweep: datetime | None = None

    def start(self) -> None:
        self._supervisor.start()

    def reconfigure(self, config: Config) -> None:
        """The child, and any that replaces it, goes on with this config."""
        self._config = config

    def stop(self) -> None:
        self._stopping.set()
        self._supervisor.join(STOP_SECONDS)

    def _supervise(self) -> None:
        context = multiprocessing.get_context("spawn")
        while not self._stopping.is_set():
            (ours, theirs), config = context.Pipe(), self._config
            child = context.Process(
                target=_watch, args=(self._url, config, theirs, logger.getEffectiveLevel())
            )
            # Ctrl-C is for the parent to act on. The child inherits this thread's mask.
            if hasattr(signal, "pthread_sigmask"):
                resource_tracker.ensure_running()
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            child.start()
            theirs.close()
            with ours:
                self._listen(ours, config)
            child.join()
            if not self._stopping.is_set():
                logger.error("The monitor process ended with code %s, and is being restarted", child.exitcode)
                self._stopping.wait(RESTART_SECONDS)

    def _listen(self, pipe: Connection, sent: Config) -> None:
        try:
            while not self._stopping.is_set():
                if self._config is not sent:
                    pipe.send(sent := self._config)
                if pipe.poll(0.1):
                    self.last_sweep = datetime.fromtimestamp(pipe.recv(), UTC)
        except (EOFError, OSError):
            return


def _watch(url: str, config: Config, parent: Connection, log_level: int) -> None:
    configure_logging(log_level)
    if hasattr(os, "nice"):
        # A late sweep catches up. A late answer to a sender loses its event.
        os.nice(5)
    from collector.scheduler import Scheduler

    # The parent's end closes when it does. Work that is cut off is safe to repeat.
    with suppress(EOFError, OSError):
        while parent.poll():
            config = parent.recv()
        scheduler = Scheduler(
            Installation(Store(url), config), lambda swept_at: parent.send(swept_at.timestamp())
        )
        scheduler.start()
        while True:
            scheduler.reconfigure(parent.recv())
    os._exit(0)
