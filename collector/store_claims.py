"""How a server comes by its store: it waits for PostgreSQL, and has a SQLite file to itself."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from sql.errors import InputError, StoreUnavailableError
from sql.store import Store, open_store

STORE_RETRY_SECONDS = 1

logger = logging.getLogger(__name__)


def await_store(url: str) -> Store:
    """PostgreSQL may be starting beside us. A SQLite file that cannot be opened will not mend itself."""
    is_file, told = Store(url).path is not None, None
    while True:
        try:
            return open_store(url)
        except StoreUnavailableError as error:
            if is_file:
                raise
            if str(error) != told:
                logger.error("Waiting for the store, and taking no events until it answers. %s", error)
            told = str(error)
        time.sleep(STORE_RETRY_SECONDS)


@contextmanager
def sole_server(store: Store, refusal: str) -> Iterator[None]:
    """The OS frees the lock when its process dies, so a killed server can be restarted at once."""
    if store.path is None:
        yield
        return
    lock = FileLock(f"{store.path.resolve()}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"A server is running on {store.path}. {refusal}") from None
    try:
        yield
    finally:
        lock.release()
