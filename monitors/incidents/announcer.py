"""Decides when an incident is worth a message."""

import logging
from datetime import datetime
from functools import cached_property, partial

from sqlalchemy import Connection

from monitors.alerts.dispatch import dispatch
from monitors.alerts.messages import Event
from monitors.alerts.outbox import openings
from monitors.alerts.silences import Mute, silences_at
from monitors.bookmarks import Bookmarks
from monitors.config.sections import Config
from monitors.incidents.records import Incident, Severity, incident_with_id, merged_incidents, save
from monitors.incidents.timeline import TimelineEntry, add_entry
from monitors.incidents.titles import title_of
from sql.store import after_commit

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())

OWED = "owed:"


class Announcer:
    def __init__(self, connection: Connection, config: Config, now: datetime) -> None:
        self.connection, self.config, self.now = connection, config, now

    def keep_posted(self, incident: Incident) -> None:
        """Sends whatever is due: the first message, an update or a reminder."""
        cause = incident.report.cause
        gist = f"{incident.root} {cause.kind} {incident.severity} {cause.fixed}"
        if (
            incident.resolved_at
            or incident.announce_at is None
            or incident.announce_at > self.now
            or self.is_silenced(incident)
        ):
            return
        if incident.announced != gist:
            event = Event.UPDATED if incident.announced else Event.OPENED
        elif self._needs_a_reminder(incident):
            event = Event.REMINDER
        else:
            return
        incident.announced, incident.told_at = gist, self.now
        save(self.connection, incident)
        add_entry(self.connection, incident.id, TimelineEntry(self.now, event, note=incident.title))
        self.tell(incident, event)

    def resolve(self, incident: Incident, entry: TimelineEntry) -> None:
        """A silence does not hold this back: whoever was told must hear that it is over."""
        for member in self._with_merged(incident):
            member.resolved_at = self.now
            member.title = title_of(member)
            save(self.connection, member)
            add_entry(self.connection, member.id, entry)
            if member.announced:
                self.tell(member, Event.RESOLVED)

    def acknowledge(self, incident: Incident) -> None:
        """One that was merged into it may have an alert of its own, which a pager would go on escalating."""
        for member in self._with_merged(incident):
            if member.acknowledged_at is None:
                member.acknowledged_at = self.now
                save(self.connection, member)
                if member is incident or member.announced:
                    self.tell(member, Event.ACKNOWLEDGED)

    def tell(self, incident: Incident, event: Event) -> None:
        fields = {"incident": incident.id, "event": event, "severity": incident.severity}
        entry = "Incident %s %s: %r", incident.id, event, incident.title
        after_commit(self.connection, partial(logger.warning, *entry, extra=fields))
        dispatch(
            self.connection, self.config.alerts.routes, self.config.public_url, incident, event, self.now
        )

    def pass_on(self, bookmarks: Bookmarks) -> None:
        """Sends what a `Deputy` could not."""
        for name in sorted((each for each in bookmarks if each.startswith(OWED)), key=bookmarks.__getitem__):
            del bookmarks[name]
            incident_id, event = name.removeprefix(OWED).split(":")
            self.tell(incident_with_id(self.connection, int(incident_id)), Event(event))

    def is_silenced(self, incident: Incident) -> bool:
        return any(each.covers(incident) for each in self._silences)

    @cached_property
    def _silences(self) -> list[Mute]:
        return [each for each in silences_at(self.connection, self.now) if each.starts_at <= self.now]

    def _with_merged(self, incident: Incident) -> list[Incident]:
        family = [incident]
        for member in family:
            family += merged_incidents(self.connection, member)
        return family

    def _needs_a_reminder(self, incident: Incident) -> bool:
        every = self.config.alerts.remind_every
        is_in_hand = incident.acknowledged_at or incident.mitigated_at or incident.report.cause.fixed
        is_due = bool(every) and incident.told_at is not None and self.now - incident.told_at >= every
        return incident.severity is Severity.PAGE and is_due and not is_in_hand


class Deputy(Announcer):
    """For a person's command, whose config may lack the server's routes. The sweep then speaks for it."""

    def tell(self, incident: Incident, event: Event) -> None:
        if openings(self.connection, incident.id).keys() <= {each.id for each in self.config.alerts.routes}:
            super().tell(incident, event)
        else:
            bookmarks = Bookmarks(self.connection)
            bookmarks[f"{OWED}{incident.id}:{event}"] = self.now
            bookmarks.save(self.connection)
