"""Messages that are no events. They are kept whole, so that setting one aside loses nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from hashlib import sha256

import zstandard
from sqlalchemy import Connection, delete, func, select

from lineage.text import shorten, storable
from sql.errors import NotFoundError
from sql.schema.kafka import kafka_rejects
from sql.store import Store
from sql.upserts import insert_new

LARGEST_ID = 2**63 - 1
_reject = kafka_rejects.c


@dataclass(frozen=True, slots=True)
class Message:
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


def set_aside(store: Store, refused: Sequence[tuple[Message, str]], now: datetime) -> None:
    """A message that is delivered again is kept once."""
    rows = [
        {
            "topic": message.topic,
            "partition": message.partition,
            "offset": message.offset,
            "digest": sha256(message.body).digest()[:16],
            "reason": storable(shorten(reason, 500)),
            "rejected_at": now,
            "size": len(message.body),
            "body": zstandard.compress(message.body),
        }
        for message, reason in sorted(refused, key=lambda each: (each[0].topic, each[0].partition))
    ]
    with store.write() as connection:
        insert_new(connection, kafka_rejects, rows)


def list_rejects(connection: Connection, limit: int) -> RejectList:
    """The newest first."""
    query = select(*(_reject[each.name] for each in fields(Reject))).order_by(_reject.id.desc()).limit(limit)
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


def _require(connection: Connection, ids: Collection[int]) -> None:
    possible = [each for each in ids if 0 < each <= LARGEST_ID]
    if unknown := set(ids) - set(connection.scalars(select(_reject.id).where(_reject.id.in_(possible)))):
        raise NotFoundError(
            f"There is no rejected message {min(unknown)}. `hopwatch kafka rejected` lists them."
        )
