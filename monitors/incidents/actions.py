"""What people do with incidents, and how the API and the command line show them."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal
from uuid import uuid4

from sqlalchemy import Connection, select

from lineage.attempts import Step
from lineage.explore.impact import AffectedConsumer
from lineage.names import Name
from lineage.producers.event import prose
from lineage.status.faults import CauseKind, Status, Subject, SubjectKind
from lineage.timestamps import format_timestamp
from lineage.trace.answers import Cause
from monitors.alerts.messages import DeadlineRisk, Severity, SloImpact
from monitors.alerts.outbox import Delivery, deliveries_of
from monitors.alerts.silences import Silence, cut_short, save_silence, silences_at
from monitors.config.sections import Config
from monitors.incidents.lifecycle import acknowledge, resolve
from monitors.incidents.notifications import Notifier, alert_of
from monitors.incidents.records import (
    FaultReport,
    Incident,
    TimelineEntry,
    add_entry,
    from_row,
    incident_with_id,
    open_incidents,
    save,
    survivor_of,
    timeline_of,
)
from monitors.incidents.titles import title_of
from sql.errors import InputError
from sql.schema import incidents
from sql.store import Store

IncidentState = Literal["open", "acknowledged", "mitigated", "resolved", "reviewed"]
# The same request within this time is a double click or a retry.
REPEATED_WITHIN = timedelta(seconds=10)


class AlreadyResolvedError(InputError):
    pass


class IncidentAction(StrEnum):
    ACKNOWLEDGE = "acknowledge"
    MITIGATE = "mitigate"
    RESOLVE = "resolve"
    REVIEW = "review"
    NOTE = "note"


class ReviewVerdict(StrEnum):
    """Whether the SLO served its consumer."""

    RIGHT = "right"
    TOO_STRICT = "too_strict"
    TOO_LOOSE = "too_loose"
    MISSING_INDICATOR = "missing_indicator"


def act(
    store: Store, config: Config, incident_id: int, entry: TimelineEntry, verdict: ReviewVerdict | None = None
) -> int:
    """Returns the id of the incident acted on, which is the surviving one after a merge."""
    with store.write() as connection:
        incident = survivor_of(connection, incident_id, lock=True)
        action, notifier = IncidentAction(entry.action), Notifier(connection, config, entry.at)
        _refuse_if_pointless(incident, action, entry, verdict)
        if action is IncidentAction.RESOLVE:
            incident.dismissed = incident.root.kind is not SubjectKind.REPORTED
            resolve(notifier, incident, TimelineEntry(entry.at, "resolved", entry.by, entry.note))
            return incident.id or incident_id
        if action in (IncidentAction.ACKNOWLEDGE, IncidentAction.MITIGATE):
            acknowledge(notifier, incident)
        if action is IncidentAction.MITIGATE:
            incident.mitigated_at = incident.mitigated_at or entry.at
        incident.review = verdict if action is IncidentAction.REVIEW else incident.review
        save(connection, incident)
        done = {IncidentAction.REVIEW: f"reviewed: {verdict}", IncidentAction.NOTE: "note"}.get(
            action, f"{action}d"
        )
        recent = (
            (earlier.action, earlier.by, earlier.note)
            for earlier in timeline_of(connection, incident.id or incident_id)
            if entry.at - earlier.at < REPEATED_WITHIN
        )
        if (done, entry.by, entry.note) not in recent:
            add_entry(connection, incident.id, TimelineEntry(entry.at, done, entry.by, entry.note))
    return incident.id or incident_id


def open_by_hand(
    store: Store, config: Config, report: FaultReport, severity: Severity, by: str | None
) -> int:
    """For a fault that a consumer noticed and no indicator did. Only a person resolves it."""
    now = report.cause.since
    incident = Incident(
        None, Subject(SubjectKind.REPORTED, str(uuid4())), "", severity, report, now, notify_at=now
    )
    incident.title = title_of(incident)
    with store.write() as connection:
        save(connection, incident)
        add_entry(connection, incident.id, TimelineEntry(now, "reported", by, report.cause.message))
        # Without routes of our own, the server's next sweep sends the alert.
        if config.alerts.routes:
            Notifier(connection, config, now).notify(incident)
    return incident.id or 0


def consumer_report(summary: str, dataset: Name | None, owner: str | None, now: datetime) -> FaultReport:
    message = prose(summary.strip())
    if message is None:
        raise InputError("The summary is empty. Say what the consumer saw.")
    path = [dataset] if dataset else []
    cause = Cause(
        CauseKind.REPORTED, None, None, dataset, now, False, message, owner, None, path, Status.BROKEN
    )
    return FaultReport(cause, path)


def add_silence(store: Store, silence: Silence, now: datetime) -> Silence:
    with store.write() as connection:
        if silence.incident:
            silence = replace(silence, incident=survivor_of(connection, silence.incident, lock=True).id)
        repeated = (
            other
            for other in silences_at(connection, silence.starts_at)
            if replace(other, starts_at=silence.starts_at, ends_at=silence.ends_at, id=None) == silence
            and max(abs(other.starts_at - silence.starts_at), abs(other.ends_at - silence.ends_at))
            < REPEATED_WITHIN
        )
        if same := next(repeated, None):
            return same
        saved = save_silence(connection, silence)
        start = f"From {format_timestamp(saved.starts_at)} until" if saved.starts_at > now else "Until"
        note = f"{start} {format_timestamp(saved.ends_at)}: {saved.reason}"
        _note_on_covered(connection, saved, TimelineEntry(now, "silenced", saved.created_by, note))
        return saved


def end_silence(store: Store, silence_id: int, by: str | None, now: datetime) -> None:
    with store.write() as connection:
        _note_on_covered(
            connection, cut_short(connection, silence_id, now), TimelineEntry(now, "unsilenced", by)
        )


def _note_on_covered(connection: Connection, silence: Silence, entry: TimelineEntry) -> None:
    for incident in open_incidents(connection).values():
        if not incident.resolved_at and silence.covers(alert_of(incident)):
            add_entry(connection, incident.id, entry)


def _refuse_if_pointless(
    incident: Incident, action: IncidentAction, entry: TimelineEntry, verdict: ReviewVerdict | None
) -> None:
    if action is IncidentAction.REVIEW and verdict is None:
        raise InputError(f"A review needs a verdict: {', '.join(ReviewVerdict)}.")
    if action is IncidentAction.NOTE and not (entry.note or "").strip():
        raise InputError("The note is empty.")
    if incident.resolved_at and action not in (IncidentAction.REVIEW, IncidentAction.NOTE):
        raise AlreadyResolvedError(
            f"Incident {incident.id} is resolved already. It can still take a note or a review."
        )


@dataclass(frozen=True)
class IncidentAnswer:
    id: int
    title: str
    severity: Severity
    state: IncidentState
    opened_at: datetime
    resolved_at: datetime | None
    merged_into: int | None
    review: str | None
    cause: Cause
    datasets: list[Name]
    slos: list[SloImpact]
    rerun: list[Step]
    runbook: str | None
    timeline: list[TimelineEntry]
    deliveries: list[Delivery]
    # The gates that raised it, if any did.
    gate_ids: list[str] = field(default_factory=list)
    # Those that it affected earlier, and that have since recovered.
    recovered: list[Name] = field(default_factory=list)
    # For a missed run: the job that has the schedule, such as a task's DAG.
    scheduled_job: Name | None = None
    exposures: list[AffectedConsumer] = field(default_factory=list)
    deadlines: list[DeadlineRisk] = field(default_factory=list)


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


def _state(incident: Incident) -> IncidentState:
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
        datasets=incident.datasets,
        slos=incident.slos,
        exposures=incident.report.exposures,
        deadlines=incident.deadlines,
        rerun=report.rerun,
        runbook=report.runbook,
        timeline=timeline_of(connection, incident_id),
        deliveries=deliveries_of(connection, incident_id),
        gate_ids=report.gate.gate_ids if report.gate else [],
        recovered=[] if incident.resolved_at else incident.recovered,
        scheduled_job=report.scheduled_job,
    )
