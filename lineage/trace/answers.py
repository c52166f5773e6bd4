"""The answers that the command line, the API and alerts all show."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from lineage.attempts import Step
from lineage.facts import DataInterval
from lineage.graph.overrides import Decision
from lineage.names import Name
from lineage.schedules.overruns import Overrun
from lineage.schedules.states import Reason
from lineage.status.faults import CauseKind, Status


@dataclass(frozen=True)
class Change:
    """Something that differs at the faulty hop from its last good run."""

    kind: Literal["sql", "inputs", "schema", "row_count"]
    message: str
    dataset: Name | None = None
    diff: str | None = None


@dataclass(frozen=True)
class Cause:
    kind: CauseKind
    job: Name | None
    run_id: str | None
    dataset: Name | None
    since: datetime
    # The fault itself is over, but the dataset has not been rebuilt since.
    fixed: bool
    message: str
    owner: str | None
    log_url: str | None
    # The datasets from the cause's own to the one asked about.
    path: list[Name]
    effect: Status
    last_good: datetime | None = None
    check: str | None = None
    changes: tuple[Change, ...] = ()
    # The data intervals that are still open.
    intervals: tuple[DataInterval, ...] = ()
    # Why its scheduler did not start it, where the scheduler was asked.
    reason: Reason | None = None


@dataclass(frozen=True)
class Gap:
    # In the trace of a job that reports no tables, the job.
    dataset: Name
    message: str
    fix: str


@dataclass(frozen=True)
class Symptom:
    """A failing check that one of the causes explains."""

    dataset: Name
    check: str
    message: str


@dataclass(frozen=True)
class Trace:
    # Null in the trace of a job.
    dataset: Name | None
    environment: str
    at: datetime
    status: Status
    causes: list[Cause]
    rerun: list[Step]
    gaps: list[Gap]
    symptoms: list[Symptom] = field(default_factory=list)
    # What people have accepted or retired, without which the status might be worse.
    decisions: list[Decision] = field(default_factory=list)
    built_at: datetime | None = None
    built_by: Name | None = None
    runbook: str | None = None
    overrunning: list[Overrun] = field(default_factory=list)
    job: Name | None = None
    # The forecast's message, where the table has missed its deadline or is about to.
    lateness: str | None = None


@dataclass(frozen=True)
class MissedJob:
    job: Name
    due_at: datetime
    count: int
    schedule: str
    source: str
    # Those that the job writes, then those downstream.
    datasets: list[Name]
    # What its scheduler says of it, where the scheduler was asked.
    reason: Reason | None = None
    message: str | None = None


@dataclass(frozen=True)
class MissedJobs:
    missed: list[MissedJob]
    overrunning: list[Overrun] = field(default_factory=list)
