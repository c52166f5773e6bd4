"""Incidents with what their state alone would hide: a silence, a fault that lasts, a sweep that stopped."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from sqlalchemy import Connection

from collector.remedies import Remedy, remedies_for
from lineage.text import shorten
from lineage.timestamps import format_timestamp
from monitors.alerts.outbox import Delivery
from monitors.alerts.silences import Mute, silences_at
from monitors.bookmarks import Bookmarks
from monitors.incidents.listing import IncidentAnswer, find_incident
from monitors.incidents.records import Incident, Report, incident_with_id, open_incidents
from monitors.incidents.timeline import TimelineEntry
from monitors.incidents.titles import headline

SWEEPS_MISSED, SWEEP_SLACK = 3, timedelta(minutes=1)
# The entries of a timeline whose note is the incident's title at the time.
TITLED = ("detected", "opened", "updated", "reminder")


@dataclass(frozen=True, kw_only=True)
class Briefing(IncidentAnswer):
    # A few words, where the title also says who is harmed.
    heading: str
    # Running or planned, and only while it is unresolved.
    silences: list[Mute]
    # It was resolved by hand, and its cause still stands.
    fault_lasts: bool
    # Why no alert has gone out, if none has.
    untold: str | None
    # What can end it, besides a rerun.
    remedies: list[Remedy]

    @property
    def story(self) -> list[TimelineEntry]:
        """The timeline, with the title only where it changed."""
        entries, wording = [], self.title
        for each in self.timeline:
            is_titled = each.action in TITLED
            entries.append(replace(each, note=None) if is_titled and each.note == wording else each)
            wording = each.note if is_titled and each.note else wording
        return entries

    @property
    def undelivered(self) -> list[Delivery]:
        """Those that met an error. Later ones wait behind them, and have none of their own."""
        return [each for each in self.deliveries if each.last_error]


@dataclass(frozen=True)
class Board:
    incidents: list[Briefing]
    # Those whose fault lasts, which no list of open incidents holds.
    dismissed: list[Briefing]
    swept_at: datetime | None
    # If not, there may be faults that have no incident.
    is_sweeping: bool


class Briefer:
    def __init__(self, connection: Connection, now: datetime) -> None:
        self._connection, self._now = connection, now
        self.silences = silences_at(connection, now)

    def brief(self, answer: IncidentAnswer) -> Briefing:
        record = incident_with_id(self._connection, answer.id)
        fault_lasts = record.dismissed and any(each.id == answer.id for each in self.lasting.values())
        silences = [each for each in self.silences if not answer.resolved_at and each.covers(record)]
        return Briefing(
            **vars(answer),
            heading=_heading(record.report),
            silences=silences,
            fault_lasts=fault_lasts,
            untold=self._why_untold(record, silences),
            remedies=remedies_for(record.report) if fault_lasts or not answer.resolved_at else [],
        )

    def board(self, listed: list[IncidentAnswer], sweep_every: timedelta) -> Board:
        swept_at = Bookmarks(self._connection).get("swept")
        dismissed = [
            each.id for each in self.lasting.values() if each.dismissed and each.id and not each.merged_into
        ]
        return Board(
            [self.brief(each) for each in listed],
            [self.brief(find_incident(self._connection, each)) for each in reversed(dismissed)],
            swept_at,
            swept_at is not None and self._now - swept_at < SWEEPS_MISSED * sweep_every + SWEEP_SLACK,
        )

    @cached_property
    def lasting(self) -> dict[str, Incident]:
        return open_incidents(self._connection)

    def _why_untold(self, record: Incident, silences: list[Mute]) -> str | None:
        if record.announced or record.merged_into:
            return None
        if record.announce_at is None:
            return "No alert is sent for it: it was already history when its events arrived."
        if record.resolved_at:
            return "It ended before an alert went out."
        if any(each.starts_at <= self._now for each in silences):
            return "Its alert waits for the silence to end."
        if record.announce_at > self._now:
            due = format_timestamp(record.announce_at)
            return f"Its alert waits until {due} at least, in case the fault passes."
        return "Its alert is due at the server's next look for faults."


def _heading(report: Report) -> str:
    if report.silence:
        return f"The scheduler of {shorten(report.silence.namespace, 200)} fell silent"
    # A gate's cause names the published table, which is not what failed.
    if report.gate:
        return f"A gate on {report.cause.dataset.name if report.cause.dataset else 'a table'} did not pass"
    return headline(report.cause)
