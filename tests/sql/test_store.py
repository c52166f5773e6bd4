from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, text, update

from collector.replicas import sole_server
from lineage.timestamps import HOUR
from sql.columns import store_time
from sql.errors import InputError, StoreUnavailableError
from sql.migrate import REVISIONS, VERSION_TABLE, is_current, upgrade
from sql.schema import metadata
from sql.schema.serving import members
from sql.store import Store, open_store
from tests.support.ports import free_port


def test_migrations_produce_exactly_the_schema(store):
    with store.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_sqlite_is_in_wal_mode_with_full_sync(tmp_path):
    with open_store(f"sqlite:///{tmp_path}/store.db").read() as connection:
        assert connection.scalar(text("PRAGMA journal_mode")) == "wal"
        assert connection.scalar(text("PRAGMA synchronous")) == 2


def test_a_store_from_a_newer_release_is_refused(store, store_url):
    with store.write() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer Hopwatch"):
        open_store(store_url)


@pytest.mark.parametrize("use", ["read", "write"])
def test_a_store_that_a_newer_release_upgrades_while_it_is_open_is_no_longer_used(store, use):
    with store.write() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(StoreUnavailableError, match="now in format 9999"), getattr(store, use)():
        pass


def test_only_a_replica_upgrades_a_store_that_an_older_server_is_on(blank_url):
    old = Store(blank_url)
    with old.write_any_format() as connection:
        upgrade(connection, to=REVISIONS[-2])
        alive = {"id": "a", "server": "a", "duty": "ingest", "expires_at": store_time(connection) + HOUR}
        connection.execute(insert(members).values(alive))

    with pytest.raises(InputError, match="An older Hopwatch is serving"):
        open_store(blank_url)
    if old.path:
        with pytest.raises(InputError, match="An older Hopwatch is serving"):
            open_store(blank_url, as_server=True)
        with old.write_any_format() as connection:
            connection.execute(update(members).values(expires_at=store_time(connection)))
    with open_store(blank_url, as_server=True).read() as connection:
        assert is_current(connection)


def test_a_reader_keeps_its_snapshot(store):
    count = text("SELECT count(*) FROM unpublished")
    with store.read() as reader:
        assert reader.scalar(count) == 0
        with store.write() as writer:
            writer.execute(text("INSERT INTO unpublished VALUES (1, 1)"))
        assert reader.scalar(count) == 0


def test_several_first_users_at_once_all_succeed(blank_url, hopwatch):
    hopwatch.environment["HOPWATCH_DB"] = blank_url
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: hopwatch.run("missed"), range(3)))
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 3


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("hopwatch.db", "not a database URL"),
        ("mysql://host/db", "mysql database cannot be the store"),
        ("sqlite://", "in-memory"),
        ("sqlite:////no/such/folder/store.db", "does not exist"),
    ],
)
def test_an_unusable_url_is_explained(url, complaint):
    with pytest.raises(InputError, match=complaint):
        open_store(url)


def test_an_unreachable_store_is_reported_without_its_password():
    with pytest.raises(StoreUnavailableError) as raised:
        open_store(f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("existing", "mode"), [(None, 0o600), (0o640, 0o640)])
def test_a_new_sqlite_store_is_private_and_an_old_one_keeps_its_mode(tmp_path, existing, mode):
    path = tmp_path / "store.db"
    if existing:
        path.touch()
        path.chmod(existing)
    with open_store(f"sqlite:///{path}").read():
        modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.glob("store.db*")}
    assert modes == dict.fromkeys(("store.db", "store.db-wal", "store.db-shm"), mode)


def test_the_servers_lock_is_private(tmp_path):
    with sole_server(Store(f"sqlite:///{tmp_path}/store.db"), ""):
        assert (tmp_path / "store.db.lock").stat().st_mode & 0o777 == 0o600
