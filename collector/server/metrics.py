"""Prometheus metrics: what this server has done, and what the store says, which is the same on every replica.

What is not known has no sample, and never a zero.
"""

import asyncio
import collections
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from itertools import product
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from sqlalchemy import Connection, func, select

from collector import clock
from collector.app import App, LiveApp
from collector.server.group_commit import GroupCommit
from collector.server.supervisor import TaskReport
from collector.shared_call import SharedCall
from lineage.text import storable
from monitors.alerts.messages import Severity
from monitors.alerts.outbox import DeliveryState
from monitors.checks.base import CheckStatus
from monitors.checks.history import latest_result
from monitors.incidents.records import open_incidents
from monitors.slos.budgets import Level, status_at
from monitors.warehouses.outages import open_outages
from monitors.watermarks import Watermarks
from sql.errors import StoreUnavailableError
from sql.schema import outbox

COMMIT_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4)
WORK_BUCKETS = (0.01, 0.1, 0.5, 1, 5, 15, 60, 300)
# They start at zero, or Prometheus would see no increase at the first one.
EXPECTED_RESPONSES = [("ingest", status) for status in (200, 201, 400, 401, 403, 413, 415, 503)]
EXPECTED_WORK = ("sweep", "poll", "delivery")

# Prometheus gives up after 10 s by default.
WAIT_SECONDS = 4
# A part that was slow to read is reused this many times as long, which leaves the interpreter to ingest.
REUSE = 10
SLOW_SECONDS = 0.2
LONGEST_STALE_SECONDS = 120

logger = logging.getLogger(__name__)

SLO = "dataset", "indicator"
SLO_FIELDS = {
    "target": ("target_ratio", "The share of observations that must pass."),
    "attainment": ("attainment_ratio", "The share that passed, over the window."),
    "coverage": ("coverage_ratio", "The share of intervals that have an observation."),
    "observations": ("observations", "Observations in the window."),
    "budget_total": ("budget_allowed", "Failures that the window allows."),
    "budget_remaining": ("budget_remaining", "Failures still allowed. Negative once overspent."),
}


class Metrics:
    def __init__(self, live: LiveApp, writer: GroupCommit) -> None:
        self.registry = own = CollectorRegistry()
        self._writer, self._of_store = writer, StoreMetrics(live)
        self._version = version("hopwatch")
        # By endpoint and status. Only the event loop touches it, so it needs no lock.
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

    def on_task_run(self, run: TaskReport) -> None:
        self._work.labels(run.kind).observe(run.seconds)
        self._failures.labels(run.kind).inc(not run.is_ok)

    def on_reload(self, ok: bool) -> None:
        self._config_is_good.set(ok)
        if ok:
            self._config_loaded.set(clock.now().timestamp())

    async def scrape(self, readiness: Awaitable[str | None]) -> bytes:
        problem, of_store = await asyncio.gather(readiness, self._of_store.text())
        self._ready.set(problem is None)
        return generate_latest(self) + of_store

    def collect(self) -> Iterator[Metric]:
        yield gauge("build_info", "The running release.", {(self._version,): 1}, "version")
        yield gauge("queued_events", "Events that wait for the store.", self._writer.queued_events)
        yield gauge("queued_bytes", "The size of those events.", self._writer.queued_bytes)
        responses = CounterMetricFamily(
            "hopwatch_http_responses", "Answers, by door: ingest, api or page.", labels=["door", "status"]
        )
        for (endpoint, status), count in self.responses.items():
            responses.add_metric([endpoint, str(status)], count)
        yield responses
        for family in self.registry.collect():
            # The text format has no place for them, and would show each as a gauge of its own.
            family.samples = [sample for sample in family.samples if not sample.name.endswith("_created")]
            yield family


@dataclass(frozen=True)
class Families:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class MetricGroup:
    """Metrics that are read together, in a thread. If that fails they are left out, never made up."""

    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self._read = read
        self._call = SharedCall(self._refresh)
        self._text: bytes | None = None
        self._fresh_until = self._usable_until = 0.0

    async def text(self) -> bytes | None:
        if time.monotonic() < self._fresh_until:
            return self._text
        try:
            return await self._call.answer(WAIT_SECONDS)
        except StoreUnavailableError:
            # A part that always takes longer than the wait would otherwise never be seen.
            return self._text if time.monotonic() < self._usable_until else None

    def _refresh(self) -> bytes | None:
        began = time.monotonic()
        # Time spent waiting for the store is no cost to ingest.
        cpu_before = time.thread_time()
        try:
            self._text = generate_latest(Families(self._read()))
        except Exception as error:
            if not isinstance(error, StoreUnavailableError):
                logger.exception("Some metrics could not be read")
            self._text = None
            return None
        ended, cost = time.monotonic(), time.thread_time() - cpu_before
        self._fresh_until = ended + (REUSE * cost if cost > SLOW_SECONDS else 0)
        self._usable_until = ended + (LONGEST_STALE_SECONDS if ended - began > WAIT_SECONDS else 0)
        return self._text


