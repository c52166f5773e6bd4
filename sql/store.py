"""Opens a store, and hands out read snapshots and write transactions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, exc

from sql.engines import postgres_engine, sqlite_engine, store_url
from sql.errors import InputError, StoreUnavailableError
from sql.migrate import NEWEST, is_current, is_served, stored_revision, upgrade

AFTER_COMMIT = "after_commit"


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
                # A transaction that takes the lock later fails at once instead of waiting its turn.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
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
        except (exc.DBAPIError, exc.TimeoutError) as error:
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
