"""Decides when an incident is worth a message, and builds the message."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial

from sqlalchemy import Connection, update

from lineage.doctor.advice import Advice
from lineage.names import key_of
from lineage.status.owners import owner_names
from lineage.timetables import Cron
from monitors.alerts.messages import Alert, AlertEvent, Message, Severity
from monitors.alerts.outbox import dispatch, enqueue, notified_routes
from monitors.alerts.routes import AlertRoute, matching_routes
from monitors.alerts.silences import Silence, silences_at
from monitors.alerts.wording import PREFIXES
from monitors.config.sections import Config
from monitors.incidents.records import (
    Incident,
    TimelineEntry,
    add_entry,
    incidents_since,
    incidents_where,
    open_incidents,
    save,
)
from monitors.incidents.titles import headline_of
from monitors.watermarks import Watermarks
from sql.schema import incidents
from sql.store import after_commit

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())


def alert_of(incident: Incident, public_url: str | None = None) -> Alert:
    report = incident.report
    return Alert(
        id=incident.id,
        key=f"hopwatch-{incident.opened_at:%Y%m%d%H%M%S%f}-{incident.id}",
        title=incident.title,
        severity=incident.severity,
        cause=report.cause,
        datasets=incident.datasets,
        slos=incident.slos,
        owners=owner_names(*(slo.owner for slo in incident.slos), report.cause.owner),
        rerun=[] if incident.resolved_at else report.rerun,
        runbook=report.runbook,
        url=f"{public_url.rstrip('/')}/incidents/{incident.id}" if public_url and incident.id else None,
        headline=headline_of(incident),
        exposures=report.exposures,
        deadlines=incident.deadlines,
    )


def is_unrouted_page(incident: Incident, *, has_messages: bool) -> bool:
    """Goes by the outbox, since a command's config may lack some of the server's routes."""
    is_open = not (incident.resolved_at or incident.merged_into)
    return incident.severity is Severity.PAGE and is_open and bool(incident.notified) and not has_messages


def routing_advice(connection: Connection) -> Iterator[Advice]:
    routed = {incident_id for incident_id, _ in notified_routes(connection)}
    for incident in open_incidents(connection).values():
        if is_unrouted_page(incident, has_messages=incident.id in routed):
            yield Advice(
                "unrouted_page",
                f"Incident {incident.id} is a page that matches no route, so nobody was notified: "
                f"{incident.title}",
                "Add a route that matches it under alerts.routes, and run `hopwatch reload`. "
                "It is sent then.",
            )


def _deadline_news(incident: Incident) -> set[str]:
    """Each deadline is news once, and a miss once a day, however the forecast wavers."""
    named = {f"{risk.dataset.key} {risk.ready_by}" for risk in incident.deadlines}
    missed = {f"late {risk.ready_by.date()}" for risk in incident.deadlines if risk.is_late}
    return (named | missed) - set(incident.notified_deadlines)


class Notifier:
    def __init__(self, connection: Connection, config: Config, now: datetime) -> None:
        self.connection, self.config, self.now = connection, config, now

    def notify(self, incident: Incident) -> None:
        """Sends whatever is due: the first message, an update or a reminder."""
        cause = incident.report.cause
        gist = f"{incident.root} {cause.kind} {incident.severity} {cause.fixed}"
        # One update, however many more tables the job goes on to fail on.
        gist += f" {cause.reason}" if cause.reason else ""
        gist += " several" * incident.report.has_several_failures
        deadlines = _deadline_news(incident)
        has_news = incident.notified != gist or bool(deadlines)
        if not (self.is_due(incident) and (has_news or self._needs_a_reminder(incident))):
            return
        change = AlertEvent.UPDATED if incident.notified else AlertEvent.OPENED
        event = change if has_news else AlertEvent.REMINDER
        incident.notified, incident.notified_at = gist, self.now
        incident.notified_deadlines += sorted(deadlines)
        save(self.connection, incident)
        add_entry(self.connection, incident.id, TimelineEntry(self.now, event, note=incident.title))
        self._log(incident, event)
        self._send(incident, event)

    def close(self, incident: Incident, event: AlertEvent) -> None:
        """A command's config may lack some of the server's routes, so the next sweep repeats this."""
        self._log(incident, event)
        self._send(incident, event)
        self.connection.execute(
            update(incidents).where(incidents.c.id == incident.id).values(closed_at=self.now)
        )

    def repeat_closings(self) -> None:
        """A route that has the message already gets no second one."""
        for incident in incidents_where(self.connection, incidents.c.closed_at.is_not(None), lock=True):
            self._send(incident, AlertEvent.RESOLVED if incident.resolved_at else AlertEvent.ACKNOWLEDGED)
            self.connection.execute(
                update(incidents).where(incidents.c.id == incident.id).values(closed_at=None)
            )

    def notify_new_routes(self, open_ones: Iterable[Incident]) -> None:
        """The fault has spread to another team's table, or the route is new."""
        notified = notified_routes(self.connection)
        for incident in open_ones:
            routes = [route for route in self.config.alerts.routes if (incident.id, route.id) not in notified]
            is_live = routes and incident.notified and not incident.clear_since and self.is_due(incident)
            if is_live and (late := matching_routes(routes, alert_of(incident))):
                self._send(incident, AlertEvent.OPENED, list(late.values()))

    def send_digests(self, watermarks: Watermarks) -> None:
        """Gathers warnings into one message a day, or as often as a route asks."""
        for route in self.config.alerts.routes:
            if route.digest is None:
                continue
            # Two digests may share an address.
            filters = key_of(repr((route.owner, route.dataset, route.status, route.digest)), "")
            name = f"digest:{route.id}:{filters}"
            due_at = Cron((route.digest,), route.timezone).after(watermarks.setdefault(name, self.now))
            if due_at is None or due_at > self.now:
                continue
            alerts = self._open_since(watermarks[name])
            if warnings := [
                alert for alert in alerts if route.matches(alert) and route.waits_for_digest(alert)
            ]:
                enqueue(self.connection, route, Message(AlertEvent.DIGEST, None, warnings), self.now)
            watermarks[name] = self.now

    def is_due(self, incident: Incident) -> bool:
        """Whether it is open, its wait is over and no silence covers it."""
        has_waited = incident.notify_at is not None and incident.notify_at <= self.now
        return has_waited and not incident.resolved_at and not self._is_silenced(incident)

    def _is_silenced(self, incident: Incident) -> bool:
        return any(silence.covers(alert_of(incident)) for silence in self._silences)

    @cached_property
    def _silences(self) -> list[Silence]:
        return [
            silence for silence in silences_at(self.connection, self.now) if silence.starts_at <= self.now
        ]

    def _needs_a_reminder(self, incident: Incident) -> bool:
        every = self.config.alerts.remind_every
        is_in_hand = incident.acknowledged_at or incident.mitigated_at or incident.report.cause.fixed
        is_due = bool(every) and incident.notified_at is not None and self.now - incident.notified_at >= every
        return incident.severity is Severity.PAGE and is_due and not is_in_hand

    def _open_since(self, since: datetime) -> list[Alert]:
        """Also those that came and went, which say so in their titles."""
        return [
            replace(
                alert_of(incident, self.config.public_url),
                title=PREFIXES[AlertEvent.RESOLVED] * bool(incident.resolved_at) + incident.title,
            )
            for incident in incidents_since(self.connection, since)
            if incident.notified and not self._is_silenced(incident)
        ]

    def _send(self, incident: Incident, event: AlertEvent, routes: Sequence[AlertRoute] = ()) -> None:
        alert = alert_of(incident, self.config.public_url)
        dispatch(self.connection, routes or self.config.alerts.routes, alert, event, self.now)

    def _log(self, incident: Incident, event: AlertEvent) -> None:
        fields = {"incident": incident.id, "event": event, "severity": incident.severity}
        entry = "Incident %s %s: %r", incident.id, event, incident.title
        after_commit(self.connection, partial(logger.warning, *entry, extra=fields))
