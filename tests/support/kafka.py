"""librdkafka's mock cluster, on loopback. The Python binding cannot control it, so these are C calls."""

import ctypes
import json
from pathlib import Path

import confluent_kafka
from confluent_kafka import Consumer, Producer, TopicPartition

TOPIC = "lineage"
QUIET = {"enable.metrics.push": "false", "log_level": "0"}
# The mock ends a rebalance only as a session would time out.
QUICK = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300, "auto.commit.interval.ms": 100}
QUICK |= {"fetch.wait.max.ms": 50, "reconnect.backoff.max.ms": 300}


def _library():
    package = Path(confluent_kafka.__file__).parent
    bundled = [*package.parent.glob("confluent_kafka.libs/librdkafka*"), *package.glob(".dylibs/librdkafka*")]
    library = ctypes.CDLL(str(bundled[0]) if bundled else "librdkafka.so.1")
    for name in ("conf_new", "new", "mock_cluster_new"):
        getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


class Cluster:
    def __init__(self, partitions=4):
        self._c, self.partitions = _library(), partitions
        settings, error = ctypes.c_void_p(self._c.rd_kafka_conf_new()), ctypes.create_string_buffer(512)
        for key, value in QUIET.items():
            self._c.rd_kafka_conf_set(settings, key.encode(), value.encode(), error, ctypes.c_size_t(512))
        self._owner = ctypes.c_void_p(self._c.rd_kafka_new(0, settings, error, ctypes.c_size_t(512)))
        self._cluster = ctypes.c_void_p(self._c.rd_kafka_mock_cluster_new(self._owner, 1))
        self._c.rd_kafka_mock_topic_create(self._cluster, TOPIC.encode(), partitions, 1)
        if hasattr(self._c, "rd_kafka_mock_group_initial_rebalance_delay_ms"):
            self._c.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 0)
        self.address = self._c.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self.client = QUIET | {"bootstrap.servers": self.address}

    def section(self, **properties):
        return {"brokers": self.address, "topics": TOPIC, "properties": QUICK | properties}

    def send(self, messages, **options):
        """Events, or bytes. They go to the partitions in turn."""
        producer = Producer(self.client)
        for index, message in enumerate(messages):
            value = json.dumps(message).encode() if isinstance(message, dict) else message
            producer.produce(TOPIC, value, **{"partition": index % self.partitions} | options)
        assert producer.flush(30) == 0

    def committed(self):
        consumer = Consumer(self.client | {"group.id": "hopwatch"})
        found = consumer.committed([TopicPartition(TOPIC, number) for number in range(self.partitions)], 30)
        consumer.close()
        return sum(max(0, partition.offset) for partition in found)

    def set_topic_error(self, topic, code):
        self._c.rd_kafka_mock_topic_set_error(self._cluster, topic.encode(), code)

    def go_down(self):
        self._c.rd_kafka_mock_broker_set_down(self._cluster, 1)

    def come_up(self):
        self._c.rd_kafka_mock_broker_set_up(self._cluster, 1)

    def close(self):
        self._c.rd_kafka_mock_cluster_destroy(self._cluster)
        self._c.rd_kafka_destroy(self._owner)
