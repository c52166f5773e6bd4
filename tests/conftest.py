import os
import shutil

import pytest

from sql.store import open_store
from tests.support.estate import Estate
from tests.support.postgres import Postgres, find_binaries
from tests.support.processes import Hopwatch, Receiver


@pytest.fixture(scope="session")
def postgres_binaries():
    if binaries := find_binaries():
        return binaries
    reason = "PostgreSQL's initdb was not found; install PostgreSQL to run this test"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(scope="session")
def postgres(postgres_binaries):
    server = Postgres(postgres_binaries)
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def store(store_url):
    """An empty store, on each database in turn."""
    opened = open_store(store_url)
    yield opened
    opened.close()


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "store.db"
    open_store(f"sqlite:///{path}").close()
    return path


@pytest.fixture
def new_estate(migrated_file, tmp_path):
    estates = []

    def create():
        path = shutil.copy(migrated_file, tmp_path / f"estate{len(estates)}.db")
        estates.append(Estate(open_store(f"sqlite:///{path}")))
        return estates[-1]

    yield create
    for each in estates:
        each.store.close()


@pytest.fixture
def estate(new_estate):
    """For tests of rules, on SQLite. `Estate(store)` runs on both databases."""
    return new_estate()


@pytest.fixture
def hopwatch(tmp_path):
    command = Hopwatch(tmp_path)
    yield command
    command.kill()


@pytest.fixture
def receiver():
    server = Receiver()
    yield server
    server.shutdown()
    server.server_close()
