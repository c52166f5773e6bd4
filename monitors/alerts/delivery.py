"""Empties one route's share of the outbox. Delivery is at least once."""

import logging
import time
import traceback
from collections.abc import Callable
from datetime import datetime

import msgspec

from monitors.alerts.channels.base import DEADLINE, DeliveryError, request
from monitors.alerts.deadlines import DeadlineError, within
from monitors.alerts.messages import Message
from monitors.alerts.outbox import claim, settle
from monitors.alerts.routes import Route
from sql.store import Store

logger = logging.getLogger(__name__)


def deliver(
    store: Store, route: Route, clock: Callable[[], datetime], is_ending: Callable[[], bool] = lambda: False
) -> None:
    while not is_ending() and (row := claim(store, route, clock())):
        error = attempt(route, msgspec.json.decode(row.payload, type=Message), clock())
        settle(store, row, error, clock())
        about = f"incident {row.incident_id}" if row.incident_id else "a digest"
        fields = {
            "incident": row.incident_id,
            "event": row.event,
            "route": route.label,
            "attempt": row.attempts + 1,
        }
        if error:
            logger.warning("Could not tell %s of %s: %s", route.label, about, error, extra=fields)
        else:
            logger.info("Told %s of %s.", route.label, about, extra=fields)
        time.sleep(route.channel.pace.total_seconds())
        if error and not error.permanent:
            # A dead receiver is not sent the whole backlog on every tick.
            return


def attempt(route: Route, message: Message, now: datetime) -> DeliveryError | None:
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
