"""Incidents as they are stored and shown."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

import msgspec
from sqlalchemy import Connection, insert, select, update

from lineage.derived import to_json
from lineage.names import Name
from lineage.tracing.answers import Cause, Step
from sql.schema import incidents


class Severity(StrEnum):
    WARN = "warn"
    PAGE = "page"


@dataclass(frozen=True)
class Report:
    """What the latest sweep found out about one root cause."""

    cause: Cause
    datasets: list[Name]
    rerun: list[Step]
    # The roots of failing checks that this cause explains.
    symptoms: list[str] = field(default_factory=list)
    fixed_at: datetime | None = None
    silence: "Silence | None" = None


@dataclass(frozen=True)
class Silence:
    """A scheduler that has stopped starting runs."""

    namespace: str
    # Its last start before the silence, and the first that we saw afterwards.
    since: datetime
    back_at: datetime | None
    # The report on each miss that it explains, by root.
    members: dict[str, Report]


@dataclass
class Incident:
    id: int | None
    root: str
    title: str
    severity: Severity
    report: Report
    opened_at: datetime
    # None while nobody is to be told, as for old history.
    announce_at: datetime | None = None
    # What the last message said, in short. None if none was sent.
    announced: str | None = None
    resolved_at: datetime | None = None
    merged_into: int | None = None


def open_incidents(connection: Connection) -> dict[str, Incident]:
    rows = connection.execute(
        select(incidents).where(incidents.c.open_root.is_not(None)).order_by(incidents.c.id)
    )
    return {row.root: from_row(row) for row in rows}


def merged_incidents(connection: Connection, incident: Incident) -> list[Incident]:
    query = select(incidents).where(incidents.c.merged_into == incident.id, incidents.c.resolved_at.is_(None))
    return [from_row(row) for row in connection.execute(query.order_by(incidents.c.id))]


def from_row(row: Any) -> Incident:
    report = msgspec.json.decode(row.report, type=Report)
    times = row.opened_at, row.announce_at, row.announced, row.resolved_at
    return Incident(row.id, row.root, row.title, Severity(row.severity), report, *times, row.merged_into)


def save(connection: Connection, incident: Incident) -> None:
    is_open = incident.resolved_at is None and incident.merged_into is None
    values = {
        "root": incident.root,
        "open_root": incident.root if is_open else None,
        "merged_into": incident.merged_into,
        "title": incident.title,
        "severity": incident.severity.value,
        "report": to_json(incident.report),
        "opened_at": incident.opened_at,
        "announce_at": incident.announce_at,
        "announced": incident.announced,
        "resolved_at": incident.resolved_at,
    }
    if incident.id is None:
        (incident.id,) = connection.execute(insert(incidents).values(values)).inserted_primary_key or (None,)
    else:
        connection.execute(update(incidents).where(incidents.c.id == incident.id).values(values))
