"""How far a consumer group has come. Any replica may write it, and the sweep reads it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select, update

from lineage.timestamps import EARLIEST
from sql.schema.kafka import kafka_groups
from sql.store import Store
from sql.upserts import insert_new

# A consumer that keeps up is seen to have read everything within two looks at the brokers.
CURRENT_WITHIN = timedelta(seconds=45)

_group = kafka_groups.c


@dataclass(frozen=True)
class Sighting:
    """What one look at the brokers showed. None says nothing of that field."""

    read_until: datetime | None = None
    moved_at: datetime | None = None
    waiting: int | None = None
    problem: str | None = None
    overrun_at: datetime | None = None

    def is_current(self, now: datetime) -> bool:
        return now - (self.read_until or EARLIEST) <= CURRENT_WITHIN


def progress_of(connection: Connection, group: str) -> Sighting | None:
    columns = _group.read_until, _group.moved_at, _group.waiting, _group.problem, _group.overrun_at
    row = connection.execute(select(*columns).where(_group.name == group)).first()
    return Sighting(*row) if row else None


def followed_since(store: Store, group: str, now: datetime) -> datetime:
    """When this store first read from Kafka, under any name: a group is renamed to read again."""
    with store.write() as connection:
        insert_new(connection, kafka_groups, [{"name": group, "followed_since": now}])
        since: datetime = connection.scalars(select(func.min(_group.followed_since))).one()
        return since


def record(store: Store, group: str, seen: Sighting, now: datetime) -> None:
    with store.write() as connection:
        insert_new(connection, kafka_groups, [{"name": group, "followed_since": now}])
        known = connection.execute(select(kafka_groups).where(_group.name == group).with_for_update()).one()
        # Replicas look at different moments, and none may undo what another has seen.
        instants = {
            name: max(filter(None, (getattr(known, name), getattr(seen, name))), default=None)
            for name in ("read_until", "moved_at", "overrun_at")
        }
        change = update(kafka_groups).where(_group.name == group)
        connection.execute(change.values(**instants, waiting=seen.waiting, problem=seen.problem))
