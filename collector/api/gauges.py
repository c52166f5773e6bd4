"""Turns what is in the store into gauges. What is not known has no sample, and never a zero."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import product
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import Connection, func, select

from collector.installation import Installation
from lineage.text import storable
from monitors.alerts.outbox import DeliveryState
from monitors.checks.base import CheckStatus
from monitors.checks.results import latest_result
from monitors.incidents.records import Severity, open_incidents
from monitors.slos.budgets import Level, status_at
from monitors.warehouses.outages import open_outages
from sql.schema import outbox

SLO = "dataset", "indicator"
SLO_FIELDS = {
    "target": ("target_ratio", "The share of observations that must pass."),
    "attainment": ("attainment_ratio", "The share that passed, over the window."),
    "coverage": ("coverage_ratio", "The share of slots that have an observation."),
    "observations": ("observations", "Observations in the window."),
    "budget_total": ("budget_allowed", "Failures that the window allows."),
    "budget_remaining": ("budget_remaining", "Failures still allowed. Negative once overspent."),
}


def gauge(name: str, meaning: str, values: float | Mapping[Any, float | None], *labels: str) -> Metric:
    """With labels, `values` is keyed by a tuple of theirs."""
    family = GaugeMetricFamily(f"hopwatch_{name}", meaning, labels=labels)
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        if value is not None:
            family.add_metric([storable(str(each)) for each in key], value)
    return family


def epoch(instant: datetime | None) -> float:
    return instant.timestamp() if instant else 0


def incidents(connection: Connection) -> Iterator[Metric]:
    counts = Counter(each.severity for each in open_incidents(connection).values() if not each.resolved_at)
    yield gauge(
        "open_incidents", "Unresolved incidents.", {(each,): counts[each] for each in Severity}, "severity"
    )


def alerts(connection: Connection, now: datetime) -> Iterator[Metric]:
    by_state = select(outbox.c.state, func.count()).group_by(outbox.c.state)
    counts = dict(connection.execute(by_state).tuples().all())
    kept = {(each,): counts.get(each, 0) for each in DeliveryState}
    yield gauge("deliveries", "Alert messages in the store. Failed ones were given up.", kept, "state")
    unsent = select(func.min(outbox.c.created_at)).where(outbox.c.state == DeliveryState.PENDING.value)
    age = now - (connection.scalar(unsent) or now)
    yield gauge("oldest_unsent_alert_age_seconds", "0 if none is waiting.", max(age.total_seconds(), 0))


def checks(site: Installation, now: datetime) -> Iterator[Metric]:
    with site.store.read() as connection:
        outages = open_outages(connection)
        latest = [(each.warehouse, latest_result(connection, each, now)) for each in site.monitors]
    found = Counter((warehouse, result.status if result else "pending") for warehouse, result in latest)
    keys = product(dict.fromkeys(warehouse for warehouse, _ in latest), [*CheckStatus, "pending"])
    yield gauge(
        "checks", "Checks, by latest result.", {key: found[key] for key in keys}, "warehouse", "status"
    )
    polled: dict[tuple[str, ...], float] = {}
    for warehouse, result in latest:
        polled[warehouse,] = max(polled.get((warehouse,), 0), epoch(result.evaluated_at if result else None))
    yield gauge("last_poll_timestamp_seconds", "When a check last ran there.", polled, "warehouse")
    down = {(name,): name in outages for name in site.config.warehouses}
    yield gauge("warehouse_unreachable", "1 if the last try to connect failed.", down, "warehouse")
    faults = sum(each.is_fault for each in site.catalog.problems)
    yield gauge("unusable_contracts", "Contracts that cannot be monitored as written.", faults)


def slos(site: Installation, now: datetime) -> Iterator[Metric]:
    with site.store.read() as connection:
        found = [status_at(connection, each, now) for each in site.objectives]
    statuses = {(each.dataset, each.indicator): each for each in found}
    for field, (name, meaning) in SLO_FIELDS.items():
        yield gauge(
            f"slo_{name}", meaning, {key: getattr(each, field) for key, each in statuses.items()}, *SLO
        )
    burn = {
        (*key, window): rate for key, each in statuses.items() for window, rate in each.burn_rates.items()
    }
    yield gauge("slo_burn_rate", "At 1, the budget lasts exactly the window.", burn, *SLO, "window")
    levels = {(*key, level): each.level is level for key, each in statuses.items() for level in Level}
    yield gauge("slo_level", "1 for the level that it is at.", levels, *SLO, "level")
