"""Copies a whole store into one portable file, and back.

The file is a signature, then a header, blocks of rows and an end. Each of those is MessagePack under zstd,
after its length and a CRC-32 of all the parts so far. So damage is found before a part is used, and parts
that are missing or out of order are found too.
"""

import os
import stat
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import msgspec
import psycopg
import zstandard
from sqlalchemy import (
    Column,
    Connection,
    LargeBinary,
    MetaData,
    String,
    Table,
    exc,
    func,
    inspect,
    literal,
    select,
    text,
)

from sql.errors import InputError, StoreUnavailableError
from sql.migrate import REVISIONS, VERSION_TABLE, drop_views, known_revision, lock_format, upgrade
from sql.schema import metadata
from sql.store import Store, reason_for

SIGNATURE = b"Hopwatch backup "
LAYOUT = b"1\n"
# The length comes twice, so that a damaged one is never taken for the size of a read.
_PREFIX = struct.Struct(">III")

BLOCK_BYTES, BLOCK_ROWS = 4 * 1024 * 1024, 5000

# Claims of running processes, which mean nothing in another store.
TRANSIENT = {table.name for table in metadata.tables.values() if table.info.get("transient")}
# Of released formats, and since dropped. Their stores and backups still hold them.
RETIRED = {"deadlines", "gate_results"}


class Header(msgspec.Struct, tag="header"):
    # The store's format: its newest migration.
    revision: str
    release: str
    taken_at: datetime


class Block(msgspec.Struct, tag="block"):
    table: str
    columns: list[str]
    rows: list[Any]


class End(msgspec.Struct, tag="end"):
    rows: dict[str, int]
    # The highest id that each table has given out, which may be that of a deleted row.
    last_ids: dict[str, int]


Part = Header | Block | End


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._checksum = file, 0
        self._compressor = zstandard.ZstdCompressor(write_checksum=True)
        file.write(SIGNATURE + LAYOUT)

    def write(self, part: Part) -> None:
        packed = self._compressor.compress(msgspec.msgpack.encode(part))
        self._checksum = zlib.crc32(packed, self._checksum)
        self._file.write(_PREFIX.pack(len(packed), len(packed), self._checksum))
        self._file.write(packed)


class Reader:
    """`end` is there once `blocks` has been read through."""

    end: End

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._checksum, self.name = file, 0, name
        signature = file.read(len(SIGNATURE))
        if not signature:
            raise InputError(f"{name} is empty. Name a file that `hopwatch backup` wrote.")
        if not SIGNATURE.startswith(signature):
            raise InputError(
                f"{name} is not a file that `hopwatch backup` wrote. "
                "Unpack it if it is compressed, or read an export with `hopwatch ingest`."
            )
        if self._exactly(len(LAYOUT)) != LAYOUT:
            raise InputError(f"{name} was written by a newer Hopwatch, or is damaged. Upgrade this one.")
        if not isinstance(header := self._part(), Header):
            raise self._damaged("it has no header")
        self.header = header

    def blocks(self) -> Iterator[Block]:
        while isinstance(part := self._part(), Block):
            yield part
        if not isinstance(part, End) or self._file.read(1):
            raise self._damaged("it goes on after its end")
        self.end = part

    def _part(self) -> Part:
        length, again, checksum = _PREFIX.unpack(self._exactly(_PREFIX.size))
        packed = self._exactly(length) if length == again else b""
        self._checksum = zlib.crc32(packed, self._checksum)
        if not packed or self._checksum != checksum:
            raise self._damaged("a checksum does not match")
        try:
            part: Part = msgspec.msgpack.decode(zstandard.decompress(packed), type=Part)
        except (zstandard.ZstdError, msgspec.DecodeError):
            raise self._damaged("a part of it cannot be read") from None
        return part

    def _exactly(self, count: int) -> bytes:
        if len(found := self._file.read(count)) < count:
            raise InputError(f"{self.name} is cut short. Copy it again, or use another backup.")
        return found

    def _damaged(self, how: str) -> InputError:
        return InputError(f"{self.name} is damaged: {how}. Copy it again, or use another backup.")


