"""What people do with incidents."""

from datetime import datetime
from enum import StrEnum
from uuid import uuid4

from lineage.names import Name
from lineage.producers.event import prose
from lineage.status.faults import CauseKind, Status
from lineage.trace.answers import Cause
from monitors.config.sections import Config
from monitors.incidents.announcer import Announcer, Deputy
from monitors.incidents.records import (
    REPORTED,
    Incident,
    Report,
    Severity,
    save,
    survivor_of,
)
from monitors.incidents.timeline import TimelineEntry, add_entry
from monitors.incidents.titles import title_of
from sql.errors import InputError
from sql.store import Store


class Action(StrEnum):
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
        action, announcer = Action(entry.action), Deputy(connection, config, entry.at)
        _refuse_if_pointless(incident, action, entry, verdict)
        if action is Action.RESOLVE:
            incident.dismissed = not incident.root.startswith(REPORTED)
            announcer.resolve(incident, TimelineEntry(entry.at, "resolved", entry.by, entry.note))
            return incident.id or incident_id
        if action in (Action.ACKNOWLEDGE, Action.MITIGATE):
            announcer.acknowledge(incident)
        if action is Action.MITIGATE:
            incident.mitigated_at = incident.mitigated_at or entry.at
        incident.review = verdict if action is Action.REVIEW else incident.review
        save(connection, incident)
        done = {Action.REVIEW: f"reviewed: {verdict}", Action.NOTE: "note"}.get(action, f"{action}d")
        add_entry(connection, incident.id, TimelineEntry(entry.at, done, entry.by, entry.note))
    return incident.id or incident_id


def open_by_hand(store: Store, config: Config, report: Report, severity: Severity, by: str | None) -> int:
    """For a fault that a consumer noticed and no indicator did. Only a person resolves it."""
    now = report.cause.since
    incident = Incident(None, f"{REPORTED}{uuid4()}", "", severity, report, now, announce_at=now)
    incident.title = title_of(incident)
    with store.write() as connection:
        save(connection, incident)
        add_entry(connection, incident.id, TimelineEntry(now, "reported", by, report.cause.message))
        # Without routes of our own, the server's next sweep announces it on its own.
        if config.alerts.routes:
            Announcer(connection, config, now).keep_posted(incident)
    return incident.id or 0


def consumer_report(summary: str, dataset: Name | None, owner: str | None, now: datetime) -> Report:
    message = prose(summary.strip())
    if message is None:
        raise InputError("The summary is empty. Say what the consumer saw.")
    path = [dataset] if dataset else []
    return Report(
        Cause(CauseKind.REPORTED, None, None, dataset, now, False, message, owner, None, path, Status.BROKEN),
        path,
        [],
    )


def _refuse_if_pointless(
    incident: Incident, action: Action, entry: TimelineEntry, verdict: ReviewVerdict | None
) -> None:
    if action is Action.REVIEW and verdict is None:
        raise InputError(f"A review needs a verdict: {', '.join(ReviewVerdict)}.")
    if action is Action.NOTE and not (entry.note or "").strip():
        raise InputError("The note is empty.")
    if incident.resolved_at and action not in (Action.REVIEW, Action.NOTE):
        raise InputError(f"Incident {incident.id} is resolved already. It can still take a note or a review.")
