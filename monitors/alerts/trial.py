"""Sends each route a trial incident, and resolves it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from monitors.alerts.delivery import attempt
from monitors.alerts.messages import Event, Message, subject_of
from monitors.alerts.routes import Route
from monitors.incidents.actions import consumer_report
from monitors.incidents.records import Incident, Severity
from sql.errors import InputError

TITLE = "Trial alert from Hopwatch. Nothing is wrong."


@dataclass(frozen=True)
class TrialResult:
    route: int
    to: str
    error: str | None


@dataclass(frozen=True)
class Trial:
    results: list[TrialResult]


def send_trial(routes: Sequence[Route], only: int | None, now: datetime) -> Trial:
    if not routes or (only is not None and not 1 <= only <= len(routes)):
        raise InputError(
            f"The config has {len(routes)} routes under alerts.routes. Add one, or check --config and "
            "--route."
        )
    incident = Incident(0, "trial", TITLE, Severity.WARN, consumer_report(TITLE, None, None, now), now)
    results = []
    for number, route in enumerate(routes, 1):
        if only in (None, number):
            opened = Message(
                Event.OPENED, subject_of(incident, route.severity or route.severity_of(incident), None)
            )
            error = attempt(route, opened, now)
            if error is None and route.channel.is_pager:
                error = attempt(route, replace(opened, event=Event.RESOLVED), now)
            results.append(TrialResult(number, route.label, (error and str(error)) or None))
    return Trial(results)
