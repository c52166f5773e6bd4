"""Connects to a SQLite or PostgreSQL store, and hands out read snapshots and write transactions."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, ExceptionContext, create_engine, event, exc, make_url

from sql.errors import InputError, StoreUnavailableError
from sql.migrate import NEWEST, is_current, is_served, stored_revision, upgrade

AFTER_COMMIT = "after_commit"

SPLIT_PASSWORD = "has an @ in its password; write it as %40"

EXAMPLES = "Use sqlite:///hopwatch.db or postgresql://user:password@host/database."
SQLITE_BUSY_SECONDS, SQLITE_RETRY_SECONDS = 30, 0.001
READ_ONLY_TRANSACTION = "25006"
POSTGRES_CONNECTION = {
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}


class Store:
    def __init__(self, url: str) -> None:
        self.url = store_url(url)
        self.path = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        self.engine = sqlite_engine(self.url) if self.path else postgres_engine(self.url)

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One snapshot, so that an answer never mixes two states of the store."""
        with self.read_any_format() as connection:
            self._require_our_format(connection)
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self.write_any_format() as connection:
            self._require_our_format(connection)
            yield connection

    @contextmanager
    def read_any_format(self) -> Iterator[Connection]:
        with self.connect() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write_any_format(self) -> Iterator[Connection]:
        with self.connect() as connection:
            if self.path:
                _lock_sqlite(connection)
            actions: list[Callable[[], object]] = []
            connection.info[AFTER_COMMIT] = actions
            yield connection
            connection.commit()
        for action in actions:
            action()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (exc.IntegrityError, exc.DataError):
            raise
        except (exc.DBAPIError, exc.TimeoutError, sqlite3.OperationalError) as error:
            raise StoreUnavailableError(f"The store {self} is unavailable: {reason_for(error)}") from error

    def require_folder(self) -> None:
        if self.path and not self.path.parent.is_dir():
            raise InputError(f"The folder {self.path.parent} does not exist. Create it, or change --db.")

    def _require_our_format(self, connection: Connection) -> None:
        """A replica of a newer release may upgrade the store under us."""
        if (revision := stored_revision(connection)) != NEWEST:
            raise StoreUnavailableError(
                f"The store {self} is now in format {revision}, and this Hopwatch knows {NEWEST}. "
                "Restart it with the newest release that uses the store."
            )


def reason_for(error: Exception) -> str:
    """The driver's own first line, without the statement."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def after_commit(connection: Connection, action: Callable[[], object]) -> None:
    """Inside `Store.write`, for what cannot be taken back, such as a line in the log."""
    connection.info[AFTER_COMMIT].append(action)


def open_store(url: str, *, as_server: bool = False) -> Store:
    """Opens the store, creating or upgrading its tables first where needed.

    An upgrade puts older servers out of service, so only a replica that takes their place may run one then.
    """
    store = Store(url)
    store.require_folder()
    with store.read_any_format() as connection:
        needs_upgrade = not is_current(connection)
        is_replica = as_server and not store.path
        if needs_upgrade and not is_replica and is_served(connection):
            raise InputError(
                f"An older Hopwatch is serving {store}, and would lose events if this one upgraded it. "
                "Upgrade the server first, or ask it with --url. One that was killed counts for 10 s more."
            )
    if needs_upgrade:
        with store.write_any_format() as connection:
            upgrade(connection)
    return store


def splits_password(url: URL) -> bool:
    """The rest of such a password is taken for the host, which errors then quote."""
    return url.password is not None and "@" in f"{url.host}{url.database}"


def store_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise InputError(f"--db is not a database URL. {EXAMPLES}") from None
    if splits_password(url):
        raise InputError(f"--db {SPLIT_PASSWORD}.")
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise InputError(f"A {backend} database cannot be the store. {EXAMPLES}")
    if url.database in (None, "", ":memory:"):
        raise InputError(f"An in-memory store would lose every event. {EXAMPLES}")
    return url.set(drivername="sqlite")


def create_private(path: Path) -> None:
    """An empty file that only its owner can read, unless there is one. Whoever opens it reports errors."""
    with suppress(OSError):
        path.resolve().touch(0o600, exist_ok=False)


def sqlite_engine(url: URL) -> Engine:
    engine = create_engine(
        url,
        connect_args={"timeout": SQLITE_BUSY_SECONDS, "isolation_level": None, "cached_statements": 512},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "do_connect")
    def create_file(*_: Any) -> None:
        # SQLite gives -wal and -shm the mode of this file. A URI is no path, and has options of its own.
        if "uri" not in url.query:
            create_private(Path(url.database or ""))

    @event.listens_for(engine, "connect")
    def make_durable(connection: Any, _: Any) -> None:
        # When two processes switch a new file at once, SQLite refuses one without waiting for its timeout.
        _execute_when_free(connection, "PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        # Fewer checkpoints copy the busy pages less often.
        connection.execute("PRAGMA wal_autocheckpoint = 8000")

    return engine


def postgres_engine(url: URL) -> Engine:
    defaults = {key: value for key, value in POSTGRES_CONNECTION.items() if key not in url.query}
    engine = create_engine(
        url, connect_args=defaults, pool_pre_ping=True, max_overflow=20, hide_parameters=True
    )

    @event.listens_for(engine, "handle_error")
    def reconnect_if_read_only(context: ExceptionContext) -> None:
        # A session on a demoted primary, or one opened while the database was read-only, stays so for ever.
        if getattr(context.original_exception, "sqlstate", None) == READ_ONLY_TRANSACTION:
            context.is_disconnect = True

    return engine


def _lock_sqlite(connection: Connection) -> None:
    """At the start, since a transaction that takes the lock later fails instead of waiting its turn.

    SQLite's own waiting backs off to 100 ms between tries, and so misses the gaps between other writers.
    """
    connection.exec_driver_sql("PRAGMA busy_timeout = 0")
    driver: Any = connection.connection.driver_connection
    try:
        _execute_when_free(driver, "BEGIN IMMEDIATE")
    finally:
        driver.execute(f"PRAGMA busy_timeout = {SQLITE_BUSY_SECONDS * 1000}")


def _execute_when_free(connection: sqlite3.Connection, statement: str) -> None:
    deadline = time.monotonic() + SQLITE_BUSY_SECONDS
    while True:
        try:
            connection.execute(statement)
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(SQLITE_RETRY_SECONDS)
