"""Commits events in a child process once they pour in, so that decoding has the interpreter to itself.

A quiet server commits by itself, and saves the memory. So does one whose child is starting or has died.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from collector.server import processes
from collector.server.startup import tune_interpreter
from lineage.ingest import log
from lineage.ingest.parse import Entry
from sql.errors import StoreUnavailableError
from sql.schema import DERIVED
from sql.store import Store

# So many events within so many seconds start the child.
BUSY_EVENTS, BUSY_SECONDS = 1000, 5

_TABLES = {table.name: table for table in DERIVED}

logger = logging.getLogger(__name__)


class CommitProcess:
    """For one thread, which must outlive the child."""

    def __init__(self, store: Store) -> None:
        self._store, self._stack = store, ExitStack()
        self._child: BaseProcess | None = None
        self._pipe: Connection | None = None
        self._counted, self._counting_since = 0, time.monotonic()
        self.is_running = False

    def append(self, entries: Sequence[Entry]) -> None:
        """What the child may have half done is done again here, and duplicates are harmless."""
        try:
            if self._has_child(len(entries)) and self._hand_over(entries):
                return
        except (EOFError, OSError):
            logger.error("The commit process has ended. The server commits by itself for now.")
            self.close()
        log.append(self._store, entries)

    def kill(self) -> None:
        """From any thread, when a commit hangs."""
        if child := self._child:
            child.kill()

    def close(self) -> None:
        self._child, self._pipe, self.is_running, self._counted = None, None, False, 0
        self._stack.close()

    def _has_child(self, events: int) -> bool:
        if self._pipe is None and self._is_busy(events):
            url = self._store.url.render_as_string(hide_password=False)
            self._child, self._pipe = self._stack.enter_context(processes.child_process(_commit_all, url))
        if self._pipe and not self.is_running and self._pipe.poll():
            self.is_running = self._pipe.recv()
        return self.is_running

    def _is_busy(self, events: int) -> bool:
        if time.monotonic() - self._counting_since > BUSY_SECONDS:
            self._counted, self._counting_since = 0, time.monotonic()
        self._counted += events
        return self._counted >= BUSY_EVENTS

    def _hand_over(self, entries: Sequence[Entry]) -> bool:
        """False if the store refused an event, which the server then finds out for itself."""
        assert self._pipe
        self._pipe.send([_packed(entry) for entry in entries])
        answer = self._pipe.recv()
        if isinstance(answer, str):
            raise StoreUnavailableError(answer)
        return bool(answer)


def _packed(entry: Entry) -> tuple[Any, ...]:
    rows = [(table.name, row) for table, row in entry.rows]
    return entry.digest, entry.event_time, entry.arrived_at, entry.body, rows, entry.original


def _commit_all(server: Connection, url: str) -> None:
    store = Store(url)
    tune_interpreter()
    with suppress(EOFError, OSError):
        server.send(True)
        while True:
            entries = [
                Entry(
                    digest, at, arrived_at, body, [(_TABLES[name], row) for name, row in rows], None, original
                )
                for digest, at, arrived_at, body, rows, original in server.recv()
            ]
            server.send(_commit(store, entries))
    store.close()


def _commit(store: Store, entries: list[Entry]) -> bool | str:
    try:
        log.append(store, entries)
    except StoreUnavailableError as error:
        return str(error)
    except Exception:
        return False
    return True
