"""Prometheus metrics: what this server has done, and then what the store says."""

import asyncio
import collections
from collections.abc import Iterator
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, Metric

from collector import clock
from collector.api.gauges import gauge
from collector.api.readiness import Readiness
from collector.api.store_metrics import StoreMetrics
from collector.group_commit import GroupCommit
from collector.live import Live
from collector.progress import Done

COMMIT_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4)
WORK_BUCKETS = (0.01, 0.1, 0.5, 1, 5, 15, 60, 300)
# They start at zero, or Prometheus would see no increase at the first one.
EXPECTED_RESPONSES = [("ingest", status) for status in (200, 201, 400, 401, 403, 413, 415, 503)]
EXPECTED_WORK = ("sweep", "poll", "delivery")


class Metrics:
    def __init__(self, live: Live, writer: GroupCommit) -> None:
        self.registry = own = CollectorRegistry()
        self._writer, self._of_store = writer, StoreMetrics(live)
        self._version = version("hopwatch")
        # By door and status. Only the event loop touches it, so it needs no lock.
        self.responses = collections.Counter(dict.fromkeys(EXPECTED_RESPONSES, 0))
        events = Counter("hopwatch_events", "Events received, by result.", ["result"], registry=own)
        self.accepted, self.refused, self.ignored = map(events.labels, ("accepted", "refused", "ignored"))
        commits = Histogram(
            "hopwatch_commit_seconds",
            "Time to store a group of events.",
            buckets=COMMIT_BUCKETS,
            registry=own,
        )
        writer.on_commit = commits.observe
        self._work = Histogram(
            "hopwatch_work_seconds", "Time of timed work.", ["kind"], buckets=WORK_BUCKETS, registry=own
        )
        self._failures = Counter("hopwatch_work_failures", "Timed work that failed.", ["kind"], registry=own)
        for kind in EXPECTED_WORK:
            self._failures.labels(kind)
        self._config_is_good = Gauge(
            "hopwatch_config_last_reload_successful", "0 while the config file is not applied.", registry=own
        )
        self._config_loaded = Gauge(
            "hopwatch_config_last_reload_success_timestamp_seconds", "When it last was.", registry=own
        )
        self._ready = Gauge("hopwatch_ready", "1 if /readyz answers 200.", registry=own)
        self.on_reload(True)
        ProcessCollector(registry=own)

    def on_work(self, done: Done) -> None:
        self._work.labels(done.kind).observe(done.seconds)
        self._failures.labels(done.kind).inc(not done.is_ok)

    def on_reload(self, ok: bool) -> None:
        self._config_is_good.set(ok)
        if ok:
            self._config_loaded.set(clock.now().timestamp())

    async def scrape(self, readiness: Readiness) -> bytes:
        problem, of_store = await asyncio.gather(readiness.problem(), self._of_store.text())
        self._ready.set(problem is None)
        return generate_latest(self) + of_store

    def collect(self) -> Iterator[Metric]:
        yield gauge("build_info", "The running release.", {(self._version,): 1}, "version")
        yield gauge("queued_events", "Events that wait for the store.", self._writer.queued_events)
        yield gauge("queued_bytes", "The size of those events.", self._writer.queued_bytes)
        responses = CounterMetricFamily(
            "hopwatch_http_responses", "Answers, by door: ingest, api or page.", labels=["door", "status"]
        )
        for (door, status), count in self.responses.items():
            responses.add_metric([door, str(status)], count)
        yield responses
        for family in self.registry.collect():
            # The text format has no place for them, and would show each as a gauge of its own.
            family.samples = [each for each in family.samples if not each.name.endswith("_created")]
            yield family
