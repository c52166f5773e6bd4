"""Large stores, made by playing the recorded shop every day on many deployments."""

import gzip
import json
import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from sqlalchemy import event

from benchmarks.load import RECORDINGS
from lineage.graph.sql_inputs import link_parsed_inputs
from lineage.ingest import log
from lineage.ingest.parse import entry_from_bytes
from lineage.names import Name
from sql.store import Store, open_store

JOBS_PER_DEPLOYMENT, EVENTS_PER_DAY = 18, 36
# Each deployment of a chain loads the mart of the one before it.
CHAIN = 5
MART = "analytics.marts.fct_order_line"
_TIME = re.compile(rb"2026-12-25T11:4(\d)")
_INVOCATION = re.compile(rb'("invocation_id": ")[0-9a-f]{8}')


@dataclass(frozen=True)
class Size:
    deployments: int
    days: int

    def __str__(self) -> str:
        return f"{self.deployments * JOBS_PER_DEPLOYMENT:,} jobs, {self.events:,} events"

    @property
    def events(self) -> int:
        return self.deployments * self.days * EVENTS_PER_DAY


def mart_of(deployment: int) -> Name:
    return Name(f"postgres://dwh{deployment}:5432", MART)


def last_full_hour() -> datetime:
    return datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=1)


def _template(*, chained: bool) -> bytes:
    lines = gzip.decompress((RECORDINGS / "all_healthy.jsonl.gz").read_bytes()).splitlines()[:EVENTS_PER_DAY]
    events = [json.loads(line) for line in lines]
    for source in (source for one in events for source in one.get("inputs", ())):
        if chained and source["name"] == "analytics.shop.orders":
            source.update(namespace="postgres://upstream:5432", name=MART)
    text = "\n".join(map(json.dumps, events)).encode()
    return text.replace(b'"run_type": "manual"', b'"run_type": "scheduled"').replace(
        b"manual__", b"scheduled__"
    )


def daily_events(size: Size, last_hour: datetime) -> Iterator[bytes]:
    """Scheduled runs that all succeed. The last day's are in the given hour."""
    templates = _template(chained=False), _template(chained=True)
    for day in reversed(range(size.days)):
        hour = last_hour - timedelta(days=day)
        for deployment in range(size.deployments):
            step, copy = deployment % CHAIN, b"%06x" % (day * size.deployments + deployment)
            text = _TIME.sub(f"{hour:%Y-%m-%dT%H}:{step}".encode() + rb"\1", templates[step > 0])
            text = _INVOCATION.sub(rb"\g<1>00" + copy, text).replace(b'"01a2ad', b'"' + copy)
            text = re.sub(rb'"0 [23] \* \* \*"', b'"%d %d * * *"' % (10 * step + 5, hour.hour), text)
            text = text.replace(b"shop-", b"shop%d-" % deployment).replace(
                b"//warehouse", b"//dwh%d" % deployment
            )
            yield from text.replace(b"//upstream", b"//dwh%d" % (deployment - 1)).splitlines()


def filled(folder: Path, size: Size, last_hour: datetime) -> Store:
    """Through the real write path. Each event arrives as it happens, and a full store is reused."""
    store = open_store(f"sqlite:///{folder}/{size.deployments}x{size.days}.db")
    store.close()
    event.listen(store.engine, "connect", _hurry)
    events = islice(daily_events(size, last_hour), stored := log.count_events(store), None)
    while stored < size.events and (page := list(islice(events, 2000))):
        day = size.days - 1 - stored // (size.deployments * EVENTS_PER_DAY)
        arrived_at = last_hour - timedelta(days=day, hours=-1)
        stored += log.append(store, [entry_from_bytes(body, arrived_at) for body in page])
    link_parsed_inputs(store)
    store.close()
    return open_store(str(store.url))


def _hurry(connection: sqlite3.Connection, _: object) -> None:
    for setting in ("synchronous = OFF", "cache_size = -1000000", "wal_autocheckpoint = 100000"):
        connection.execute(f"PRAGMA {setting}")
