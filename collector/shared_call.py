"""Lets any number of requests ask the store one question, without a thread or a connection each."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

from sql.errors import StoreUnavailableError

Answer = TypeVar("Answer")


class SharedCall(Generic[Answer]):
    """One run at a time, `pause` seconds apart. Each caller gets a run that began after it asked."""

    def __init__(self, work: Callable[[], Answer], pause: float = 0) -> None:
        self._work, self._pause = work, pause
        self._lock = threading.Lock()
        self._next: Future[Answer] | None = None
        self._is_running = False

    def start(self) -> Future[Answer]:
        with self._lock:
            if self._next is None:
                self._next = Future()
                # So that a caller who gives up cannot cancel it for the others.
                self._next.set_running_or_notify_cancel()
            if not self._is_running:
                self._is_running = True
                # A daemon, since a store that hangs must not keep the process from ending.
                threading.Thread(target=self._run, daemon=True).start()
            return self._next

    async def answer(self, seconds: float) -> Answer:
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.wrap_future(self.start()), seconds)
        raise StoreUnavailableError("The store is not answering.")

    def _run(self) -> None:
        while future := self._take():
            try:
                future.set_result(self._work())
            except Exception as error:
                future.set_exception(error)
            time.sleep(self._pause)

    def _take(self) -> Future[Answer] | None:
        with self._lock:
            future, self._next = self._next, None
            self._is_running = future is not None
            return future
