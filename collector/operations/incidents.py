"""Operations on incidents, silences and alerts."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy import Connection

from collector import clock
from collector.app import App
from collector.operations.names import known_dataset
from collector.operations.registry import LOCAL_ONLY, Id, Limit, LongText, operation
from lineage.graph.identity import shown
from lineage.graph.overrides import REASON_TO_FILL_IN
from lineage.names import Name
from lineage.status.faults import CauseKind, Status, Subject, SubjectKind
from lineage.status.owners import responsible_for
from lineage.text import storable
from lineage.timestamps import format_timestamp
from monitors.alerts.delivery import RouteTest, send_test_alerts
from monitors.alerts.messages import Severity
from monitors.alerts.outbox import Delivery, DeliveryList, undelivered
from monitors.alerts.silences import Silence, SilenceList, silences_at
from monitors.config.sections import Config
from monitors.incidents.actions import (
    IncidentAction,
    IncidentAnswer,
    ReviewVerdict,
    act,
    add_silence,
    consumer_report,
    end_silence,
    find_incident,
    list_incidents,
    open_by_hand,
)
from monitors.incidents.notifications import alert_of, is_unrouted_page
from monitors.incidents.records import FaultReport, Incident, TimelineEntry, incident_with_id, open_incidents
from monitors.incidents.titles import Awaited, heading_of, waiting_for
from monitors.validation import Cadence, Timestamp
from monitors.watermarks import Watermarks
from sql.errors import InputError

SWEEPS_MISSED, SWEEP_SLACK = 3, timedelta(minutes=1)
# The entries of a timeline whose note is the incident's title at the time.
TITLED = ("detected", "opened", "updated", "reminder")


@dataclass(frozen=True)
class Remedy:
    purpose: str
    command: str
    # What a page offers in its place.
    action: Literal["accept", "retire", "check"] | None = None


@dataclass(frozen=True, kw_only=True)
class IncidentDetail(IncidentAnswer):
    """An incident with what its state alone would hide, such as a silence or a fault that lasts."""

    # A few words, where the title also says who is affected.
    heading: str
    # Running or planned, and only while it is unresolved.
    silences: list[Silence]
    # It was resolved by hand, and its cause still stands.
    fault_lasts: bool
    # Why no alert has gone out, if none has.
    untold: str | None
    # What can end it, besides a rerun.
    remedies: list[Remedy]
    # It is an open page, and no route has been sent it.
    unrouted_page: bool = False
    # What keeps it open, once its cause is fixed.
    waiting_for: Awaited | None = None

    @property
    def story(self) -> list[TimelineEntry]:
        """The timeline, with the title only where it changed."""
        entries, wording = [], self.title
        for entry in self.timeline:
            is_titled = entry.action in TITLED
            entries.append(replace(entry, note=None) if is_titled and entry.note == wording else entry)
            wording = entry.note if is_titled and entry.note else wording
        return entries

    @property
    def is_silenced(self) -> bool:
        return any(silence.starts_at <= clock.now() for silence in self.silences)

    @property
    def undelivered(self) -> list[Delivery]:
        """Those that met an error. Later ones wait behind them, and have none of their own."""
        return [delivery for delivery in self.deliveries if delivery.last_error]


@dataclass(frozen=True)
class Board:
    incidents: list[IncidentDetail]
    # Those whose fault lasts, which no list of open incidents holds.
    dismissed: list[IncidentDetail]
    swept_at: datetime | None
    # If not, there may be faults that have no incident.
    is_sweeping: bool


@dataclass(frozen=True)
class OnCall:
    app: App

    @operation("GET", "/incidents")
    def incidents(
        self, *, resolved: bool = False, limit: Limit = 100, before: Annotated[int | None, LOCAL_ONLY] = None
    ) -> Board:
        """The open incidents, newest first. `resolved` adds the others."""
        with self.app.store.read() as connection:
            found = list_incidents(connection, include_resolved=resolved, limit=limit, before=before)
            return IncidentReader(connection, clock.now()).board(found.incidents, self.app.config.sweep_every)

    @operation("GET", "/incidents/{incident_id}")
    def incident(self, incident_id: Id) -> IncidentDetail:
        with self.app.store.read() as connection:
            return IncidentReader(connection, clock.now()).detail_of(find_incident(connection, incident_id))

    @operation("POST", "/incidents/{incident_id}/{action}", name="step")
    def act(
        self,
        incident_id: Id,
        action: IncidentAction,
        *,
        note: LongText | None = None,
        by: LongText | None = None,
        verdict: ReviewVerdict | None = None,
    ) -> IncidentDetail:
        entry = TimelineEntry(clock.now(), action, by, note)
        return self.incident(act(self.app.store, self.app.config, incident_id, entry, verdict))

    @operation("POST", "/incidents", name="incident", status=201)
    def open(
        self,
        *,
        summary: LongText,
        dataset: LongText | None = None,
        severity: Severity = Severity.WARN,
        by: LongText | None = None,
    ) -> IncidentDetail:
        """Opens an incident that a consumer reported."""
        name, owner = self._dataset_and_owner(dataset) if dataset else (None, None)
        report = consumer_report(summary, name, owner, clock.now())
        return self.incident(open_by_hand(self.app.store, self.app.config, report, severity, by))

    @operation("POST", "/silences", status=201)
    def silence(
        self,
        *,
        reason: LongText,
        by: LongText | None = None,
        incident: Annotated[int, Field(ge=1, lt=2**63)] | None = None,
        dataset: LongText | None = None,
        job: LongText | None = None,
        namespace: LongText | None = None,
        start: Timestamp | None = None,
        until: Timestamp | None = None,
        duration: Cadence | None = None,
    ) -> Silence:
        """Give `duration` or `until`."""
        starts_at = start or clock.now()
        ends_at = until or (starts_at + duration if duration else None)
        if ends_at is None or (until and duration) or ends_at <= clock.now():
            raise InputError(
                "A silence must end in the future. Give either how long it lasts, or until when."
            )
        wanted = Silence(starts_at, ends_at, reason, by, incident, dataset, job, namespace=namespace)
        return add_silence(self.app.store, wanted, clock.now())

    @operation("GET", "/silences")
    def silences(self) -> SilenceList:
        """Those that are running or planned."""
        with self.app.store.read() as connection:
            return SilenceList(silences_at(connection, clock.now()))

    @operation("POST", "/silences/{silence_id}/end", name="silence_end")
    def end_silence(self, silence_id: Id, by: LongText | None = None) -> SilenceList:
        end_silence(self.app.store, silence_id, by, clock.now())
        return self.silences()

    @operation("GET", "/alerts/undelivered")
    def undelivered(self) -> DeliveryList:
        """Messages that are stuck, and those of the last week that were given up."""
        with self.app.store.read() as connection:
            return undelivered(connection, clock.now())

    def _dataset_and_owner(self, name: str) -> tuple[Name, str | None]:
        """Consumers also report on tables that we have never heard of."""
        with self.app.snapshot() as snapshot:
            if dataset := known_dataset(snapshot, name):
                return shown(snapshot, dataset), responsible_for(snapshot, dataset)
        owners = (entry.owner for entry in self.app.config.datasets if entry.table == name)
        return Name("", storable(name)), next(owners, None)


@dataclass(frozen=True)
class AlertRoutes:
    """Needs no store, so routes can be tested while it is down."""

    declared: Config

    @operation("POST", "/alerts/test", name="trial", has_body=False)
    def test(self, route: int | None = None) -> RouteTest:
        """Sends a test alert to every route, or to the one with this number."""
        return send_test_alerts(self.declared.alerts.routes, route, clock.now())


class IncidentReader:
    def __init__(self, connection: Connection, now: datetime) -> None:
        self._connection, self._now = connection, now
        self.silences = silences_at(connection, now)

    def detail_of(self, answer: IncidentAnswer) -> IncidentDetail:
        record = incident_with_id(self._connection, answer.id)
        fault_lasts = record.dismissed and any(incident.id == answer.id for incident in self.lasting.values())
        silences = [
            silence
            for silence in self.silences
            if not answer.resolved_at and silence.covers(alert_of(record))
        ]
        return IncidentDetail(
            **vars(answer),
            heading=heading_of(record),
            silences=silences,
            fault_lasts=fault_lasts,
            untold=None if answer.deliveries else self._why_no_alert(record, silences),
            unrouted_page=is_unrouted_page(record, has_messages=bool(answer.deliveries)),
            waiting_for=waiting_for(record),
            remedies=remedies_for(record.root.kind, record.report)
            if fault_lasts or not answer.resolved_at
            else [],
        )

    def is_silenced(self, incident: Incident) -> bool:
        running = (silence for silence in self.silences if silence.starts_at <= self._now)
        return any(silence.covers(alert_of(incident)) for silence in running)

    def concerning(self, is_wanted: Callable[[Incident], bool]) -> list[IncidentDetail]:
        """Among the open ones, and those whose fault lasts. Newest first."""
        wanted = (incident.id for incident in reversed(self.lasting.values()) if is_wanted(incident))
        return [
            self.detail_of(find_incident(self._connection, incident_id))
            for incident_id in wanted
            if incident_id
        ]

    def board(self, listed: list[IncidentAnswer], sweep_every: timedelta) -> Board:
        swept_at = Watermarks(self._connection).get("swept")
        dismissed = [
            incident.id
            for incident in self.lasting.values()
            if incident.dismissed and incident.id and not incident.merged_into
        ]
        return Board(
            [self.detail_of(answer) for answer in listed],
            [
                self.detail_of(find_incident(self._connection, incident_id))
                for incident_id in reversed(dismissed)
            ],
            swept_at,
            swept_at is not None and self._now - swept_at < SWEEPS_MISSED * sweep_every + SWEEP_SLACK,
        )

    @cached_property
    def lasting(self) -> dict[Subject, Incident]:
        return open_incidents(self._connection)

    def _why_no_alert(self, record: Incident, silences: list[Silence]) -> str | None:
        if record.merged_into:
            return None
        if record.notified:
            digest = "" if record.severity is Severity.PAGE else ", though a digest may list it"
            return f"No route took it{digest}."
        if record.notify_at is None:
            return "No alert is due: it may yet pass on a retry, or it was history when its events arrived."
        if record.resolved_at:
            return "It ended before an alert went out."
        if any(silence.starts_at <= self._now for silence in silences):
            return "Its alert waits for the silence to end."
        if record.notify_at > self._now:
            due = format_timestamp(record.notify_at)
            return f"Its alert waits until {due} at least, in case the fault passes."
        return "Its alert is due at the server's next sweep."


def remedies_for(kind: SubjectKind, report: FaultReport) -> list[Remedy]:
    cause, if_fine = report.cause, "If the data is fine as it is"
    if report.gate or report.silence or cause.fixed or cause.kind is CauseKind.REPORTED:
        return []
    if cause.job and (cause.kind is not CauseKind.CHECK_FAILED or kind is SubjectKind.LOAD):
        job = "--namespace", cause.job.namespace, "--reason", REASON_TO_FILL_IN
        name = (report.scheduled_job or cause.job).name
        accept = Remedy(if_fine, _command("accept", name, *job), "accept")
        retire = Remedy("If the job was removed for good", _command("retire", name, *job), "retire")
        return [accept, retire] if cause.kind is CauseKind.MISSED else [accept]
    if cause.dataset is None or cause.check is None:
        return []
    if kind in (SubjectKind.SLO, SubjectKind.BUDGET):
        return [Remedy("To see its budget", _command("slo"))]
    table = cause.dataset
    if kind is SubjectKind.DEADLINE:
        return [
            Remedy("To see its critical path", _command("eta", table.name, "--namespace", table.namespace))
        ]
    again = Remedy("Once it is fixed, to measure again at once", _command("check", table.name), "check")
    check = "--namespace", table.namespace, "--check", cause.check, "--reason", REASON_TO_FILL_IN
    is_error = cause.effect is Status.UNKNOWN
    return [again] if is_error else [again, Remedy(if_fine, _command("accept", table.name, *check), "accept")]


def _command(*words: str) -> str:
    return shlex.join(("hopwatch", *words))
