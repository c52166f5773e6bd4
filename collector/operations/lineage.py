"""Operations on lineage: statuses and their root causes, overrides, lists and the graph."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from collector import clock
from collector.app import App
from collector.operations.masks import masked_trace
from collector.operations.names import dataset_asked_about, find_place, split_column
from collector.operations.registry import AsOf, Limit, Offset, Required, Search, operation
from collector.operations.statuses import DatasetStatus, JobStatus, RunStatus
from lineage.doctor.checkup import Checkup, check_up
from lineage.explore.columns import ColumnGraph, column_graph
from lineage.explore.graph import Direction, Graph, graph_around
from lineage.explore.impact import Impact, impact_of
from lineage.explore.listing import (
    DatasetPage,
    JobList,
    NameSearch,
    Paging,
    RunPage,
    list_datasets,
    list_jobs,
    list_runs,
)
from lineage.forecast.eta import Eta, Forecaster, Readiness, deadlines_of
from lineage.graph.lookup import find_dataset, find_job, job_ids_named
from lineage.graph.overrides import Decision
from lineage.names import Name
from lineage.trace import accept as overrides
from lineage.trace.answers import MissedJobs, Trace
from lineage.trace.job_report import trace_job
from lineage.trace.missed import missed_jobs
from lineage.trace.report import trace
from monitors.airflow.progress import airflow_advice
from monitors.contracts.status import as_advice
from monitors.coverage import warehouse_advice
from monitors.incidents.notifications import routing_advice
from monitors.kafka.progress import kafka_advice
from sql.errors import InputError

Owner = Annotated[str | None, Field(max_length=1000, description="One of its owners, in any letter case.")]


@dataclass(frozen=True)
class Tracer:
    """Says what is wrong, and records the overrides that people make."""

    app: App

    @operation("GET", "/trace")
    def trace(
        self, name: str | None = None, namespace: str | None = None, at: AsOf = None, job: str | None = None
    ) -> Trace:
        """Whether the dataset, or the job, is healthy, and if not, why. An unambiguous suffix will do."""
        if bool(name) == bool(job):
            raise InputError("Give either the name of a dataset, or a job.")
        with self.app.snapshot(at) as snapshot:
            if name:
                dataset = dataset_asked_about(snapshot, name, namespace or None)
                answer = trace(snapshot, dataset, Name(namespace or "", name))
                eta = Forecaster(snapshot, dataset).current() if deadlines_of(snapshot, dataset) else None
                if eta and eta.status in (Readiness.AT_RISK, Readiness.LATE):
                    answer = replace(answer, lateness=eta.message)
            else:
                answer = trace_job(snapshot, find_job(snapshot, job or "", namespace or None))
        return masked_trace(self.app, answer)

    @operation("GET", "/eta")
    def eta(self, name: Required, namespace: str | None = None, at: AsOf = None) -> Eta:
        """When the dataset will be ready, with an 80% range, and which job is delaying it."""
        with self.app.snapshot(at) as snapshot:
            return Forecaster(snapshot, dataset_asked_about(snapshot, name, namespace or None)).current()

    @operation("GET", "/missed")
    def missed(self, at: AsOf = None) -> MissedJobs:
        """The jobs with a scheduled run that never started."""
        with self.app.snapshot(at, downstream=True) as snapshot:
            return missed_jobs(snapshot)

    @operation("POST", "/accept", status=201)
    def accept(
        self,
        *,
        job: Name | str | None = None,
        dataset: Name | str | None = None,
        name: Name | str | None = None,
        check: str | None = None,
        interval: str | None = None,
        reason: str,
        by: str | None = None,
    ) -> Decision:
        """Accepts a root cause, so that it no longer counts. A new failure of the same job counts again.

        Give a job, or a dataset with one cause, or a dataset and one of its checks. `name` may be either.
        With `interval`, the start of an open data interval or its day, the others stay open.
        """
        subjects = list(filter(None, (job, dataset, name)))
        if len(subjects) != 1:
            raise InputError("Give exactly one of job, dataset and name.")
        subject, request = _override(subjects[0], reason, by)
        request = replace(request, interval=interval)
        self.app.record()
        with self.app.snapshot(downstream=True) as snapshot:
            if job:
                return overrides.accept_job(self.app.store, snapshot, subject, request)
            accept = overrides.accept_on_dataset if dataset else overrides.accept
            return accept(self.app.store, snapshot, subject, check, request)

    @operation("POST", "/retire", status=201)
    def retire(self, job: Name | str, reason: str, by: str | None = None) -> Decision:
        """Stops expecting a job, until it runs again. `job` is a full name, or an unambiguous suffix."""
        self.app.record()
        with self.app.snapshot() as snapshot:
            return overrides.retire(self.app.store, snapshot, *_override(job, reason, by))

    @operation("POST", "/unretire", status=201)
    def unretire(self, job: Name | str, reason: str, by: str | None = None) -> Decision:
        """Takes a retirement back. The job's failures and missed runs count again."""
        self.app.record()
        with self.app.snapshot() as snapshot:
            return overrides.unretire(self.app.store, snapshot, *_override(job, reason, by))


