"""Reads events as one member of the consumer group. An offset is committed only after its event is."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from collector import clock
from collector.app import LiveApp
from collector.kafka.client import KafkaClient
from collector.operations.background import in_background
from lineage.ingest import log
from lineage.ingest.parse import Entry, EnvironmentFilter, entry_from_bytes
from lineage.producers.event import BadEventError
from lineage.streams import is_gzip
from monitors.kafka.progress import followed_since
from monitors.kafka.rejects import KafkaMessage, save_rejects
from sql.columns import EPOCH
from sql.errors import StoreUnavailableError

BATCH_MESSAGES, BATCH_BYTES = 500, 4 * 1024 * 1024
POLL_SECONDS = 0.2
RETRY_SECONDS = 1.0
# A write that takes longer is waited for with the partitions paused.
SLOW_WRITE_SECONDS = 2.0
UNREADABLE = (KafkaError._BAD_COMPRESSION, KafkaError._BAD_MSG, KafkaError._NOT_IMPLEMENTED)

Partition = tuple[str, int]

logger = logging.getLogger(__name__)

# A shorter wait in Kafka cannot be told from a producer's slow clock.
NOTABLE_WAIT = timedelta(minutes=5)
# The class of PostgreSQL's errors for a value past one of its limits.
PAST_A_LIMIT = "54"

Refusals = list[tuple[KafkaMessage, str]]


@dataclass(frozen=True)
class MessageCounts:
    accepted: int
    ignored: int
    refused: int


@dataclass
class MessageBatch:
    messages: list[KafkaMessage] = field(default_factory=list)
    # Where each partition goes on once these are stored.
    offsets: dict[Partition, Any] = field(default_factory=dict)
    size: int = 0

    @property
    def is_full(self) -> bool:
        return len(self.messages) >= BATCH_MESSAGES or self.size >= BATCH_BYTES


class MessageWriter:
    """Puts each message in the store: in the log if it is an event, and among the rejects if not."""

    def __init__(self, live: LiveApp, group: str) -> None:
        self._live, self._group, self._store = live, group, live.last.store
        self._environments = live.last.declared.environments
        self._filter = EnvironmentFilter(live.last.settings.environments)
        self._followed_since: datetime | None = None

    def take(self, messages: Sequence[KafkaMessage]) -> MessageCounts:
        """If this raises, give it the same messages again: what it had stored is not stored twice."""
        now, app = clock.now(), self._live.last
        self._followed_since = since = self._followed_since or followed_since(self._store, self._group, now)
        if app.declared.environments != self._environments:
            self._environments, self._filter = (
                app.declared.environments,
                EnvironmentFilter(app.settings.environments),
            )
        events: list[tuple[KafkaMessage, Entry]] = []
        refused: Refusals = []
        for message in messages:
            try:
                if message.fault:
                    raise BadEventError(message.fault)
                entry = entry_from_bytes(message.body, _arrival(message, since, now))
                events += [(message, kept) for kept in self._filter.kept([entry])]
            except Exception as error:
                refused.append((message, _why_unread(message, error)))
        ignored = len(messages) - len(events) - len(refused)
        refused += self._append(events) if events else []
        if refused:
            save_rejects(self._store, refused, now)
            first, reason = refused[0]
            place = f"offset {first.offset} of {first.topic}, partition {first.partition}"
            logger.warning("Kafka messages set aside: %s, the first at %s: %r", len(refused), place, reason)
        return MessageCounts(len(messages) - ignored - len(refused), ignored, len(refused))

    def _append(self, events: list[tuple[KafkaMessage, Entry]]) -> Refusals:
        try:
            log.append(self._store, [entry for _, entry in events])
        except Exception as error:
            cause = getattr(error.__cause__ or error, "orig", error)
            is_too_much = (getattr(cause, "sqlstate", None) or "").startswith(PAST_A_LIMIT)
            if isinstance(error, StoreUnavailableError) and not is_too_much:
                raise
            if len(events) == 1:
                reason = str(cause).partition("\n")[0]
                return [(events[0][0], f"the store refused it: {reason}")]
            # One event that the store will never take must not hold up its partition.
            return self._append(events[: len(events) // 2]) + self._append(events[len(events) // 2 :])
        return []


class GroupConsumer:
    def __init__(
        self,
        client: KafkaClient,
        writer: MessageWriter,
        count: Callable[[MessageCounts], None],
        stopping: threading.Event,
    ) -> None:
        self._client, self._consumer, self._writer = client, client.consumer, writer
        self._count, self._stopping = count, stopping
        self._next = MessageBatch()
        self._paused: set[Partition] = set()
        self._last_complaint: str | None = None
        # Why reading has stopped, or None.
        self.problem: str | None = None

    def run(self, topics: list[str]) -> None:
        """Until told to stop, or until the client meets an error that only a new one can get past."""
        try:
            self._consumer.subscribe(topics, on_assign=self._on_assign)
            while not self._stopping.is_set():
                if self._client.is_dead:
                    raise KafkaException(self._client.last_error)
                self._poll(POLL_SECONDS)
                while not self._next.is_full and self._poll(0):
                    pass
                batch, self._next = self._next, MessageBatch()
                if batch.messages and not self._store(batch.messages):
                    return
                self._mark(batch)
        finally:
            # This commits the marked offsets, and frees the partitions at once.
            self._consumer.close()

    def _poll(self, seconds: float) -> bool:
        if (found := self._consumer.poll(seconds)) is None:
            return False
        error, batch = found.error(), self._next
        if error is None:
            self._go_on_from(found, found.offset() + 1)
            # No value at all marks a deletion in a compacted topic.
            if (body := found.value()) is not None:
                batch.messages.append(_message(found, body))
                batch.size += len(body)
        elif error.code() == KafkaError._PARTITION_EOF:
            # Transactions end in markers, which have offsets and are never delivered.
            self._go_on_from(found, found.offset())
        elif error.code() in UNREADABLE and found.topic() and found.offset() is not None:
            fault = f"the Kafka client could not unpack it: {self._client.explain(error)}"
            batch.messages.append(
                KafkaMessage(found.topic(), found.partition(), found.offset(), b"", fault=fault)
            )
        elif error.fatal() or error.code() == KafkaError._FATAL:
            raise KafkaException(error)
        elif (complaint := self._client.explain(error)) != self._last_complaint:
            self._last_complaint = complaint
            logger.warning("Kafka client: %s", complaint)
        return True

    def _go_on_from(self, found: Any, offset: int) -> None:
        epoch = found.leader_epoch()
        self._next.offsets[found.topic(), found.partition()] = TopicPartition(
            found.topic(), found.partition(), offset, leader_epoch=-1 if epoch is None else epoch
        )

    def _store(self, messages: list[KafkaMessage]) -> bool:
        """Tries until it is done, or False if told to stop first."""
        while True:
            attempt = in_background(lambda: self._writer.take(messages), "kafka-write")
            wait([attempt], SLOW_WRITE_SECONDS)
            while not attempt.done():
                if not self._stand_by(0):
                    return False
            if (error := attempt.exception()) is None:
                break
            if self.problem is None:
                logger.error("Events wait in Kafka. %s", error)
            self.problem = f"Events wait in Kafka. {error}"
            if not self._stand_by(RETRY_SECONDS):
                return False
        if self.problem:
            logger.info("The store takes Kafka's events again.")
        self.problem = None
        self._count(attempt.result())
        if self._paused:
            self._consumer.resume([TopicPartition(*partition) for partition in self._paused])
            self._paused.clear()
        return True

    def _stand_by(self, seconds: float) -> bool:
        """A member that stops polling is put out of the group, so this polls with its partitions paused."""
        until = time.monotonic() + seconds
        while not self._stopping.is_set():
            if (
                flowing := {(place.topic, place.partition) for place in self._consumer.assignment()}
                - self._paused
            ):
                self._consumer.pause([TopicPartition(*partition) for partition in flowing])
                self._paused |= flowing
            # A new partition may yield a message before it is paused. That one joins the next batch.
            self._poll(POLL_SECONDS)
            if time.monotonic() >= until:
                return True
        return False

    def _on_assign(self, consumer: Any, partitions: list[Any]) -> None:
        # A pause outlives a rebalance, so a partition that came back would stay silent.
        with suppress(KafkaException):
            consumer.resume(partitions)
        self._paused -= {(place.topic, place.partition) for place in partitions}

    def _mark(self, batch: MessageBatch) -> None:
        for offset in batch.offsets.values():
            # Refused for a partition that has moved. Its new owner reads those messages again, harmlessly.
            with suppress(KafkaException):
                self._consumer.store_offsets(offsets=[offset])


def _message(found: Any, body: bytes) -> KafkaMessage:
    sent_at = None
    with suppress(OverflowError):
        sent_at = EPOCH + timedelta(milliseconds=found.timestamp()[1])
    return KafkaMessage(found.topic(), found.partition(), found.offset(), body, sent_at)


def _arrival(message: KafkaMessage, followed_since: datetime, now: datetime) -> datetime:
    """A failure that arrives days late is history and notifies nobody, but one that waited for us does.

    So an event arrives when Kafka takes it, unless that was before we first read from there.
    """
    sent_at = message.sent_at
    return sent_at if sent_at and followed_since <= sent_at < now - NOTABLE_WAIT else now


def _why_unread(message: KafkaMessage, error: Exception) -> str:
    if not isinstance(error, BadEventError):
        return f"it could not be read: {error!r}"
    if message.body[:2] == b"\0\0" and message.body[2:4] != b"\0{":
        return "it looks like Avro or Protobuf with a schema registry's prefix; send plain JSON"
    if is_gzip(message.body):
        return "it is gzip; send plain JSON, and set the producer's compression.type instead"
    if message.body.lstrip().startswith(b"["):
        return "it is an array; send one event in each message"
    return str(error)
