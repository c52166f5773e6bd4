"""Fills an empty store from a backup, in one transaction."""

from typing import Any

import psycopg
from sqlalchemy import Connection, String, Table, exc, literal, select

from sql.backups.archive import Block, End, Reader
from sql.backups.tables import continue_ids, stored_tables
from sql.errors import InputError, StoreUnavailableError
from sql.migrate import REVISIONS, VERSION_TABLE, known_revision, lock_format, upgrade
from sql.reporting import drop_views
from sql.schema import metadata
from sql.store import Store, reason_for


def check(backup: Reader) -> End:
    _require_known_format(backup)
    for _ in backup.blocks():
        pass
    return backup.end


def restore(store: Store, backup: Reader) -> End:
    """Builds the tables as they were when the backup was taken, fills them, and migrates from there."""
    _require_known_format(backup)
    store.require_folder()
    with store.read_any_format() as connection:
        # Before any lock is asked for, so that a store in use is not held up.
        _require_empty(store, connection)
    with store.write_any_format() as connection:
        _clear(store, connection)
        upgrade(connection, to=backup.header.revision)
        tables = stored_tables(connection)
        for block in backup.blocks():
            if block.table not in tables or not set(block.columns) <= set(tables[block.table].c.keys()):
                raise InputError(
                    f"{backup.name} has a table or column that this release lacks, in {block.table!r}. "
                    f"Restore it with Hopwatch {backup.header.release}."
                )
            _load(store, connection, tables[block.table], block)
        continue_ids(connection, tables.values(), backup.end.last_ids)
        upgrade(connection)
        if not store.path:
            # The planner would take the tables for empty until autovacuum came by.
            connection.exec_driver_sql(f"ANALYZE {', '.join(metadata.tables)}")
    return backup.end


def _require_known_format(backup: Reader) -> None:
    if backup.header.revision not in REVISIONS:
        raise InputError(
            f"{backup.name} was written by a newer Hopwatch ({backup.header.release}, format "
            f"{backup.header.revision}). Upgrade this one."
        )


def _require_empty(store: Store, connection: Connection) -> None:
    for name, table in stored_tables(connection).items():
        if connection.scalar(select(literal(1)).select_from(table).limit(1)):
            raise InputError(
                f"The store {store} is not empty (its table {name} has rows), so nothing was restored. "
                "Give --db a new file or an empty database, and start the server afterwards."
            )


def _clear(store: Store, connection: Connection) -> None:
    lock_format(connection)
    if known_revision(connection) is None:
        return
    if not store.path:
        connection.exec_driver_sql(f"LOCK TABLE {', '.join(stored_tables(connection))}")
    _require_empty(store, connection)
    drop_views(connection)
    metadata.drop_all(connection)
    connection.exec_driver_sql(f"DROP TABLE {VERSION_TABLE}")


def _load(store: Store, connection: Connection, table: Table, block: Block) -> None:
    quote = connection.dialect.identifier_preparer.quote
    target = f"{quote(table.name)} ({', '.join(map(quote, block.columns))})"
    try:
        if store.path:
            marks = ", ".join("?" * len(block.columns))
            connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks})", list(map(tuple, block.rows)))
        else:
            texts = [at for at, name in enumerate(block.columns) if isinstance(table.c[name].type, String)]
            _copy(connection.connection.driver_connection, target, block.rows, texts)
    except (psycopg.Error, exc.IntegrityError, exc.DataError) as error:
        raise StoreUnavailableError(
            f"The store {store} did not take the table {table.name}, so nothing was restored: "
            f"{reason_for(error)}"
        ) from error


def _copy(driver: Any, target: str, rows: list[Any], texts: list[int]) -> None:
    with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            for index in texts:
                # SQLite's text can hold this character, and PostgreSQL's cannot.
                if row[index] and "\0" in row[index]:
                    row[index] = row[index].replace("\0", "\ufffd")
            copy.write_row(row)
