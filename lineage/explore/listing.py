"""Pages of datasets, jobs and runs, searched by name and filtered by status.

Datasets and jobs come from the stored listing, with the changes since the last sweep laid over it. Where
no stored row holds, the same rows are worked out in order, only as far as the page reaches.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, select

from lineage.attempts import Run
from lineage.explore.catalog import (
    DatasetSummary,
    JobSummary,
    RunSummary,
    summarise_dataset,
    summarise_job,
    summarise_run,
)
from lineage.facts import Role
from lineage.graph.declared_edges import configured_tables
from lineage.graph.edges import jobs_touching, outputs_of
from lineage.graph.identity import canonical, datasets_declared_by, shown, spellings
from lineage.graph.lookup import in_name_order
from lineage.names import Name, normal_namespace
from lineage.producers.event import clean_name
from lineage.runs.history import declaration, latest_run, runs_before
from lineage.snapshot import Snapshot, cached, in_bounded_memory, require_history
from lineage.status.faults import Status
from lineage.status.overlay import Overlay, changes_since_sweep, sort_key
from lineage.status.root_causes import status_of
from lineage.status.table import JobStatus, StatusUpdate, job_status_of, rows_among
from lineage.text import storable
from sql.schema import datasets, jobs
from sql.schema.status import dataset_listing, job_listing
from sql.upserts import Row

Item = TypeVar("Item")

# What a job can be filtered by, besides the outcome of its last run.
MISSED, RETIRED = "missed", "retired"
# A job that reports its own runs has done so within its last few.
RUNS_COMPARED = 3


@dataclass(frozen=True)
class Paging:
    limit: int = 50
    offset: int = 0

    @property
    def end(self) -> int:
        return self.offset + self.limit

    def cut(self, items: Iterable[Item]) -> tuple[list[Item], int | None]:
        """The page, and the offset of the next if there is one."""
        found = list(islice(items, self.offset, self.end + 1))
        return found[: self.limit], self.end if len(found) > self.limit else None


@dataclass(frozen=True)
class DatasetPage:
    datasets: list[DatasetSummary]
    next_offset: int | None


@dataclass(frozen=True)
class ListedJob(JobSummary):
    # A run of it, or of its DAG, is due and has not started, however well the last one went.
    missed: bool


@dataclass(frozen=True)
class JobList:
    jobs: list[ListedJob]
    next_offset: int | None


@dataclass(frozen=True)
class RunPage:
    runs: list[RunSummary]
    next_offset: int | None


@dataclass(frozen=True)
class NameSearch:
    """One of a dataset's or a job's names must hold all the words, and be in the namespace."""

    words: list[str]
    namespace_key: int | None

    @classmethod
    def of(cls, text: str | None, namespace: str | None) -> "NameSearch":
        key = _namespace_key(clean_name(namespace, "").namespace) if namespace else None
        return cls(storable(text or "").lower().split(), key)

    def finds(self, row: Row) -> bool:
        is_inside = self.namespace_key in (None, row["namespace_key"])
        return is_inside and all(word in row["lower_name"] for word in self.words)


def list_datasets(
    snapshot: Snapshot, search: str | None, namespace: str | None, paging: Paging, status: str | None = None
) -> DatasetPage:
    """The config's tables that no event names come first. They can be broken like any other."""
    wanted, filters = NameSearch.of(search, namespace), {"status": status} if status else {}
    if update := changes_since_sweep(snapshot):
        rows = _stored_rows(snapshot, dataset_listing_rows(snapshot, update), wanted, filters, paging)
    else:
        rows = _fresh_dataset_rows(snapshot, wanted, status)
    page, next_offset = paging.cut(rows)
    summaries = []
    for row in page:
        dataset = Name(row["namespace"], row["name"])
        summaries.append(
            summarise_dataset(snapshot, dataset, Status(row["status"] or status_of(snapshot, dataset)))
        )
    return DatasetPage(summaries, next_offset)


