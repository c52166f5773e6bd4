import io
import json
import math
import os
import shutil
import tracemalloc
from datetime import timedelta
from random import Random

import pytest
from sqlalchemy import Boolean, Double, LargeBinary, Text, func, inspect, select

from collector.app import App
from collector.operations.contracts import Contracts
from lineage.ingest import compression as packing
from lineage.ingest import log
from lineage.snapshot import advance_horizon
from monitors.alerts.delivery import deliver
from sql import schema
from sql.backup import (
    TRANSIENT,
    End,
    Header,
    Reader,
    Writer,
    back_up,
    check,
    replacing,
    restore,
    stored_tables,
)
from sql.errors import InputError
from sql.migrate import REVISIONS, VERSION_TABLE, is_current, upgrade
from sql.store import Store, open_store
from tests.support.deployment import Deployment
from tests.support.events import at, run
from tests.support.registry import PASSING
from tests.support.slos import external, incidents, observe, reviewed


def saved(store):
    file = io.BytesIO()
    back_up(store, file, "1.0", at(0))
    return file.getvalue()


def load(store, content):
    restore(store, Reader(io.BytesIO(content), "the.backup"))
    return store


def contents(store):
    with store.read_any_format() as connection:
        tables = stored_tables(connection).items()
        return {name: sorted(map(repr, connection.execute(select(table)))) for name, table in tables}


def has_tables(store):
    with store.read_any_format() as connection:
        return bool(inspect(connection).get_table_names())


def fill_every_table(store):
    """One row each, of awkward values, so that a table added later is covered too."""
    values = {Text: 'tab\t"é"\\N\n🙂', LargeBinary: b"\0\xff\\", Boolean: True, Double: -math.inf}
    with store.write() as connection:
        for table in schema.metadata.tables.values():
            row = {column.name: values.get(type(column.type), 7) for column in table.c}
            row |= {
                column.name: at(1.23456) for column in table.c if type(column.type).__name__ == "Timestamp"
            }
            connection.execute(table.insert().values(row))


@pytest.fixture
def stores(postgres, tmp_path):
    """Makes stores that have no tables yet."""
    made = []

    def create(kind):
        made.append(
            Store(f"sqlite:///{tmp_path}/{len(made)}.db" if kind == "sqlite" else postgres.new_database())
        )
        return made[-1]

    yield create
    for made_store in made:
        made_store.close()


def test_every_table_but_the_leases_goes_to_postgresql_and_back_unchanged(new_deployment, stores):
    source = new_deployment().store
    fill_every_table(source)

    there = load(stores("postgresql"), saved(source))
    back = load(stores("sqlite"), saved(there))

    assert contents(source) == contents(there) == contents(back)
    assert contents(back).keys() == schema.metadata.tables.keys() - TRANSIENT
    with there.write() as connection:
        assert connection.scalar(select(func.count()).select_from(schema.metadata.tables["leases"])) == 0
        for table in schema.metadata.tables.values():
            if table.autoincrement_column is not None and table.name not in TRANSIENT:
                sequence = func.pg_get_serial_sequence(table.name, table.autoincrement_column.name)
                assert connection.scalar(select(func.nextval(sequence))) == 8, table.name


