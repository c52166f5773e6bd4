"""Incidents as they are stored."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

import msgspec
from sqlalchemy import Connection, insert, select, update

from lineage.attempts import Step
from lineage.names import Name
from lineage.status.faults import Status, Subject, SubjectKind
from lineage.trace.answers import Cause
from sql.bodies import to_json
from sql.errors import NotFoundError
from sql.schema import incidents

REPORTED = "reported:"
GATE = "gate:"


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
    runbook: str | None = None
    gate: "GateTrouble | None" = None


@dataclass(frozen=True)
class GateTrouble:
    """What the gates of one DAG run found. The worst comes first."""

    gate_ids: list[str]
    checks: list[str]
    table: str
    stopped: bool
    run: str | None
    latest_at: datetime
    # The roots of the faults upstream that explain all of it, if any do.
    causes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Silence:
    """A scheduler that has stopped starting runs."""

    namespace: str
    # Its last start before the silence, and the first that we saw afterwards.
    since: datetime
    back_at: datetime | None
    # The report on each miss that it explains, by root.
    members: dict[str, Report]


@dataclass(frozen=True)
class Harm:
    """An SLO that the incident puts in trouble."""

    root: str
    dataset: str
    indicator: str
    severity: Severity
    burn: float | None
    owner: str | None
    consumer: str
    consequence: str
    spent: bool = False


@dataclass
class Incident:
    id: int | None
    root: str
    title: str
    severity: Severity
    report: Report
    opened_at: datetime
    harms: list[Harm] = field(default_factory=list)
    # None while nobody is to be told, as for old history.
    announce_at: datetime | None = None
    # What the last message said, in short, and when. None if none was sent.
    announced: str | None = None
    told_at: datetime | None = None
    # It fell into a time when we were down ourselves.
    after_downtime: bool = False
    # It reopened soon after it had resolved, so it must stay clear for a while before it resolves again.
    flapping: bool = False
    clear_since: datetime | None = None
    acknowledged_at: datetime | None = None
    mitigated_at: datetime | None = None
    resolved_at: datetime | None = None
    # Resolved by a person while its cause stands. It keeps its root, so that the same fault opens no other.
    dismissed: bool = False
    review: str | None = None
    merged_into: int | None = None
    # The DAG runs that a gate has stopped for this cause, and that still wait.
    stopped_runs: list[str] = field(default_factory=list)

    @property
    def owners(self) -> list[str]:
        named = (*(each.owner for each in self.harms), self.report.cause.owner)
        return list(dict.fromkeys(each.strip() for owners in named if owners for each in owners.split(",")))

    @property
    def is_error(self) -> bool:
        """Something could not be measured, as against something was found wrong."""
        return self.report.cause.effect is Status.UNKNOWN


def open_incidents(connection: Connection, *, lock: bool = False) -> dict[str, Incident]:
    query = select(incidents).where(incidents.c.open_root.is_not(None)).order_by(incidents.c.id)
    return {row.root: from_row(row) for row in connection.execute(query.with_for_update() if lock else query)}


def open_reports(connection: Connection) -> list[Incident]:
    """The open incidents that people reported."""
    query = select(incidents).where(incidents.c.open_root.startswith(REPORTED)).order_by(incidents.c.id)
    return [each for each in map(from_row, connection.execute(query)) if not each.resolved_at]


def incident_with_id(connection: Connection, incident_id: int, *, lock: bool = False) -> Incident:
    query = select(incidents).where(incidents.c.id == incident_id)
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None:
        raise NotFoundError(f"There is no incident {incident_id}. `hopwatch incidents --all` lists them.")
    return from_row(row)


def survivor_of(connection: Connection, incident_id: int, *, lock: bool = False) -> Incident:
    """The incident itself, or the one that it was merged into."""
    incident = incident_with_id(connection, incident_id, lock=lock)
    while incident.merged_into is not None:
        incident = incident_with_id(connection, incident.merged_into, lock=lock)
    return incident


def merged_incidents(connection: Connection, incident: Incident) -> list[Incident]:
    query = select(incidents).where(incidents.c.merged_into == incident.id, incidents.c.resolved_at.is_(None))
    return [from_row(row) for row in connection.execute(query.order_by(incidents.c.id))]


def last_with_root(connection: Connection, root: str) -> Incident | None:
    query = select(incidents).where(incidents.c.root == root).order_by(incidents.c.id.desc()).limit(1)
    return next(map(from_row, connection.execute(query)), None)


def from_row(row: Any) -> Incident:
    incident = msgspec.json.decode(row.body, type=Incident)
    incident.id = row.id
    return incident


def save(connection: Connection, incident: Incident) -> None:
    holds_root = (incident.resolved_at is None or incident.dismissed) and incident.merged_into is None
    values = {
        "root": incident.root,
        "open_root": incident.root if holds_root else None,
        "merged_into": incident.merged_into,
        "opened_at": incident.opened_at,
        "resolved_at": incident.resolved_at,
        "body": to_json(incident),
    }
    if incident.id is None:
        (incident.id,) = connection.execute(insert(incidents).values(values)).inserted_primary_key or (None,)
    else:
        connection.execute(update(incidents).where(incidents.c.id == incident.id).values(values))


def scheduled_job_of(root: str) -> int | None:
    kind, _, job_id = root.partition(":")
    return int(job_id) if kind == SubjectKind.SCHEDULE else None


def job_root(job_id: int) -> str:
    return str(Subject.of(SubjectKind.JOB, job_id))


def check_root(key: int) -> str:
    return str(Subject.of(SubjectKind.CHECK, key))
