"""How much the collector sees, and when it last heard from each producer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from lineage.doctor.advice import Advice
from lineage.timestamps import format_timestamp
from monitors.anomaly.automatic import WatchedWarehouse, parts_of, watched_warehouses
from monitors.checks.monitor import Monitor
from monitors.slos.objectives import Objective
from monitors.warehouses.outages import last_poll, open_outages
from monitors.warehouses.registry import WarehouseConfig, matches_pattern
from sql.schema import datasets, events, jobs, watched_tables


@dataclass(frozen=True)
class ProducerActivity:
    namespace: str
    jobs: int
    last_heard: datetime


@dataclass(frozen=True)
class Coverage:
    jobs: int
    datasets: int
    checked: int
    watched: int
    with_slos: int
    # The one heard longest ago first.
    producers: list[ProducerActivity]


def coverage(
    connection: Connection, monitors: Sequence[Monitor], objectives: Sequence[Objective]
) -> Coverage:
    heard = select(jobs.c.namespace, func.count(), func.max(jobs.c.last_seen)).group_by(jobs.c.namespace)
    producers = sorted(
        (ProducerActivity(*row) for row in connection.execute(heard)),
        key=lambda producer: producer.last_heard,
    )
    return Coverage(
        jobs=sum(producer.jobs for producer in producers),
        datasets=connection.scalar(select(func.count(datasets.c.dataset_key.distinct()))) or 0,
        checked=len({monitor.dataset for monitor in monitors}),
        watched=connection.scalar(select(func.count()).select_from(watched_tables)) or 0,
        with_slos=len({objective.dataset for objective in objectives}),
        producers=producers,
    )


def last_arrival(connection: Connection) -> datetime | None:
    at: datetime | None = connection.scalar(select(events.c.arrived_at).order_by(events.c.id.desc()).limit(1))
    return at


def idle_patterns(connection: Connection, watched: WatchedWarehouse) -> list[str]:
    """Those under `watch.tables` by which no table is watched, though the catalog has been read."""
    poll = last_poll(connection, watched.name)
    patterns = watched.warehouse.watch.tables if poll and poll.read_at else None
    tables = [parts_of(row) for row in watched.rows(connection)] if patterns else []
    return [
        pattern for pattern in patterns or () if not any(matches_pattern(pattern, parts) for parts in tables)
    ]


def warehouse_advice(connection: Connection, warehouses: Mapping[str, WarehouseConfig]) -> list[Advice]:
    findings = [
        Advice(
            "warehouse_unreachable",
            f"No check on the warehouse {name} has run since {format_timestamp(outage.since)}: "
            f"{outage.reason.rstrip('.')}.",
            "Its tables are unknown meanwhile. Restore it, or correct its url in the config.",
        )
        for name, outage in open_outages(connection).items()
        if name in warehouses
    ]
    return findings + [
        Advice(
            "idle_pattern",
            f"The pattern {pattern} matches no table of the warehouse {name}.",
            "Correct it under `watch.tables`, or let Hopwatch's user see those tables.",
        )
        for name, watched in watched_warehouses(warehouses, ()).items()
        for pattern in idle_patterns(connection, watched)
    ]
