"""Pages of datasets, jobs and runs, searched by name and filtered by status.

Datasets and jobs come from the stored listing, with the changes since the last sweep laid over it. Where
no stored row holds, the same rows are worked out in order, only as far as the page reaches.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, func, select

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
from lineage.graph.edges import inputs_of, jobs_touching, outputs_of
from lineage.graph.environments import production_runs
from lineage.graph.identity import canonical, datasets_declared_by, declarations_for, shown, spellings
from lineage.graph.lookup import in_name_order
from lineage.names import Name, normal_namespace
from lineage.producers.event import clean_name
from lineage.runs.history import declaration, latest_run, runs_before
from lineage.snapshot import Snapshot, in_bounded_memory, require_history
from lineage.status.faults import Status
from lineage.status.job_outcomes import latest_outcome
from lineage.status.overlay import Overlay, changes_since_sweep, sort_key
from lineage.status.owners import job_owner, owner_names, responsible_for
from lineage.status.root_causes import status_of
from lineage.status.table import JobStatus, StatusUpdate, job_status_of, rows_among
from lineage.status.writers import last_write
from lineage.text import storable
from sql.schema import datasets, jobs, layouts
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
    # As it stands in a row's `owners`.
    owner: str | None

    @classmethod
    def of(
        cls, text: str | None = None, namespace: str | None = None, owner: str | None = None
    ) -> "NameSearch":
        key = _namespace_key(clean_name(namespace, "").namespace) if namespace else None
        return cls(storable(text or "").lower().split(), key, _owners(storable(owner or "")))

    def finds_owner(self, row: Row) -> bool:
        return self.owner is None or self.owner in (row["owners"] or "")

    def finds(self, row: Row) -> bool:
        is_inside = self.namespace_key in (None, row["namespace_key"])
        return is_inside and all(word in row["lower_name"] for word in self.words)


def list_datasets(
    snapshot: Snapshot, wanted: NameSearch, paging: Paging, status: str | None = None
) -> DatasetPage:
    """The checked and watched tables that no event names come first. They can be broken like any other."""
    filters = {"status": status} if status else {}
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


def list_jobs(snapshot: Snapshot, wanted: NameSearch, paging: Paging, status: str | None = None) -> JobList:
    require_history(snapshot)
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


def count_datasets(snapshot: Snapshot) -> Counter[str]:
    """By status."""
    if update := changes_since_sweep(snapshot):
        return _counted(snapshot, dataset_listing_rows(snapshot, update), {})
    rows = _fresh_dataset_rows(snapshot, NameSearch.of(), None)
    return Counter(status_of(snapshot, Name(row["namespace"], row["name"])).value for row in rows)


def count_jobs(snapshot: Snapshot) -> Counter[str]:
    """By the outcome of their last turns."""
    if update := changes_since_sweep(snapshot):
        return _counted(snapshot, job_listing_rows(snapshot, update), {"is_listed": True})
    return Counter(row["status"] for row in _fresh_job_rows(snapshot, NameSearch.of(), {"is_listed": True}))


def datasets_described_with(snapshot: Snapshot, word: str) -> Iterator[Name]:
    """Those whose latest description of their columns holds the word anywhere."""
    described = select(layouts.c.layout_key).where(func.lower(layouts.c.body).contains(word, autoescape=True))
    if update := changes_since_sweep(snapshot):
        overlay = dataset_listing_rows(snapshot, update)
        rows = overlay.stored(
            snapshot, select(dataset_listing).where(dataset_listing.c.layout_key.in_(described))
        )
        pending = overlay.rows
    else:
        rows, pending = [], list(_fresh_dataset_rows(snapshot, NameSearch.of(), None))
        pending = [row | _dataset_state(snapshot, Name(row["namespace"], row["name"])) for row in pending]
    keys = set(snapshot.connection.scalars(described)) if pending else set()
    rows += [row for row in pending if row["layout_key"] in keys]
    return (Name(row["namespace"], row["name"]) for row in _in_order(rows))


def _counted(snapshot: Snapshot, overlay: Overlay, filters: Row) -> Counter[str]:
    column = overlay.key.table.c
    query = select(column.status, func.count(column.owner_key.distinct()).label("count")).group_by(
        column.status
    )
    stored = overlay.stored(
        snapshot, query.where(*(column[name] == value for name, value in filters.items()))
    )
    pending = {row["owner_key"]: row["status"] for row in overlay.rows if filters.items() <= row.items()}
    return Counter({row["status"]: row["count"] for row in stored}) + Counter(pending.values())


def _stored_rows(
    snapshot: Snapshot, overlay: Overlay, search: NameSearch, filters: Row, paging: Paging
) -> Iterator[Row]:
    """One for each dataset or job that matches, in order, at least as far as the page reaches."""
    column = overlay.key.table.c
    conditions: list[ColumnElement[bool]] = [column[name] == value for name, value in filters.items()]
    conditions += [column.lower_name.contains(word, autoescape=True) for word in search.words]
    if search.namespace_key is not None:
        conditions.append(column.namespace_key == search.namespace_key)
    if search.owner:
        conditions.append(column.owners.contains(search.owner, autoescape=True))
    query, limit = select(overlay.key.table).where(*conditions).order_by(column.sort_key), paging.end + 1
    # One dataset or job may match under several of its names.
    while len(stored := overlay.stored(snapshot, query.limit(limit))) == limit:
        if len({row["owner_key"] for row in stored}) > paging.end:
            break
        limit *= 2
    pending = [
        row
        for row in overlay.rows
        if search.finds(row) and search.finds_owner(row) and filters.items() <= row.items()
    ]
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


def _owners(owner: str | None) -> str | None:
    names = owner_names(owner)
    return f",{','.join(names).lower()}," if names else None


def _namespace_key(namespace: str) -> int:
    return Name(normal_namespace(namespace), "").key


# Datasets


def dataset_listing_rows(snapshot: Snapshot, update: StatusUpdate) -> Overlay:
    rows = [
        row | _dataset_state(snapshot, status.dataset) | {"status": status.status.value}
        for status in in_bounded_memory(snapshot, filter(None, update.datasets.values()))
        for row in _dataset_rows(snapshot, status.dataset, spellings(snapshot, status.dataset))
    ]
    return Overlay(dataset_listing.c.owner_key, None if update.is_complete else update.datasets, rows)


def _fresh_dataset_rows(snapshot: Snapshot, search: NameSearch, status: str | None) -> Iterator[Row]:
    """Without a filter, the status is left for the page to work out."""
    names: dict[Name, list[Name]] = defaultdict(list)
    watched = snapshot.settings.watched(snapshot.connection, None) if snapshot.settings.watched else ()
    checked = (datasets_declared_by(snapshot, entry) for entry in (*snapshot.settings.datasets, *watched))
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
        dataset = Name(row["namespace"], row["name"])
        if search.owner and not search.finds_owner(_dataset_state(snapshot, dataset)):
            continue
        if not status or status_of(snapshot, dataset) == status:
            yield row | {"status": status}


def _dataset_rows(snapshot: Snapshot, dataset: Name, names: list[Name]) -> list[Row]:
    if not names and not declarations_for(snapshot, dataset):
        return []
    first = names[0] if len(names) == 1 else shown(snapshot, dataset)
    rows = _name_rows(dataset.key, names or [first], bytes([bool(names)]) + sort_key(first, dataset.key))
    return [row | {"namespace": dataset.namespace, "name": dataset.name} for row in rows]


def _dataset_state(snapshot: Snapshot, dataset: Name) -> Row:
    return {
        "owners": _owners(responsible_for(snapshot, dataset)),
        "layout_key": _layout_key(snapshot, dataset),
    }


def _layout_key(snapshot: Snapshot, dataset: Name) -> int | None:
    """As its last write described it. A source is described by its readers."""
    if write := last_write(snapshot, dataset):
        ref = outputs_of(snapshot, write.run).get(dataset)
        return ref.layout_key if ref else None
    readers = islice(jobs_touching(snapshot, dataset, Role.READS), RUNS_COMPARED)
    runs = filter(None, (latest_run(snapshot, job_id, snapshot.at) for job_id in readers))
    refs = filter(None, (inputs_of(snapshot, run).get(dataset) for run in runs))
    return next(filter(None, (ref.layout_key for ref in refs)), None)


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
        if filters.items() <= state.items() and search.finds_owner(state):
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
    last = next(production_runs(snapshot, status.job_id, snapshot.at), None)
    outcome = latest_outcome(snapshot, status.job_id)
    return {
        "status": RETIRED if status.retired else outcome and outcome.value,
        "owners": _owners(job_owner(snapshot, status.job_id, last, None)),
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
