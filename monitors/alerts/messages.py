"""What an alert says. A webhook receives this as JSON, shortened if it is too large."""

from dataclasses import dataclass, field
from enum import StrEnum
from uuid import uuid4

from lineage.attempts import Step
from lineage.names import Name
from lineage.trace.answers import Cause
from monitors.incidents.records import Harm, Incident, Severity


class Event(StrEnum):
    OPENED = "opened"
    UPDATED = "updated"
    RESOLVED = "resolved"
    REMINDER = "reminder"
    # Only for pagers, so that they stop escalating.
    ACKNOWLEDGED = "acknowledged"
    DIGEST = "digest"


@dataclass(frozen=True)
class Subject:
    id: int | None
    # Differs between stores, where ids do not. Pagers deduplicate by it.
    key: str
    title: str
    severity: Severity
    cause: Cause
    datasets: list[Name]
    slos: list[Harm]
    owners: list[str]
    rerun: list[Step]
    runbook: str | None
    url: str | None


@dataclass(frozen=True)
class Message:
    event: Event
    # Null in a digest, which lists `incidents`.
    incident: Subject | None
    incidents: list[Subject] = field(default_factory=list)
    # The same on every retry, so that a receiver can drop duplicates.
    id: str = field(default_factory=lambda: str(uuid4()))


def subject_of(incident: Incident, severity: Severity, public_url: str | None) -> Subject:
    report = incident.report
    return Subject(
        id=incident.id,
        key=f"hopwatch-{incident.opened_at:%Y%m%d%H%M%S%f}-{incident.id}",
        title=incident.title,
        severity=severity,
        cause=report.cause,
        datasets=report.datasets,
        slos=incident.harms,
        owners=incident.owners,
        rerun=[] if incident.resolved_at else report.rerun,
        runbook=report.runbook,
        url=f"{public_url.rstrip('/')}/incidents/{incident.id}" if public_url and incident.id else None,
    )
