"""Messages wait here, in the store, until their receiver has taken them."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from functools import partial
from typing import Any

import msgspec
from sqlalchemy import Connection, exists, insert, select, update

from monitors.alerts.channels.base import DeliveryError
from monitors.alerts.messages import Alert, AlertEvent, Message, Severity
from monitors.alerts.routes import AlertRoute, matching_routes
from sql.columns import to_json
from sql.schema import incidents, outbox
from sql.store import Store, after_commit

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())

# A lease outlasts its channel's deadline by this. A crash delays an alert by no more than the lease.
LEASE_MARGIN = timedelta(seconds=5)
FIRST_RETRY, LONGEST_RETRY = timedelta(seconds=2), timedelta(minutes=5)
GIVE_UP_AFTER = timedelta(days=3)
OVERDUE, FAILURES_SHOWN = timedelta(minutes=1), timedelta(days=7)
CLOSING = (AlertEvent.RESOLVED, AlertEvent.ACKNOWLEDGED)


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    FAILED = "failed"
    # Never sent, because the resolve overtook it.
    SUPERSEDED = "superseded"


@dataclass(frozen=True)
class Delivery:
    event: AlertEvent
    to: str
    state: DeliveryState
    attempts: int
    created_at: datetime
    last_error: str | None
    # Null for a digest.
    incident: int | None = None


@dataclass(frozen=True)
class DeliveryList:
    deliveries: list[Delivery]


def dispatch(
    connection: Connection, routes: Sequence[AlertRoute], alert: Alert, event: AlertEvent, now: datetime
) -> None:
    """A route first hears of an incident as `opened`, and hears how it ends even if it no longer matches."""
    openings = dict(_queued(connection, alert.id, AlertEvent.OPENED))
    earlier = _queued(connection, alert.id, event) if event in CLOSING else []
    closed = {(route_key, sent.key) for route_key, sent in earlier}
    if routes and event is AlertEvent.OPENED and not any(route.matches(alert) for route in routes):
        entry = "Incident %s (%s) matches no route, so nobody is notified.", alert.id, alert.severity
        after_commit(connection, partial(logger.warning, *entry))
    notified = {route.id: route for route in routes if route.id in openings}
    for route in (notified | matching_routes(routes, alert)).values():
        # A receiver that was down for a night would get all its reminders at once.
        if event is not AlertEvent.REMINDER or not _is_waiting(connection, route, alert.id):
            routed = replace(alert, severity=route.severity_of(alert))
            for kind, content in _messages(route, event, routed, openings.get(route.id)):
                if (route.id, content.key) not in closed:
                    enqueue(connection, route, Message(kind, content), now)


def _messages(
    route: AlertRoute, event: AlertEvent, alert: Alert, opening: Alert | None
) -> list[tuple[AlertEvent, Alert]]:
    if opening is None:
        return [] if event in CLOSING else [(AlertEvent.OPENED, alert)]
    if not route.channel.is_pager:
        return [] if event is AlertEvent.ACKNOWLEDGED else [(event, alert)]
    if (opening.severity, alert.severity) == (Severity.WARN, Severity.PAGE) and event not in CLOSING:
        # A pager rings for a new alert, and not for a change to one that it has.
        return [(AlertEvent.OPENED, replace(alert, key=f"{alert.key}-page")), (AlertEvent.RESOLVED, opening)]
    return [] if event is AlertEvent.REMINDER else [(event, replace(alert, key=opening.key))]


def enqueue(connection: Connection, route: AlertRoute, message: Message, now: datetime) -> None:
    connection.execute(
        insert(outbox).values(
            event=message.event.value,
            incident_id=message.incident.id if message.incident else None,
            route_key=route.id,
            route_label=route.label,
            payload=to_json(message),
            state=DeliveryState.PENDING.value,
            attempts=0,
            created_at=now,
            next_attempt_at=now,
        )
    )


def notified_routes(connection: Connection) -> set[tuple[int | None, int]]:
    """The pairs of an open incident and a route that has heard of it."""
    is_open = select(incidents.c.id).where(incidents.c.open_root.is_not(None))
    query = select(outbox.c.incident_id, outbox.c.route_key).where(outbox.c.incident_id.in_(is_open))
    return {(row.incident_id, row.route_key) for row in connection.execute(query.distinct())}


def _queued(connection: Connection, incident_id: int | None, event: AlertEvent) -> list[tuple[int, Alert]]:
    """The incident's messages of this event so far, each with its route, the oldest first."""
    query = select(outbox).where(outbox.c.incident_id == incident_id, outbox.c.event == event.value)
    rows = connection.execute(query.order_by(outbox.c.id))
    return [
        (row.route_key, alert)
        for row in rows
        if (alert := msgspec.json.decode(row.payload, type=Message).incident)
    ]


def _is_waiting(connection: Connection, route: AlertRoute, incident_id: int | None) -> bool:
    waiting = exists().where(
        outbox.c.incident_id == incident_id,
        outbox.c.route_key == route.id,
        outbox.c.state == DeliveryState.PENDING.value,
    )
    return bool(connection.scalar(select(waiting)))


