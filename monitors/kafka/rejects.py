"""Messages that are no events. All but their secrets is kept, so that they can be fixed."""

import gzip
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import datetime

import zstandard
from sqlalchemy import Connection, delete, func, select, update

from lineage.ingest.parse import MAX_BYTES, digest_of, redacted_body
from lineage.producers.event import BadEventError
from lineage.redaction import redact
from lineage.streams import is_gzip
from lineage.text import shorten, storable
from sql.errors import NotFoundError
from sql.schema.serving import kafka_rejects
from sql.store import Store
from sql.upserts import insert_new

LARGEST_ID = 2**63 - 1
_reject = kafka_rejects.c


@dataclass(frozen=True, slots=True)
class KafkaMessage:
    topic: str
    partition: int
    offset: int
    body: bytes
    # Kafka's timestamp, if it has one.
    sent_at: datetime | None = None
    # Why the client could not unpack it, if so.
    fault: str | None = None


@dataclass(frozen=True)
class Reject:
    id: int
    topic: str
    partition: int
    offset: int
    reason: str
    rejected_at: datetime
    size: int


@dataclass(frozen=True)
class RejectList:
    rejected: list[Reject]
    total: int


def save_rejects(store: Store, refused: Sequence[tuple[KafkaMessage, str]], now: datetime) -> None:
    """A message that is delivered again is kept once."""
    rows = [
        {
            "topic": message.topic,
            "partition": message.partition,
            "offset": message.offset,
            "reason": storable(shorten(redact(reason), 500)),
            "rejected_at": now,
            "size": len(message.body),
            **_content(_redacted(message.body)),
        }
        for message, reason in sorted(refused, key=lambda pair: (pair[0].topic, pair[0].partition))
    ]
    with store.write() as connection:
        insert_new(connection, kafka_rejects, rows)


def list_rejects(connection: Connection, limit: int) -> RejectList:
    """The newest first."""
    query = (
        select(*(_reject[column.name] for column in fields(Reject))).order_by(_reject.id.desc()).limit(limit)
    )
    total = connection.scalar(select(func.count()).select_from(kafka_rejects)) or 0
    return RejectList([Reject(*row) for row in connection.execute(query)], total)


def body_of(connection: Connection, reject_id: int) -> bytes:
    _require(connection, [reject_id])
    return zstandard.decompress(connection.scalars(select(_reject.body).where(_reject.id == reject_id)).one())


def discard(store: Store, ids: Collection[int] | None) -> int:
    """None discards them all."""
    with store.write() as connection:
        if ids is None:
            return connection.execute(delete(kafka_rejects)).rowcount
        _require(connection, ids)
        return connection.execute(delete(kafka_rejects).where(_reject.id.in_(ids))).rowcount


def scrub_rejects(connection: Connection) -> int:
    """Returns how many held secrets."""
    changed = 0
    for reject_id in connection.scalars(select(_reject.id)).all():
        row = connection.execute(select(kafka_rejects).where(_reject.id == reject_id)).one()
        body = _redacted(old := zstandard.decompress(row.body))
        if (body, redact(row.reason)) == (old, row.reason):
            continue
        place = _reject.topic == row.topic, _reject.partition == row.partition, _reject.offset == row.offset
        # It may have been delivered again since the upgrade.
        copy = _reject.digest == digest_of(body), _reject.id != reject_id
        connection.execute(delete(kafka_rejects).where(*place, *copy))
        values = _content(body) | {"reason": redact(row.reason)}
        changed += connection.execute(
            update(kafka_rejects).where(_reject.id == reject_id).values(values)
        ).rowcount
    return changed


def _content(body: bytes) -> dict[str, bytes]:
    return {"digest": digest_of(body), "body": zstandard.compress(body)}


def _redacted(body: bytes) -> bytes:
    if is_gzip(body):
        with suppress(zlib.error):
            # What lies past the limit cannot be searched, and could never be an event.
            plain = zlib.decompressobj(wbits=31).decompress(body, MAX_BYTES)
            cleaned = _redacted_plain(plain)
            return body if cleaned == plain and len(plain) < MAX_BYTES else gzip.compress(cleaned, mtime=0)
    return _redacted_plain(body)


def _redacted_plain(body: bytes) -> bytes:
    try:
        return redacted_body(body)
    except BadEventError:
        return redact(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _require(connection: Connection, ids: Collection[int]) -> None:
    possible = [number for number in ids if 0 < number <= LARGEST_ID]
    if unknown := set(ids) - set(connection.scalars(select(_reject.id).where(_reject.id.in_(possible)))):
        raise NotFoundError(
            f"There is no rejected message {min(unknown)}. `hopwatch kafka rejected` lists them."
        )
