"""The event log: appending to it, reading it out, and deriving everything from it again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, func, select, update

from lineage.ingest.changes import mark_datasets, mark_jobs
from lineage.ingest.compression import delete_other_dictionaries, packer_for_more, retrained_packer, unpack
from lineage.ingest.parse import Entry, digest_of, redacted_body, rederive
from lineage.ingest.rows import Rows
from lineage.names import Name
from sql import schema
from sql.columns import microseconds
from sql.store import Store
from sql.upserts import Row, insert_new, merge_rows

PAGE = 500


def append(store: Store, entries: Sequence[Entry]) -> int:
    """Commits the entries in one transaction, and returns how many were new."""
    distinct = list({entry.digest: entry for entry in entries}.values())
    if not store.path:
        # Replicas that are sent the same events in different orders must not deadlock on their digests.
        distinct.sort(key=attrgetter("event_time", "digest"))
    packer = packer_for_more(store, len(distinct))
    bodies = packer.pack([entry.body for entry in distinct])
    rows = [_event_row(entry, packer.codec, body) for entry, body in zip(distinct, bodies, strict=True)]
    with store.write() as connection:
        hold(connection)
        if packer.is_usable(connection):
            known = _stored_with_secrets(connection, entries)
            if new := insert_new(
                connection, schema.events, [row for row in rows if row["digest"] not in known]
            ):
                if new < len(rows):
                    known |= _stored_at_another_time(connection, distinct)
                # Also for other duplicates: their rows change nothing.
                _write_derived(connection, (entry.rows for entry in distinct if entry.digest not in known))
            return new
    packer.events_left = 0
    return append(store, entries)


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


def export(store: Store) -> Iterator[bytes]:
    """Every event as one line of JSON, in the order of arrival."""
    with store.read() as connection:
        for page in _pages(connection):
            yield from unpack(connection, page)


def bodies(connection: Connection, digests: Sequence[bytes]) -> list[bytes]:
    """These events, in event-time order."""
    event = schema.events.c
    query = (
        select(event.codec, event.body).where(event.digest.in_(digests)).order_by(event.event_time, event.id)
    )
    return unpack(connection, connection.execute(query).all())


def is_empty(store: Store) -> bool:
    with store.read() as connection:
        return connection.scalar(select(schema.events.c.id).limit(1)) is None


def count_events(store: Store) -> int:
    with store.read() as connection:
        return connection.scalar(select(func.count()).select_from(schema.events)) or 0


def rebuild(store: Store, on_progress: Callable[[int], object] = lambda _: None) -> int:
    """One transaction, so that no reader sees half a graph and an interrupted rebuild changes nothing."""
    with store.write() as connection:
        hold(connection, alone=True)
        return _derive_again(connection, on_progress)


def scrub(connection: Connection, on_progress: Callable[[int], object]) -> int:
    """Returns how many events held secrets. Progress counts each event twice."""
    hold(connection, alone=True)
    event, changed = schema.events.c, 0
    packer = retrained_packer(connection, redacted_body)
    repack = update(schema.events).where(event.id == bindparam("event_id")).values(codec=packer.codec)
    for page in _pages(connection):
        old = unpack(connection, page)
        new = [redacted_body(body) for body in old]
        packed = zip(page, packer.pack(new), strict=True)
        connection.execute(repack, [{"event_id": row.id, "body": body} for row, body in packed])
        for row, before, after in zip(page, old, new, strict=True):
            if after != before:
                _refile(connection, row.id, digest_of(after))
                changed += 1
        on_progress(len(page))
    delete_other_dictionaries(connection, packer)
    _derive_again(connection, on_progress)
    return changed


def _refile(connection: Connection, event_id: int, digest: bytes) -> None:
    """Two events that differed only in a password are one."""
    event = schema.events.c
    if connection.scalar(select(event.id).where(event.digest == digest, event.id != event_id)):
        connection.execute(delete(schema.events).where(event.id == event_id))
    else:
        connection.execute(update(schema.events).where(event.id == event_id).values(digest=digest))


def _derive_again(connection: Connection, on_progress: Callable[[int], object]) -> int:
    count = 0
    for table in (*schema.DERIVED, *schema.STATUS):
        connection.execute(delete(table))
    for page in _pages(connection):
        unpacked = zip(page, unpack(connection, page), strict=True)
        _write_derived(
            connection, (rederive(body, row.digest, row.event_time, row.arrived_at) for row, body in unpacked)
        )
        count += len(page)
        on_progress(len(page))
    return count


def _stored_with_secrets(connection: Connection, entries: Sequence[Entry]) -> set[bytes]:
    """The digests of the entries that an earlier release has stored as they were sent."""
    digests = {digest_of(entry.original): entry.digest for entry in entries if entry.original}
    former, column = list(digests), schema.events.c.digest
    return {
        digests[found]
        for start in range(0, len(former), PAGE)
        for found in connection.scalars(select(column).where(column.in_(former[start : start + PAGE])))
    }


def _stored_at_another_time(connection: Connection, entries: Sequence[Entry]) -> set[bytes]:
    """An event from a fast clock counts from its first arrival, however often it is sent again."""
    times, event = {entry.digest: entry.event_time for entry in entries}, schema.events.c
    digests, query = list(times), select(event.digest, event.event_time)
    return {
        digest
        for start in range(0, len(digests), PAGE)
        for digest, stored in connection.execute(query.where(event.digest.in_(digests[start : start + PAGE])))
        if stored != times[digest]
    }


def _event_row(entry: Entry, codec: str, body: bytes) -> Row:
    return {
        "digest": entry.digest,
        "event_time": microseconds(entry.event_time),
        "arrived_at": microseconds(entry.arrived_at),
        "codec": codec,
        "body": body,
    }


def _pages(connection: Connection) -> Iterator[Sequence[Any]]:
    page = page_after(connection, 0)
    while page:
        yield page
        page = page_after(connection, page[-1].id)


def _write_derived(connection: Connection, rows_by_event: Iterable[Rows]) -> None:
    by_table: dict[Table, list[Row]] = {table: [] for table in schema.DERIVED}
    jobless: set[tuple[Name, int]] = set()
    for rows in rows_by_event:
        first_dataset, first_run = len(by_table[schema.datasets]), len(by_table[schema.run_events])
        for table, row in rows:
            by_table[table].append(row)
        if len(by_table[schema.run_events]) == first_run:
            jobless.update(
                (Name(row["namespace"], row["name"]), row["first_seen"])
                for row in by_table[schema.datasets][first_dataset:]
            )
    mark_datasets(connection, sorted(jobless))
    merge_rows(connection, by_table)
    mark_jobs(connection, _touched(by_table[schema.jobs], by_table[schema.run_events]))


def _touched(jobs: list[Row], run_events: list[Row]) -> set[tuple[int, int]]:
    """Each job once, and once more for each event from the future, which shows only when its time comes."""
    earliest: dict[int, int] = {}
    for row in jobs:
        seen: int = row["first_seen"]
        earliest[row["job_id"]] = min(earliest.get(row["job_id"], seen), seen)
    early = {
        (row["job_id"], row["event_time"]) for row in run_events if row["event_time"] > row["arrived_at"]
    }
    return {*earliest.items(), *early}