def claim(store: Store, route: AlertRoute, now: datetime) -> Any:
    """Leases the route's next message. One incident's messages go out in order, but see `_supersede`."""
    if route.channel.is_pager:
        _supersede(store, route)
    earlier = outbox.alias("earlier")
    is_held_back = exists().where(
        earlier.c.incident_id == outbox.c.incident_id,
        earlier.c.route_key == outbox.c.route_key,
        earlier.c.id < outbox.c.id,
        earlier.c.state == DeliveryState.PENDING.value,
        # A pager goes on escalating until it has the acknowledgement.
        ~((outbox.c.event == AlertEvent.ACKNOWLEDGED.value) & (earlier.c.event == AlertEvent.UPDATED.value)),
    )
    is_due = (outbox.c.state == DeliveryState.PENDING.value) & (outbox.c.next_attempt_at <= now)
    query = select(outbox).where(is_due, outbox.c.route_key == route.id, ~is_held_back)
    if route.channel.is_pager:
        query = query.order_by(outbox.c.event == AlertEvent.UPDATED.value)
    with store.read() as connection:
        row = connection.execute(query.order_by(outbox.c.next_attempt_at, outbox.c.id).limit(1)).first()
    if row is None:
        return None
    lease = update(outbox).where(outbox.c.id == row.id, outbox.c.attempts == row.attempts, is_due)
    with store.write() as connection:
        won = connection.execute(
            lease.values(
                next_attempt_at=now + route.channel.deadline + LEASE_MARGIN, attempts=row.attempts + 1
            )
        ).rowcount
    return row if won else None


def _supersede(store: Store, route: AlertRoute) -> None:
    """Drops what waits ahead of a pager's resolve. Sent after it, an update would open the alert again."""
    later = outbox.alias("later")
    is_resolved = exists().where(
        later.c.incident_id == outbox.c.incident_id,
        later.c.route_key == outbox.c.route_key,
        later.c.id > outbox.c.id,
        later.c.event == AlertEvent.RESOLVED.value,
    )
    is_overtaken = (
        (outbox.c.state == DeliveryState.PENDING.value)
        & (outbox.c.route_key == route.id)
        & outbox.c.event.in_([AlertEvent.UPDATED.value, AlertEvent.ACKNOWLEDGED.value])
        & is_resolved
    )
    with store.read() as connection:
        if connection.scalar(select(outbox.c.id).where(is_overtaken).limit(1)) is None:
            return
    with store.write() as connection:
        connection.execute(
            update(outbox).where(is_overtaken).values(state=DeliveryState.SUPERSEDED.value, last_error=None)
        )


def free_claims(store: Store, route: AlertRoute, now: datetime) -> None:
    """For when nobody can still be sending: a first try that was cut off need not wait for its lease."""
    was_cut_off = (outbox.c.attempts > 0) & outbox.c.last_error.is_(None)
    waiting = (outbox.c.route_key == route.id) & (outbox.c.state == DeliveryState.PENDING.value)
    with store.write() as connection:
        connection.execute(update(outbox).where(waiting, was_cut_off).values(next_attempt_at=now))


def record_attempt(store: Store, row: Any, error: DeliveryError | None, now: datetime) -> None:
    state = DeliveryState.SENT
    if error:
        is_over = error.permanent or now - row.created_at > GIVE_UP_AFTER
        state = DeliveryState.FAILED if is_over else DeliveryState.PENDING
    retry_at = now + min(FIRST_RETRY * 2 ** min(row.attempts, 10), LONGEST_RETRY)
    values = {"state": state.value, "last_error": str(error) if error else None, "next_attempt_at": retry_at}
    with store.write() as connection:
        connection.execute(update(outbox).where(outbox.c.id == row.id).values(values))
        if error and error.retry_after:
            # A rate limit is on the receiver, so it holds all of the route's messages back.
            resume_at = now + error.retry_after
            waiting = (outbox.c.route_key == row.route_key) & (outbox.c.state == DeliveryState.PENDING.value)
            connection.execute(
                update(outbox)
                .where(waiting, outbox.c.next_attempt_at < resume_at)
                .values(next_attempt_at=resume_at)
            )


def abandon_unrouted(store: Store, route_keys: Collection[int], now: datetime) -> None:
    """Waits as long as for a dead receiver: the route may be missing from the config only by mistake."""
    stranded = (
        (outbox.c.state == DeliveryState.PENDING.value)
        & outbox.c.route_key.not_in(route_keys)
        & (outbox.c.created_at < now - GIVE_UP_AFTER)
    )
    values = {"state": DeliveryState.FAILED.value, "last_error": "its route is no longer in the config"}
    with store.write() as connection:
        connection.execute(update(outbox).where(stranded).values(values))


def deliveries_of(connection: Connection, incident_id: int) -> list[Delivery]:
    rows = connection.execute(select(outbox).where(outbox.c.incident_id == incident_id).order_by(outbox.c.id))
    return [_delivery(row) for row in rows]


def undelivered(connection: Connection, now: datetime) -> DeliveryList:
    """Also those of digests and of resolved incidents, which no list of open incidents shows."""
    is_stuck = (outbox.c.state == DeliveryState.PENDING.value) & (
        outbox.c.last_error.is_not(None) | (outbox.c.created_at < now - OVERDUE)
    )
    is_lost = (outbox.c.state == DeliveryState.FAILED.value) & (outbox.c.created_at > now - FAILURES_SHOWN)
    rows = connection.execute(select(outbox).where(is_stuck | is_lost).order_by(outbox.c.id))
    return DeliveryList([_delivery(row) for row in rows])


def _delivery(row: Any) -> Delivery:
    event, state = AlertEvent(row.event), DeliveryState(row.state)
    return Delivery(
        event, row.route_label, state, row.attempts, row.created_at, row.last_error, row.incident_id
    )
