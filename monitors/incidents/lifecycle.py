"""Opens, updates, merges and resolves incidents. Each change commits together with its messages."""

import logging
from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection

from monitors.alerts.messages import Event
from monitors.alerts.outbox import enqueue
from monitors.config.sections import Config
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Incident, Severity, merged_incidents, save
from monitors.incidents.titles import title_of

logger = logging.getLogger(__name__)


class Lifecycle:
    def __init__(
        self, connection: Connection, config: Config, incidents: dict[str, Incident], now: datetime
    ) -> None:
        self.connection = connection
        self.config = config
        self.incidents = incidents
        self.now = now

    def apply(self, assessments: Mapping[str, Assessment | None]) -> None:
        standing = {root: each for root, each in assessments.items() if each}
        explained = {symptom: root for root, each in standing.items() for symptom in each.report.symptoms}
        for root, assessment in standing.items():
            if root not in explained:
                self._update(root, assessment)
        for symptom, root in explained.items():
            if symptom in self.incidents and root in self.incidents:
                self._merge(self.incidents.pop(symptom), root)
        for root in assessments.keys() - standing.keys():
            if root in self.incidents:
                self._resolve(self.incidents.pop(root))
        for incident in self.incidents.values():
            self._announce(incident)

    def _update(self, root: str, assessment: Assessment) -> None:
        incident, report = self.incidents.get(root), assessment.report
        if incident is None:
            if not assessment.is_fault:
                return
            incident = self.incidents[root] = Incident(None, root, "", Severity.WARN, report, self.now)
        incident.report, incident.title = report, title_of(report)
        if incident.announced is None:
            wait_until = incident.announce_at or self.now + self.config.alerts.group_wait
            incident.announce_at = wait_until if assessment.is_news else None
        save(self.connection, incident)

    def _merge(self, symptom: Incident, root: str) -> None:
        """Whoever was told of the symptom first hears of the cause under the same incident."""
        survivor, absorbed = self.incidents[root], symptom
        if symptom.announced and not survivor.announced:
            survivor, absorbed = symptom, survivor
            survivor.root, survivor.report, survivor.title = root, absorbed.report, absorbed.title
            self.incidents[root] = survivor
        absorbed.merged_into = survivor.id
        save(self.connection, absorbed)
        save(self.connection, survivor)

    def _resolve(self, incident: Incident) -> None:
        family = [incident]
        for member in family:
            family += merged_incidents(self.connection, member)
            member.resolved_at = self.now
            member.title = member.title.removeprefix("Fixed, waiting for rebuild: ")
            save(self.connection, member)
            if member.announced:
                self._tell(member, Event.RESOLVED)

    def _announce(self, incident: Incident) -> None:
        cause = incident.report.cause
        gist = f"{incident.root} {cause.kind} {incident.severity} {cause.fixed}"
        if incident.announce_at is None or incident.announce_at > self.now or incident.announced == gist:
            return
        event = Event.UPDATED if incident.announced else Event.OPENED
        incident.announced = gist
        save(self.connection, incident)
        self._tell(incident, event)

    def _tell(self, incident: Incident, event: Event) -> None:
        logger.warning("Incident %s %s: %r", incident.id, event, incident.title)
        enqueue(self.connection, self.config.alerts.routes, self.config.public_url, incident, event, self.now)
