"""The routes that producers send to. An event is acknowledged only after it is committed."""

from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from collector import clock
from collector.api.bodies import read_body
from collector.api.replies import EXPECTED_ERRORS, PROBLEMS, explain, reply
from collector.api.state import State, state_of
from lineage.decoding import BadEventError, decode
from lineage.entries import Entry, entry_from_bytes, entry_from_value

# Larger bodies are decoded in a thread, so that small ones are not kept waiting.
INLINE_BYTES = 256 * 1024
MOST_FAILURES_LISTED = 1000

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
    state, body, now = state_of(request), await read_body(request), clock.now()
    is_small = len(body) < INLINE_BYTES
    await _store(
        state,
        [entry_from_bytes(body, now) if is_small else await run_in_threadpool(entry_from_bytes, body, now)],
    )
    return Response(status_code=201)


@router.post(
    "/api/v1/lineage/batch",
    response_model=BatchResult,
    openapi_extra=_takes({"type": "array", "items": {"type": "object"}}),
)
async def post_batch(request: Request) -> Response:
    """Stores the good events of an array, and lists the others by index."""
    state = state_of(request)
    entries, failures, received = await run_in_threadpool(_read_batch, await read_body(request), clock.now())
    await _store(state, entries)
    failed = received - len(entries)
    if failures:
        _count_refusal(request, 400, failures[0].reason, failed)
    summary = Summary(received, len(entries), failed, retriable=0, non_retriable=failed)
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
            response = await handler(request)
        except EXPECTED_ERRORS as error:
            response = await explain(request, error)
            if response.status_code < 500:
                _count_refusal(request, response.status_code, str(error))
        if scope["path"].count("/api/v1") > 1:
            state_of(request).door.doubled(scope["path"].rstrip("/"))
        await response(scope, receive, send)


async def _store(state: State, entries: list[Entry]) -> None:
    if kept := state.sieve.kept(entries):
        await state.writer.append(kept)
        state.metrics.accepted.inc(len(kept))
    if len(kept) < len(entries):
        state.metrics.ignored.inc(len(entries) - len(kept))


def _count_refusal(request: Request, status: int, reason: str, count: int = 1) -> None:
    state = state_of(request)
    state.metrics.refused.inc(count)
    state.door.refused(status, reason, request.client.host if request.client else "?")


def _read_batch(body: bytes, arrived_at: datetime) -> tuple[list[Entry], list[FailedEvent], int]:
    values, strict = decode(body, keep_stray_bytes=True)
    if not isinstance(values, list):
        raise BadEventError("a batch must be a JSON array; send a single event to /api/v1/lineage")
    entries: list[Entry] = []
    failures: list[FailedEvent] = []
    for index, value in enumerate(values):
        try:
            entries.append(entry_from_value(value, strict, arrived_at))
        except BadEventError as error:
            if len(failures) < MOST_FAILURES_LISTED:
                failures.append(FailedEvent(index, str(error)))
    return entries, failures, len(values)
