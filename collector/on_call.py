"""What the engineer on call does, from the command line or through the API."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from collector import clock
from collector.briefing import Board, Briefer, Briefing
from collector.installation import Installation
from collector.naming import known_dataset
from lineage.graph.identity import shown
from lineage.names import Name
from lineage.status.owners import responsible_for
from lineage.text import storable
from monitors.alerts.outbox import DeliveryList, undelivered
from monitors.alerts.silences import Mute, MuteList, add_silence, end_silence, silences_at
from monitors.alerts.trial import Trial, send_trial
from monitors.incidents.actions import Action, ReviewVerdict, act, consumer_report, open_by_hand
from monitors.incidents.listing import find_incident, list_incidents
from monitors.incidents.records import Severity
from monitors.incidents.timeline import TimelineEntry
from sql.errors import InputError


@dataclass(frozen=True)
class OnCall:
    site: Installation

    def incidents(self, *, resolved: bool, limit: int, before: int | None = None) -> Board:
        with self.site.store.read() as connection:
            found = list_incidents(connection, include_resolved=resolved, limit=limit, before=before)
            return Briefer(connection, clock.now()).board(found.incidents, self.site.config.sweep_every)

    def incident(self, incident_id: int) -> Briefing:
        with self.site.store.read() as connection:
            return Briefer(connection, clock.now()).brief(find_incident(connection, incident_id))

    def act(
        self,
        incident_id: int,
        action: Action,
        *,
        note: str | None,
        by: str | None,
        verdict: ReviewVerdict | None,
    ) -> Briefing:
        entry = TimelineEntry(clock.now(), action, by, note)
        return self.incident(act(self.site.store, self.site.config, incident_id, entry, verdict))

    def open(self, *, summary: str, dataset: str | None, severity: Severity, by: str | None) -> Briefing:
        name, owner = self._dataset_and_owner(dataset) if dataset else (None, None)
        report = consumer_report(summary, name, owner, clock.now())
        return self.incident(open_by_hand(self.site.store, self.site.config, report, severity, by))

    def silence(
        self,
        *,
        reason: str,
        by: str | None,
        incident: int | None = None,
        dataset: str | None = None,
        job: str | None = None,
        start: datetime | None = None,
        until: datetime | None = None,
        duration: timedelta | None = None,
    ) -> Mute:
        starts_at = start or clock.now()
        ends_at = until or (starts_at + duration if duration else None)
        if ends_at is None or (until and duration) or ends_at <= clock.now():
            raise InputError(
                "A silence must end in the future. Give either how long it lasts, or until when."
            )
        return add_silence(self.site.store, Mute(starts_at, ends_at, reason, by, incident, dataset, job))

    def silences(self) -> MuteList:
        with self.site.store.read() as connection:
            return MuteList(silences_at(connection, clock.now()))

    def end_silence(self, silence_id: int) -> MuteList:
        end_silence(self.site.store, silence_id, clock.now())
        return self.silences()

    def undelivered(self) -> DeliveryList:
        with self.site.store.read() as connection:
            return undelivered(connection, clock.now())

    def trial(self, route: int | None) -> Trial:
        return send_trial(self.site.config.alerts.routes, route, clock.now())

    def _dataset_and_owner(self, name: str) -> tuple[Name, str | None]:
        """Consumers also report on tables that we have never heard of."""
        with self.site.snapshot() as snapshot:
            if dataset := known_dataset(snapshot, name):
                return shown(snapshot, dataset), responsible_for(snapshot, dataset)
        owners = (each.owner for each in self.site.config.datasets if each.table == name)
        return Name("", storable(name)), next(owners, None)
