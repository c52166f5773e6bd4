"""Incidents as the API and the command line show them."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from lineage.names import Name
from lineage.tracing.answers import Cause, Step
from monitors.alerts.outbox import Delivery, deliveries_of
from monitors.incidents.records import Incident, Severity, from_row
from sql.errors import NotFoundError
from sql.schema import incidents


@dataclass(frozen=True)
class IncidentAnswer:
    id: int
    title: str
    severity: Severity
    opened_at: datetime
    resolved_at: datetime | None
    merged_into: int | None
    cause: Cause
    datasets: list[Name]
    rerun: list[Step]
    deliveries: list[Delivery]


@dataclass(frozen=True)
class IncidentList:
    incidents: list[IncidentAnswer]


def list_incidents(connection: Connection, *, include_resolved: bool, limit: int) -> IncidentList:
    query = (
        select(incidents)
        .where(incidents.c.merged_into.is_(None))
        .order_by(incidents.c.id.desc())
        .limit(limit)
    )
    rows = connection.execute(
        query if include_resolved else query.where(incidents.c.open_root.is_not(None))
    ).all()
    return IncidentList([_answer(connection, row.id, from_row(row)) for row in rows])


def find_incident(connection: Connection, incident_id: int) -> IncidentAnswer:
    row = connection.execute(select(incidents).where(incidents.c.id == incident_id)).first()
    if row is None:
        raise NotFoundError(f"There is no incident {incident_id}. `hopwatch incidents --all` lists them.")
    return _answer(connection, row.id, from_row(row))


def _answer(connection: Connection, incident_id: int, incident: Incident) -> IncidentAnswer:
    report = incident.report
    return IncidentAnswer(
        id=incident_id,
        title=incident.title,
        severity=incident.severity,
        opened_at=incident.opened_at,
        resolved_at=incident.resolved_at,
        merged_into=incident.merged_into,
        cause=report.cause,
        datasets=report.datasets,
        rerun=report.rerun,
        deliveries=deliveries_of(connection, incident_id),
    )
