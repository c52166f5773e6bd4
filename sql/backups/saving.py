"""Writes one snapshot of a store as a backup."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from sqlalchemy import Connection, LargeBinary, String, Table, func, select

from sql.backups.archive import SIGNATURE, Block, End, Header, Writer
from sql.backups.tables import last_ids, stored_tables
from sql.errors import InputError
from sql.migrate import known_revision
from sql.store import Store

BLOCK_BYTES, BLOCK_ROWS = 4 * 1024 * 1024, 5000


def back_up(store: Store, file: IO[bytes], release: str, now: datetime) -> End:
    """It only reads, so a store in an older format is saved as it is, ahead of its upgrade."""
    absent = InputError(f"There is no Hopwatch store at {store}. Check --db.")
    if store.path and not store.path.is_file():
        raise absent
    with store.read_any_format() as connection:
        if (revision := known_revision(connection)) is None:
            raise absent
        writer, tables = Writer(file), stored_tables(connection)
        writer.write(Header(revision, release, now))
        counts = dict.fromkeys(tables, 0)
        for name, table in tables.items():
            for rows in _blocks(connection, table):
                writer.write(Block(str(name), [str(each.name) for each in table.c], rows))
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


def _may_replace(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) in (SIGNATURE, b"")


def _blocks(connection: Connection, table: Table) -> Iterator[list[Any]]:
    sized = [index for index, each in enumerate(table.c) if isinstance(each.type, String | LargeBinary)]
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
