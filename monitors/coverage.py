"""How much the collector sees, and when it last heard from each producer."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from monitors.checks.monitor import Monitor
from monitors.slos.objectives import Objective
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
