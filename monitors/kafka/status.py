"""Says how the reading of Kafka stands, for `kafka status` and `doctor`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from lineage.doctor import NOTICES_KEPT, Advice
from lineage.timestamps import format_timestamp
from monitors.kafka.config import KafkaConfig
from monitors.kafka.progress import Sighting, progress_of
from monitors.kafka.rejects import list_rejects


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
    progress = progress_of(connection, config.group) or Sighting()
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


def describe(progress: Sighting) -> str:
    until = progress.read_until
    read = (
        f"Kafka is read up to {format_timestamp(until)}" if until else "Kafka has never been read to its end"
    )
    waiting = f"; messages waiting: {progress.waiting:,}" if progress.waiting else ""
    return f"{progress.problem or ''} {read}{waiting}.".strip()


def kafka_advice(connection: Connection, config: KafkaConfig | None, now: datetime) -> Iterator[Advice]:
    if config:
        progress = progress_of(connection, config.group) or Sighting()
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
