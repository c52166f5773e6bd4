"""Puts each message in the outbox of the routes that should have it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from sqlalchemy import Connection

from monitors.alerts.digests import queue_digests
from monitors.alerts.messages import Event, Message, Subject, subject_of
from monitors.alerts.outbox import enqueue, is_waiting, openings, routes_told
from monitors.alerts.routes import Route
from monitors.bookmarks import Bookmarks
from monitors.incidents.records import Incident, Severity, open_incidents
from sql.store import after_commit

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())


def dispatch(
    connection: Connection,
    routes: Sequence[Route],
    public_url: str | None,
    incident: Incident,
    event: Event,
    now: datetime,
) -> None:
    """A route first hears of an incident as `opened`, and hears how it ends even if it no longer matches."""
    told, matching = openings(connection, incident.id), _matching(routes, incident)
    if routes and event is Event.OPENED and not any(route.matches(incident) for route in routes):
        entry = "Incident %s (%s) matches no route, so nobody is told.", incident.id, incident.severity
        after_commit(connection, partial(logger.warning, *entry))
    for route in ({route.id: route for route in routes if route.id in told} | matching).values():
        if event is Event.REMINDER and is_waiting(connection, route, incident.id):
            # A receiver that was down for a night would get them all at once.
            continue
        subject = subject_of(incident, route.severity_of(incident), public_url)
        for message in _messages(route, event, subject, told.get(route.id)):
            enqueue(connection, route, message, now)


def _matching(routes: Sequence[Route], incident: Incident) -> dict[int, Route]:
    """Routes that share an address send one message between them."""
    return {
        route.id: route
        for route in sorted(routes, key=lambda each: each.escalate)
        if route.matches(incident) and not route.waits_for_digest(incident)
    }


def _messages(route: Route, event: Event, subject: Subject, opening: Subject | None) -> list[Message]:
    is_closing = event in (Event.RESOLVED, Event.ACKNOWLEDGED)
    if opening is None:
        return [] if is_closing else [Message(Event.OPENED, subject)]
    if not route.channel.is_pager:
        return [] if event is Event.ACKNOWLEDGED else [Message(event, subject)]
    if (opening.severity, subject.severity) == (Severity.WARN, Severity.PAGE) and not is_closing:
        # A pager rings for a new alert, and not for a change to one that it has.
        page = replace(subject, key=f"{subject.key}-page")
        return [Message(Event.OPENED, page), Message(Event.RESOLVED, opening)]
    return [] if event is Event.REMINDER else [Message(event, replace(subject, key=opening.key))]


def dispatch_due(
    connection: Connection,
    routes: Sequence[Route],
    public_url: str | None,
    bookmarks: Bookmarks,
    is_silenced: Callable[[Incident], bool],
    now: datetime,
) -> None:
    """Sends what no change of an incident prompts: first messages to routes that match late, and digests."""
    told = routes_told(connection)
    for incident in open_incidents(connection).values():
        if incident.announced and not (incident.resolved_at or incident.clear_since or is_silenced(incident)):
            # The fault has spread to another team's table, or the route is new.
            late = [
                each for each in _matching(routes, incident).values() if (incident.id, each.id) not in told
            ]
            if late:
                dispatch(connection, late, public_url, incident, Event.OPENED, now)
    queue_digests(connection, routes, public_url, bookmarks, is_silenced, now)
