"""What an alert says. A webhook receives this as JSON, shortened if it is too large."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from uuid import uuid4

from lineage.attempts import Step
from lineage.explore.impact import AffectedConsumer
from lineage.facts import DataInterval
from lineage.names import Name
from lineage.status.faults import CauseKind, Status
from lineage.status.load_faults import LOAD_SIZE
from lineage.text import first_line, listed, shorten
from lineage.timestamps import format_timestamp
from lineage.trace.answers import Cause

READY_BY = "ready_by"
LONGEST_DETAIL = 160
HEADLINES = {
    CauseKind.FAILED: "{job} failed",
    CauseKind.LOST: "{job} started and never ended",
    CauseKind.MISSED: "{job} did not start",
    CauseKind.TEST_FAILED: "{job} found bad data",
    CauseKind.CHECK_FAILED: "{check} failed",
    CauseKind.SKIPPED: "{job} was skipped",
    CauseKind.MARKED_SUCCESS: "{job} was marked successful by hand",
    CauseKind.REPORTED: "A consumer reported a fault",
}


class AlertEvent(StrEnum):
    OPENED = "opened"
    UPDATED = "updated"
    RESOLVED = "resolved"
    REMINDER = "reminder"
    # Only for pagers, so that they stop escalating.
    ACKNOWLEDGED = "acknowledged"
    DIGEST = "digest"


class Severity(StrEnum):
    WARN = "warn"
    PAGE = "page"


@dataclass(frozen=True)
class SloImpact:
    """An SLO that an incident burns."""

    # The SLO's own subject, as text.
    root: str
    dataset: str
    indicator: str
    severity: Severity
    burn: float | None
    owner: str | None
    consumer: str
    consequence: str
    spent: bool = False


@dataclass(frozen=True)
class DeadlineRisk:
    """A deadline that an incident puts at risk, or has made a table miss."""

    # The deadline's own subject, as text.
    root: str
    dataset: Name
    ready_by: datetime
    is_late: bool
    expected_at: datetime | None
    message: str

    @property
    def summary(self) -> str:
        state = "has missed" if self.is_late else "will probably miss"
        return f"{shorten(self.dataset.name, 120)} {state} its deadline of {format_timestamp(self.ready_by)}"


@dataclass(frozen=True)
class Alert:
    """An incident, as routes, silences and receivers see it."""

    id: int | None
    # Differs between stores, where ids do not. Pagers deduplicate by it.
    key: str
    title: str
    severity: Severity
    cause: Cause
    datasets: list[Name]
    slos: list[SloImpact]
    owners: list[str]
    rerun: list[Step]
    runbook: str | None
    url: str | None
    # What went wrong at the cause, for the channels that people read.
    headline: str | None = None
    exposures: list[AffectedConsumer] = field(default_factory=list)
    deadlines: list[DeadlineRisk] = field(default_factory=list)


@dataclass(frozen=True)
class Message:
    event: AlertEvent
    # Null in a digest, which lists `incidents`.
    incident: Alert | None
    incidents: list[Alert] = field(default_factory=list)
    # The same on every retry, so that a receiver can drop duplicates.
    id: str = field(default_factory=lambda: str(uuid4()))


def headline(cause: Cause) -> str:
    """A cause that a trace found, in a few words."""
    table = cause.dataset.name if cause.dataset else ""
    if cause.check == READY_BY:
        return f"{shorten(table, 200)} {'is' if cause.effect is Status.BROKEN else 'will probably be'} late"
    if cause.check == LOAD_SIZE and cause.job:
        return f"{shorten(cause.job.name, 200)} loaded an unusual number of rows"
    check = shorten(f"The {cause.check} check on {table}", 200)
    return HEADLINES[cause.kind].format(job=shorten(cause.job.name, 200) if cause.job else check, check=check)


def listed_intervals(intervals: Sequence[DataInterval], most: int = 10) -> str:
    """By their starts, which is how `accept --interval` names them."""
    return listed([format_timestamp(interval.start) for interval in intervals], most)


def detail_of(message: str) -> str:
    """As much of a cause's message as a title quotes."""
    return shorten(first_line(message), LONGEST_DETAIL).rstrip(".")
