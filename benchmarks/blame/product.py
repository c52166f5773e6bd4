"""Hopwatch itself, in this process and on the simulation's clock: ingest, polls, sweeps and traces."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import func, select

from benchmarks.blame.claims import Alert, Answer, Question
from benchmarks.blame.simulator.calendar import HOUR, MINUTE, ORIGIN, instant
from benchmarks.blame.simulator.dbt_events import NAMESPACE
from benchmarks.blame.simulator.deployment import WAREHOUSE, Deployment, Lineage, Task
from benchmarks.blame.simulator.wire import Event
from lineage.graph.identity import canonical
from lineage.ingest import log
from lineage.ingest.parse import entry_from_bytes
from lineage.names import Name
from lineage.snapshot import Snapshot, in_bounded_memory, open_snapshot
from lineage.status.faults import CauseKind, Status
from lineage.status.root_causes import root_causes
from lineage.timestamps import EARLIEST, LATEST
from lineage.trace.job_report import trace_job
from lineage.trace.report import trace
from monitors.anomaly.automatic import watched_warehouses
from monitors.anomaly.catalog_poll import poll_catalog_if_due
from monitors.anomaly.load_counts import count_loads
from monitors.checks.scheduling import poll
from monitors.config.loader import parse_config
from monitors.config.settings import lineage_settings, monitors_of
from monitors.incidents.deadlines import LOOK_AT
from monitors.incidents.records import open_incidents
from monitors.sweep import sweep
from monitors.watermarks import Watermarks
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


def config_for(deployment: Deployment, url: str, tick: int, *, watch: bool) -> dict[str, Any]:
    datasets = [
        {
            "table": table.full_name,
            "warehouse": "dwh",
            "time_column": "made_at",
            "every": "1h",
            "checks": [CHECKS[check] for check in table.checks],
            "slos": SLOS if table.has_slos else [],
        }
        for table in deployment.tables
        if table.checks
    ]
    return {
        "sweep_every": f"{tick}s",
        "warehouses": {"dwh": {"url": url, "namespace": WAREHOUSE, "watch": watch and {"every": "1h"}}},
        "datasets": datasets,
        "jobs": list(_declared_jobs(deployment)),
        # Messages are read from the outbox, and never delivered.
        "alerts": {"routes": [{"to": "http://127.0.0.1:9/"}]},
    }


def _declared_jobs(deployment: Deployment) -> Iterator[dict[str, Any]]:
    """Only what events cannot show. Where there is SQL, that shows whether a task is partitioned."""
    for task in deployment.tasks:
        keys: dict[str, Any] = {}
        if task.lineage is Lineage.CONFIG:
            keys["outputs"] = [task.output.short_name]
            keys["inputs"] = [table.short_name for table in task.output.inputs if table.kind != "source"]
        if task.dag.partitioned and task.lineage in (Lineage.CONFIG, Lineage.ASSET, Lineage.NONE):
            keys["partitioned"] = True
        if keys:
            yield {"namespace": task.dag.scheduler, "name": task.job} | keys
    for dag in deployment.dags:
        if dag.is_declared:
            yield {"namespace": NAMESPACE, "name": dag.name, "schedule": dag.cron}


class Hopwatch:
    def __init__(self, file: Path, config: dict[str, Any], deployment: Deployment) -> None:
        self._dag_of = {job: dag.name for dag in deployment.dags for job in dag.jobs}
        self.store = open_store(f"sqlite:///{file}")
        self.config = parse_config(json.dumps(config).encode(), "config", {})
        self.settings, self.monitors = lineage_settings(self.config), monitors_of(self.config)
        self._last_message, self._has_swept, self._idle_until = 0, False, EARLIEST

    def hear(self, arrivals: list[tuple[float, Event]]) -> None:
        if arrivals:
            entries = [entry_from_bytes(msgspec.json.encode(event), instant(at)) for at, event in arrivals]
            log.append(self.store, entries)
            self.wake()

    def wake(self) -> None:
        self._idle_until = EARLIEST

    def watch(self, now: int, every: int = HOUR) -> None:
        if now % every == 0:
            for scope in watched_warehouses(self.config.warehouses, self.monitors).values():
                poll_catalog_if_due(self.store, self.settings, scope, lambda: instant(now))

    def count(self, now: int) -> None:
        for scope in watched_warehouses(self.config.warehouses, self.monitors).values():
            count_loads(self.store, self.settings, scope, lambda: instant(now))

    def work(self, now: int) -> list[Alert]:
        """Leaves out the sweeps that have nothing to do, since a day has thousands."""
        if now % POLL_EVERY == 0:
            poll(self.store, self.settings, self.config.warehouses, self.monitors, lambda: instant(now))
        elif instant(now) < self._idle_until:
            return []
        sweep(self.store, self.config, self.settings, instant(now), everything=not self._has_swept)
        self._has_swept, self._idle_until = True, self._next_work()
        return list(self._new_alerts(now))

    def answer(self, questions: Iterable[Question], now: float) -> dict[Question, Answer]:
        with open_snapshot(self.store, self.settings, instant(now)) as snapshot:
            return {
                question: self._answer(snapshot, question)
                for question in in_bounded_memory(snapshot, list(questions))
            }

    def open_titles(self) -> list[str]:
        with self.store.read() as connection:
            return [incident.title for incident in open_incidents(connection).values()]

    def _next_work(self) -> datetime:
        with self.store.read() as connection:
            dues = [
                connection.scalar(select(func.min(table.c.due_at)))
                for table in (marks, job_status, dataset_status)
            ]
            dues += [at for name, at in Watermarks(connection).items() if name.startswith(LOOK_AT)]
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
                    culprit=self._culprit(job, dataset, cause["kind"]),
                    scheduler=job.namespace if SILENT in incident["title"] else None,
                    opens=message["event"] == "opened",
                    resolves=message["event"] == "resolved",
                    pages=incident["severity"] == "page",
                    text=f"#{incident['id']} {incident['title']}",
                    incident=incident["id"],
                )

    def _answer(self, snapshot: Snapshot, question: Question) -> Answer:
        subject, answer = question.subject, Answer()
        if isinstance(subject, Task):
            found = trace_job(snapshot, Name(subject.dag.scheduler, subject.job))
        else:
            dataset = canonical(snapshot, Name(WAREHOUSE, subject.full_name))
            # Most tables are healthy, and a whole trace of each would take much longer.
            if not (question.about_gaps or root_causes(snapshot, dataset)):
                return answer
            found = trace(snapshot, dataset)
        for cause in found.causes:
            name = self._culprit(cause.job, cause.dataset, cause.kind)
            counts = cause.effect is Status.BROKEN or cause.kind is CauseKind.SKIPPED
            (answer.culprits if counts else answer.suspects).add(name)
            if counts and cause.effect is not Status.BROKEN:
                answer.skips.add(name)
            starts = ((interval.start - ORIGIN).total_seconds() for interval in cause.intervals)
            answer.intervals.setdefault(name, set()).update(starts)
        answer.gaps = {gap.dataset.name for gap in found.gaps} if question.about_gaps else set()
        return answer

    def _culprit(self, job: Name | None, dataset: Name | None, kind: str) -> str:
        """A missed run is reported for the job that writes the table, and is the fault of its DAG."""
        if job is None or kind == CauseKind.CHECK_FAILED:
            return dataset.name if dataset else ""
        return self._dag_of.get(job.name, job.name) if kind == CauseKind.MISSED else job.name