def list_jobs(
    snapshot: Snapshot, search: str | None, namespace: str | None, paging: Paging, status: str | None = None
) -> JobList:
    require_history(snapshot)
    wanted = NameSearch.of(search, namespace)
    filters: Row = {"is_listed": True}
    if status:
        filters |= {"missed": True} if status == MISSED else {"status": status}
    if update := changes_since_sweep(snapshot):
        rows = _stored_rows(snapshot, job_listing_rows(snapshot, update), wanted, filters, paging)
    else:
        rows = _fresh_job_rows(snapshot, wanted, filters)
    page, next_offset = paging.cut(rows)
    listed = [
        ListedJob(**vars(summarise_job(snapshot, row["owner_key"])), missed=row["missed"]) for row in page
    ]
    return JobList(listed, next_offset)


def list_runs(snapshot: Snapshot, job_ids: list[int], paging: Paging, status: str | None = None) -> RunPage:
    """Newest first."""
    require_history(snapshot)
    histories = (runs_before(snapshot, job_id, snapshot.at) for job_id in job_ids)
    runs = heapq.merge(*histories, key=lambda run: run.events[-1].order, reverse=True)
    page, next_offset = paging.cut(run for run in runs if not status or run.final_attempt.outcome == status)
    return RunPage([summarise_run(snapshot, run) for run in page], next_offset)


def _stored_rows(
    snapshot: Snapshot, overlay: Overlay, search: NameSearch, filters: Row, paging: Paging
) -> Iterator[Row]:
    """One for each dataset or job that matches, in order, at least as far as the page reaches."""
    column = overlay.key.table.c
    conditions: list[ColumnElement[bool]] = [column[name] == value for name, value in filters.items()]
    conditions += [column.lower_name.contains(word, autoescape=True) for word in search.words]
    if search.namespace_key is not None:
        conditions.append(column.namespace_key == search.namespace_key)
    query, limit = select(overlay.key.table).where(*conditions).order_by(column.sort_key), paging.end + 1
    # One dataset or job may match under several of its names.
    while len(stored := overlay.stored(snapshot, query.limit(limit))) == limit:
        if len({row["owner_key"] for row in stored}) > paging.end:
            break
        limit *= 2
    pending = [row for row in overlay.rows if search.finds(row) and filters.items() <= row.items()]
    return _in_order(stored + pending)


def _in_order(rows: Iterable[Row]) -> Iterator[Row]:
    order = itemgetter("sort_key")
    return (next(names) for _, names in groupby(sorted(rows, key=order), key=order))


def _name_rows(key: int, names: Iterable[Name], place: bytes) -> list[Row]:
    return [
        {
            "owner_key": key,
            "name_key": name.key,
            "namespace_key": _namespace_key(name.namespace),
            "lower_name": name.name.lower(),
            "sort_key": place,
        }
        for name in names
    ]


def _namespace_key(namespace: str) -> int:
    return Name(normal_namespace(namespace), "").key


# Datasets


def dataset_listing_rows(snapshot: Snapshot, update: StatusUpdate) -> Overlay:
    rows = [
        row | {"status": status.status.value}
        for status in in_bounded_memory(snapshot, filter(None, update.datasets.values()))
        for row in _dataset_rows(snapshot, status.dataset, spellings(snapshot, status.dataset))
    ]
    return Overlay(dataset_listing.c.owner_key, None if update.is_complete else update.datasets, rows)


def _fresh_dataset_rows(snapshot: Snapshot, search: NameSearch, status: str | None) -> Iterator[Row]:
    """Without a filter, the status is left for the page to work out."""
    names: dict[Name, list[Name]] = defaultdict(list)
    checked = (datasets_declared_by(snapshot, declared) for declared in snapshot.settings.datasets)
    names |= {
        dataset: []
        for dataset in configured_tables(snapshot).union(*checked)
        if not spellings(snapshot, dataset)
    }
    query = select(datasets.c.namespace, datasets.c.name).where(datasets.c.first_seen <= snapshot.at)
    for spelling in in_bounded_memory(snapshot, [Name(*row) for row in snapshot.connection.execute(query)]):
        names[canonical(snapshot, spelling)].append(spelling)
    rows = (row for dataset, known in names.items() for row in _dataset_rows(snapshot, dataset, known))
    for row in in_bounded_memory(snapshot, _in_order(filter(search.finds, rows))):
        if not status or status_of(snapshot, Name(row["namespace"], row["name"])) == status:
            yield row | {"status": status}


