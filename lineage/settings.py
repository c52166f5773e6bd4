"""What the config tells this package: environments, declared jobs and datasets, and their checks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Protocol

from sqlalchemy import Connection

from lineage.facts import DatasetRef
from lineage.names import Name, leaf_key, normal_namespace
from lineage.timetables import Timetable

PRODUCTION = "production"


@dataclass(frozen=True)
class Rule:
    """Matches what fits one pattern of each kind that it has."""

    environment: str
    namespaces: Sequence[str] = ()
    databases: Sequence[str] = ()
    schemas: Sequence[str] = ()
    jobs: Sequence[str] = ()
    ignore: bool = False

    def has_dataset(self, dataset: Name) -> bool:
        above = [part.strip('"`[]') for part in dataset.name.split(".")[:-1]]
        # In a name of two parts, the first is the database on some platforms and the schema on others.
        in_place = _fits(self.databases, *above[:1]) and _fits(self.schemas, *above[-1:])
        return not self.jobs and in_place and self._has_namespace(dataset.namespace)

    def has_job(self, job: Name) -> bool:
        return (
            not (self.databases or self.schemas)
            and _fits(self.jobs, job.name)
            and self._has_namespace(job.namespace)
        )

    def _has_namespace(self, namespace: str) -> bool:
        normal = normal_namespace(namespace)
        return _fits(self.namespaces, namespace, normal) or normal in map(normal_namespace, self.namespaces)


@dataclass(frozen=True)
class Environments:
    """The first rule that matches decides. What none matches is production."""

    rules: Sequence[Rule] = ()

    def of_dataset(self, dataset: Name) -> str:
        return _name(self._dataset_rule(dataset))

    def of_shape(self, job: Name, outputs: Sequence[DatasetRef], inputs: Sequence[DatasetRef]) -> str:
        return _name(self.rule_for_run(job, outputs, inputs))

    def rule_for_run(
        self, job: Name, outputs: Sequence[DatasetRef], inputs: Sequence[DatasetRef]
    ) -> Rule | None:
        """By its job, else by what it writes. What it reads comes last: developers read production too."""
        if not self.rules:
            return None
        if rule := next((rule for rule in self.rules if rule.has_job(job)), None):
            return rule
        written = [self._dataset_rule(use.dataset) for use in outputs]
        if written:
            return None if PRODUCTION in map(_name, written) else written[0]
        read = (self._dataset_rule(use.dataset) for use in inputs)
        return next((rule for rule in read if _name(rule) != PRODUCTION), None)

    def _dataset_rule(self, dataset: Name) -> Rule | None:
        return next((rule for rule in self.rules if rule.has_dataset(dataset)), None)


def _name(rule: Rule | None) -> str:
    return rule.environment if rule else PRODUCTION


def _fits(patterns: Sequence[str], *texts: str) -> bool:
    return not patterns or any(
        fnmatchcase(text.lower(), pattern.lower()) for pattern in patterns for text in texts
    )


@dataclass(frozen=True)
class DeclaredJob:
    timetable: Timetable | None
    grace: timedelta | None = None
    owner: str | None = None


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

    def why_no_result(self, connection: Connection, at: datetime) -> str | None:
        """Why the check could not measure at its latest try, if it could not."""

    def overdue_at(self, connection: Connection, at: datetime) -> datetime | None:
        """When its latest result will be too old to vouch for the table."""

    def cannot_run(self, connection: Connection, at: datetime) -> bool:
        """Whether it is in error, overdue or cut off from its warehouse. Learning is none of these."""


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


@dataclass(frozen=True)
class Settings:
    jobs: Mapping[Name, DeclaredJob] = field(default_factory=dict)
    datasets: Sequence[DeclaredDataset] = ()
    # Each maps a spelling to the one that it stands for.
    dataset_aliases: Mapping[Name, Name] = field(default_factory=dict)
    namespace_aliases: Mapping[str, str] = field(default_factory=dict)
    environments: Environments = field(default_factory=Environments)
    edges_expire_after: timedelta = timedelta(days=100)
    # A schedule or an SLO that is not recorded yet counts from this time.
    loaded_at: datetime | None = None
    # Changes with any of these settings, and then no stored status holds.
    key: int = 0
    # The tables that have automatic monitors: those with one leaf key, or all.
    watched: Callable[[Connection, int | None], Sequence[DeclaredDataset]] | None = None

    @cached_property
    def datasets_by_leaf(self) -> dict[int, list[DeclaredDataset]]:
        by_leaf: dict[int, list[DeclaredDataset]] = {}
        for declared in self.datasets:
            by_leaf.setdefault(leaf_key(declared.table), []).append(declared)
        return by_leaf
