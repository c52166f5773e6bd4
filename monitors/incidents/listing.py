"""Incidents as the API and the command line show them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, select

from lineage.attempts import Step
from lineage.names import Name
from lineage.trace.answers import Cause
from monitors.alerts.outbox import Delivery, deliveries_of
from monitors.incidents.records import Harm, Incident, Severity, from_row, incident_with_id
from monitors.incidents.timeline import TimelineEntry, timeline_of
from sql.schema import incidents

State = Literal["open", "acknowledged", "mitigated", "resolved", "reviewed"]


@dataclass(frozen=True)
class IncidentAnswer:
    id: int
    title: str
    severity: Severity
    state: State
    opened_at: datetime
    resolved_at: datetime | None
    merged_into: int | None
    review: str | None
    cause: Cause
    datasets: list[Name]
    slos: list[Harm]
    rerun: list[Step]
    runbook: str | None
    timeline: list[TimelineEntry]
    deliveries: list[Delivery]
    # The gates that raised it, if any did.
    gate_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class IncidentList:
    incidents: list[IncidentAnswer]


def list_incidents(
    connection: Connection, *, include_resolved: bool, limit: int, before: int | None = None
) -> IncidentList:
    query = (
        select(incidents)
        .where(incidents.c.merged_into.is_(None))
        .order_by(incidents.c.id.desc())
        .limit(limit)
    )
    query = query if before is None else query.where(incidents.c.id < before)
    is_open = incidents.c.open_root.is_not(None) & incidents.c.resolved_at.is_(None)
    rows = connection.execute(query if include_resolved else query.where(is_open)).all()
    return IncidentList([_answer(connection, row.id, from_row(row)) for row in rows])


def find_incident(connection: Connection, incident_id: int) -> IncidentAnswer:
    return _answer(connection, incident_id, incident_with_id(connection, incident_id))


def _state(incident: Incident) -> State:
    if incident.resolved_at:
        return "reviewed" if incident.review else "resolved"
    return "mitigated" if incident.mitigated_at else "acknowledged" if incident.acknowledged_at else "open"


def _answer(connection: Connection, incident_id: int, incident: Incident) -> IncidentAnswer:
    report = incident.report
    return IncidentAnswer(
        id=incident_id,
        title=incident.title,
        severity=incident.severity,
        state=_state(incident),
        opened_at=incident.opened_at,
        resolved_at=incident.resolved_at,
        merged_into=incident.merged_into,
        review=incident.review,
        cause=report.cause,
        datasets=report.datasets,
        slos=incident.harms,
        rerun=report.rerun,
        runbook=report.runbook,
        timeline=timeline_of(connection, incident_id),
        deliveries=deliveries_of(connection, incident_id),
        gate_ids=report.gate.gate_ids if report.gate else [],
    )
