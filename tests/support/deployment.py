"""A store with a config, driven in process at whatever time a test names."""

import json

from sqlalchemy import select

from lineage.graph.lookup import find_dataset, find_job
from lineage.graph.sql_inputs import link_parsed_inputs
from lineage.ingest import log
from lineage.ingest.parse import entry_from_bytes
from lineage.schedules.sources import record_declarations
from lineage.snapshot import open_snapshot
from lineage.trace import accept as deciding
from lineage.trace.job_report import trace_job
from lineage.trace.missed import missed_jobs
from lineage.trace.report import trace
from monitors.anomaly.automatic import watched_warehouses
from monitors.anomaly.catalog_poll import poll_catalog_if_due
from monitors.checks.scheduling import poll, probe
from monitors.config.loader import parse_config
from monitors.config.settings import lineage_settings, monitors_of
from monitors.sweep import sweep
from sql.schema import outbox
from tests.support.events import at

# So that every alert leaves a row in the outbox. Nothing here delivers them.
ALERTS = {"group_wait": "0s", "routes": [{"to": "http://127.0.0.1:9/"}]}


class Deployment:
    def __init__(self, store):
        self.store = store
        self.configure()

    def configure(self, since=0, **sections):
        self.config = parse_config(json.dumps({"alerts": ALERTS} | sections).encode(), "config", {})
        self.settings = lineage_settings(self.config)
        record_declarations(self.store, self.settings, at(since))

    def send(self, *batches, arrived=None, is_recorded=False):
        """Takes events and lists of events. Each arrives at its own time, unless told otherwise."""
        events = [event for batch in batches for event in (batch if isinstance(batch, list) else [batch])]
        entries = [
            entry_from_bytes(
                json.dumps(event).encode(),
                at(event["eventTime"] if arrived is None else arrived),
                is_recorded=is_recorded,
            )
            for event in events
        ]
        return log.append(self.store, entries)

    def snapshot(self, time):
        link_parsed_inputs(self.store)
        return open_snapshot(self.store, self.settings, at(time), at(time))

    def trace(self, name, time, namespace=None):
        with self.snapshot(time) as snapshot:
            return trace(snapshot, find_dataset(snapshot, name, namespace))

    def trace_job(self, name, time):
        with self.snapshot(time) as snapshot:
            return trace_job(snapshot, find_job(snapshot, name))

    def status(self, name, time, job=False):
        """The status, then each cause as `kind job`."""
        answer = self.trace_job(name, time) if job else self.trace(name, time)
        causes = (f"{c.kind} {c.job.name if c.job else c.check}{' (fixed)' * c.fixed}" for c in answer.causes)
        return (answer.status.value, *sorted(causes))

    def missed(self, time):
        with self.snapshot(time) as snapshot:
            return {missed.job.name: missed for missed in missed_jobs(snapshot).missed}

    def accept(self, name, time, check=None, interval=None):
        with self.snapshot(time) as snapshot:
            return deciding.accept(
                self.store, snapshot, name, check, deciding.Request("it is fine", interval=interval)
            )

    def retire(self, name, time):
        with self.snapshot(time) as snapshot:
            return deciding.retire(self.store, snapshot, name, deciding.Request("it was removed"))

    def poll(self, time):
        for name in self.config.warehouses.keys() - {
            monitor.warehouse for monitor in monitors_of(self.config)
        }:
            probe(self.store, self.config.warehouses, name, lambda: at(time))
        poll(self.store, self.settings, self.config.warehouses, monitors_of(self.config), lambda: at(time))

    def watch(self, time):
        for scope in watched_warehouses(self.config.warehouses, monitors_of(self.config)).values():
            poll_catalog_if_due(self.store, self.settings, scope, lambda: at(time))

    def sweep(self, time, **options):
        """Returns the messages that this sweep queued."""
        before = len(self.messages())
        sweep(self.store, self.config, self.settings, at(time), **options)
        return self.messages()[before:]

    def messages(self):
        with self.store.read() as connection:
            return [
                json.loads(payload)
                for payload in connection.scalars(select(outbox.c.payload).order_by(outbox.c.id))
            ]
