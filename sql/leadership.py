"""Lets one of the servers on a PostgreSQL store do the monitoring. Another takes over when it dies."""

import logging
import threading
from contextlib import ExitStack

from sqlalchemy import Connection, exc, text

from sql.store import Store

# Advisory locks belong to a database, and one database may hold a store per schema.
_TRY_LOCK = text("SELECT pg_try_advisory_lock(hashtext('hopwatch monitors'), hashtext(current_schema()))")

logger = logging.getLogger(__name__)


class Leadership:
    """The lock lasts as long as the connection that took it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._turn = threading.Lock()
        self._holder: Connection | None = None
        self._cleanup = ExitStack()
        self._is_standing_by = False

    def is_ours(self) -> bool:
        if self._store.path:
            return True
        with self._turn:
            return self._is_still_held() or self._take()

    def _is_still_held(self) -> bool:
        try:
            return self._holder is not None and self._holder.scalar(text("SELECT 1")) == 1
        except exc.SQLAlchemyError:
            self._holder = None
            self._cleanup.close()
            return False

    def _take(self) -> bool:
        with ExitStack() as stack:
            connection = stack.enter_context(self._store.connect()).execution_options(
                isolation_level="AUTOCOMMIT"
            )
            if connection.scalar(_TRY_LOCK):
                self._holder, self._cleanup = connection, stack.pop_all()
        if self._is_standing_by != (self._holder is None):
            self._is_standing_by = self._holder is None
            logger.info(
                "Another server monitors this store; standing by." if self._is_standing_by else "Monitoring."
            )
        return self._holder is not None
