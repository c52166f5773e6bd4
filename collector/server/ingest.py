"""The routes that producers send to. An event is acknowledged only after it is committed."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from collector import clock
from collector.api.replies import EXPECTED_ERRORS, PROBLEMS, explain, reply
from collector.app import LiveApp
from collector.auth.access import peer_of
from collector.roles import ServerRole
from collector.server.decoding import decode_body, decode_part, parts_of
from collector.server.group_commit import GroupCommit
from collector.server.ingest_process import IngestProcess
from collector.server.metrics import Metrics
from lineage.ingest.limits import OverLimitError
from lineage.ingest.notices import Notice, note
from lineage.ingest.parse import MAX_BYTES, Entry, EnvironmentFilter, entry_from_bytes, split_batch
from lineage.streams import GZIP_ERRORS, gunzip, is_gzip
from lineage.timestamps import EARLIEST
from sql.errors import StoreUnavailableError

MOST_FAILURES_LISTED = 1000
NOT_INGESTING = "This server has the role `monitors`. Send events to one whose role is `ingest` or `all`."

router = APIRouter(tags=["ingest"], responses=PROBLEMS)

TOO_LARGE = (
    "The body is larger than 32 MiB once decompressed. Send smaller batches, or turn off the largest facet."
)
# Closing on a client that is still sending would hide the refusal from it, so this much is read and dropped.
MOST_DRAINED = 8 * MAX_BYTES

MOST_BYTES = 4 * MAX_BYTES
# Large bodies leave a share free, so that a bulk import cannot shut out the events of live pipelines.
SMALL_BODY, MOST_BYTES_WITH_LARGE = 256 * 1024, 3 * MAX_BYTES

Reserve = Callable[[int], None]

REPEAT_AFTER = timedelta(minutes=1)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FailedEvent:
    index: int
    reason: str
    retriable: bool = False


@dataclass(frozen=True)
class BatchSummary:
    received: int
    successful: int
    failed: int
    retriable: int
    non_retriable: int


@dataclass(frozen=True)
class BatchResult:
    status: str
    summary: BatchSummary
    failed_events: list[FailedEvent]


class MemoryBudget:
    """Bounds what bodies hold, from their first byte until they are stored. For the event loop alone."""

    def __init__(self) -> None:
        self.held_bytes = 0

    @contextmanager
    def request(self) -> Iterator[Reserve]:
        """Gives a function that reserves room for so many more bytes, or raises."""
        own = 0

        def reserve(size: int) -> None:
            nonlocal own
            if self.held_bytes + size > (MOST_BYTES if own + size <= SMALL_BODY else MOST_BYTES_WITH_LARGE):
                # Given back at once, or several half-read bodies would all turn each other away.
                self.held_bytes, own = self.held_bytes - own, 0
                raise StoreUnavailableError("Too many events are waiting to be read.")
            self.held_bytes, own = self.held_bytes + size, own + size

        try:
            yield reserve
        finally:
            self.held_bytes -= own


class Ingest:
    """What the routes below share. A sender drops a refused event and tells nobody, so we record it."""

    def __init__(self, live: LiveApp, writer: GroupCommit, metrics: Metrics, role: ServerRole) -> None:
        self._store, self._writer, self._metrics = live.last.store, writer, metrics
        self._noted_at: dict[tuple[Notice, str], datetime] = {}
        self.is_enabled = role.ingests
        self.filter, self.memory = EnvironmentFilter(live.last.settings.environments), MemoryBudget()

    @property
    def process(self) -> IngestProcess | None:
        """The filter needs facts that the process does not send back."""
        return None if self.filter.is_needed else self._writer.process

    async def store(self, entries: list[Entry]) -> None:
        if kept := self.filter.kept(entries):
            await self._writer.append(kept)
            self._metrics.accepted.inc(len(kept))
        if len(kept) < len(entries):
            self._metrics.ignored.inc(len(entries) - len(kept))

    def record_refusal(self, request: Request, status: int, reason: str | Exception) -> None:
        self._metrics.refused.inc()
        client, limit = peer_of(request.scope), reason.limit if isinstance(reason, OverLimitError) else None
        if self.record_notice(Notice.OVER_LIMIT if limit else Notice.REFUSED_EVENTS, limit or str(status)):
            logger.warning(
                "Refused an event from %s with %s, and most clients do not send it again: %r",
                client,
                status,
                str(reason),
                extra={"client": client, "status": status},
            )

    def record_notice(self, kind: Notice, subject: str) -> bool:
        """For `doctor`. Returns False for a repeat, which is not recorded."""
        now = clock.now()
        if now - self._noted_at.get((kind, subject), EARLIEST) < REPEAT_AFTER:
            return False
        self._noted_at[kind, subject] = now

        def write() -> None:
            with suppress(StoreUnavailableError):
                note(self._store, kind, subject, now)

        threading.Thread(target=write, daemon=True).start()
        return True


def _takes(schema: dict[str, object]) -> dict[str, object]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


@router.post(
    "/api/v1/lineage", status_code=201, response_class=Response, openapi_extra=_takes({"type": "object"})
)
async def post_event(request: Request) -> Response:
    """Stores one OpenLineage run, job or dataset event."""
    ingest: Ingest = request.app.state.ingest
    with ingest.memory.request() as reserve:
        body = await _read_body(request, reserve)
        await ingest.store([await decode_body(partial(entry_from_bytes, arrived_at=clock.now()), body)])
    return Response(status_code=201)


@router.post(
    "/api/v1/lineage/batch",
    response_model=BatchResult,
    openapi_extra=_takes({"type": "array", "items": {"type": "object"}}),
)
async def post_batch(request: Request) -> Response:
    """Stores the good events of an array, and lists the others by index."""
    ingest: Ingest = request.app.state.ingest
    is_recorded = request.query_params.get("recorded") == "true"
    failures: list[FailedEvent] = []
    stored = failed = 0
    with ingest.memory.request() as reserve:
        events = await decode_body(split_batch, await _read_body(request, reserve))
        decode = partial(entry_from_bytes, arrived_at=clock.now(), is_recorded=is_recorded)
        for part in parts_of(events):
            entries = []
            for index, result in enumerate(await decode_part(decode, part, ingest.process), stored + failed):
                if isinstance(result, Entry):
                    entries.append(result)
                    continue
                ingest.record_refusal(request, 400, result)
                if (failed := failed + 1) <= MOST_FAILURES_LISTED:
                    failures.append(FailedEvent(index, str(result)))
            await ingest.store(entries)
            stored += len(entries)
    summary = BatchSummary(len(events), stored, failed, retriable=0, non_retriable=failed)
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

    def __init__(self, app: FastAPI, ingest: Ingest, others: ASGIApp) -> None:
        self.app, self._ingest, self._others = app, ingest, others

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = HANDLERS.get(scope["path"].rstrip("/")) if scope.get("method") == "POST" else None
        if handler is None:
            await self._others(scope, receive, send)
            return
        scope["app"] = self.app
        request, ingest = Request(scope, receive), self._ingest
        try:
            if not ingest.is_enabled:
                ingest.record_refusal(request, 503, NOT_INGESTING)
                raise StoreUnavailableError(NOT_INGESTING)
            response = await handler(request)
        except EXPECTED_ERRORS as error:
            response = await explain(request, error)
            if response.status_code < 500:
                ingest.record_refusal(request, response.status_code, getattr(error, "detail", error))
        if scope["path"].count("/api/v1") > 1:
            ingest.record_notice(Notice.DOUBLED_PATH, scope["path"].rstrip("/"))
        await response(scope, receive, send)


async def _read_body(request: Request, reserve: Reserve) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "", "gzip", "x-gzip"):
        raise HTTPException(415, f"Content-Encoding {encoding[:40]} is not supported. Use gzip, or none.")
    body = await _received(request, reserve)
    # The first bytes decide: proxies sometimes drop the header, or unpack the body and leave it.
    if not is_gzip(body) and ("gzip" not in encoding or body.lstrip()[:1] in (b"{", b"[")):
        return body
    parts = []
    for part in _gunzip(body):
        reserve(len(part))
        parts.append(part)
        if len(parts) > 1:
            await asyncio.sleep(0)
    return b"".join(parts)


async def _received(request: Request, reserve: Reserve) -> bytes:
    chunks: list[bytes] = []
    size, refusal = 0, None
    try:
        async for chunk in request.stream():
            size += len(chunk)
            if size > MOST_DRAINED:
                break
            if size <= MAX_BYTES and refusal is None:
                try:
                    reserve(len(chunk))
                    chunks.append(chunk)
                except StoreUnavailableError as error:
                    chunks, refusal = [], error
    except ClientDisconnect:
        raise HTTPException(
            400, "The connection closed, or ran out of time, before the body ended."
        ) from None
    if size > MAX_BYTES:
        raise HTTPException(413, TOO_LARGE)
    if refusal:
        raise refusal
    return b"".join(chunks)


def _gunzip(body: bytes) -> Iterator[bytes]:
    size = 0
    try:
        for part in gunzip(body):
            if (size := size + len(part)) > MAX_BYTES:
                raise HTTPException(413, TOO_LARGE)
            yield part
    except GZIP_ERRORS as error:
        raise HTTPException(400, f"The body is not valid gzip: {error}. Check Content-Encoding.") from None
