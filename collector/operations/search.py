"""One search over datasets, jobs, columns and incidents."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import func

from collector.app import App
from collector.operations.registry import Limit, Search, operation
from lineage.explore.columns import ColumnName, columns_of
from lineage.explore.listing import (
    DatasetPage,
    JobList,
    NameSearch,
    Paging,
    datasets_described_with,
    list_datasets,
    list_jobs,
)
from lineage.graph.identity import declared_dataset, shown
from lineage.names import Name
from lineage.snapshot import Snapshot
from lineage.text import storable
from monitors.anomaly.automatic import watched_columns, watched_warehouses
from monitors.incidents.actions import IncidentAnswer, find_incident
from monitors.incidents.records import incidents_mentioning
from sql.schema import watched_tables


@dataclass(frozen=True)
class Found:
    datasets: DatasetPage
    jobs: JobList
    columns: list[ColumnName]
    has_more_columns: bool
    incidents: list[IncidentAnswer]
    has_more_incidents: bool


@dataclass(frozen=True)
class Finder:
    app: App

    @operation("GET", "/search")
    def search(self, q: Search, limit: Limit = 10) -> Found:
        """The datasets, jobs, columns and incidents that hold all the words, up to `limit` of each."""
        words = storable(q or "").lower().split()
        if not words:
            return Found(DatasetPage([], None), JobList([], None), [], False, [], False)
        with self.app.snapshot(downstream=True) as snapshot:
            columns = list(islice(self._columns(snapshot, words), limit + 1))
            ids = list(islice(incidents_mentioning(snapshot.connection, words), limit + 1))
            return Found(
                datasets=list_datasets(snapshot, NameSearch.of(q), Paging(limit)),
                jobs=list_jobs(snapshot, NameSearch.of(q), Paging(limit)),
                columns=columns[:limit],
                has_more_columns=len(columns) > limit,
                incidents=[find_incident(snapshot.connection, found) for found in ids[:limit]],
                has_more_incidents=len(ids) > limit,
            )

    def _columns(self, snapshot: Snapshot, words: list[str]) -> Iterator[ColumnName]:
        """The last word must be in the column's name, and the others there or in its table's."""
        parts = [part for word in words for part in word.split(".") if part] or words
        seen = set()
        for dataset, columns in self._described_with(snapshot, parts[-1]):
            for column in columns:
                whole = f"{dataset.name}.{column}".lower()
                if (
                    parts[-1] in column.lower()
                    and all(part in whole for part in parts)
                    and (dataset, whole) not in seen
                ):
                    seen.add((dataset, whole))
                    yield ColumnName(shown(snapshot, dataset), column)

    def _described_with(self, snapshot: Snapshot, word: str) -> Iterator[tuple[Name, list[str]]]:
        """By events, by a warehouse's catalog, or by a contract."""
        for dataset in datasets_described_with(snapshot, word):
            yield dataset, list(columns_of(snapshot, dataset))
        warehouses = watched_warehouses(self.app.config.warehouses, ())
        holds_word = func.lower(watched_tables.c.body).contains(word, autoescape=True)
        for table, columns in watched_columns(warehouses, snapshot.connection, holds_word).items():
            yield declared_dataset(snapshot, table), list(columns)
        for monitor in self.app.monitors:
            named = [getattr(monitor.check, "column", None), *(getattr(monitor.check, "columns", None) or ())]
            if matching := [column for column in named if column and word in column.lower()]:
                yield declared_dataset(snapshot, monitor.dataset), matching