class StoreMetrics:
    def __init__(self, live: LiveApp) -> None:
        self._live = live
        self._started_at = clock.now()
        self._swept_at: datetime | None = None
        self._parts = {
            "monitoring": MetricGroup(self._monitoring),
            "checks": MetricGroup(lambda: self._of_app(_check_gauges)),
            "slos": MetricGroup(lambda: self._of_app(_slo_gauges)),
        }

    async def text(self) -> bytes:
        texts = await asyncio.gather(*(part.text() for part in self._parts.values()))
        were_read = {(name,): text is not None for name, text in zip(self._parts, texts, strict=True)}
        # These outlast an outage, so that an alert on them goes off during one.
        swept_at, age = self._swept_at, clock.now() - (self._swept_at or self._started_at)
        always = [
            gauge("store_read_success", "0 if this part of the metrics is missing.", were_read, "part"),
            gauge("last_sweep_timestamp_seconds", "When the last good sweep began.", _epoch(swept_at)),
            gauge("last_sweep_age_seconds", "The time since then.", max(age.total_seconds(), 0)),
        ]
        return generate_latest(Families(always)) + b"".join(filter(None, texts))

    def _monitoring(self) -> list[Metric]:
        with self._live.last.store.read() as connection:
            self._swept_at = Watermarks(connection).get("swept")
            return [*_incident_gauges(connection), *_alert_gauges(connection, clock.now())]

    def _of_app(self, read: Callable[[App, datetime], Iterable[Metric]]) -> list[Metric]:
        # Taking in a new contract writes, which a store that can still be read may refuse.
        with suppress(StoreUnavailableError):
            self._live.current()
        return list(read(self._live.last, clock.now()))


def gauge(name: str, meaning: str, values: float | Mapping[Any, float | None], *labels: str) -> Metric:
    """With labels, `values` is keyed by a tuple of theirs."""
    family = GaugeMetricFamily(f"hopwatch_{name}", meaning, labels=labels)
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        if value is not None:
            family.add_metric([storable(str(label)) for label in key], value)
    return family


def _epoch(timestamp: datetime | None) -> float:
    return timestamp.timestamp() if timestamp else 0


def _incident_gauges(connection: Connection) -> Iterator[Metric]:
    counts = collections.Counter(
        incident.severity for incident in open_incidents(connection).values() if not incident.resolved_at
    )
    yield gauge(
        "open_incidents",
        "Unresolved incidents.",
        {(severity,): counts[severity] for severity in Severity},
        "severity",
    )


def _alert_gauges(connection: Connection, now: datetime) -> Iterator[Metric]:
    by_state = select(outbox.c.state, func.count()).group_by(outbox.c.state)
    counts = dict(connection.execute(by_state).tuples().all())
    kept = {(state,): counts.get(state, 0) for state in DeliveryState}
    yield gauge("deliveries", "Alert messages in the store. Failed ones were given up.", kept, "state")
    unsent = select(func.min(outbox.c.created_at)).where(outbox.c.state == DeliveryState.PENDING.value)
    age = now - (connection.scalar(unsent) or now)
    yield gauge("oldest_unsent_alert_age_seconds", "0 if none is waiting.", max(age.total_seconds(), 0))


def _check_gauges(app: App, now: datetime) -> Iterator[Metric]:
    with app.store.read() as connection:
        outages = open_outages(connection)
        latest = [
            (monitor.warehouse_label, latest_result(connection, monitor, now)) for monitor in app.monitors
        ]
    found = collections.Counter(
        (warehouse, result.status if result else "pending") for warehouse, result in latest
    )
    keys = product(dict.fromkeys(warehouse for warehouse, _ in latest), [*CheckStatus, "pending"])
    yield gauge(
        "checks", "Checks, by latest result.", {key: found[key] for key in keys}, "warehouse", "status"
    )
    polled: dict[tuple[str, ...], float] = {}
    for warehouse, result in latest:
        polled[warehouse,] = max(polled.get((warehouse,), 0), _epoch(result.evaluated_at if result else None))
    yield gauge("last_poll_timestamp_seconds", "When a check last ran there.", polled, "warehouse")
    down = {(name,): name in outages for name in app.config.warehouses}
    yield gauge("warehouse_unreachable", "1 if the last try to connect failed.", down, "warehouse")
    faults = sum(problem.is_fault for problem in app.catalog.problems)
    yield gauge("unusable_contracts", "Contracts that cannot be monitored as written.", faults)


def _slo_gauges(app: App, now: datetime) -> Iterator[Metric]:
    with app.store.read() as connection:
        found = [status_at(connection, objective, now) for objective in app.objectives]
    statuses = {(status.dataset, status.indicator): status for status in found}
    for field, (name, meaning) in SLO_FIELDS.items():
        yield gauge(
            f"slo_{name}", meaning, {key: getattr(status, field) for key, status in statuses.items()}, *SLO
        )
    burn = {
        (*key, window): rate for key, status in statuses.items() for window, rate in status.burn_rates.items()
    }
    yield gauge("slo_burn_rate", "At 1, the budget lasts exactly the window.", burn, *SLO, "window")
    levels = {(*key, level): status.level is level for key, status in statuses.items() for level in Level}
    yield gauge("slo_level", "1 for the level that it is at.", levels, *SLO, "level")
