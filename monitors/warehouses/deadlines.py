"""Runs a driver on a thread of its own, so that its caller can stop waiting.

A server's statement timeout does nothing once the server is frozen or cut off, and a socket's timeout
starts again with every byte.
"""

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import timedelta
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from monitors.warehouses.engine import Engine, WarehouseError

T = TypeVar("T")

CLOSE_SECONDS = 5


class NoAnswerError(WarehouseError):
    """Our own deadline passed."""


class GuardedConnection:
    """After a call has passed its deadline, the connection is cut and must not be used again."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._connection: Any = None
        self._is_closing = False
        self._calls: SimpleQueue[tuple[Callable[[Any], Any], Future[Any]] | None] = SimpleQueue()
        # Not an executor, whose threads the interpreter waits for when it exits.
        self._thread = Thread(target=self._serve, name="warehouse", daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    def open(self, timeout: timedelta) -> None:
        def connect(_: None) -> None:
            self._connection = self._engine.connect(timeout)

        self.call(connect, self._engine.connect_seconds(timeout))

    def call(self, work: Callable[[Any], T], seconds: float) -> T:
        """`work` is given the driver's connection."""
        answer: Future[T] = Future()
        self._calls.put((work, answer))
        try:
            if not wait([answer], seconds).done:
                raise NoAnswerError(f"it gave no answer within the time limit of {seconds:g} s")
        except BaseException:
            self._cut()
            raise
        return answer.result()

    def close(self) -> None:
        if not self._is_closing:
            self._is_closing = True
            self._calls.put(None)
            self._thread.join(CLOSE_SECONDS)
            if not self.has_ended:
                self._cut()

    def _cut(self) -> None:
        self._is_closing = True
        self._calls.put(None)
        if self._connection is not None:
            with suppress(Exception):
                self._engine.interrupt(self._connection)

    def _serve(self) -> None:
        for work, answer in iter(self._calls.get, None):
            try:
                answer.set_result(work(self._connection))
            except BaseException as error:
                answer.set_exception(error)
        if self._connection is not None:
            with suppress(Exception):
                self._connection.close()
