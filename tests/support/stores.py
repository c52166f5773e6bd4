"""Opens stores for tests, without the costs that only a long-lived process earns back."""

import pytest
from sqlalchemy import event

from sql.store import open_store

MOST_STATEMENTS = 2000
# For a long replay of events, whose rules `make test` checks on SQLite.
slow_on_postgresql = pytest.mark.parametrize(
    "store_url", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)], indirect=True
)


class SharedStatements(dict):
    """SQLAlchemy keys what it compiles by each engine's dialect, so every test would compile it again."""

    def get(self, key):
        return super().get(self._shared(key))

    def __setitem__(self, key, compiled):
        if len(self) > MOST_STATEMENTS:
            self.clear()
        super().__setitem__(self._shared(key), compiled)

    @staticmethod
    def _shared(key):
        return key[0].name, *key[1:]


_STATEMENTS = SharedStatements()


def open_scratch_store(url):
    store = open_store(url)
    store.engine.update_execution_options(compiled_cache=_STATEMENTS)
    if store.path:
        event.listen(store.engine, "connect", _never_wait_for_the_disk)
        with store.connect() as already_open:
            _never_wait_for_the_disk(already_open.connection.driver_connection)
    return store


def _never_wait_for_the_disk(connection, *_):
    connection.execute("PRAGMA synchronous = OFF")
