"""Tests a check's count of failing rows against its own earlier counts. It never changes a result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from math import sqrt
from statistics import median

import msgspec
from sqlalchemy import Connection, exists, select

from lineage.text import counted, storable
from monitors.checks.monitor import Monitor
from sql.schema import check_results

TRAILING = 60
LEAST_HISTORY = 5
SPREADS = 4
# Turns a median absolute deviation into the standard deviation of a normal distribution.
MAD_TO_SIGMA = 1.4826

_result = check_results.c


@dataclass(frozen=True)
class Anomaly:
    contract: str | None
    dataset: str
    check: str
    failing_rows: int
    usual: float
    high: float
    message: str
    at: datetime
    gate_id: str | None = None
    # No later count of this check has been taken.
    is_latest: bool = True


@dataclass(frozen=True)
class AnomalyList:
    anomalies: list[Anomaly]


def anomaly_in(dataset: str, check: str, count: int, earlier: Sequence[int], at: datetime) -> Anomaly | None:
    """Medians, so that one bad night does not hide the next. Only a rise is an anomaly."""
    if len(earlier) < LEAST_HISTORY:
        return None
    usual = median(earlier)
    # Counts of rare faults vary by about their square root, however steady they have been so far.
    spread = max(MAD_TO_SIGMA * median(abs(other - usual) for other in earlier), sqrt(usual))
    # What one run in ten reaches is normal for this check, such as a few rows each Monday.
    high = max(
        usual + SPREADS * spread, 2 * sorted(earlier)[(len(earlier) - 1) * 9 // 10] if not usual else 0
    )
    if count <= high:
        return None
    message = (
        f"{counted(count, 'failing row')}, where {usual:,.0f} is usual "
        f"and up to {int(high):,} expected from the last {len(earlier)} runs."
    )
    return Anomaly(None, dataset, check, count, usual, high, message, at)


def earlier_counts(
    connection: Connection, series_key: int, before: datetime, but: Sequence[int]
) -> list[int]:
    query = (
        select(_result.failing_rows)
        .where(_result.check_key == series_key, _result.evaluated_at <= before)
        .where(_result.failing_rows.is_not(None), _result.id.not_in(but))
        .order_by(_result.evaluated_at.desc())
    )
    return list(connection.scalars(query.limit(TRAILING)))


def list_anomalies(
    connection: Connection, contract: str | None = None, since: datetime | None = None, limit: int = 50
) -> list[Anomaly]:
    """Those that gates found, newest first."""
    later = check_results.alias("later").c
    is_outdated = exists().where(
        later.check_key == _result.check_key,
        later.evaluated_at > _result.evaluated_at,
        later.failing_rows.is_not(None),
    )
    query = select(_result.anomaly, is_outdated).where(
        _result.anomaly.is_not(None), _result.gate_id.is_not(None)
    )
    if contract:
        query = query.where(_result.contract == storable(contract))
    if since:
        query = query.where(_result.evaluated_at >= since)
    return [
        replace(msgspec.json.decode(body, type=Anomaly), is_latest=not outdated)
        for body, outdated in connection.execute(query.order_by(_result.evaluated_at.desc()).limit(limit))
    ]


def monitor_anomalies(connection: Connection, monitors: Sequence[Monitor], now: datetime) -> list[Anomaly]:
    """The same test, on each monitor's latest scheduled result."""
    found = []
    for monitor in monitors:
        query = (
            select(_result.failing_rows, _result.evaluated_at)
            .where(_result.check_key == monitor.key, _result.evaluated_at <= now)
            .order_by(_result.evaluated_at.desc())
        )
        rows = [row for row in connection.execute(query.limit(TRAILING + 1)) if row[0] is not None]
        if rows:
            (count, at), *earlier = rows
            found.append(anomaly_in(monitor.table, monitor.name, count, [other[0] for other in earlier], at))
    return [anomaly for anomaly in found if anomaly]
