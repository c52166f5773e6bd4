"""Hopwatch itself, in this process and on the simulation's clock: ingest, polls, sweeps and traces."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import func, select

from benchmarks.blame.claims import Alert
from benchmarks.blame.simulator.calendar import HOUR, MINUTE, instant
from benchmarks.blame.simulator.deployment import WAREHOUSE, Table
from benchmarks.blame.simulator.wire import Event
from lineage.graph.identity import canonical
from lineage.ingest import log
from lineage.ingest.parse import entry_from_bytes
from lineage.names import Name
from lineage.snapshot import in_bounded_memory, open_snapshot
from lineage.status.faults import CauseKind
from lineage.status.root_causes import root_causes
from lineage.timestamps import EARLIEST, LATEST
from monitors.anomaly.automatic import watched_warehouses
from monitors.anomaly.catalog_poll import poll_catalog_if_due
from monitors.checks.scheduling import poll
from monitors.config.loader import parse_config
from monitors.config.settings import lineage_settings, monitors_of
from monitors.incidents.records import open_incidents
from monitors.sweep import sweep
from sql.schema import dataset_status, job_status, marks, outbox
from sql.store import open_store

POLL_EVERY = 30 * MINUTE
SILENT = "stopped starting runs"
CHECKS = {"volume": {"type": "volume", "every": "1d"}, "freshness": {"type": "freshness", "max_age": "31h"}}
PROMISE = {"consumer": "the morning report", "consequence": "it is wrong"}
SLOS = [
    {"indicator": "lineage", "target": 0.99} | PROMISE,
    {"indicator": "freshness", "target": 0.99} | PROMISE,
]


def config_for(tables: Iterable[Table], url: str, tick: int, *, watch: bool) -> dict[str, Any]:
    datasets = [
        {
            "table": table.full_name,
            "warehouse": "dwh",
            "time_column": "made_at",
            "every": "1h",
            "checks": [CHECKS[each] for each in table.checks],
            "slos": SLOS if table.has_slos else [],
        }
        for table in tables
        if table.checks
    ]
    return {
        "sweep_every": f"{tick}s",
        "warehouses": {"dwh": {"url": url, "namespace": WAREHOUSE, "watch": watch and {"every": "1h"}}},
        "datasets": datasets,
        # Messages are read from the outbox, and never delivered.
        "alerts": {"routes": [{"to": "http://127.0.0.1:9/"}]},
    }


class Hopwatch:
    def __init__(self, file: Path, config: dict[str, Any]) -> None:
        self.store = open_store(f"sqlite:///{file}")
        self.config = parse_config(json.dumps(config).encode(), "config", {})
        self.settings, self.monitors = lineage_settings(self.config), monitors_of(self.config)
        self._last_message, self._has_swept, self._idle_until = 0, False, EARLIEST

    def hear(self, arrivals: list[tuple[float, Event]]) -> None:
        if arrivals:
            entries = [entry_from_bytes(msgspec.json.encode(event), instant(at)) for at, event in arrivals]
            log.append(self.store, entries)
            self._idle_until = EARLIEST

    def watch(self, now: int) -> None:
        for scope in (
            watched_warehouses(self.config.warehouses, monitors_of(self.config)).values()
            if now % HOUR == 0
            else ()
        ):
            poll_catalog_if_due(self.store, self.settings, scope, lambda: instant(now))

    def work(self, now: int) -> list[Alert]:
        """Leaves out the sweeps that have nothing to do, since a day has thousands."""
        if now % POLL_EVERY == 0:
            poll(self.store, self.settings, self.config.warehouses, self.monitors, lambda: instant(now))
        elif instant(now) < self._idle_until:
            return []
        sweep(self.store, self.config, self.settings, instant(now), everything=not self._has_swept)
        self._has_swept, self._idle_until = True, self._next_work()
        return list(self._new_alerts(now))

    def blamed(self, tables: list[Table], now: float) -> dict[Table, set[str]]:
        """The causes that a trace gives for the rows as they are, not those that only put them at risk."""
        with open_snapshot(self.store, self.settings, instant(now)) as snapshot:
            return {
                table: {
                    culprit(each.fault.job, each.fault.dataset, each.fault.kind)
                    for each in root_causes(snapshot, canonical(snapshot, Name(WAREHOUSE, table.full_name)))
                    if each.breaks or each.fault.kind is CauseKind.SKIPPED
                }
                for table in in_bounded_memory(snapshot, tables)
            }

    def open_titles(self) -> list[str]:
        with self.store.read() as connection:
            return [each.title for each in open_incidents(connection).values()]

    def _next_work(self) -> datetime:
        with self.store.read() as connection:
            dues = [
                connection.scalar(select(func.min(each.c.due_at)))
                for each in (marks, job_status, dataset_status)
            ]
            for incident in open_incidents(connection).values():
                dues += [incident.clear_since, None if incident.notified else incident.notify_at]
        return min(filter(None, dues), default=LATEST)

    def _new_alerts(self, now: int) -> Iterator[Alert]:
        with self.store.read() as connection:
            query = select(outbox.c.id, outbox.c.payload).where(outbox.c.id > self._last_message)
            rows = connection.execute(query.order_by(outbox.c.id)).all()
        for self._last_message, payload in rows:
            message = json.loads(payload)
            incident, cause = message["incident"], message["incident"]["cause"]
            job, dataset = (cause[key] and Name(**cause[key]) for key in ("job", "dataset"))
            if message["event"] in ("opened", "updated", "resolved"):
                yield Alert(
                    at=now,
                    culprit=culprit(job, dataset, cause["kind"]),
                    scheduler=job.namespace if SILENT in incident["title"] else None,
                    opens=message["event"] == "opened",
                    resolves=message["event"] == "resolved",
                    pages=incident["severity"] == "page",
                    text=f"#{incident['id']} {incident['title']}",
                )


def culprit(job: Name | None, dataset: Name | None, kind: str) -> str:
    """A missed run is reported for the task that writes the table, and is the fault of its DAG."""
    if job is None:
        return dataset.name if dataset else ""
    return job.name.partition(".")[0] if kind == CauseKind.MISSED else job.name
