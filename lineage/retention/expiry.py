"""Reads the events that have expired, and picks those that must stay all the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Table, select

from lineage import log
from lineage.intake.entries import rederive
from lineage.packing import unpack
from lineage.view import Moments
from sql import schema
from sql.store import Store
from sql.upserts import Row, key_getter

# The graph itself. Each row keeps the last expired event that named it, so that a rebuild finds it again.
LASTING = frozenset(
    (
        *(schema.jobs, schema.datasets, schema.edges, schema.nestings, schema.symlinks),
        *(schema.dependencies, schema.consumers, schema.asset_links),
    )
)


@dataclass(frozen=True)
class Expired:
    id: int
    event_time: datetime
    rows: list[tuple[Table, Row]]

    @property
    def run_key(self) -> int | None:
        return next((row["run_key"] for table, row in self.rows if table is schema.run_events), None)


@dataclass(frozen=True)
class Spared:
    run_keys: set[int]
    # Events that belong to no run.
    event_ids: set[int]

    def holds(self, event: Expired) -> bool:
        return event.run_key in self.run_keys or event.id in self.event_ids


def has_expired_events(store: Store, cutoff: datetime) -> bool:
    with store.read() as connection:
        oldest = connection.scalar(select(schema.events.c.arrived_at).order_by(schema.events.c.id).limit(1))
    return oldest is not None and oldest < cutoff


def expired_pages(store: Store, cutoff: datetime) -> Iterator[list[Expired]]:
    """Ids follow arrival, so the scan ends where the events that are too young begin."""
    last_id = 0
    while True:
        with store.read() as connection:
            page = log.page_after(connection, last_id)
            old = [each for each in page if each.arrived_at < cutoff]
            if not old:
                return
            due = [each for each in old if each.event_time < cutoff]
            bodies = unpack(connection, due)
        last_id = page[-1].id
        yield [
            Expired(each.id, each.event_time, rederive(body, each.digest, each.arrived_at))
            for each, body in zip(due, bodies, strict=True)
        ]


def choose_spared(store: Store, cutoff: datetime, evidence: Moments) -> Spared:
    spared = Spared(set(), set())
    witnesses: dict[object, tuple[datetime, int, int | None]] = {}
    for page in expired_pages(store, cutoff):
        for event in page:
            claim = event.event_time, event.id, event.run_key
            for table, row in event.rows:
                if table in LASTING:
                    key = table.name, key_getter(table)(row)
                    witnesses[key] = max(witnesses.get(key, claim), claim)
            if event.run_key is not None and _was_relied_on(event, evidence):
                spared.run_keys.add(event.run_key)
    for _, event_id, run_key in witnesses.values():
        if run_key is None:
            spared.event_ids.add(event_id)
        else:
            spared.run_keys.add(run_key)
    return spared


def _was_relied_on(event: Expired, evidence: Moments) -> bool:
    timed = (row for table, row in event.rows if table in (schema.run_events, schema.periods))
    return any((row["job_id"], event.event_time) in evidence for row in timed)
