"""A store and a config, opened together. The command line and the API ask their questions through it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from collector import clock
from collector.config_file import read_config
from collector.naming import dataset_asked_about
from lineage.missed import missed_jobs
from lineage.names import Name
from lineage.parsed_inputs import PARSING_SECONDS, link_parsed_inputs
from lineage.schedules.sources import record_declarations
from lineage.tracing.answers import MissedJobs, Trace
from lineage.tracing.trace import trace
from lineage.view import View, open_view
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
    def view(self, at: datetime | None = None, *, downstream: bool = False) -> Iterator[View]:
        if downstream:
            link_parsed_inputs(self.store, PARSING_SECONDS)
        with open_view(self.store, self.settings, clock.now(), at) as view:
            yield view

    def trace(self, name: str, namespace: str | None, at: datetime | None) -> Trace:
        with self.view(at) as view:
            return trace(view, dataset_asked_about(view, name, namespace), Name(namespace or "", name))

    def missed(self, at: datetime | None) -> MissedJobs:
        with self.view(at, downstream=True) as view:
            return missed_jobs(view)

    def slos(self, at: datetime | None) -> Review:
        with self.view(at) as view:
            return review(view, self.objectives, self.monitors)
