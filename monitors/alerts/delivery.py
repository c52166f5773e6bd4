"""Sends a route's share of the outbox, at least once. Also sends heartbeats and test alerts."""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from lineage.status.faults import CauseKind, Status
from lineage.trace.answers import Cause
from monitors.alerts.channels.base import DEADLINE, DeliveryError, request
from monitors.alerts.deadlines import DeadlineError, within
from monitors.alerts.messages import Alert, AlertEvent, Message, Severity
from monitors.alerts.outbox import claim, record_attempt
from monitors.alerts.routes import AlertRoute
from sql.errors import InputError
from sql.store import Store

logger = logging.getLogger(__name__)

TITLE = "Test alert from Hopwatch. Nothing is wrong."
BODY = "Someone ran `hopwatch alerts test`. Real alerts will arrive here in the same way."


def deliver(
    store: Store,
    route: AlertRoute,
    clock: Callable[[], datetime],
    is_ending: Callable[[], bool] = lambda: False,
) -> None:
    while not is_ending() and (row := claim(store, route, clock())):
        error = attempt(route, msgspec.json.decode(row.payload, type=Message), clock())
        record_attempt(store, row, error, clock())
        about = f"incident {row.incident_id}" if row.incident_id else "a digest"
        fields = {
            "incident": row.incident_id,
            "event": row.event,
            "route": route.label,
            "attempt": row.attempts + 1,
        }
        if error:
            logger.warning("Could not notify %s of %s: %s", route.label, about, error, extra=fields)
        else:
            logger.info("Notified %s of %s.", route.label, about, extra=fields)
        time.sleep(route.channel.pace.total_seconds())
        if error and not error.permanent:
            # A dead receiver is not sent the whole backlog on every tick.
            return


def attempt(route: AlertRoute, message: Message, now: datetime) -> DeliveryError | None:
    try:
        within(route.channel.deadline, route.id, lambda: route.channel.send(route.destination, message, now))
    except DeadlineError as error:
        return DeliveryError(str(error), permanent=error.may_have_arrived)
    except DeliveryError as error:
        return error
    except Exception as error:
        # Or the lease would expire and be taken again for ever, with nothing to show for it.
        # Without the error's own text, which may quote the address.
        where = "".join(traceback.format_tb(error.__traceback__))
        logger.error("Sending to %s raised %s at\n%s", route.label, type(error).__name__, where)
        return DeliveryError(type(error).__name__)
    return None


def send_heartbeat(address: str) -> None:
    try:
        within(DEADLINE, address, lambda: request("GET", address, None))
    except (DeadlineError, DeliveryError) as error:
        logger.warning("The heartbeat was not taken: %s", error)


@dataclass(frozen=True)
class RouteTestResult:
    route: int
    to: str
    error: str | None


@dataclass(frozen=True)
class RouteTest:
    results: list[RouteTestResult]


def send_test_alerts(routes: Sequence[AlertRoute], only: int | None, now: datetime) -> RouteTest:
    """Sends each route a test incident, and resolves it at pagers."""
    if not routes or (only is not None and not 1 <= only <= len(routes)):
        raise InputError(
            f"The config has {len(routes)} routes under alerts.routes. Add one, or check --config and "
            "--route."
        )
    cause = Cause(CauseKind.REPORTED, None, None, None, now, False, BODY, None, None, [], Status.BROKEN)
    alert = Alert(
        0, f"hopwatch-{now:%Y%m%d%H%M%S%f}-0", TITLE, Severity.WARN, cause, [], [], [], [], None, None
    )
    chosen = {number: route for number, route in enumerate(routes, 1) if only in (None, number)}
    # Routes that share an address share the test alert there, so they take turns.
    turns = {route.id: threading.Lock() for route in chosen.values()}

    def result_of(number: int, route: AlertRoute) -> RouteTestResult:
        with turns[route.id]:
            return RouteTestResult(number, route.label, _try(route, alert, now))

    # Together, so that the deadlines of dead receivers do not add up.
    with ThreadPoolExecutor(len(chosen)) as pool:
        return RouteTest(list(pool.map(result_of, chosen, chosen.values())))


def _try(route: AlertRoute, alert: Alert, now: datetime) -> str | None:
    # A warning might not ring, and the ring is what is being tried.
    severity = route.severity or (Severity.PAGE if route.channel.is_pager else route.severity_of(alert))
    alert = replace(alert, severity=severity)
    if error := attempt(route, Message(AlertEvent.OPENED, alert), now):
        return str(error)
    if route.channel.is_pager and (error := attempt(route, Message(AlertEvent.RESOLVED, alert), now)):
        return f"the test alert arrived, but could not be resolved: {error}"
    return None
