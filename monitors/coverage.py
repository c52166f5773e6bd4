"""How much the collector sees, and when it last heard from each producer."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from monitors.checks.monitor import Monitor
from monitors.slos.definitions import Objective
from sql.schema import datasets, events, jobs, watched_tables

MOST_PRODUCERS = 20


@dataclass(frozen=True)
class Producer:
    namespace: str
    jobs: int
    last_heard: datetime


@dataclass(frozen=True)
class Coverage:
    jobs: int
    datasets: int
    checked: int
    watched: int
    promised: int
    # The longest silent first.
    producers: list[Producer]


def coverage(
    connection: Connection, monitors: Sequence[Monitor], objectives: Sequence[Objective]
) -> Coverage:
    heard = select(jobs.c.namespace, func.count(), func.max(jobs.c.last_seen)).group_by(jobs.c.namespace)
    producers = sorted(
        (Producer(*row) for row in connection.execute(heard)), key=lambda each: each.last_heard
    )
    return Coverage(
        jobs=sum(each.jobs for each in producers),
        datasets=connection.scalar(select(func.count(datasets.c.dataset_key.distinct()))) or 0,
        checked=len({each.dataset for each in monitors}),
        watched=connection.scalar(select(func.count()).select_from(watched_tables)) or 0,
        promised=len({each.dataset for each in objectives}),
        producers=producers[:MOST_PRODUCERS],
    )


def last_arrival(connection: Connection) -> datetime | None:
    at: datetime | None = connection.scalar(select(events.c.arrived_at).order_by(events.c.id.desc()).limit(1))
    return at


def has_more_jobs_than(connection: Connection, count: int) -> bool:
    return connection.scalar(select(jobs.c.job_id).offset(count).limit(1)) is not None
