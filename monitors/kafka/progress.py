"""How far a consumer group has read. Any replica writes it, for the sweep, `kafka status` and `doctor`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select, update

from lineage.doctor.advice import Advice
from lineage.doctor.checkup import NOTICES_KEPT
from lineage.timestamps import EARLIEST, format_timestamp
from monitors.kafka.config import KafkaConfig
from monitors.kafka.rejects import list_rejects
from sql.schema.serving import kafka_groups
from sql.store import Store
from sql.upserts import insert_new

# A consumer that keeps up is seen to have read everything within two looks at the brokers.
CURRENT_WITHIN = timedelta(seconds=45)

_group = kafka_groups.c


@dataclass(frozen=True)
class Progress:
    """What one look at the brokers showed. None says nothing of that field."""

    read_until: datetime | None = None
    moved_at: datetime | None = None
    waiting: int | None = None
    problem: str | None = None
    overrun_at: datetime | None = None

    def is_current(self, now: datetime) -> bool:
        return now - (self.read_until or EARLIEST) <= CURRENT_WITHIN


def progress_of(connection: Connection, group: str) -> Progress | None:
    columns = _group.read_until, _group.moved_at, _group.waiting, _group.problem, _group.overrun_at
    row = connection.execute(select(*columns).where(_group.name == group)).first()
    return Progress(*row) if row else None


def followed_since(store: Store, group: str, now: datetime) -> datetime:
    """When this store first read from Kafka, under any name: a group is renamed to read again."""
    with store.write() as connection:
        insert_new(connection, kafka_groups, [{"name": group, "followed_since": now}])
        since: datetime = connection.scalars(select(func.min(_group.followed_since))).one()
        return since


def record(store: Store, group: str, seen: Progress, now: datetime) -> None:
    with store.write() as connection:
        insert_new(connection, kafka_groups, [{"name": group, "followed_since": now}])
        known = connection.execute(select(kafka_groups).where(_group.name == group).with_for_update()).one()
        # Replicas look at different moments, and none may undo what another has seen.
        times = {
            name: max(filter(None, (getattr(known, name), getattr(seen, name))), default=None)
            for name in ("read_until", "moved_at", "overrun_at")
        }
        change = update(kafka_groups).where(_group.name == group)
        connection.execute(change.values(**times, waiting=seen.waiting, problem=seen.problem))


@dataclass(frozen=True)
class KafkaStatus:
    group: str
    topics: list[str]
    is_current: bool
    read_until: datetime | None
    waiting: int | None
    problem: str | None
    rejected: int
    message: str


def status_of(connection: Connection, config: KafkaConfig, now: datetime) -> KafkaStatus:
    progress = progress_of(connection, config.group) or Progress()
    return KafkaStatus(
        group=config.group,
        topics=list(config.topics),
        is_current=progress.is_current(now),
        read_until=progress.read_until,
        waiting=progress.waiting,
        problem=progress.problem,
        rejected=list_rejects(connection, 0).total,
        message=describe(progress),
    )


def describe(progress: Progress) -> str:
    until = progress.read_until
    read = (
        f"Kafka is read up to {format_timestamp(until)}" if until else "Kafka has never been read to its end"
    )
    waiting = f"; messages waiting: {progress.waiting:,}" if progress.waiting else ""
    return f"{progress.problem or ''} {read}{waiting}.".strip()


def kafka_advice(connection: Connection, config: KafkaConfig | None, now: datetime) -> Iterator[Advice]:
    if config:
        progress = progress_of(connection, config.group) or Progress()
        if not progress.is_current(now):
            fix = "Check that a server with the ingest role runs, and its log. Later runs may show as missed."
            yield Advice("kafka_behind", describe(progress), fix)
        elif progress.problem:
            yield Advice(
                "kafka_problem", progress.problem, "Check the brokers, and the config's kafka section."
            )
        if progress.overrun_at and now - progress.overrun_at < NOTICES_KEPT:
            overrun_at = format_timestamp(progress.overrun_at)
            message = f"Kafka had deleted messages before they were read, at {overrun_at}."
            yield Advice("kafka_overrun", message, "They are lost. Raise the topic's retention.")
    found = list_rejects(connection, 1)
    for newest in found.rejected:
        message = (
            f"Kafka messages set aside as no events: {found.total:,}. The last, at offset {newest.offset} of "
            f"{newest.topic}, partition {newest.partition}: {newest.reason}."
        )
        fix = "Correct the producer. `hopwatch kafka rejected` lists them, and `kafka discard` clears them."
        yield Advice("kafka_rejected", message, fix)
