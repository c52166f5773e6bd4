"""A child process that gives a busy server a second core: it commits single events, and decodes batches.

A quiet server does both by itself, and saves the memory. So does one whose child is starting or has died.
The event loop talks to the child directly: a thread in between would wait for the interpreter at each step.
"""

import asyncio
import logging
import os
import pickle
import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

from collector.server import processes
from collector.server.startup import tune_interpreter
from lineage.ingest import log
from lineage.ingest.parse import Entry
from lineage.producers.event import BadEventError
from sql.errors import StoreUnavailableError
from sql.schema import DERIVED
from sql.store import Store

# So many events within so many seconds start the child.
BUSY_EVENTS, BUSY_SECONDS = 1000, 5
# After so long without an answer the child is hung, or not needed. It is started again no sooner.
SILENT_SECONDS = 60
# A larger group costs about as much to hand over as to commit.
MOST_EVENTS = 200
# Enough to keep it at work between two turns of the loop. A commit waits behind them.
MOST_WAITING, MOST_BYTES = 10, 1024 * 1024
LENGTH_BYTES = 4

_POSITIONS = {table: position for position, table in enumerate(DERIVED)}

Decode = Callable[[bytes], Entry]

logger = logging.getLogger(__name__)


class _Link(asyncio.Protocol):
    """Answers come in the order of the calls. A task that read them would add a turn of the loop."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self._loop, self._received = asyncio.get_running_loop(), bytearray()
        self._silence: asyncio.TimerHandle | None = None
        self.ready: asyncio.Future[Any] = self._loop.create_future()
        self.waiting = deque([self.ready])
        self.ended, self.was_idle = asyncio.Event(), False

    def ask(self, *call: Any) -> asyncio.Future[Any]:
        """The answer is None if the child ends first."""
        if not self.waiting:
            self._start_silence()
        self.waiting.append(answer := self._loop.create_future())
        self._transport.write(pickle.dumps(call))
        return answer

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= (end := LENGTH_BYTES + int.from_bytes(received[:LENGTH_BYTES])):
            self._answer(pickle.loads(received[LENGTH_BYTES:end]))
            del received[:end]
        self._start_silence()

    def connection_lost(self, _: Exception | None) -> None:
        if self._silence:
            self._silence.cancel()
        # First, so that the child is ended before a caller commits by itself. It may hold the store's lock.
        self.ended.set()
        while self.waiting:
            self._answer(None)

    def _answer(self, answer: Any) -> None:
        if not (waiting := self.waiting.popleft()).cancelled():
            waiting.set_result(answer)

    def _start_silence(self) -> None:
        if self._silence:
            self._silence.cancel()
        self._silence = self._loop.call_later(SILENT_SECONDS, self._hang_up)

    def _hang_up(self) -> None:
        self.was_idle = not self.waiting
        self._transport.abort()


class IngestProcess:
    def __init__(self, store: Store, thread: Executor) -> None:
        """The child ends with the thread that starts it."""
        self._url, self._thread = store.url.render_as_string(hide_password=False), thread
        self._conversation: asyncio.Task[None] | None = None
        self._link: _Link | None = None
        self._last_commit: asyncio.Future[Any] | None = None
        self._counted, self._counting_since = 0, time.monotonic()
        self._next_start = 0.0

    @property
    def is_running(self) -> bool:
        return self._link is not None and self._link.is_open

    async def commit(self, entries: Sequence[Entry]) -> bool:
        """False if the caller has to commit them. The child may have done so too, which is harmless."""
        self._start_if_busy(len(entries))
        if not (self._link and self.is_running) or len(entries) > MOST_EVENTS:
            return False
        self._last_commit = self._link.ask(_commit, list(map(_packed, entries)))
        answer = await self._last_commit
        if isinstance(answer, StoreUnavailableError):
            raise answer
        return bool(answer)

    async def decode(self, bodies: list[bytes], decode: Decode) -> list[Entry] | None:
        """None if the caller has to decode them. The entries come without their facts."""
        if not (self._link and self.is_running) or sum(map(len, bodies)) > MOST_BYTES:
            return None
        # Behind a commit that the store holds up, a sender would wait in place of getting 503.
        if len(self._link.waiting) >= MOST_WAITING or self._last_commit in self._link.waiting:
            return None
        answer = await self._link.ask(_decode, bodies, decode)
        return answer and list(map(_unpacked, answer))

    async def close(self) -> None:
        if self._conversation:
            self._conversation.cancel()
            await asyncio.wait([self._conversation])

    def _start_if_busy(self, events: int) -> None:
        now = time.monotonic()
        if now - self._counting_since > BUSY_SECONDS:
            self._counted, self._counting_since = 0, now
        self._counted += events
        is_needed = self._counted >= BUSY_EVENTS and now >= self._next_start and os.name == "posix"
        if is_needed and (self._conversation is None or self._conversation.done()):
            self._conversation = asyncio.create_task(self._converse())

    async def _converse(self) -> None:
        def spawn() -> socket.socket:
            _, pipe = child.enter_context(processes.child_process(_answer_all, self._url))
            return socket.socket(fileno=os.dup(pipe.fileno()))

        child, loop, transport = ExitStack(), asyncio.get_running_loop(), None
        try:
            connected = await loop.run_in_executor(self._thread, spawn)
            transport, link = await loop.create_unix_connection(_Link, sock=connected)
            self._link = link if await link.ready else None
            await link.ended.wait()
            if not link.was_idle:
                raise ConnectionError("it has died or hangs")
        except OSError as error:
            logger.error("The server does the work of its ingest process for now: %s", error)
            self._next_start = time.monotonic() + SILENT_SECONDS
        finally:
            self._link = None
            if transport:
                transport.abort()
            await loop.run_in_executor(self._thread, child.close)


def _packed(entry: Entry) -> tuple[Any, ...]:
    rows = [(_POSITIONS[table], row) for table, row in entry.rows]
    return entry.digest, entry.event_time, entry.arrived_at, entry.body, rows, entry.original


def _unpacked(packed: tuple[Any, ...]) -> Entry:
    digest, event_time, arrived_at, body, rows, original = packed
    rows = [(DERIVED[position], row) for position, row in rows]
    return Entry(digest, event_time, arrived_at, body, rows, None, original)


def _answer_all(server: Connection, url: str) -> None:
    store = Store(url)
    tune_interpreter()
    with (
        suppress(EOFError, OSError, pickle.UnpicklingError),
        open(server.fileno(), "rb", closefd=False) as calls,
        open(server.fileno(), "wb", closefd=False) as answers,
    ):
        answer = pickle.dumps(True)
        while True:
            answers.write(len(answer).to_bytes(LENGTH_BYTES) + answer)
            answers.flush()
            work, *arguments = pickle.load(calls)
            answer = pickle.dumps(work(store, *arguments))
    store.close()


def _commit(store: Store, packed: list[Any]) -> bool | StoreUnavailableError:
    try:
        log.append(store, list(map(_unpacked, packed)))
    except StoreUnavailableError as error:
        return error
    except Exception:
        return False
    return True


def _decode(_: Store, bodies: list[bytes], decode: Decode) -> list[Any] | None:
    with suppress(BadEventError):
        return [_packed(decode(body)) for body in bodies]
    return None
