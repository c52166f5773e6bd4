"""The questions about the graph that both the command line and the API ask."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from collector import clock
from collector.installation import Installation
from lineage.columns.graph import ColumnGraph, column_graph
from lineage.doctor.checkup import Checkup, check_up
from lineage.exploring.catalog import (
    DatasetPage,
    JobPage,
    Paging,
    RunPage,
    list_datasets,
    list_jobs,
    list_runs,
)
from lineage.exploring.impact import Impact, impact_of
from lineage.exploring.neighbourhood import Direction, Graph, Place, graph_around
from lineage.graph import is_production_run
from lineage.history import latest_run
from lineage.lookup import find_dataset, find_job, job_ids_named
from lineage.view import View
from monitors.contracts.faults import as_advice
from monitors.kafka.status import kafka_advice
from sql.errors import AmbiguousError, InputError, NotFoundError


@dataclass(frozen=True)
class Explorer:
    """Each method is one route, and its arguments are that route's query parameters."""

    site: Installation

    def datasets(
        self, *, q: str | None, namespace: str | None, limit: int, offset: int, at: datetime | None
    ) -> DatasetPage:
        with self.site.view(at, downstream=True) as view:
            return list_datasets(view, q, namespace, Paging(limit, offset))

    def jobs(
        self, *, q: str | None, namespace: str | None, limit: int, offset: int, at: datetime | None
    ) -> JobPage:
        with self.site.view(at) as view:
            return list_jobs(view, q, namespace, Paging(limit, offset))

    def runs(
        self, *, job: str, namespace: str | None, limit: int, offset: int, at: datetime | None
    ) -> RunPage:
        with self.site.view(at) as view:
            return list_runs(view, job_ids_named(view, find_job(view, job, namespace)), Paging(limit, offset))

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
        with self.site.view(at, downstream=True) as view:
            return graph_around(view, _find_place(view, name, job, namespace), direction, depth)

    def columns(
        self,
        *,
        name: str,
        column: str | None,
        namespace: str | None,
        direction: Direction,
        at: datetime | None,
    ) -> ColumnGraph:
        with self.site.view(at, downstream=True) as view:
            name, column = (name, column) if column else _split_column(view, name, namespace)
            return column_graph(view, find_dataset(view, name, namespace), column, direction)

    def impact(
        self,
        *,
        name: str | None,
        job: str | None,
        column: str | None,
        namespace: str | None,
        at: datetime | None,
    ) -> Impact:
        with self.site.view(at, downstream=True) as view:
            if name and not column:
                name, column = _split_column(view, name, namespace)
            place = _find_place(view, name, job, namespace)
            if column and isinstance(place, int):
                raise InputError("A job has no columns. Name a dataset, or leave the column out.")
            return impact_of(view, place, column)

    def doctor(self, *, at: datetime | None) -> Checkup:
        with self.site.view(at, downstream=True) as view:
            findings = as_advice(self.site.catalog.problems) + check_up(view).findings
            findings[:0] = kafka_advice(view.connection, self.site.config.kafka, clock.now())
        # A table may be declared by the config and by several contracts.
        return Checkup(list(dict.fromkeys(findings)))


def _find_place(view: View, name: str | None, job: str | None, namespace: str | None) -> Place:
    """A name is a dataset's, or failing that a job's."""
    if job:
        return job_id_named(view, job, namespace)
    if not name:
        raise InputError("Name a dataset or a job.")
    try:
        return find_dataset(view, name, namespace)
    except AmbiguousError:
        raise
    except NotFoundError:
        with suppress(NotFoundError):
            return job_id_named(view, name, namespace)
        raise


def job_id_named(view: View, name: str, namespace: str | None) -> int:
    """Of several jobs with one name, the one that runs in production."""
    job_ids = job_ids_named(view, find_job(view, name, namespace))
    runs = [run for job_id in job_ids if (run := latest_run(view, job_id, view.at))]
    best = max(runs, key=lambda run: (is_production_run(view, run), run.events[-1].order), default=None)
    return best.job_id if best else job_ids[0]


def _split_column(view: View, name: str, namespace: str | None) -> tuple[str, str | None]:
    """Reads `orders.amount` as a column, if nothing has that whole name."""
    table, _, column = name.rpartition(".")
    try:
        _find_place(view, name, None, namespace)
    except AmbiguousError:
        raise
    except NotFoundError:
        with suppress(NotFoundError):
            return (table, column) if table and find_dataset(view, table, namespace) else (name, None)
    return name, None
