"""Lists of datasets, jobs and runs, with what the events alone leave out, and narrowed by status."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from lineage.explore.catalog import (
    DatasetPage,
    JobSummary,
    Paging,
    list_datasets,
    list_jobs,
    summarise_dataset,
)
from lineage.graph.identity import datasets_declared_by, shown, spellings
from lineage.graph.lookup import job_ids_named
from lineage.names import Name, normal_namespace
from lineage.schedules.missed import is_overdue
from lineage.snapshot import Snapshot

Item = TypeVar("Item")
# The items of a page, and the offset of the next.
Slice = tuple[list[Item], int | None]

# A status is derived, so a filter has to judge everything. This many at a time keep the memory small.
JUDGED_AT_ONCE = 500


@dataclass(frozen=True)
class ListedJob(JobSummary):
    # A run of it, or of its DAG, is due and has not started, however well the last one went.
    missed: bool

    @property
    def statuses(self) -> list[str]:
        if self.retired:
            return ["retired"]
        return ([self.last_run.outcome] if self.last_run else []) + (["missed"] if self.missed else [])


@dataclass(frozen=True)
class JobList:
    jobs: list[ListedJob]
    next_offset: int | None


def page_of_datasets(
    snapshot: Snapshot, search: str | None, namespace: str | None, paging: Paging
) -> DatasetPage:
    """The config's tables that no event names come first. They can be broken like any other."""
    unreported = _unreported(snapshot, search, namespace)
    end = paging.offset + paging.limit
    first = [summarise_dataset(snapshot, each) for each in unreported[paging.offset : end]]
    if end < len(unreported):
        return DatasetPage(first, end)
    rest = Paging(paging.limit - len(first), max(paging.offset - len(unreported), 0))
    found = list_datasets(snapshot, search, namespace, rest)
    return DatasetPage(first + found.datasets, None if found.next_offset is None else end)


def page_of_jobs(snapshot: Snapshot, search: str | None, namespace: str | None, paging: Paging) -> JobList:
    found = list_jobs(snapshot, search, namespace, paging)
    listed = [ListedJob(**vars(each), missed=_is_missed(snapshot, each)) for each in found.jobs]
    return JobList(listed, found.next_offset)


def narrowed(
    fetch: Callable[[Paging], Slice[Item]], paging: Paging, keep: Callable[[Item], bool] | None
) -> Slice[Item]:
    """The page of the items that `keep` passes. Its offset counts only those."""
    if keep is None:
        return fetch(paging)
    found = list(islice(filter(keep, _everything(fetch)), paging.offset, paging.offset + paging.limit + 1))
    return found[: paging.limit], paging.next_offset(len(found))


def _everything(fetch: Callable[[Paging], Slice[Item]]) -> Iterator[Item]:
    offset: int | None = 0
    while offset is not None:
        items, offset = fetch(Paging(JUDGED_AT_ONCE, offset))
        yield from items


def _unreported(snapshot: Snapshot, search: str | None, namespace: str | None) -> list[Name]:
    words = (search or "").lower().split()
    found = {
        dataset: shown(snapshot, dataset)
        for declared in snapshot.settings.datasets
        if declared.name
        and all(word in declared.name.name.lower() for word in words)
        and (not namespace or normal_namespace(namespace) == normal_namespace(declared.name.namespace))
        for dataset in datasets_declared_by(snapshot, declared)
        if not spellings(snapshot, dataset)
    }
    return sorted(found, key=lambda each: (found[each].name, each))


def _is_missed(snapshot: Snapshot, job: JobSummary) -> bool:
    scheduled = job.job if job.schedule else None, job.last_run.parent if job.last_run else None
    return not job.retired and any(
        is_overdue(snapshot, job_id) for name in scheduled if name for job_id in job_ids_named(snapshot, name)
    )
