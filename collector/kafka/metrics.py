"""The consumer's Prometheus metrics."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge


class KafkaMetrics:
    def __init__(self) -> None:
        def gauge(name: str, text: str) -> Gauge:
            return Gauge(f"hopwatch_kafka_{name}", text, registry=None)

        self.up = gauge(
            "up", "1 while the brokers answer, the topics exist and the store takes their events."
        )
        self.lag = gauge("lag_messages", "Messages past the group's committed offsets, when last seen.")
        self.read_until = gauge("read_until_timestamp_seconds", "All that Kafka held at this time is stored.")
        self.messages = Counter(
            "hopwatch_kafka_messages", "Messages read from Kafka, by result.", ["result"], registry=None
        )
        for result in ("accepted", "ignored", "refused"):
            self.messages.labels(result)
        self._all = (self.up, self.lag, self.read_until, self.messages)

    @contextmanager
    def shown_in(self, registry: CollectorRegistry) -> Iterator[None]:
        """Without Kafka there must be no `up` to alert on, or to be reassured by."""
        self.up.set(0)
        for each in self._all:
            registry.register(each)
        try:
            yield
        finally:
            for each in self._all:
                registry.unregister(each)
