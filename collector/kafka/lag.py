"""Compares the whole group's committed offsets with the ends of the partitions, whoever reads them."""

from dataclasses import dataclass
from datetime import datetime

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from collector.kafka.client import KafkaClient
from monitors.kafka.config import KafkaConfig
from monitors.kafka.progress import Progress

TIMEOUT_SECONDS = 4.0

Offsets = dict[tuple[str, int], int]


@dataclass
class OffsetGoal:
    """Where the partitions ended at one time. A busy topic is never empty, but this can be reached."""

    set_at: datetime
    ends: Offsets
    distance: int


class LagMonitor:
    def __init__(self, client: KafkaClient, config: KafkaConfig) -> None:
        self._client, self._consumer, self._config = client, client.consumer, config
        self._goal: OffsetGoal | None = None

    def measure(self, now: datetime) -> Progress:
        try:
            partitions, absent = self._partitions()
            starts, ends, committed = self._offsets(partitions)
        except KafkaException as error:
            self._hear_errors()
            reason = self._client.last_error or self._client.explain(error)
            return Progress(problem=f"Cannot read Kafka at {', '.join(self._config.brokers)}: {reason}.")
        self._hear_errors()
        self._client.last_error = None
        reached = {partition: max(committed[partition], starts[partition]) for partition in ends}
        waiting = _distance(reached, ends)
        read_until, has_moved = self._advance(reached, OffsetGoal(now, ends, waiting))
        return Progress(
            read_until=read_until,
            moved_at=now if has_moved else None,
            waiting=waiting,
            problem=f"Kafka has no topic named {' or '.join(absent)} yet." if absent else None,
            overrun_at=now
            if any(0 <= committed[partition] < starts[partition] for partition in ends)
            else None,
        )

    def _advance(self, reached: Offsets, latest: OffsetGoal) -> tuple[datetime | None, bool]:
        goal = self._goal
        if not latest.distance:
            self._goal = None
            return latest.set_at, True
        if goal is None:
            self._goal = latest
            return None, False
        # A topic that was deleted, or made anew, will never reach its old end.
        left = _distance(
            reached,
            {partition: min(end, goal.ends.get(partition, 0)) for partition, end in latest.ends.items()},
        )
        if not left:
            self._goal = latest
            return goal.set_at, True
        has_moved, goal.distance = left < goal.distance, left
        return None, has_moved

    def _partitions(self) -> tuple[list[TopicPartition], list[str]]:
        partitions, absent = [], []
        for name in self._config.topics:
            topic = self._consumer.list_topics(name, timeout=TIMEOUT_SECONDS).topics[name]
            if topic.error is None:
                partitions += [TopicPartition(name, number) for number in topic.partitions]
            elif topic.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                absent.append(name)
            else:
                raise KafkaException(f"{name}: {topic.error.str()}")
        return partitions, absent

    def _offsets(self, partitions: list[TopicPartition]) -> tuple[Offsets, Offsets, Offsets]:
        starts, ends, committed = {}, {}, {}
        for place in partitions:
            if (marks := self._consumer.get_watermark_offsets(place, timeout=TIMEOUT_SECONDS)) is None:
                raise KafkaException(f"partition {place.partition} of {place.topic} does not answer")
            starts[place.topic, place.partition], ends[place.topic, place.partition] = marks
        for place in self._consumer.committed(partitions, timeout=TIMEOUT_SECONDS) if partitions else []:
            if place.error:
                raise KafkaException(place.error)
            committed[place.topic, place.partition] = place.offset
        return starts, ends, committed

    def _hear_errors(self) -> None:
        """The client calls back only while it is polled."""
        self._consumer.poll(0)


def _distance(reached: Offsets, ends: Offsets) -> int:
    return sum(max(0, end - reached[partition]) for partition, end in ends.items())