@pytest.mark.parametrize(("source", "target"), [("sqlite", "postgresql"), ("postgresql", "sqlite")])
def test_a_restored_store_answers_the_same_and_carries_on(source, target, stores, receiver, monkeypatch):
    monkeypatch.setattr(packing, "SAMPLES", 100)
    sections = {"datasets": [external()], "alerts": {"group_wait": "0s", "routes": [{"to": receiver.url}]}}

    def deployment_on(store):
        deployment = Deployment(store)
        deployment.configure(**sections)
        return deployment

    def tell(deployment, time):
        deployment.sweep(time, everything=True)
        deliver(deployment.store, deployment.config.alerts.routes[0], lambda: at(time))
        return [alert["incident"]["id"] for alert in receiver.taken()]

    def answers(deployment):
        contracts = Contracts(App(deployment.store, deployment.config))
        verdicts = deployment.trace("mart", 3), deployment.trace("mart", -200).status, reviewed(deployment, 3)
        return (
            verdicts,
            incidents(deployment, True),
            contracts.find("orders"),
            list(log.export(deployment.store)),
        )

    empty = stores(source)
    before = deployment_on(open_store(empty.url.render_as_string(hide_password=False)))
    before.send(*(run(-hour, "load", [], ["raw"]) for hour in range(60)))
    before.send(run(1, "load", [], ["raw"], "FAIL"), run(2, "build", ["raw"], ["mart"]))
    observe(before, "...x......", 2)
    with before.store.write() as connection:
        advance_horizon(connection, at(-100))
        row = {"contract_id": "orders", "version": 1, "body": PASSING, "saved_at": at(0)}
        connection.execute(schema.records.contract_versions.insert().values(row))
    (told,) = tell(before, 2.1)
    assert contents(before.store)["dictionaries"]

    after = deployment_on(load(stores(target), saved(before.store)))

    assert answers(after) == answers(before)
    assert tell(after, 2.2) == [told]
    assert after.send(run(2.3, "other", [], ["side"], "FAIL")) == 2
    assert tell(after, 2.4) == [told, told + 1]
    before.store.close()


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_the_id_of_a_deleted_row_is_not_given_out_again(new_deployment, stores, kind):
    source, rows = new_deployment().store, schema.gates.quarantined_rows
    fill_every_table(source)
    with source.write() as connection:
        row = dict(connection.execute(select(rows)).one()._mapping)
        connection.execute(rows.delete())

    with load(stores(kind), saved(source)).write() as connection:
        del row["id"]
        assert connection.execute(rows.insert().values(row)).inserted_primary_key == (8,)


def test_a_backup_is_one_snapshot_while_writers_go_on(store, new_deployment):
    deployment = Deployment(store)
    deployment.send(run(0, "load", [], ["raw"]))
    expected = contents(store)

    class Busy(io.BytesIO):
        def write(self, content):
            deployment.send(run(1, f"job{self.tell()}", [], ["other"]))
            return super().write(content)

    back_up(store, file := Busy(), "1.0", at(0))

    assert contents(load(new_deployment().store, file.getvalue())) == expected != contents(store)


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_the_released_format_is_saved_as_it_is_and_restored_through_the_migrations(store, stores, kind):
    old = stores(kind)
    with old.write_any_format() as connection:
        upgrade(connection, to="0009")
        body = json.dumps({"query_key": 42})
        connection.exec_driver_sql(f"INSERT INTO shapes VALUES (1, 2, '{body}', false, 3, 4, 42)")
        assert set(inspect(connection).get_table_names()) == {
            *stored_tables(connection),
            *(set(TRANSIENT) - {"airflow_logins"}),
            VERSION_TABLE,
        }
        connection.exec_driver_sql("INSERT INTO deadlines VALUES (2, 5)")
    content = saved(old)

    with load(store, content).read() as connection:
        assert is_current(connection)
        assert connection.scalar(select(schema.shapes.c.query_key)) == 42
    with old.read_any_format() as connection:
        assert not is_current(connection)
    with old.write_any_format() as connection:
        upgrade(connection)
    assert contents(old) == contents(store)


def test_a_store_with_rows_is_left_alone(store, new_deployment):
    Deployment(store).send(run(0, "load", [], ["raw"]))
    expected = contents(store)
    with pytest.raises(InputError, match="is not empty"):
        load(store, saved(new_deployment().store))
    assert contents(store) == expected


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_file_that_breaks_off_at_its_very_end_restores_nothing(deployment, stores, kind):
    deployment.send(run(0, "load", [], ["raw"]))
    target = stores(kind)
    with pytest.raises(InputError, match="cut short"):
        load(target, saved(deployment.store)[:-1])
    assert not has_tables(target)


