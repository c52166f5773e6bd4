"""Keeps a consumer running while the config has a `kafka` section. No fault of it stops the server."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from prometheus_client import CollectorRegistry, Counter, Gauge

from collector import clock
from collector.app import LiveApp
from collector.kafka.client import KafkaClient
from monitors.kafka.config import KafkaConfig
from monitors.kafka.progress import Progress, record
from sql.errors import InputError, StoreUnavailableError

if TYPE_CHECKING:
    from collector.kafka.consumer import GroupConsumer, MessageCounts


MEASURE_SECONDS = 5.0
STOP_SECONDS = 5.0

logger = logging.getLogger(__name__)


class EventCounters(Protocol):
    """The server's metrics, which count events from every source."""

    registry: CollectorRegistry
    accepted: Counter
    ignored: Counter
    refused: Counter


class KafkaIngest:
    def __init__(self, live: LiveApp, metrics: EventCounters) -> None:
        self._live, self._shared, self._metrics = live, metrics, KafkaMetrics()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow_config, name="kafka", daemon=True)
        self._consumer: GroupConsumer | None = None
        self._failure: str | None = None
        self._logged: str | None = ""

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Unmarked messages are read again, so a client that cannot leave in time is simply left behind."""
        self._stopping.set()
        self._thread.join(STOP_SECONDS + 1)

    def _follow_config(self) -> None:
        while not self._stopping.is_set():
            if (config := self._live.last.declared.kafka) is None:
                self._stopping.wait(1)
                continue
            with self._metrics.shown_in(self._shared.registry):
                self._run_until_changed(config)

    def _run_until_changed(self, config: KafkaConfig) -> None:
        self._consumer, self._failure, self._logged, ending = None, None, "", threading.Event()
        threads = [
            threading.Thread(target=self._keep_running, args=(job, config, ending), name=name, daemon=True)
            for name, job in (("kafka-member", self._consume), ("kafka-lag", self._measure_lag))
        ]
        for thread in threads:
            thread.start()
        while not self._stopping.wait(0.5) and self._live.last.declared.kafka == config:
            pass
        ending.set()
        for thread in threads:
            thread.join(STOP_SECONDS)

    def _keep_running(
        self,
        job: Callable[[KafkaConfig, threading.Event], None],
        config: KafkaConfig,
        ending: threading.Event,
    ) -> None:
        while not ending.is_set():
            try:
                job(config, ending)
            except Exception as error:
                problem = str(error) if isinstance(error, InputError) else f"The Kafka client failed: {error}"
                self._report(config, Progress(problem=problem))
                ending.wait(MEASURE_SECONDS)

    def _consume(self, config: KafkaConfig, ending: threading.Event) -> None:
        client = KafkaClient(config, is_member=True)
        # The client is optional, and has by now said so if it is missing.
        from collector.kafka.consumer import GroupConsumer, MessageWriter

        self._consumer = GroupConsumer(client, MessageWriter(self._live, config.group), self._count, ending)
        self._failure = None
        try:
            self._consumer.run(list(config.topics))
        except Exception as error:
            self._failure = f"The Kafka client failed, and is started anew: {client.explain(error)}."
            raise InputError(self._failure) from None

    def _measure_lag(self, config: KafkaConfig, ending: threading.Event) -> None:
        client = KafkaClient(config, is_member=False)
        from collector.kafka.lag import LagMonitor

        monitor = LagMonitor(client, config)
        with closing(client.consumer):
            while not (ending.is_set() or client.is_dead):
                seen = monitor.measure(clock.now())
                stopped = self._failure or (self._consumer.problem if self._consumer else None)
                if not ending.is_set():
                    self._report(config, replace(seen, problem=seen.problem or stopped))
                ending.wait(min(MEASURE_SECONDS, self._live.last.declared.sweep_every.total_seconds()))

    def _report(self, config: KafkaConfig, seen: Progress) -> None:
        self._metrics.up.set(seen.problem is None)
        if seen.waiting is not None:
            self._metrics.lag.set(seen.waiting)
        if seen.read_until:
            self._metrics.read_until.set(seen.read_until.timestamp())
        if seen.problem != self._logged:
            self._logged = seen.problem
            if seen.problem:
                logger.error("%s", seen.problem)
            else:
                logger.info("Reading %s from Kafka, in the group %s.", ", ".join(config.topics), config.group)
        if seen.overrun_at:
            logger.error("Kafka has deleted messages before they were read. Raise the topic's retention.")
        with suppress(StoreUnavailableError):
            record(self._live.last.store, config.group, seen, clock.now())

    def _count(self, counts: "MessageCounts") -> None:
        for result, count in vars(counts).items():
            self._metrics.messages.labels(result).inc(count)
            getattr(self._shared, result).inc(count)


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
        for metric in self._all:
            registry.register(metric)
        try:
            yield
        finally:
            for metric in self._all:
                registry.unregister(metric)
