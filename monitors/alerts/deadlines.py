"""A time limit for a whole exchange with a receiver.

A socket's own timeout starts again with each byte, and does not cover the name lookup. So the exchange runs
in a thread, and at the deadline its sockets are shut down, which ends whatever it is waiting for.
"""

import socket
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta

SECONDS_TO_UNWIND = 1


class DeadlineError(Exception):
    """Its text never holds the address."""

    def __init__(self, reason: str, *, may_have_arrived: bool = False) -> None:
        super().__init__(reason)
        self.may_have_arrived = may_have_arrived


class _Exchange:
    def __init__(self) -> None:
        self.is_over = False
        self._sockets: list[socket.socket] = []
        self._lock = threading.Lock()

    def watch(self, connection: socket.socket) -> None:
        with self._lock:
            if self.is_over:
                connection.close()
                raise TimeoutError("connected after the deadline")
            # A copy, because starting TLS detaches the original from its descriptor.
            self._sockets.append(connection.dup())

    def end(self) -> None:
        with self._lock:
            self.is_over = True
            for connection in self._sockets:
                with connection, suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


_current: ContextVar[_Exchange] = ContextVar("exchange")
# Nothing can interrupt a name lookup. While one hangs, its receiver gets no second thread.
_stuck: set[Hashable] = set()


def within(limit: timedelta, receiver: Hashable, work: Callable[[], object]) -> None:
    """Raises what `work` raises, or DeadlineError. Work that is cut off may yet succeed, or raise one."""
    if receiver in _stuck:
        raise DeadlineError("the previous attempt has not ended; check that the host's name resolves")
    exchange = _Exchange()
    outcome: Future[object] = Future()

    def run() -> None:
        _current.set(exchange)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="exchange", daemon=True)
    thread.start()
    thread.join(limit.total_seconds())
    is_late = not outcome.done()
    exchange.end()
    thread.join(SECONDS_TO_UNWIND)
    if not outcome.done():
        _stuck.add(receiver)
        outcome.add_done_callback(lambda _: _stuck.discard(receiver))
    elif not is_late or isinstance(outcome.exception(), DeadlineError | None):
        outcome.result()
        return
    raise DeadlineError(f"it did not finish answering within {limit.total_seconds():g} s")


def watch(connection: socket.socket) -> None:
    """Has a new connection shut down at the deadline. Call it before TLS starts."""
    if exchange := _current.get(None):
        exchange.watch(connection)


def is_overdue() -> bool:
    exchange = _current.get(None)
    return exchange is not None and exchange.is_over