@dataclass(frozen=True)
class Explorer:
    """Lists what is in the graph, and reads the graph itself."""

    app: App

    @operation("GET", "/datasets", scopes=("read", "gate"))
    def datasets(
        self,
        *,
        q: Search = None,
        namespace: str | None = None,
        limit: Limit = 50,
        offset: Offset = 0,
        at: AsOf = None,
        status: DatasetStatus | None = None,
        owner: Owner = None,
    ) -> DatasetPage:
        with self.app.snapshot(at, downstream=True) as snapshot:
            return list_datasets(snapshot, NameSearch.of(q, namespace, owner), Paging(limit, offset), status)

    @operation("GET", "/jobs")
    def jobs(
        self,
        *,
        q: Search = None,
        namespace: str | None = None,
        limit: Limit = 50,
        offset: Offset = 0,
        at: AsOf = None,
        status: JobStatus | None = None,
        owner: Owner = None,
    ) -> JobList:
        with self.app.snapshot(at) as snapshot:
            return list_jobs(snapshot, NameSearch.of(q, namespace, owner), Paging(limit, offset), status)

    @operation("GET", "/runs")
    def runs(
        self,
        *,
        job: Required,
        namespace: str | None = None,
        limit: Limit = 50,
        offset: Offset = 0,
        at: AsOf = None,
        status: RunStatus | None = None,
    ) -> RunPage:
        """One job's runs, newest first."""
        with self.app.snapshot(at) as snapshot:
            job_ids = job_ids_named(snapshot, find_job(snapshot, job, namespace))
            return list_runs(snapshot, job_ids, Paging(limit, offset), status)

    @operation("GET", "/graph")
    def graph(
        self,
        *,
        name: str | None = None,
        job: str | None = None,
        namespace: str | None = None,
        direction: Direction = Direction.BOTH,
        depth: Annotated[int, Field(ge=1, description="In jobs.")] = 10,
        at: AsOf = None,
    ) -> Graph:
        """The graph around the dataset `name`, or around `job`."""
        with self.app.snapshot(at, downstream=True) as snapshot:
            return graph_around(snapshot, find_place(snapshot, name, job, namespace), direction, depth)

    @operation("GET", "/columns")
    def columns(
        self,
        *,
        name: Required,
        column: str | None = None,
        namespace: str | None = None,
        direction: Direction = Direction.BOTH,
        at: AsOf = None,
    ) -> ColumnGraph:
        """Where a dataset's columns, or one of them, come from and go."""
        with self.app.snapshot(at, downstream=True) as snapshot:
            name, column = (name, column) if column else split_column(snapshot, name, namespace)
            return column_graph(snapshot, find_dataset(snapshot, name, namespace), column, direction)

    @operation("GET", "/impact")
    def impact(
        self,
        *,
        name: str | None = None,
        job: str | None = None,
        column: str | None = None,
        namespace: str | None = None,
        at: AsOf = None,
    ) -> Impact:
        """What lies downstream of the dataset `name`, of its `column`, or of `job`."""
        with self.app.snapshot(at, downstream=True) as snapshot:
            if name and not column:
                name, column = split_column(snapshot, name, namespace)
            place = find_place(snapshot, name, job, namespace)
            if column and isinstance(place, int):
                raise InputError("A job has no columns. Name a dataset, or leave the column out.")
            return impact_of(snapshot, place, column)

    @operation("GET", "/doctor")
    def doctor(self, *, at: AsOf = None) -> Checkup:
        """What makes answers wrong, each with its fix."""
        with self.app.snapshot(at, downstream=True) as snapshot:
            connection, config = snapshot.connection, self.app.config
            findings = [
                *routing_advice(connection),
                *kafka_advice(connection, config.kafka, clock.now()),
                *airflow_advice(connection, config.airflow),
                *warehouse_advice(connection, config.warehouses),
                *as_advice(self.app.catalog.problems),
                *check_up(snapshot).findings,
                *self.app.sources.advice(),
            ]
        # A table may be declared by the config and by several contracts.
        return Checkup(list(dict.fromkeys(findings)))


def _override(subject: Name | str, reason: str, by: str | None) -> tuple[str, overrides.Request]:
    name, namespace = (subject.name, subject.namespace) if isinstance(subject, Name) else (subject, None)
    return name, overrides.Request(reason, by, namespace)
