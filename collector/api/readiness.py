"""Whether this server could store an event now."""

import logging
import os

from sqlalchemy import delete, insert

from collector.group_commit import STUCK, GroupCommit
from collector.shared_call import SharedCall
from sql.errors import StoreUnavailableError
from sql.schema.serving import write_probes
from sql.store import Store

WAIT_SECONDS = 3
# Anybody may ask, and each probe is a commit.
PAUSE_SECONDS = 0.25
# A full disk often has room left for a small write.
BALLAST_BYTES = 256 * 1024

logger = logging.getLogger(__name__)


class Readiness:
    """It writes for itself, since a server that is not ready is sent no event that could show a recovery."""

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
