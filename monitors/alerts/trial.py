"""Sends each route a trial incident, and resolves it at pagers."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime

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
    chosen = {number: route for number, route in enumerate(routes, 1) if only in (None, number)}
    # Routes that share an address share the trial's alert there, so they take turns.
    turns = {route.id: threading.Lock() for route in chosen.values()}

    def result_of(number: int, route: Route) -> TrialResult:
        with turns[route.id]:
            return TrialResult(number, route.label, _try(route, incident, now))

    # Together, so that the deadlines of dead receivers do not add up.
    with ThreadPoolExecutor(len(chosen)) as pool:
        return Trial(list(pool.map(result_of, chosen, chosen.values())))


def _try(route: Route, incident: Incident, now: datetime) -> str | None:
    # A warning might not ring, and the ring is what is being tried.
    severity = route.severity or (Severity.PAGE if route.channel.is_pager else route.severity_of(incident))
    subject = subject_of(incident, severity, None)
    if error := attempt(route, Message(Event.OPENED, subject), now):
        return str(error)
    if route.channel.is_pager and (error := attempt(route, Message(Event.RESOLVED, subject), now)):
        return f"the trial arrived, but could not be resolved: {error}"
    return None
