"""Keeps a consumer running while the config has a `kafka` section. No fault of it stops the server."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from collector import clock
from collector.kafka.client import Client
from collector.kafka.intake import Intake, Tally
from collector.kafka.metrics import KafkaMetrics
from collector.live import Live
from monitors.kafka.config import KafkaConfig
from monitors.kafka.progress import Sighting, record
from sql.errors import InputError, StoreUnavailableError

if TYPE_CHECKING:
    from collector.api.metrics import Metrics
    from collector.kafka.member import Member

LOOK_SECONDS = 5.0
STOP_SECONDS = 5.0

logger = logging.getLogger(__name__)


class KafkaIngest:
    def __init__(self, live: Live, metrics: "Metrics") -> None:
        self._live, self._shared, self._metrics = live, metrics, KafkaMetrics()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow_config, name="kafka", daemon=True)
        self._member: Member | None = None
        self._failure: str | None = None
        self._told: str | None = ""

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
        self._member, self._failure, self._told, ending = None, None, "", threading.Event()
        threads = [
            threading.Thread(target=self._keep, args=(job, config, ending), name=name, daemon=True)
            for name, job in (("kafka-member", self._consume), ("kafka-lookout", self._look))
        ]
        for thread in threads:
            thread.start()
        while not self._stopping.wait(0.5) and self._live.last.declared.kafka == config:
            pass
        ending.set()
        for thread in threads:
            thread.join(STOP_SECONDS)

    def _keep(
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
                self._report(config, Sighting(problem=problem))
                ending.wait(LOOK_SECONDS)

    def _consume(self, config: KafkaConfig, ending: threading.Event) -> None:
        client = Client(config, is_member=True)
        from collector.kafka.member import Member

        self._member = Member(client, Intake(self._live, config.group), self._count, ending)
        self._failure = None
        try:
            self._member.run(list(config.topics))
        except Exception as error:
            self._failure = f"The Kafka client failed, and is started anew: {client.explain(error)}."
            raise InputError(self._failure) from None

    def _look(self, config: KafkaConfig, ending: threading.Event) -> None:
        client = Client(config, is_member=False)
        from collector.kafka.lookout import Lookout

        lookout = Lookout(client, config)
        with closing(client.consumer):
            while not (ending.is_set() or client.is_dead):
                seen = lookout.look(clock.now())
                stopped = self._failure or (self._member.problem if self._member else None)
                if not ending.is_set():
                    self._report(config, replace(seen, problem=seen.problem or stopped))
                ending.wait(min(LOOK_SECONDS, self._live.last.declared.sweep_every.total_seconds()))

    def _report(self, config: KafkaConfig, seen: Sighting) -> None:
        self._metrics.up.set(seen.problem is None)
        if seen.waiting is not None:
            self._metrics.lag.set(seen.waiting)
        if seen.read_until:
            self._metrics.read_until.set(seen.read_until.timestamp())
        if seen.problem != self._told:
            self._told = seen.problem
            if seen.problem:
                logger.error("%s", seen.problem)
            else:
                logger.info("Reading %s from Kafka, in the group %s.", ", ".join(config.topics), config.group)
        if seen.overrun_at:
            logger.error("Kafka has deleted messages before they were read. Raise the topic's retention.")
        with suppress(StoreUnavailableError):
            record(self._live.last.store, config.group, seen, clock.now())

    def _count(self, tally: Tally) -> None:
        for result, count in vars(tally).items():
            self._metrics.messages.labels(result).inc(count)
            getattr(self._shared, result).inc(count)
