"""Commits single events in a child process once they pour in, so that decoding has the interpreter to itself.

A quiet server commits by itself, and saves the memory. So does one whose child is starting or has died.
The event loop talks to the child directly: a thread in between would wait for the interpreter at each step.
"""

import asyncio
import json
import logging
import os
import pickle
import socket
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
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
HUNG_SECONDS = 60
# A larger group costs about as much to hand over as to commit.
MOST_EVENTS = 200

_TABLES = {table.name: table for table in DERIVED}

logger = logging.getLogger(__name__)


class CommitProcess:
    def __init__(self, store: Store, thread: Executor) -> None:
        """The child ends with the thread that starts it."""
        self._url, self._thread = store.url.render_as_string(hide_password=False), thread
        self._child = ExitStack()
        self._starting: asyncio.Task[None] | None = None
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._counted, self._counting_since = 0, time.monotonic()
        self.is_running = False

    async def append(self, entries: Sequence[Entry]) -> bool:
        """False if the caller has to commit them. The child may have done so too, which is harmless."""
        if len(entries) > MOST_EVENTS:
            return False
        if not (self.is_running and self._streams):
            if self._starting is None and self._is_busy(len(entries)):
                self._starting = asyncio.create_task(self._start())
            return False
        reader, writer = self._streams
        try:
            writer.write(pickle.dumps([_packed(entry) for entry in entries]))
            async with asyncio.timeout(HUNG_SECONDS):
                answer = json.loads(await reader.readuntil())
        except (EOFError, OSError, RuntimeError):
            logger.error("The commit process has died or hangs. The server commits by itself for now.")
            await self.close()
            return False
        if isinstance(answer, str):
            raise StoreUnavailableError(answer)
        return bool(answer)

    async def close(self) -> None:
        if self._starting:
            self._starting.cancel()
        if self._streams:
            self._streams[1].transport.abort()
        self._starting, self._streams, self.is_running, self._counted = None, None, False, 0
        await asyncio.get_running_loop().run_in_executor(self._thread, self._child.close)

    def _is_busy(self, events: int) -> bool:
        if time.monotonic() - self._counting_since > BUSY_SECONDS:
            self._counted, self._counting_since = 0, time.monotonic()
        self._counted += events
        return self._counted >= BUSY_EVENTS and os.name == "posix"

    async def _start(self) -> None:
        def spawn() -> socket.socket:
            _, pipe = self._child.enter_context(processes.child_process(_commit_all, self._url))
            return socket.socket(fileno=os.dup(pipe.fileno()))

        try:
            connected = await asyncio.get_running_loop().run_in_executor(self._thread, spawn)
            self._streams = await asyncio.open_unix_connection(sock=connected)
            await self._streams[0].readuntil()
            self.is_running = True
        except (EOFError, OSError) as error:
            logger.error("The commit process cannot be started, so the server commits by itself: %r", error)


def _packed(entry: Entry) -> tuple[Any, ...]:
    rows = [(table.name, row) for table, row in entry.rows]
    return entry.digest, entry.event_time, entry.arrived_at, entry.body, rows, entry.original


def _unpacked(packed: tuple[Any, ...]) -> Entry:
    digest, event_time, arrived_at, body, rows, original = packed
    rows = [(_TABLES[name], row) for name, row in rows]
    return Entry(digest, event_time, arrived_at, body, rows, None, original)


def _commit_all(server: Connection, url: str) -> None:
    """Answers each group with a line of JSON: true, why the store is away, or false for a refusal."""
    store = Store(url)
    tune_interpreter()
    with (
        suppress(EOFError, OSError, pickle.UnpicklingError),
        open(server.fileno(), "rb", closefd=False) as groups,
    ):
        answer: bool | str = True
        while os.write(server.fileno(), json.dumps(answer).encode() + b"\n"):
            answer = _commit(store, list(map(_unpacked, pickle.load(groups))))
    store.close()


def _commit(store: Store, entries: list[Entry]) -> bool | str:
    try:
        log.append(store, entries)
    except StoreUnavailableError as error:
        return str(error)
    except Exception:
        return False
    return True
