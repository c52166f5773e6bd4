"""Puts each message in the outbox of the routes that should have it."""

from collections.abc import Callable, Sequence
from datetime import datetime

from sqlalchemy import Connection, select

from lineage.schedules.timetables import Cron
from monitors.alerts.messages import Event, Message, subject_of
from monitors.alerts.outbox import enqueue, routes_told
from monitors.alerts.routes import Route
from monitors.bookmarks import Bookmarks
from monitors.incidents.records import Incident, from_row
from sql.schema import incidents


def dispatch(
    connection: Connection,
    routes: Sequence[Route],
    public_url: str | None,
    incident: Incident,
    event: Event,
    now: datetime,
) -> None:
    """A route first hears of an incident as `opened`, and hears how it ends even if it no longer matches."""
    told = routes_told(connection, incident.id)
    matching = {
        route.id: route
        for route in sorted(routes, key=lambda each: each.escalate)
        if route.matches(incident) and not route.waits_for_digest(incident)
    }
    for route in ({route.id: route for route in routes if route.id in told} | matching).values():
        if route.id not in told and event in (Event.RESOLVED, Event.ACKNOWLEDGED):
            continue
        if route.id in told and event is (Event.REMINDER if route.channel.is_pager else Event.ACKNOWLEDGED):
            continue
        subject = subject_of(incident, route.severity_of(incident), public_url)
        enqueue(connection, route, Message(event if route.id in told else Event.OPENED, subject), now)


def dispatch_digests(
    connection: Connection,
    routes: Sequence[Route],
    public_url: str | None,
    bookmarks: Bookmarks,
    is_silenced: Callable[[Incident], bool],
    now: datetime,
) -> None:
    """Each lists the warnings that are open, and those that came and went since the last one."""
    for route in routes:
        name = f"digest:{route.id}"
        due_at = route.digest and Cron((route.digest,), route.timezone).after(bookmarks.setdefault(name, now))
        if not due_at or due_at > now:
            continue
        recent = incidents.c.resolved_at.is_(None) | (incidents.c.resolved_at > bookmarks[name])
        rows = connection.execute(
            select(incidents).where(recent, incidents.c.merged_into.is_(None)).order_by(incidents.c.id)
        )
        wanted = [
            each
            for each in map(from_row, rows)
            if each.announced
            and route.matches(each)
            and route.waits_for_digest(each)
            and not is_silenced(each)
        ]
        for each in wanted:
            each.title = f"Resolved: {each.title}" if each.resolved_at else each.title
        if wanted:
            enqueue(
                connection,
                route,
                Message(Event.DIGEST, None, [subject_of(each, each.severity, public_url) for each in wanted]),
                now,
            )
        bookmarks[name] = now
