"""How a server shows that it is well: to probes over HTTP, and to other replicas through the store."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection, delete, insert

from collector.api.replies import Problem, reply
from collector.server.group_commit import STUCK, GroupCommit
from collector.shared_call import SharedCall
from lineage.timestamps import format_duration
from monitors.incidents.downtime import note_return
from sql.columns import store_time
from sql.errors import StoreUnavailableError
from sql.members import RENEW_EVERY, Duty, Member
from sql.schema.serving import write_probes
from sql.store import Store

TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"

router = APIRouter(tags=["health"])

WAIT_SECONDS = 3
# Anybody may ask, and each probe is a commit.
PAUSE_SECONDS = 0.25
# A full disk often has room left for a small write.
BALLAST_BYTES = 256 * 1024

logger = logging.getLogger(__name__)

STOP_SECONDS = 2


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz", responses={503: {"model": Problem}})
async def readyz(request: Request) -> Response:
    """The store takes a write, and the server is not shutting down."""
    if problem := await request.app.state.readiness.problem():
        return reply(Problem(problem), 503, {"Retry-After": "1"})
    return reply({"status": "ok"})


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """For Prometheus. It answers while the store is away, without what only the store knows."""
    state = request.app.state
    return Response(await state.metrics.scrape(state.readiness.problem()), media_type=TEXT_FORMAT)


class Readiness:
    """Whether an event could be stored now.

    It writes for itself, since a server that is not ready is sent no event that could show a recovery.
    """

    def __init__(self, store: Store, writer: GroupCommit) -> None:
        self._store, self._writer = store, writer
        self._probe = SharedCall(self._write, PAUSE_SECONDS)
        self._was_writable = True
        self.is_stopping = False

    async def problem(self) -> str | None:
        """No token is needed to ask, so the store's address and error go only to the log."""
        if self.is_stopping:
            return "The server is shutting down."
        try:
            if self._writer.is_stuck:
                raise StoreUnavailableError(STUCK)
            await self._probe.answer(WAIT_SECONDS)
            # The store may take the probe and still refuse events. This lapses a few seconds after the last.
            if (failure := self._writer.failure) and self._writer.is_refusing:
                raise StoreUnavailableError(failure)
        except StoreUnavailableError as error:
            if self._was_writable:
                logger.error("Not ready. %s", error)
            self._was_writable = False
            return "The store cannot be written. The server's log has the reason."
        if not self._was_writable:
            logger.warning("Ready again.")
        self._was_writable = True
        return None

    def _write(self) -> None:
        ballast = os.urandom(BALLAST_BYTES if self._writer.failure else 0)
        probe = insert(write_probes).values(ballast=ballast).returning(write_probes.c.id)
        with self._store.write() as connection:
            connection.execute(delete(write_probes).where(write_probes.c.id == connection.scalar(probe)))


class Heartbeat:
    """Tells the store that this server is alive, and whether it can take events."""

    def __init__(self, store: Store, server: str, duty: Duty, is_storing: Callable[[], bool]) -> None:
        self._member, self._duty, self._is_storing = Member(store, server, duty), duty, is_storing
        self._stopping = threading.Event()
        self._pending: list[Callable[[Connection], None]] = []
        self._store, self._turn = store, threading.Lock()
        self._thread = threading.Thread(target=self._keep_renewing, name="heartbeat", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(STOP_SECONDS)

    def publish(self, write: Callable[[Connection], None]) -> None:
        """Writes something else about this server: now, or else as soon as the store is back."""
        self._pending.append(write)
        with suppress(StoreUnavailableError):
            self._write_pending()

    def _write_pending(self) -> None:
        with self._turn:
            while self._pending:
                with self._store.write() as connection:
                    self._pending[0](connection)
                del self._pending[0]

    def renew(self) -> None:
        self._member.unblock()
        with self._member.store.write() as connection:
            now, ingests = store_time(connection), self._duty is Duty.INGEST and self._is_storing()
            ended = note_return(connection, now) if ingests else None
            self._member.renew(connection, now, **({"ingested_at": now} if ingests else {}))
        if ended:
            logger.warning(
                "No server could take events for %s. Runs that look missed then wait for late events.",
                format_duration(ended[1] - ended[0]),
            )

    def _keep_renewing(self) -> None:
        while True:
            try:
                self.renew()
                self._write_pending()
            except StoreUnavailableError:
                # Ingest and the monitors each report it.
                pass
            except Exception:
                logger.exception("This server could not record that it is alive, and will try again")
            if self._stopping.wait(RENEW_EVERY.total_seconds()):
                break
        with suppress(StoreUnavailableError):
            self._member.leave()
        self._member.store.close()
