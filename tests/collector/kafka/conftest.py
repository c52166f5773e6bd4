import json

import pytest
from prometheus_client import CollectorRegistry, Counter

from collector.app import App, LiveApp
from collector.kafka.service import KafkaIngest
from monitors.config.loader import parse_config
from monitors.kafka.progress import Progress, progress_of
from tests.support.kafka import Cluster


class Replica:
    """The consumer of one server, in this process."""

    def __init__(self, store, **sections):
        self.store, self.registry = store, CollectorRegistry()
        self.accepted = self.ignored = self.refused = Counter("events", "All.", registry=self.registry)
        self.live = LiveApp(App(store, self._config(sections)))
        self.service = KafkaIngest(self.live, self)
        self.service.start()

    def reconfigure(self, **sections):
        self.live.reconfigure(self._config(sections))

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"hopwatch_kafka_{name}", labels)

    def count(self, result):
        return self.metric("messages_total", result=result) or 0

    @property
    def progress(self):
        with self.store.read() as connection:
            return progress_of(connection, "hopwatch") or Progress()

    def _config(self, sections):
        return parse_config(json.dumps({"sweep_every": "0.2s"} | sections).encode(), "config", {})


@pytest.fixture
def cluster():
    started = Cluster()
    yield started
    started.close()


@pytest.fixture
def replica(cluster):
    started = []

    def start(store, **sections):
        started.append(Replica(store, **{"kafka": cluster.section()} | sections))
        return started[-1]

    yield start
    cluster.come_up()
    for server in started:
        server.service.stop()
