"""Compares the whole group's committed offsets with the ends of the partitions, whoever reads them."""

from dataclasses import dataclass
from datetime import datetime

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from collector.kafka.client import Client
from monitors.kafka.config import KafkaConfig
from monitors.kafka.progress import Sighting

TIMEOUT_SECONDS = 4.0

Offsets = dict[tuple[str, int], int]


@dataclass
class Goal:
    """Where the partitions ended at one instant. A busy topic is never empty, but this can be reached."""

    set_at: datetime
    ends: Offsets
    distance: int


class Lookout:
    def __init__(self, client: Client, config: KafkaConfig) -> None:
        self._client, self._consumer, self._config = client, client.consumer, config
        self._goal: Goal | None = None

    def look(self, now: datetime) -> Sighting:
        try:
            partitions, absent = self._partitions()
            starts, ends, committed = self._offsets(partitions)
        except KafkaException as error:
            self._hear_errors()
            reason = self._client.last_error or self._client.explain(error)
            return Sighting(problem=f"Cannot read Kafka at {', '.join(self._config.brokers)}: {reason}.")
        self._hear_errors()
        self._client.last_error = None
        reached = {each: max(committed[each], starts[each]) for each in ends}
        waiting = _distance(reached, ends)
        read_until, has_moved = self._advance(reached, Goal(now, ends, waiting))
        return Sighting(
            read_until=read_until,
            moved_at=now if has_moved else None,
            waiting=waiting,
            problem=f"Kafka has no topic named {' or '.join(absent)} yet." if absent else None,
            overrun_at=now if any(0 <= committed[each] < starts[each] for each in ends) else None,
        )

    def _advance(self, reached: Offsets, latest: Goal) -> tuple[datetime | None, bool]:
        goal = self._goal
        if not latest.distance:
            self._goal = None
            return latest.set_at, True
        if goal is None:
            self._goal = latest
            return None, False
        # A topic that was deleted, or made anew, will never reach its old end.
        left = _distance(
            reached, {each: min(end, goal.ends.get(each, 0)) for each, end in latest.ends.items()}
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
        for each in partitions:
            if (marks := self._consumer.get_watermark_offsets(each, timeout=TIMEOUT_SECONDS)) is None:
                raise KafkaException(f"partition {each.partition} of {each.topic} does not answer")
            starts[each.topic, each.partition], ends[each.topic, each.partition] = marks
        for each in self._consumer.committed(partitions, timeout=TIMEOUT_SECONDS) if partitions else []:
            if each.error:
                raise KafkaException(each.error)
            committed[each.topic, each.partition] = each.offset
        return starts, ends, committed

    def _hear_errors(self) -> None:
        """The client calls back only while it is polled."""
        self._consumer.poll(0)


def _distance(reached: Offsets, ends: Offsets) -> int:
    return sum(max(0, end - reached[each]) for each, end in ends.items())
