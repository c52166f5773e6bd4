"""A store and a config, opened together. The command line and the API ask their questions through it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from collector import clock
from collector.config_file import read_config
from collector.naming import dataset_asked_about
from lineage.graph.sql_inputs import PARSING_SECONDS, link_parsed_inputs
from lineage.names import Name
from lineage.schedules.sources import record_declarations
from lineage.snapshot import Snapshot, open_snapshot
from lineage.trace.answers import MissedJobs, Trace
from lineage.trace.missed import missed_jobs
from lineage.trace.report import trace
from monitors.config.sections import Config
from monitors.config.wiring import lineage_settings, monitors_of, objectives_of
from monitors.contracts.faults import with_gaps
from monitors.contracts.loading import load_catalog
from monitors.slos.history import record_definitions
from monitors.slos.review import Review, review
from sql.members import is_monitored_by_a_replica
from sql.store import Store, open_store


class Installation:
    def __init__(self, store: Store, config: Config) -> None:
        self.store = store
        self.declared = config
        self.catalog = load_catalog(store, config)
        # With a dataset for each table of each contract.
        self.config = self.catalog.applied_to(config)
        self.settings = with_gaps(lineage_settings(self.config), self.catalog)
        self.monitors = monitors_of(self.config)
        self.objectives = objectives_of(self.config, self.settings)
        if self.settings.jobs or self.objectives:
            # Changes are left to the sweep, or two configs would take turns in the history during a deploy.
            only_new = is_monitored_by_a_replica(store)
            record_declarations(store, self.settings, clock.now(), only_new=only_new)
            record_definitions(store, self.objectives, clock.now(), only_new=only_new)

    @classmethod
    def open(cls, db: str, config: Path | None) -> "Installation":
        # The config comes first, so that a mistake in it leaves no empty store behind.
        loaded = read_config(config)
        return cls(open_store(db), loaded)

    def is_outdated(self) -> bool:
        return self.catalog.is_outdated(self.store, self.declared)

    @contextmanager
    def snapshot(self, at: datetime | None = None, *, downstream: bool = False) -> Iterator[Snapshot]:
        if downstream:
            link_parsed_inputs(self.store, PARSING_SECONDS)
        with open_snapshot(self.store, self.settings, clock.now(), at) as snapshot:
            yield snapshot

    def trace(self, name: str, namespace: str | None, at: datetime | None) -> Trace:
        with self.snapshot(at) as snapshot:
            return trace(
                snapshot, dataset_asked_about(snapshot, name, namespace), Name(namespace or "", name)
            )

    def missed(self, at: datetime | None) -> MissedJobs:
        with self.snapshot(at, downstream=True) as snapshot:
            return missed_jobs(snapshot)

    def slos(self, at: datetime | None) -> Review:
        with self.snapshot(at) as snapshot:
            return review(snapshot, self.objectives, self.monitors)
