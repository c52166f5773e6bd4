"""Tells the store that this server is alive, and whether it can take events."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import Connection

from lineage.timestamps import format_duration
from monitors.downtime import note_return
from sql.clock import store_time
from sql.errors import StoreUnavailableError
from sql.members import RENEW_EVERY, Duty, Member
from sql.store import Store

STOP_SECONDS = 2

logger = logging.getLogger(__name__)


class Presence:
    def __init__(self, store: Store, server: str, duty: Duty, is_storing: Callable[[], bool]) -> None:
        self._member, self._duty, self._is_storing = Member(store, server, duty), duty, is_storing
        self._stopping = threading.Event()
        self._unsaid: list[Callable[[Connection], None]] = []
        self._store, self._turn = store, threading.Lock()
        self._thread = threading.Thread(target=self._keep_renewing, name="presence", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(STOP_SECONDS)

    def announce(self, write: Callable[[Connection], None]) -> None:
        """Writes something else about this server: now, or else as soon as the store is back."""
        self._unsaid.append(write)
        with suppress(StoreUnavailableError):
            self._write_unsaid()

    def _write_unsaid(self) -> None:
        with self._turn:
            while self._unsaid:
                with self._store.write() as connection:
                    self._unsaid[0](connection)
                del self._unsaid[0]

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
                self._write_unsaid()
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