def test_any_cut_and_any_changed_byte_is_noticed(deployment):
    deployment.send(run(0, "load", [], ["raw"]))
    whole = saved(deployment.store)
    changed = (
        whole[:index] + bytes([whole[index] ^ 0x41]) + whole[index + 1 :] for index in range(len(whole))
    )
    for content in (*(whole[:size] for size in range(len(whole))), *changed, whole + b"\n"):
        with pytest.raises(InputError, match=r"empty|cut short|damaged|not a file that"):
            check(Reader(io.BytesIO(content), "the.backup"))


def test_a_backup_from_a_newer_release_is_refused(tmp_path):
    writer = Writer(file := io.BytesIO())
    writer.write(Header(f"{int(REVISIONS[-1]) + 1:04}", "9.0", at(0)))
    writer.write(End({}, {}))
    with pytest.raises(InputError, match=r"newer Hopwatch \(9.0"):
        load(Store(f"sqlite:///{tmp_path}/new.db"), file.getvalue())
    assert not list(tmp_path.iterdir())


def test_text_that_postgresql_cannot_hold_does_not_stop_a_move(deployment, stores):
    with deployment.store.write() as connection:
        connection.execute(schema.outages.insert().values(warehouse="w", since=at(0), reason="a\0b"))
    with load(stores("postgresql"), saved(deployment.store)).read() as connection:
        assert connection.scalar(select(schema.outages.c.reason)) == "a\ufffdb"


@pytest.mark.slow
def test_memory_does_not_grow_with_the_store(deployment, stores, tmp_path):
    times = {"event_time": at(0), "arrived_at": at(0) + timedelta(1), "codec": "zstd"}
    with deployment.store.write() as connection:
        for index in range(80):
            body = Random(index).randbytes(1_000_000)
            connection.execute(schema.events.insert().values(digest=bytes([index]), body=body, **times))
    target = stores("sqlite")
    tracemalloc.start()
    with replacing(tmp_path / "b") as file:
        back_up(deployment.store, file, "1.0", at(0))
    with (tmp_path / "b").open("rb") as file:
        restore(target, Reader(file, "b"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert log.count_events(target) == 80
    assert peak < 40_000_000


def test_a_failed_backup_leaves_the_last_one_and_no_other_file_is_replaced(deployment, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    path = folder / "last"
    path.write_bytes(last := saved(deployment.store))
    with pytest.raises(OSError, match="full"), replacing(path) as file:
        file.write(b"half")
        raise OSError("full")
    assert [path.read_bytes() for path in folder.iterdir()] == [last]

    with (
        pytest.raises(InputError, match="is not a backup"),
        replacing(shutil.copy(deployment.store.path, path)),
    ):
        pass


@pytest.mark.parametrize("is_redirected", [False, True])
def test_only_its_owner_can_read_a_backup_from_its_first_byte(deployment, tmp_path, is_redirected):
    path, modes = tmp_path / "backup", set()
    path.touch()
    path.chmod(0o644)

    class Watched(io.FileIO):
        def write(self, content):
            modes.add(os.fstat(self.fileno()).st_mode & 0o777)
            return super().write(content)

    with path.open("wb") if is_redirected else replacing(path) as file:
        back_up(deployment.store, Watched(file.fileno(), "w", closefd=False), "1", at(0))
    assert modes == {path.stat().st_mode & 0o777} == {0o600}


def test_the_commands_work_beside_a_running_server(hopwatch, tmp_path):
    assert "no Hopwatch store" in hopwatch.run("backup", "b").stderr
    hopwatch.serve().post(run(0, "load", [], ["raw"]))

    assert hopwatch.run("backup", "b").stdout.startswith("Saved 2 events, ")

    assert (tmp_path / "b").stat().st_mode & 0o777 == 0o600
    done = hopwatch.run("restore", "-", "--db", "sqlite:///new.db", stdin=(tmp_path / "b").read_bytes())
    assert done.stdout.startswith("Restored 2 events, ")
    refused = hopwatch.run("restore", "b")
    assert (refused.returncode, "is not empty" in refused.stderr) == (2, True)
