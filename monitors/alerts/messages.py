"""What an alert says. A webhook receives exactly this, as JSON."""

from dataclasses import dataclass
from enum import StrEnum
from uuid import uuid4

from lineage.names import Name
from lineage.tracing.answers import Cause, Step
from monitors.incidents.records import Incident, Severity


class Event(StrEnum):
    OPENED = "opened"
    UPDATED = "updated"
    RESOLVED = "resolved"


@dataclass(frozen=True)
class Subject:
    id: int | None
    title: str
    severity: Severity
    cause: Cause
    datasets: list[Name]
    rerun: list[Step]
    url: str | None


@dataclass(frozen=True)
class Message:
    # The same on every retry, so that a receiver can drop duplicates.
    id: str
    event: Event
    incident: Subject


def message_about(incident: Incident, event: Event, public_url: str | None) -> Message:
    report = incident.report
    url = f"{public_url.rstrip('/')}/api/v1/incidents/{incident.id}" if public_url else None
    rerun = [] if event is Event.RESOLVED else report.rerun
    subject = Subject(
        incident.id, incident.title, incident.severity, report.cause, report.datasets, rerun, url
    )
    return Message(str(uuid4()), event, subject)
