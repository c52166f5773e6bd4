"""Sends each route a trial incident, and resolves it at pagers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from monitors.alerts.channels.base import DeliveryError
from monitors.alerts.delivery import attempt
from monitors.alerts.messages import Event, Message, subject_of
from monitors.alerts.routes import Route
from monitors.incidents.actions import consumer_report
from monitors.incidents.records import Incident, Severity
from sql.errors import InputError

TITLE = "Trial alert from Hopwatch. Nothing is wrong."
BODY = "Someone ran `hopwatch alerts test`. Real alerts will arrive here in the same way."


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
    incident = Incident(0, "trial", TITLE, Severity.WARN, consumer_report(BODY, None, None, now), now)
    results = []
    for number, route in enumerate(routes, 1):
        if only in (None, number):
            # A warning might not ring, and the ring is what is being tried.
            severity = route.severity or (
                Severity.PAGE if route.channel.is_pager else route.severity_of(incident)
            )
            subject = subject_of(incident, severity, None)
            error = attempt(route, Message(Event.OPENED, subject), now)
            if error is None and route.channel.is_pager:
                left_open = attempt(route, Message(Event.RESOLVED, subject), now)
                error = left_open and DeliveryError(
                    f"the trial arrived, but could not be resolved: {left_open}"
                )
            results.append(TrialResult(number, route.label, (error and str(error)) or None))
    return Trial(results)
