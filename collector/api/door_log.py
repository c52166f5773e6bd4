"""Records senders' mistakes. A sender drops a refused event and tells nobody, so we must."""

import logging
import threading
from contextlib import suppress
from datetime import datetime, timedelta

from collector import clock
from lineage.ingest.notices import Notice, note
from lineage.timestamps import EARLIEST
from sql.errors import StoreUnavailableError
from sql.store import Store

REPEAT_AFTER = timedelta(minutes=1)

logger = logging.getLogger(__name__)


class DoorLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._last_noted: dict[tuple[Notice, str], datetime] = {}

    def refused(self, status: int, reason: str, client: str, limit: str | None = None) -> None:
        if self._note(Notice.OVER_LIMIT if limit else Notice.REFUSED_EVENTS, limit or str(status)):
            logger.warning(
                "Refused an event from %s with %s, and it is lost: %r",
                client,
                status,
                reason,
                extra={"client": client, "status": status},
            )

    def doubled(self, path: str) -> None:
        self._note(Notice.DOUBLED_PATH, path)

    def sent_without_token(self, what: str) -> None:
        self._note(Notice.SENT_WITHOUT_TOKEN, what)

    def _note(self, kind: Notice, subject: str) -> bool:
        now = clock.now()
        if now - self._last_noted.get((kind, subject), EARLIEST) < REPEAT_AFTER:
            return False
        self._last_noted[kind, subject] = now
        threading.Thread(target=self._write, args=(kind, subject, now), daemon=True).start()
        return True

    def _write(self, kind: Notice, subject: str, now: datetime) -> None:
        with suppress(StoreUnavailableError):
            note(self._store, kind, subject, now)
