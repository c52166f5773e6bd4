from types import SimpleNamespace

from confluent_kafka import Consumer, TopicPartition

from collector.kafka.client import KafkaClient
from collector.kafka.lag import LagMonitor
from monitors.kafka.config import KafkaConfig
from tests.support.events import at
from tests.support.kafka import TOPIC


def lookout_on(cluster):
    config = KafkaConfig.model_validate(cluster.section())
    client, reader = KafkaClient(config, is_member=False), Consumer(cluster.client | {"group.id": "hopwatch"})

    def commit(partition, offset):
        reader.commit(offsets=[TopicPartition(TOPIC, partition, offset)], asynchronous=False)

    return SimpleNamespace(measure=LagMonitor(client, config).measure, commit=commit)


def test_a_busy_topic_is_read_up_to_an_instant_and_one_stuck_partition_stops_that(cluster):
    group = lookout_on(cluster)
    cluster.send([b"x"] * 2)
    assert group.measure(at(1)).read_until is None

    cluster.send([b"x"] * 2)
    group.commit(0, 1)
    group.commit(1, 1)
    seen = group.measure(at(2))
    assert (seen.read_until, seen.waiting) == (at(1), 2)

    group.commit(0, 2)
    assert group.measure(at(3)).moved_at == at(3)
    cluster.send([b"x"], partition=0)
    group.commit(0, 3)
    seen = group.measure(at(4))
    assert (seen.read_until, seen.moved_at, seen.waiting) == (None, None, 1)


def test_messages_that_kafka_deleted_unread_are_noticed(cluster):
    group = lookout_on(cluster)
    cluster.send([b"x"], partition=0)
    group.commit(0, 1)
    assert group.measure(at(1)).overrun_at is None

    # The mock keeps 5 MB of a partition.
    cluster.send([b"x" * 900_000] * 9, partition=0)

    assert group.measure(at(2)).overrun_at == at(2)
