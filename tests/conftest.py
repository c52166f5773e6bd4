import gc
import os
import shutil

import pytest

from sql.store import open_store
from tests.support.deployment import Deployment
from tests.support.folders import memory_if_roomy
from tests.support.postgres import Postgres, find_binaries
from tests.support.processes import Hopwatch, Receiver
from tests.support.stores import open_scratch_store


def pytest_configure():
    Hopwatch.uses_real_processes = False
    if memory := memory_if_roomy():
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", str(memory))
    # Most of what a worker holds is modules, and scanning them again and again frees nothing.
    gc.set_threshold(20_000, 20, 50)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def postgres_binaries():
    if binaries := find_binaries():
        return binaries
    reason = "PostgreSQL's initdb was not found; install PostgreSQL to run this test"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(scope="session")
def postgres(postgres_binaries):
    server = Postgres(postgres_binaries, throwaway=True)
    yield server
    server.remove()


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "store.db"
    open_store(f"sqlite:///{path}").close()
    return path


@pytest.fixture(scope="session")
def migrated_database(postgres):
    open_store(postgres.new_database("migrated")).close()
    return "migrated"


@pytest.fixture
def postgres_store_url(postgres, migrated_database):
    with postgres.scratch_database(migrated_database) as url:
        yield url


@pytest.fixture
def postgres_url(postgres):
    with postgres.scratch_database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request, tmp_path):
    """Of a store with tables and no rows, on each database in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{shutil.copy(request.getfixturevalue('migrated_file'), tmp_path / 'store.db')}"
    return request.getfixturevalue("postgres_store_url")


@pytest.fixture(params=["sqlite", "postgresql"])
def blank_url(request, tmp_path):
    """Of a database that Hopwatch has never opened, on each in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def store(store_url):
    """An empty store, on each database in turn."""
    opened = open_scratch_store(store_url)
    yield opened
    opened.close()


@pytest.fixture
def new_deployment(migrated_file, tmp_path):
    deployments = []

    def create():
        path = shutil.copy(migrated_file, tmp_path / f"deployment{len(deployments)}.db")
        deployments.append(Deployment(open_scratch_store(f"sqlite:///{path}")))
        return deployments[-1]

    yield create
    for created in deployments:
        created.store.close()
        created.store.path.unlink()


@pytest.fixture
def deployment(new_deployment):
    """For tests of rules, on SQLite. `Deployment(store)` runs on both databases."""
    return new_deployment()


@pytest.fixture
def hopwatch(tmp_path, migrated_file):
    command = Hopwatch(tmp_path, empty_store=migrated_file)
    yield command
    command.kill()


@pytest.fixture
def receiver():
    server = Receiver()
    yield server
    server.shutdown()
    server.server_close()
