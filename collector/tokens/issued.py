"""A server's copy of the store's tokens, so that a request costs no query."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from collector import clock
from collector.shared_call import SharedCall
from collector.tokens.keys import Key, Keyring
from collector.tokens.records import has_ended, note_use, read_keys
from sql.errors import StoreUnavailableError
from sql.store import Store

REFRESH_SECONDS = 1
# However many unknown tokens arrive, the store is asked no more often than this.
PAUSE_SECONDS = 0.1
# With the wait for the commit, a sender that retries still hears from us.
WAIT_SECONDS = 2
USE_NOTED_EVERY_SECONDS = 60

logger = logging.getLogger(__name__)


class IssuedTokens:
    """While the store is away, the last copy stays in force."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._names: dict[str, str | None] | None = None
        self._noted_at: dict[str, float] = {}
        self._used: set[str] = set()
        # Once true it stays so: nothing that is done to the store opens a running server.
        self.have_existed = False
        self._load()
        self._loading = SharedCall(self._load, PAUSE_SECONDS)
        self._noting = SharedCall(self._note_use, REFRESH_SECONDS)

    async def refresh(self) -> None:
        await self._loading.answer(WAIT_SECONDS)

    async def has_ended(self, login_id: str) -> bool:
        """Asks the store each time, so that signing out holds at once on every replica. Pages are few."""
        try:
            return await asyncio.wait_for(asyncio.to_thread(has_ended, self._store, login_id), WAIT_SECONDS)
        except TimeoutError:
            raise StoreUnavailableError(f"The store did not answer within {WAIT_SECONDS} s.") from None

    @contextmanager
    def following(self) -> Iterator[None]:
        task = asyncio.create_task(self._follow())
        try:
            yield
        finally:
            task.cancel()

    def used(self, key: Key) -> None:
        now, before = time.monotonic(), self._noted_at.get(key.digest)
        if before is None or now - before > USE_NOTED_EVERY_SECONDS:
            self._noted_at[key.digest] = now
            self._used.add(key.digest)
            self._noting.start()

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            self._loading.start()

    def _load(self) -> None:
        active, revoked = read_keys(self._store)
        self.active, self.revoked = Keyring(active), Keyring(revoked)
        self.have_existed |= bool(active or revoked)
        before, self._names = self._names, {key.digest: key.name for key in active}
        if before is None:
            return
        for digest in before.keys() ^ self._names.keys():
            name, change = (before | self._names)[digest], "revoked" if digest in before else "created"
            logger.info("The token named %s was %s.", name, change, extra={"holder": name})

    def _note_use(self) -> None:
        note_use(self._store, [self._used.pop() for _ in range(len(self._used))], clock.now())
