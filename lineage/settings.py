"""What the config tells this package: environments, declared jobs and datasets, and their checks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple, Protocol

from sqlalchemy import Connection

from lineage.environments import Environments
from lineage.facts import DataInterval, Role
from lineage.names import Name, leaf_key
from lineage.timetables import Timetable


@dataclass(frozen=True)
class DeclaredJob:
    timetable: Timetable | None
    grace: timedelta | None = None
    owner: str | None = None
    inputs: Sequence[str] = ()
    # Empty for a job that is known to write nothing.
    outputs: Sequence[str] | None = None
    # None leaves it to the events.
    is_partitioned: bool | None = None


class JobTable(NamedTuple):
    """A table that the config says a job reads or writes."""

    job: Name
    role: Role
    table: str


@dataclass(frozen=True)
class OpenBucket:
    """An hour or a day that a check found wrong at `since`, and has not seen right."""

    start: datetime
    end: datetime
    since: datetime
    is_excess: bool
    # Wrong buckets in a row share `since`. This is about when it was found itself.
    found_at: datetime


@dataclass(frozen=True)
class CheckState:
    """A check's latest result. `failing_since` is None unless it failed."""

    evaluated_at: datetime
    failing_since: datetime | None
    message: str
    # The end of the business period that it covered, if it covered one.
    period_end: datetime | None = None
    # It found too much, which no late load accounts for.
    excess: bool = False
    # From when rows are missing, where it can tell.
    lacking_since: datetime | None = None
    # Oldest first.
    open_buckets: tuple[OpenBucket, ...] = ()


class CheckHistory(Protocol):
    """The stored results of one warehouse check, which a higher layer keeps."""

    @property
    def key(self) -> int: ...

    @property
    def name(self) -> str: ...

    @property
    def is_about_content(self) -> bool:
        """False for a check that fails because data is late or missing, which a failed load explains."""

    @property
    def is_automatic(self) -> bool:
        """True for a monitor that nobody declared, which puts a dataset at risk and never breaks it."""

    def state(self, connection: Connection, at: datetime) -> CheckState | None: ...

    def has_recovered_since(self, connection: Connection, since: datetime, at: datetime) -> bool:
        """Whether it passes, having failed at `since` or later."""

    def wrong_buckets(self, connection: Connection, at: datetime) -> dict[DataInterval, datetime]:
        """All that were ever open, each with the time of the first result that no longer had it."""

    def why_no_result(self, connection: Connection, at: datetime) -> str | None:
        """Why the check could not measure at its latest try, if it could not."""

    def overdue_at(self, connection: Connection, at: datetime) -> datetime | None:
        """When its latest result will be too old to vouch for the table."""

    def is_learning(self, connection: Connection, at: datetime) -> bool: ...

    def cannot_run(self, connection: Connection, at: datetime) -> bool:
        """Whether it is in error, overdue or cut off from its warehouse. Learning is none of these."""


class Deadlines(Protocol):
    def before(self, timestamp: datetime) -> Iterator[datetime]:
        """Those at or before it, the latest first."""

    def after(self, timestamp: datetime) -> datetime | None: ...


@dataclass(frozen=True)
class DeclaredSlo:
    """Who relies on one of a dataset's SLOs, and what happens to them if it is missed."""

    indicator: str
    consumer: str
    consequence: str
    owner: str | None = None


@dataclass(frozen=True)
class DeclaredDataset:
    table: str
    # The table's full name, where its warehouse is known.
    name: Name | None = None
    owner: str | None = None
    runbook: str | None = None
    tolerates: timedelta | None = None
    checks: Sequence[CheckHistory] = ()
    slos: Sequence[DeclaredSlo] = ()
    ready_by: Deadlines | None = None
    # The two polls of its warehouse's catalog between which it was last written.
    written_between: tuple[datetime, datetime] | None = None


@dataclass(frozen=True)
class Settings:
    jobs: Mapping[Name, DeclaredJob] = field(default_factory=dict)
    datasets: Sequence[DeclaredDataset] = ()
    # Each maps a spelling to the one that it stands for.
    dataset_aliases: Mapping[Name, Name] = field(default_factory=dict)
    namespace_aliases: Mapping[str, str] = field(default_factory=dict)
    environments: Environments = field(default_factory=Environments)
    edges_expire_after: timedelta = timedelta(days=100)
    # The schedulers that are asked for lost events, and whether events wait somewhere while we are down.
    polled_namespaces: frozenset[str] = frozenset()
    has_buffer: bool = False
    # A schedule or an SLO that is not recorded yet counts from this time.
    loaded_at: datetime | None = None
    # Changes with any of these settings, and then no stored status holds.
    key: int = 0
    # The tables that have automatic monitors: those with one leaf key, or all.
    watched: Callable[[Connection, int | None], Sequence[DeclaredDataset]] | None = None

    @cached_property
    def job_tables(self) -> dict[int, list[JobTable]]:
        """By the key of the job's name."""
        return {
            job.key: [
                *(JobTable(job, Role.READS, table) for table in declared.inputs),
                *(JobTable(job, Role.WRITES, table) for table in declared.outputs or ()),
            ]
            for job, declared in self.jobs.items()
            if declared.inputs or declared.outputs
        }

    @cached_property
    def job_tables_by_leaf(self) -> dict[int, list[JobTable]]:
        by_leaf: dict[int, list[JobTable]] = {}
        for entry in (entry for entries in self.job_tables.values() for entry in entries):
            by_leaf.setdefault(leaf_key(entry.table), []).append(entry)
        return by_leaf

    @cached_property
    def datasets_by_leaf(self) -> dict[int, list[DeclaredDataset]]:
        by_leaf: dict[int, list[DeclaredDataset]] = {}
        for declared in self.datasets:
            by_leaf.setdefault(leaf_key(declared.table), []).append(declared)
        return by_leaf
