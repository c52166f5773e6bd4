"""Which databases can be the store, and how each is connected to."""

import sqlite3
import time
from typing import Any

from sqlalchemy import URL, Engine, ExceptionContext, create_engine, event, exc, make_url

from sql.errors import InputError
from sql.urls import SPLIT_PASSWORD, splits_password

EXAMPLES = "Use sqlite:///hopwatch.db or postgresql://user:password@host/database."
SQLITE_BUSY_SECONDS = 30
READ_ONLY_TRANSACTION = "25006"
POSTGRES_CONNECTION = {
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}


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


def sqlite_engine(url: URL) -> Engine:
    engine = create_engine(
        url,
        connect_args={"timeout": SQLITE_BUSY_SECONDS, "isolation_level": None, "cached_statements": 512},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def make_durable(connection: Any, _: Any) -> None:
        _enter_wal_mode(connection)
        connection.execute("PRAGMA synchronous = FULL")
        # Fewer checkpoints copy the busy pages less often.
        connection.execute("PRAGMA wal_autocheckpoint = 8000")

    return engine


def _enter_wal_mode(connection: sqlite3.Connection) -> None:
    """When two processes switch a new file at once, SQLite refuses one without waiting for its timeout."""
    deadline = time.monotonic() + SQLITE_BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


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
