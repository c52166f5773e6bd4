"""The routes that producers send to. An event is acknowledged only after it is committed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TypeVar

from fastapi import APIRouter, FastAPI, Request, Response
from msgspec import Raw
from starlette.types import Receive, Scope, Send

from collector import clock
from collector.api.bodies import read_body
from collector.api.replies import EXPECTED_ERRORS, PROBLEMS, explain, reply
from collector.api.state import State, state_of
from lineage.ingest.limits import OverLimitError
from lineage.ingest.parse import Entry, entry_from_bytes, split_batch
from lineage.producers.event import BadEventError
from sql.errors import StoreUnavailableError

# Larger bodies are decoded in a thread, so that small ones are not kept waiting.
INLINE_BYTES = 256 * 1024
MOST_FAILURES_LISTED = 1000
PART, PART_BYTES, EVENTS_PER_TURN = 500, 4 * 1024 * 1024, 16
NOT_INGESTING = "This server has the role `monitors`. Send events to one whose role is `ingest` or `all`."

Result = TypeVar("Result")

# One at a time, since a decoded body takes several times its size.
_LARGE_BODIES = ThreadPoolExecutor(1, thread_name_prefix="decode")

router = APIRouter(tags=["ingest"], responses=PROBLEMS)


@dataclass(frozen=True)
class FailedEvent:
    index: int
    reason: str
    retriable: bool = False


@dataclass(frozen=True)
class Summary:
    received: int
    successful: int
    failed: int
    retriable: int
    non_retriable: int


@dataclass(frozen=True)
class BatchResult:
    status: str
    summary: Summary
    failed_events: list[FailedEvent]


def _takes(schema: dict[str, object]) -> dict[str, object]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


@router.post(
    "/api/v1/lineage", status_code=201, response_class=Response, openapi_extra=_takes({"type": "object"})
)
async def post_event(request: Request) -> Response:
    """Stores one OpenLineage run, job or dataset event."""
    state = state_of(request)
    with state.intake.request() as claim:
        body = await read_body(request, claim)
        await _store(state, [await _entry(body, clock.now())])
    return Response(status_code=201)


@router.post(
    "/api/v1/lineage/batch",
    response_model=BatchResult,
    openapi_extra=_takes({"type": "array", "items": {"type": "object"}}),
)
async def post_batch(request: Request) -> Response:
    """Stores the good events of an array, and lists the others by index."""
    state = state_of(request)
    failures: list[FailedEvent] = []
    stored = 0

    def refuse(index: int, error: BadEventError) -> None:
        _count_refusal(request, 400, error)
        if len(failures) < MOST_FAILURES_LISTED:
            failures.append(FailedEvent(index, str(error)))

    with state.intake.request() as claim:
        events = await _off_the_loop(split_batch, await read_body(request, claim))
        # A part at a time, so that a large batch neither fills memory nor keeps the store from other senders.
        async for entries in _parts(events, clock.now(), refuse):
            await _store(state, entries)
            stored += len(entries)
    failed = len(events) - stored
    summary = Summary(len(events), stored, failed, retriable=0, non_retriable=failed)
    return reply(BatchResult("partial_success" if failed else "success", summary, failures))


# Clients lose the event on a redirect or a 404, so the usual slips in their URL are served as they are.
HANDLERS = {
    "/api/v1/lineage": post_event,
    "/api/v1/lineage/batch": post_batch,
    "/api/v1/api/v1/lineage": post_event,
    "/api/v1/lineage/api/v1/lineage": post_event,
}


class FastLane:
    """Calls the handlers above directly: FastAPI's routing costs as much as storing an event."""

    def __init__(self, app: FastAPI) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = HANDLERS.get(scope["path"].rstrip("/")) if scope.get("method") == "POST" else None
        if handler is None:
            await self.app(scope, receive, send)
            return
        scope["app"] = self.app
        request = Request(scope, receive)
        try:
            if not state_of(request).role.ingests:
                _count_refusal(request, 503, NOT_INGESTING)
                raise StoreUnavailableError(NOT_INGESTING)
            response = await handler(request)
        except EXPECTED_ERRORS as error:
            response = await explain(request, error)
            if response.status_code < 500:
                _count_refusal(request, response.status_code, getattr(error, "detail", error))
        if scope["path"].count("/api/v1") > 1:
            state_of(request).door.doubled(scope["path"].rstrip("/"))
        await response(scope, receive, send)


async def _store(state: State, entries: list[Entry]) -> None:
    if kept := state.sieve.kept(entries):
        await state.writer.append(kept)
        state.metrics.accepted.inc(len(kept))
    if len(kept) < len(entries):
        state.metrics.ignored.inc(len(entries) - len(kept))


def _count_refusal(request: Request, status: int, reason: str | Exception) -> None:
    state, limit = state_of(request), reason.limit if isinstance(reason, OverLimitError) else None
    state.metrics.refused.inc()
    state.door.refused(status, str(reason), request.client.host if request.client else "?", limit)


async def _off_the_loop(work: Callable[[bytes], Result], body: bytes) -> Result:
    if len(body) < INLINE_BYTES:
        return work(body)
    return await asyncio.get_running_loop().run_in_executor(_LARGE_BODIES, work, body)


async def _entry(body: bytes, arrived_at: datetime) -> Entry:
    return await _off_the_loop(partial(entry_from_bytes, arrived_at=arrived_at), body)


async def _parts(
    events: Sequence[Raw | bytes], arrived_at: datetime, refuse: Callable[[int, BadEventError], None]
) -> AsyncIterator[list[Entry]]:
    entries: list[Entry] = []
    size = 0
    for index, event in enumerate(events):
        try:
            entries.append(await _entry(bytes(event), arrived_at))
            size += len(event)
        except BadEventError as error:
            refuse(index, error)
        if len(entries) == PART or size >= PART_BYTES:
            yield entries
            entries, size = [], 0
        if index % EVENTS_PER_TURN == 0:
            await asyncio.sleep(0)
    yield entries
