"""One member of the consumer group. It marks an offset for commit only once the store has committed."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from collector.kafka.client import Client
from collector.kafka.intake import Intake, Tally
from monitors.kafka.rejects import Message
from sql.columns import EPOCH

BATCH_MESSAGES, BATCH_BYTES = 500, 4 * 1024 * 1024
POLL_SECONDS = 0.2
RETRY_SECONDS = 1.0
# A write that takes longer is waited for with the partitions paused.
SLOW_WRITE_SECONDS = 2.0
UNREADABLE = (KafkaError._BAD_COMPRESSION, KafkaError._BAD_MSG, KafkaError._NOT_IMPLEMENTED)

Partition = tuple[str, int]

logger = logging.getLogger(__name__)


@dataclass
class Batch:
    messages: list[Message] = field(default_factory=list)
    # Where each partition goes on once these are stored.
    offsets: dict[Partition, Any] = field(default_factory=dict)
    size: int = 0

    @property
    def is_full(self) -> bool:
        return len(self.messages) >= BATCH_MESSAGES or self.size >= BATCH_BYTES


class Member:
    def __init__(
        self, client: Client, intake: Intake, count: Callable[[Tally], None], stopping: threading.Event
    ) -> None:
        self._client, self._consumer, self._intake = client, client.consumer, intake
        self._count, self._stopping = count, stopping
        self._next = Batch()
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
                batch, self._next = self._next, Batch()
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
            batch.messages.append(Message(found.topic(), found.partition(), found.offset(), b"", fault=fault))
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

    def _store(self, messages: list[Message]) -> bool:
        """Tries until it is done, or False if told to stop first."""
        while True:
            attempt = _in_background(lambda: self._intake.take(messages))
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
            self._consumer.resume([TopicPartition(*each) for each in self._paused])
            self._paused.clear()
        return True

    def _stand_by(self, seconds: float) -> bool:
        """A member that stops polling is put out of the group, so this polls with its partitions paused."""
        until = time.monotonic() + seconds
        while not self._stopping.is_set():
            if (
                flowing := {(each.topic, each.partition) for each in self._consumer.assignment()}
                - self._paused
            ):
                self._consumer.pause([TopicPartition(*each) for each in flowing])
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
        self._paused -= {(each.topic, each.partition) for each in partitions}

    def _mark(self, batch: Batch) -> None:
        for offset in batch.offsets.values():
            # Refused for a partition that has moved. Its new owner reads those messages again, harmlessly.
            with suppress(KafkaException):
                self._consumer.store_offsets(offsets=[offset])


def _message(found: Any, body: bytes) -> Message:
    sent_at = None
    with suppress(OverflowError):
        sent_at = EPOCH + timedelta(milliseconds=found.timestamp()[1])
    return Message(found.topic(), found.partition(), found.offset(), body, sent_at)


def _in_background(work: Callable[[], Tally]) -> Future[Tally]:
    """Not an executor's thread, which the process would wait for at its exit however long the store hangs."""
    future: Future[Tally] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="kafka-write", daemon=True).start()
    return future
