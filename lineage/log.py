"""The event log: appending to it, reading it out, and deriving everything from it again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import zstandard
from sqlalchemy import Connection, Table, bindparam, delete, func, select

from lineage.entries import Entry, rederive
from lineage.instants import LATEST
from lineage.marks import mark_jobs
from sql import schema
from sql.store import Store
from sql.upserts import Row, insert_new, merge_rows

PAGE = 500
CODEC = "zstd"

_KNOWN = select(schema.events.c.digest).where(
    schema.events.c.digest.in_(bindparam("digests", expanding=True))
)


def append(store: Store, entries: Sequence[Entry]) -> int:
    """Commits the entries in one transaction, and returns how many were new."""
    fresh = {entry.digest: entry for entry in entries}
    digests = list(fresh)
    bodies = dict(zip(digests, _compress([entry.body for entry in fresh.values()]), strict=True))
    with store.write() as connection:
        hold(connection)
        for start in range(0, len(digests), PAGE):
            for digest in connection.scalars(_KNOWN, {"digests": digests[start : start + PAGE]}):
                del fresh[digest]
        insert_new(
            connection, schema.events, [_event_row(each, bodies[each.digest]) for each in fresh.values()]
        )
        _write_derived(connection, (row for entry in fresh.values() for row in entry.rows))
    return len(fresh)


def hold(connection: Connection, *, alone: bool = False) -> None:
    """Writers share the log. Whoever deletes from it has it alone, or might take a row that they rely on."""
    if connection.dialect.name == "postgresql":
        lock = "pg_advisory_xact_lock" if alone else "pg_advisory_xact_lock_shared"
        connection.exec_driver_sql(f"SELECT {lock}(hashtext('hopwatch log'), hashtext(current_schema()))")


def page_after(connection: Connection, last_id: int) -> Sequence[Any]:
    event = schema.events.c
    return connection.execute(
        select(schema.events).where(event.id > last_id).order_by(event.id).limit(PAGE)
    ).all()


def unpack(connection: Connection, rows: Sequence[Any]) -> list[bytes]:
    return [zstandard.decompress(row.body) for row in rows]


def export(store: Store) -> Iterator[bytes]:
    """Every event as one line of JSON, in the order of arrival."""
    with store.read() as connection:
        for page in _pages(connection):
            yield from (zstandard.decompress(row.body) for row in page)


def bodies(connection: Connection, digests: Sequence[bytes]) -> list[bytes]:
    """These events as they were sent, in event-time order."""
    event = schema.events.c
    query = select(event.body).where(event.digest.in_(digests)).order_by(event.event_time, event.id)
    return [zstandard.decompress(body) for body in connection.scalars(query)]


def is_empty(store: Store) -> bool:
    with store.read() as connection:
        return connection.scalar(select(schema.events.c.id).limit(1)) is None


def count_events(store: Store) -> int:
    with store.read() as connection:
        return connection.scalar(select(func.count()).select_from(schema.events)) or 0


def rebuild(store: Store, on_progress: Callable[[int], object] = lambda _: None) -> int:
    """One transaction, so that no reader sees half a graph and an interrupted rebuild changes nothing."""
    count = 0
    with store.write() as connection:
        hold(connection, alone=True)
        for table in schema.DERIVED:
            connection.execute(delete(table))
        for page in _pages(connection):
            rows = (
                row
                for each in page
                for row in rederive(zstandard.decompress(each.body), each.digest, each.arrived_at)
            )
            _write_derived(connection, rows)
            count += len(page)
            on_progress(len(page))
    return count


def _compress(bodies: list[bytes]) -> list[bytes]:
    """In one call, which leaves the interpreter to the requests for its whole length."""
    if not bodies:
        return []
    frames = zstandard.ZstdCompressor(level=1).multi_compress_to_buffer(bodies)  # type: ignore[arg-type]
    return [frames[index].tobytes() for index in range(len(bodies))]


def _event_row(entry: Entry, compressed: bytes) -> Row:
    times = {"event_time": entry.event_time, "arrived_at": entry.arrived_at}
    return {"digest": entry.digest, "codec": CODEC, "body": compressed} | times


def _pages(connection: Connection) -> Iterator[Sequence[Any]]:
    page = page_after(connection, 0)
    while page:
        yield page
        page = page_after(connection, page[-1].id)


def _write_derived(connection: Connection, rows: Iterable[tuple[Table, Row]]) -> None:
    by_table: dict[Table, list[Row]] = defaultdict(list)
    for table, row in rows:
        by_table[table].append(row)
    for table in schema.DERIVED:
        merge_rows(connection, table, by_table[table])
    mark_jobs(connection, _touched(by_table[schema.jobs], by_table[schema.run_events]))


def _touched(jobs: list[Row], run_events: list[Row]) -> set[tuple[int, datetime]]:
    """Each job once, and once more for each event from the future, which shows only when its time comes."""
    earliest: dict[int, datetime] = {}
    for row in jobs:
        earliest[row["job_id"]] = min(earliest.get(row["job_id"], LATEST), row["first_seen"])
    early = {
        (row["job_id"], row["event_time"]) for row in run_events if row["event_time"] > row["arrived_at"]
    }
    return {*earliest.items(), *early}
