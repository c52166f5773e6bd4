"""A store and a config, opened together. Every operation works on one."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from collector import clock
from lineage.graph import projects
from lineage.graph.sql_inputs import include_unlinked_inputs
from lineage.schedules.sources import record_declarations
from lineage.snapshot import Snapshot, open_snapshot
from monitors.config.loader import load_config
from monitors.config.sections import Config
from monitors.config.settings import lineage_settings, monitors_of, objectives_of
from monitors.config.source_freshness import SourceChecks, source_checks
from monitors.contracts.catalog import load_catalog
from monitors.contracts.status import with_gaps
from monitors.slos.objectives import record_definitions
from monitors.stored_masks import mask_stored_rows
from sql.errors import InputError
from sql.members import is_monitored_by_a_replica
from sql.store import Store, open_store

DEFAULT_CONFIG = Path("hopwatch.yaml")


class App:
    """Opening it and reading from it write nothing. It never changes, so work sees one config throughout."""

    def __init__(self, store: Store, config: Config) -> None:
        self.store = store
        self.declared = config
        self.catalog = load_catalog(store, config)
        # With a dataset for each table of each contract.
        self._contracted = self.catalog.applied_to(config)
        self._projects_seen, self.sources = self._read_sources()
        self.config = self.catalog.applied_to(config, self.sources.datasets)
        self.settings = replace(with_gaps(lineage_settings(self.config), self.catalog), loaded_at=clock.now())
        self.monitors = monitors_of(self.config)
        self.objectives = objectives_of(self.config, self.settings)
        self._is_recorded = False

    @classmethod
    def open(cls, db: str, config: Path | None) -> "App":
        # The config comes first, so that a mistake in it leaves no empty store behind.
        loaded = read_config(config)
        return cls(open_store(db), loaded)

    def is_outdated(self) -> bool:
        return self.catalog.is_outdated(self.store, self.declared) or self._has_other_sources()

    def _has_other_sources(self) -> bool:
        """Every dbt run sends a manifest, and few of them change a threshold."""
        with self.store.read() as connection:
            if not self.declared.warehouses or projects.revision(connection) == self._projects_seen:
                return False
        revision, sources = self._read_sources()
        if sources == self.sources:
            self._projects_seen = revision
        return sources != self.sources

    def _read_sources(self) -> tuple[tuple[int, datetime | None], SourceChecks]:
        with self.store.read() as connection:
            revision = projects.revision(connection)
        if not (revision[0] and self.declared.warehouses):
            return revision, SourceChecks()
        with open_snapshot(self.store, lineage_settings(self._contracted), clock.now()) as snapshot:
            return revision, source_checks(snapshot, self._contracted)

    @contextmanager
    def snapshot(self, at: datetime | None = None, *, downstream: bool = False) -> Iterator[Snapshot]:
        """Looking `downstream` needs the edges in SQL that no sweep has parsed yet."""
        with open_snapshot(self.store, self.settings, clock.now(), at) as snapshot:
            if downstream:
                include_unlinked_inputs(snapshot)
            yield snapshot

    def record(self) -> None:
        """For operations that write: dates the config's schedules and SLOs, and records its contracts."""
        if self._is_recorded:
            return
        self.record_contracts()
        if self.settings.jobs or self.objectives:
            # Changes are left to the sweep, or two configs would take turns in the history during a deploy.
            only_new = is_monitored_by_a_replica(self.store)
            record_declarations(self.store, self.settings, clock.now(), only_new=only_new)
            record_definitions(self.store, self.objectives, clock.now(), only_new=only_new)
        self._is_recorded = True

    def record_contracts(self) -> None:
        """Keeps each file's last good version, and masks what was stored of newly classified columns."""
        mask_stored_rows(self.store, self.declared, load_catalog(self.store, self.declared, record=True))


class LiveApp:
    """The app that is in force now, in a process that outlives changes to its config and contracts."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._lock = threading.Lock()

    @property
    def last(self) -> App:
        """Without looking for changes, and so without touching the store."""
        return self._app

    def current(self) -> App:
        """Takes in every contract that was saved, and every file that changed, before this call."""
        seen = self._app
        if not seen.is_outdated():
            return seen
        with self._lock:
            if self._app is seen or self._app.is_outdated():
                self._app = App(seen.store, self._app.declared)
            return self._app

    def reconfigure(self, config: Config) -> App:
        """If this raises, the old config stays in force."""
        with self._lock:
            self._app = App(self._app.store, config)
            return self._app


def config_path(given: Path | None) -> Path | None:
    return given or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None)


def read_config(given: Path | None) -> Config:
    path = config_path(given)
    return load_config(path, os.environ) if path else Config()


def reread_config(path: Path | None) -> Config:
    """`path` is the file read at the start. One that has since gone or been emptied would end all alerts."""
    config = read_config(path)
    if path and not config.model_fields_set and _is_blank(path):
        raise InputError(f"The config {path} is empty. Write {{}} in it if you mean to have no settings.")
    return config


def _is_blank(path: Path) -> bool:
    try:
        return not path.read_bytes().strip()
    except OSError:
        return True
