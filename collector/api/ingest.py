"""The routes that producers send to. An event is acknowledged only after it is committed."""

import logging
from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from collector import clock
from collector.api.bodies import read_body
from collector.api.replies import PROBLEMS, reply
from collector.api.state import state_of
from lineage.decoding import BadEventError, decode
from lineage.entries import Entry, entry_from_bytes, entry_from_value

# Larger bodies are decoded in a thread, so that small ones are not kept waiting.
INLINE_BYTES = 256 * 1024
MOST_FAILURES_LISTED = 1000

router = APIRouter(tags=["ingest"], responses=PROBLEMS)
logger = logging.getLogger(__name__)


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
    try:
        is_small = len(body) < INLINE_BYTES
        entry = (
            entry_from_bytes(body, now) if is_small else await run_in_threadpool(entry_from_bytes, body, now)
        )
    except BadEventError as error:
        state.metrics.refused.inc()
        logger.warning("Refused an event: %r", str(error))
        raise
    await state.writer.append([entry])
    state.metrics.accepted.inc()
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
    if entries:
        await state.writer.append(entries)
    failed = received - len(entries)
    state.metrics.accepted.inc(len(entries))
    state.metrics.refused.inc(failed)
    summary = Summary(received, len(entries), failed, retriable=0, non_retriable=failed)
    return reply(BatchResult("partial_success" if failed else "success", summary, failures))


# Clients lose the event on a redirect or a 404, so the usual slips in their URL are served as they are.
for slip in ("/api/v1/lineage/", "/api/v1/api/v1/lineage", "/api/v1/lineage/api/v1/lineage"):
    router.add_api_route(slip, post_event, methods=["POST"], include_in_schema=False)
router.add_api_route("/api/v1/lineage/batch/", post_batch, methods=["POST"], include_in_schema=False)


def _read_batch(body: bytes, arrived_at: datetime) -> tuple[list[Entry], list[FailedEvent], int]:
    values, strict = decode(body)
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