def _dataset_rows(snapshot: Snapshot, dataset: Name, names: list[Name]) -> list[Row]:
    if not names and dataset not in _configured(snapshot):
        return []
    first = names[0] if len(names) == 1 else shown(snapshot, dataset)
    rows = _name_rows(dataset.key, names or [first], bytes([bool(names)]) + sort_key(first, dataset.key))
    return [row | {"namespace": dataset.namespace, "name": dataset.name} for row in rows]


@cached
def _configured(snapshot: Snapshot) -> set[Name]:
    """Unlike the tables that are only watched, these are listed even if no event names them."""
    return {canonical(snapshot, declared.name) for declared in snapshot.settings.datasets if declared.name}


# Jobs


def job_listing_rows(snapshot: Snapshot, update: StatusUpdate) -> Overlay:
    job_ids = (
        update.jobs.keys() if update.is_complete else update.jobs.keys() | _imported_writers(snapshot, update)
    )
    names = _job_names(snapshot, rows_among(snapshot, select(jobs), jobs.c.job_id, job_ids))
    rows = []
    for job_id in in_bounded_memory(snapshot, in_name_order(snapshot, names)):
        state = _job_state(snapshot, update.jobs.get(job_id) or job_status_of(snapshot, job_id, ()))
        rows += [row | state for row in names[job_id]]
    return Overlay(job_listing.c.owner_key, None if update.is_complete else job_ids, rows)


def _fresh_job_rows(snapshot: Snapshot, search: NameSearch, filters: Row) -> Iterator[Row]:
    names = _job_names(snapshot, snapshot.connection.execute(select(jobs)))
    matching = (row for rows in names.values() for row in rows if search.finds(row))
    for row in in_bounded_memory(snapshot, _in_order(matching)):
        state = _job_state(snapshot, job_status_of(snapshot, row["owner_key"], ()))
        if filters.items() <= state.items():
            yield row | state


def _job_names(snapshot: Snapshot, rows: Iterable[Any]) -> dict[int, list[Row]]:
    """A job is sorted by its newest name, which is the one that is shown."""
    names = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.first_seen, row.name_key)):
        if row.first_seen <= snapshot.at:
            names[row.job_id].append(Name(row.namespace, row.name))
    return {job_id: _name_rows(job_id, known, sort_key(known[-1], job_id)) for job_id, known in names.items()}


def _job_state(snapshot: Snapshot, status: JobStatus) -> Row:
    run = latest_run(snapshot, status.job_id, snapshot.at) or declaration(
        snapshot, status.job_id, snapshot.at
    )
    is_imported = run is not None and run.spec.secondhand
    return {
        "status": RETIRED if status.retired else status.outcome and status.outcome.value,
        "missed": status.missed,
        "is_listed": run is not None and not (is_imported and _repeats_another_job(snapshot, run)),
        # One without a run may have been hidden by the very job that it repeats.
        "is_imported": is_imported or run is None,
    }


def _repeats_another_job(snapshot: Snapshot, imported: Run) -> bool:
    """Whether a job that sends its own events does the work that was imported from artifacts."""
    outputs = outputs_of(snapshot, imported)
    writers = {job_id for output in outputs for job_id in jobs_touching(snapshot, output, Role.WRITES)}
    return any(
        not run.spec.secondhand and run.spec.handle == imported.spec.handle
        for job_id in writers - {imported.job_id}
        for run in islice(runs_before(snapshot, job_id, snapshot.at), RUNS_COMPARED)
    )


def _imported_writers(snapshot: Snapshot, update: StatusUpdate) -> set[int]:
    """Another writer's events decide whether such a job is listed."""
    writers = {
        job_id
        for status in in_bounded_memory(snapshot, filter(None, update.datasets.values()))
        for job_id in jobs_touching(snapshot, status.dataset, Role.WRITES)
    }
    key = job_listing.c.owner_key
    imported = select(key).where(job_listing.c.is_imported)
    return {row.owner_key for row in rows_among(snapshot, imported, key, writers - update.jobs.keys())}
