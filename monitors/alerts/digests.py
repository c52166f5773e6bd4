"""Gathers warnings into one message a day, or as often as a route asks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, select

from lineage.names import key_of
from lineage.timetables import Cron
from monitors.alerts.messages import Event, Message, subject_of
from monitors.alerts.outbox import enqueue
from monitors.alerts.routes import Route
from monitors.alerts.wording import PREFIXES
from monitors.bookmarks import Bookmarks
from monitors.incidents.records import Incident, from_row
from sql.schema import incidents


def queue_digests(
    connection: Connection,
    routes: Sequence[Route],
    public_url: str | None,
    bookmarks: Bookmarks,
    is_silenced: Callable[[Incident], bool],
    now: datetime,
) -> None:
    for route in routes:
        if route.digest is None:
            continue
        # Two digests may share an address.
        name = (
            f"digest:{route.id}:{key_of(repr((route.owner, route.dataset, route.status, route.digest)), '')}"
        )
        due_at = Cron((route.digest,), route.timezone).after(bookmarks.setdefault(name, now))
        if due_at is None or due_at > now:
            continue
        subjects = [
            subject_of(each, each.severity, public_url)
            for each in _open_since(connection, bookmarks[name])
            if route.matches(each) and route.waits_for_digest(each) and not is_silenced(each)
        ]
        if subjects:
            enqueue(connection, route, Message(Event.DIGEST, None, subjects), now)
        bookmarks[name] = now


def _open_since(connection: Connection, since: datetime) -> list[Incident]:
    """Also those that came and went, which say so in their titles."""
    is_recent = incidents.c.resolved_at.is_(None) | (incidents.c.resolved_at > since)
    query = select(incidents).where(is_recent, incidents.c.merged_into.is_(None)).order_by(incidents.c.id)
    return [
        replace(each, title=PREFIXES[Event.RESOLVED] + each.title) if each.resolved_at else each
        for each in map(from_row, connection.execute(query))
        if each.announced
    ]
