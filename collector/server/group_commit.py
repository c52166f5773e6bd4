"""One writer commits whatever queued up during its last commit, so many senders share each sync to disk."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import inf

from collector.server.ingest_process import IngestProcess
from lineage.ingest import log
from lineage.ingest.parse import Entry
from sql.errors import StoreUnavailableError
from sql.store import Store

# Senders give up after 5 s, and Java's then drops the event. A 503 before that is retried.
WAIT_SECONDS = 4.0
SECONDS_PER_EVENT, SECONDS_PER_MEGABYTE = 0.002, 0.2
LULL, LONGEST_GATHERING, ENOUGH = 0.001, 0.025, 100
MOST_QUEUED_EVENTS = 10_000
MOST_QUEUED_BYTES = 64 * 1024 * 1024
STUCK = "A commit of events is overdue: the store is slow, or locked by something such as a rebuild."

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Waiting:
    entries: Sequence[Entry]
    size: int
    committed: asyncio.Future[None]


class GroupCommit:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="commit")
        self.process = IngestProcess(store, self._thread)
        self._queue: list[Waiting] = []
        # A lone sender, who waits for each answer, has nobody to wait for.
        self._was_alone = True
        # Waiting, or being committed.
        self.queued_events = self.queued_bytes = 0
        self._writer: asyncio.Task[None] | None = None
        self.failure: str | None = None
        self._refused_at: float | None = None
        self._commit_due_at = inf
        # Called with each group's seconds.
        self.on_commit: Callable[[float], object] = lambda _: None

    @property
    def is_stuck(self) -> bool:
        """Whether the commit under way has outlasted its senders. Every new event would wait behind it."""
        return time.monotonic() > self._commit_due_at

    @property
    def is_refusing(self) -> bool:
        """Whether the last sender was turned away only just now, or the next one would be."""
        refused_at = self._refused_at
        return self.is_stuck or (refused_at is not None and time.monotonic() - refused_at < WAIT_SECONDS)

    async def append(self, entries: Sequence[Entry]) -> None:
        """Returns once the entries are on disk."""
        size = sum(len(entry.body) for entry in entries)
        is_full = (
            self.queued_events + len(entries) > MOST_QUEUED_EVENTS
            or self.queued_bytes + size > MOST_QUEUED_BYTES
        )
        if is_full and self.queued_events:
            self._refused_at = time.monotonic()
            raise StoreUnavailableError("Too many events are waiting for the store.")
        loop = asyncio.get_running_loop()
        committed: asyncio.Future[None] = loop.create_future()
        self._queue.append(Waiting(entries, size, committed))
        self.queued_events += len(entries)
        self.queued_bytes += size
        if self._writer is None or self._writer.done():
            self._writer = loop.create_task(self._write_all())
        timer = loop.call_later(_allowance(len(entries), size), _time_out, committed)
        try:
            await committed
            self._refused_at = None
        except StoreUnavailableError:
            self._refused_at = time.monotonic()
            raise
        finally:
            timer.cancel()

    async def close(self) -> None:
        if self._writer:
            await self._writer
        await self.process.close()
        self._thread.shutdown()

    async def _write_all(self) -> None:
        while self._queue:
            if not self.process.is_running:
                await self._gather()
            group, self._queue = self._queue, []
            started, count = time.perf_counter(), sum(len(waiting.entries) for waiting in group)
            size = sum(waiting.size for waiting in group)
            errors = await self._commit_watched(group, _allowance(count, size))
            self.queued_events -= count
            self.queued_bytes -= size
            self.on_commit(time.perf_counter() - started)
            for waiting, error in zip(group, errors, strict=True):
                if waiting.committed.done():
                    continue
                if error:
                    waiting.committed.set_exception(StoreUnavailableError(error))
                else:
                    waiting.committed.set_result(None)

    async def _commit_watched(self, group: list[Waiting], seconds: float) -> list[str | None]:
        loop = asyncio.get_running_loop()
        self._commit_due_at = time.monotonic() + seconds
        alarm = loop.call_later(seconds, logger.error, f"{STUCK} Senders get 503.")
        try:
            return await self._commit(group)
        finally:
            alarm.cancel()
            self._commit_due_at = inf

    async def _gather(self) -> None:
        """Waits while events pour in. A commit beside them would only fight them for the interpreter."""
        deadline, seen = time.perf_counter() + LONGEST_GATHERING, int(self._was_alone)
        while seen < len(self._queue) and self.queued_events < ENOUGH and time.perf_counter() < deadline:
            seen = len(self._queue)
            await asyncio.sleep(LULL)
        self._was_alone = len(self._queue) == 1

    async def _commit(self, group: list[Waiting]) -> list[str | None]:
        entries = [entry for waiting in group for entry in waiting.entries]
        try:
            if not await self.process.commit(entries):
                await asyncio.get_running_loop().run_in_executor(
                    self._thread, log.append, self._store, entries
                )
        except StoreUnavailableError as error:
            if self.failure is None:
                logger.error("%s", error)
            self.failure = str(error)
            return [self.failure] * len(group)
        except Exception:
            if len(group) > 1:
                # One event that the store refuses must not take its neighbours with it.
                return [error for waiting in group for error in await self._commit([waiting])]
            logger.exception("The store refused an event")
            return ["The store refused the event. The collector's log has the reason."]
        self.failure = None
        return [None] * len(group)


def _allowance(events: int, size: int) -> float:
    """Or a body that is slow only for its size would be refused on every retry."""
    return WAIT_SECONDS + SECONDS_PER_EVENT * events + SECONDS_PER_MEGABYTE * (size // 2**20)


def _time_out(committed: asyncio.Future[None]) -> None:
    # The entries stay queued: storing them late loses nothing, and a resend is a harmless duplicate.
    if not committed.done():
        committed.set_exception(StoreUnavailableError("The store is not answering."))
