"""The questions about the graph that both the command line and the API ask."""

from dataclasses import dataclass
from datetime import datetime

from collector import clock
from collector.installation import Installation
from collector.listing import JobList, ListedJob, Slice, narrowed, page_of_datasets, page_of_jobs
from collector.naming import find_place, split_column
from collector.statuses import DatasetStatus, JobStatus, RunStatus
from lineage.doctor import Checkup, check_up
from lineage.explore.catalog import DatasetPage, DatasetSummary, Paging, RunPage, RunSummary, list_runs
from lineage.explore.columns import ColumnGraph, column_graph
from lineage.explore.graph import Direction, Graph, graph_around
from lineage.explore.impact import Impact, impact_of
from lineage.graph.lookup import find_dataset, find_job, job_ids_named
from monitors.contracts.faults import as_advice
from monitors.kafka.status import kafka_advice
from sql.errors import InputError


@dataclass(frozen=True)
class Explorer:
    """Each method is one route, and its arguments are that route's query parameters."""

    site: Installation

    def datasets(
        self,
        *,
        q: str | None,
        namespace: str | None,
        limit: int,
        offset: int,
        at: datetime | None,
        status: DatasetStatus | None = None,
    ) -> DatasetPage:
        def fetch(paging: Paging) -> Slice[DatasetSummary]:
            with self.site.snapshot(at, downstream=True) as snapshot:
                page = page_of_datasets(snapshot, q, namespace, paging)
            return page.datasets, page.next_offset

        keep = (lambda each: each.status == status) if status else None
        return DatasetPage(*narrowed(fetch, Paging(limit, offset), keep))

    def jobs(
        self,
        *,
        q: str | None,
        namespace: str | None,
        limit: int,
        offset: int,
        at: datetime | None,
        status: JobStatus | None = None,
    ) -> JobList:
        def fetch(paging: Paging) -> Slice[ListedJob]:
            with self.site.snapshot(at) as snapshot:
                page = page_of_jobs(snapshot, q, namespace, paging)
            return page.jobs, page.next_offset

        keep = (lambda each: status in each.statuses) if status else None
        return JobList(*narrowed(fetch, Paging(limit, offset), keep))

    def runs(
        self,
        *,
        job: str,
        namespace: str | None,
        limit: int,
        offset: int,
        at: datetime | None,
        status: RunStatus | None = None,
    ) -> RunPage:
        with self.site.snapshot(at) as snapshot:
            job_ids = job_ids_named(snapshot, find_job(snapshot, job, namespace))

            def fetch(paging: Paging) -> Slice[RunSummary]:
                page = list_runs(snapshot, job_ids, paging)
                return page.runs, page.next_offset

            keep = (lambda each: each.outcome == status) if status else None
            return RunPage(*narrowed(fetch, Paging(limit, offset), keep))

    def graph(
        self,
        *,
        name: str | None,
        job: str | None,
        namespace: str | None,
        direction: Direction,
        depth: int,
        at: datetime | None,
    ) -> Graph:
        with self.site.snapshot(at, downstream=True) as snapshot:
            return graph_around(snapshot, find_place(snapshot, name, job, namespace), direction, depth)

    def columns(
        self,
        *,
        name: str,
        column: str | None,
        namespace: str | None,
        direction: Direction,
        at: datetime | None,
    ) -> ColumnGraph:
        with self.site.snapshot(at, downstream=True) as snapshot:
            name, column = (name, column) if column else split_column(snapshot, name, namespace)
            return column_graph(snapshot, find_dataset(snapshot, name, namespace), column, direction)

    def impact(
        self,
        *,
        name: str | None,
        job: str | None,
        column: str | None,
        namespace: str | None,
        at: datetime | None,
    ) -> Impact:
        with self.site.snapshot(at, downstream=True) as snapshot:
            if name and not column:
                name, column = split_column(snapshot, name, namespace)
            place = find_place(snapshot, name, job, namespace)
            if column and isinstance(place, int):
                raise InputError("A job has no columns. Name a dataset, or leave the column out.")
            return impact_of(snapshot, place, column)

    def doctor(self, *, at: datetime | None) -> Checkup:
        with self.site.snapshot(at, downstream=True) as snapshot:
            findings = as_advice(self.site.catalog.problems) + check_up(snapshot).findings
            findings[:0] = kafka_advice(snapshot.connection, self.site.config.kafka, clock.now())
        # A table may be declared by the config and by several contracts.
        return Checkup(list(dict.fromkeys(findings)))
