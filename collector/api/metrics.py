"""The collector's own Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge

from collector.watcher import Watcher


class Metrics:
    def __init__(self, watcher: Watcher) -> None:
        self.registry = CollectorRegistry()
        events = Counter("hopwatch_events", "Events received, by result.", ["result"], registry=self.registry)
        self.accepted, self.refused, self.ignored = map(events.labels, ("accepted", "refused", "ignored"))
        last_sweep = Gauge(
            "hopwatch_last_sweep_timestamp_seconds", "When the last good sweep began.", registry=self.registry
        )
        last_sweep.set_function(lambda: watcher.last_sweep.timestamp() if watcher.last_sweep else 0)
