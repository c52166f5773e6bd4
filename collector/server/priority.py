"""Makes pages and API calls wait for events.

They run in threads that share the interpreter with the event loop. A thread that computes takes half of it,
and delays each of the loop's system calls, so events would pile up until their senders gave up.
"""

import asyncio
import threading
import time
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from sqlalchemy import event
from starlette.types import ASGIApp, Receive, Scope, Send

from collector.server.group_commit import GroupCommit
from sql.store import Store

# A request works for a slice, and then pauses until the loop has caught up.
SLICE_SECONDS, LONGEST_PAUSE_SECONDS = 0.002, 0.02
# A turn of the loop that is quicker than this had nothing to do.
IDLE_TURN_SECONDS = 0.0001


@dataclass
class _Request:
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    loop_thread: int = field(default_factory=threading.get_ident)
    resumed_at: float = field(default_factory=time.perf_counter)


_request: ContextVar[_Request | None] = ContextVar("request", default=None)


class IngestPriority:
    """Requests pause at their queries, which are never far apart."""

    def __init__(self, app: ASGIApp, store: Store, writer: GroupCommit) -> None:
        self.app, self._writer = app, writer
        event.listen(store.engine, "before_cursor_execute", self._pause_if_due)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        token = _request.set(_Request() if scope["type"] == "http" else None)
        try:
            await self.app(scope, receive, send)
        finally:
            _request.reset(token)

    def _pause_if_due(self, *_: object) -> None:
        request = _request.get()
        if request is None or not self._writer.queued_events or request.loop_thread == threading.get_ident():
            return
        if time.perf_counter() - request.resumed_at > SLICE_SECONDS:
            # The loop may be closing.
            with suppress(RuntimeError, TimeoutError):
                asyncio.run_coroutine_threadsafe(_caught_up(), request.loop).result(1)
            request.resumed_at = time.perf_counter()


async def _caught_up() -> None:
    began = time.perf_counter()
    while (turn := time.perf_counter()) - began < LONGEST_PAUSE_SECONDS:
        await asyncio.sleep(0)
        if time.perf_counter() - turn < IDLE_TURN_SECONDS:
            return