def back_up(store: Store, file: IO[bytes], release: str, now: datetime) -> End:
    """It only reads, so a store in an older format is saved as it is, ahead of its upgrade."""
    absent = InputError(f"There is no Hopwatch store at {store}. Check --db.")
    if store.path and not store.path.is_file():
        raise absent
    with store.read_any_format() as connection:
        if (revision := known_revision(connection)) is None:
            raise absent
        _close_to_others(file)
        writer, tables = Writer(file), stored_tables(connection)
        writer.write(Header(revision, release, now))
        counts = dict.fromkeys(tables, 0)
        for name, table in tables.items():
            for rows in _blocks(connection, table):
                writer.write(Block(str(name), [str(column.name) for column in table.c], rows))
                counts[name] += len(rows)
        end = End(counts, last_ids(connection, tables.values()))
    writer.write(end)
    return end


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that appears whole or not at all."""
    path = path.resolve()
    if path.exists() and not _may_replace(path):
        raise InputError(f"{path} exists and is not a backup, so it is left alone. Choose another name.")
    try:
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name[:100]}.", suffix=".part")
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent}: {error.strerror}. Choose another folder.") from None
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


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


def stored_tables(connection: Connection) -> dict[str, Table]:
    """Ours, as the database has them: in the store's own format, and with plain values for timestamps."""
    found = MetaData()
    ours = (metadata.tables.keys() | RETIRED) - TRANSIENT
    found.reflect(connection, only=lambda name, _: name in ours)
    return dict(sorted(found.tables.items()))


def last_ids(connection: Connection, tables: Iterable[Table]) -> dict[str, int]:
    if connection.dialect.name == "postgresql":
        found = {
            table.name: connection.scalar(text("SELECT pg_sequence_last_value(:name)"), {"name": sequence})
            for table in tables
            if (sequence := _sequence(connection, table))
        }
        return {name: last for name, last in found.items() if last}
    if not inspect(connection).has_table("sqlite_sequence"):
        return {}
    return {row.name: row.seq for row in connection.execute(text("SELECT name, seq FROM sqlite_sequence"))}


def continue_ids(connection: Connection, tables: Iterable[Table], given_out: Mapping[str, int]) -> None:
    """New rows must take neither a restored row's id nor that of a deleted one."""
    for table in tables:
        if (column := _id_column(table)) is None:
            continue
        highest = connection.scalar(select(func.max(table.c[column.name]))) or 0
        if not (last := max(highest, given_out.get(table.name, 0))):
            continue
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.setval(_sequence(connection, table), last)))
        elif metadata.tables[table.name].dialect_options["sqlite"]["autoincrement"]:
            row = {"name": table.name, "last": last}
            connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), row)
            connection.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), row)


def _close_to_others(file: IO[bytes]) -> None:
    """A shell creates the file of a redirection by its umask. A pipe, or another's file, is left as it is."""
    with suppress(OSError):
        mode = os.fstat(file.fileno()).st_mode
        if os.name == "posix" and stat.S_ISREG(mode):
            os.fchmod(file.fileno(), mode & stat.S_IRWXU)


def _may_replace(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) in (SIGNATURE, b"")


def _blocks(connection: Connection, table: Table) -> Iterator[list[Any]]:
    sized = [index for index, column in enumerate(table.c) if isinstance(column.type, String | LargeBinary)]
    query = select(table)
    if connection.dialect.name == "postgresql":
        # The driver holds all the rows of a fetch, so their number is set by the widest.
        widths = (func.coalesce(func.max(func.octet_length(table.c[index])), 0) for index in sized)
        widest = sum(connection.execute(select(*widths)).one()) if sized else 0
        query = query.execution_options(yield_per=max(1, min(BLOCK_ROWS, 8 * BLOCK_BYTES // (widest + 1))))
    rows: list[Any] = []
    size = 0
    with connection.execute(query) as result:
        for row in result:
            rows.append(values := tuple(row))
            size += sum(len(values[index] or "") for index in sized)
            if size >= BLOCK_BYTES or len(rows) >= BLOCK_ROWS:
                yield rows
                rows, size = [], 0
    if rows:
        yield rows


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
    for table in stored_tables(connection).values():
        table.drop(connection)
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


def _sequence(connection: Connection, table: Table) -> str | None:
    column = _id_column(table)
    if column is None or column.name not in table.c:
        return None
    name: str | None = connection.scalar(select(func.pg_get_serial_sequence(table.name, column.name)))
    return name


def _id_column(table: Table) -> Column[int] | None:
    return None if table.name in RETIRED else metadata.tables[table.name].autoincrement_column
