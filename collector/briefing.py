"""Incidents with what their state alone would hide: a silence, a fault that lasts, a sweep that stopped."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from sqlalchemy import Connection

from monitors.alerts.silences import Mute, silences_at
from monitors.bookmarks import Bookmarks
from monitors.incidents.listing import IncidentAnswer, find_incident
from monitors.incidents.records import Incident, incident_with_id, open_incidents

SWEEPS_MISSED, SWEEP_SLACK = 3, timedelta(minutes=1)


@dataclass(frozen=True, kw_only=True)
class Briefing(IncidentAnswer):
    # Running or planned, and only while it is unresolved.
    silences: list[Mute]
    # It was resolved by hand, and its cause still stands.
    fault_lasts: bool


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
        return Briefing(
            **vars(answer),
            silences=[each for each in self.silences if not answer.resolved_at and each.covers(record)],
            fault_lasts=record.dismissed and any(each.id == answer.id for each in self.lasting.values()),
        )

    def board(self, listed: list[IncidentAnswer], sweep_every: timedelta) -> Board:
        swept_at = Bookmarks(self._connection).get("swept")
        dismissed = [each.id for each in self.lasting.values() if each.dismissed and each.id]
        return Board(
            [self.brief(each) for each in listed],
            [self.brief(find_incident(self._connection, each)) for each in reversed(dismissed)],
            swept_at,
            swept_at is not None and self._now - swept_at < SWEEPS_MISSED * sweep_every + SWEEP_SLACK,
        )

    @cached_property
    def lasting(self) -> dict[str, Incident]:
        return open_incidents(self._connection)
