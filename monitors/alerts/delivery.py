"""Empties one route's share of the outbox. Delivery is at least once."""

import logging
from collections.abc import Callable
from datetime import datetime

from monitors.alerts import webhook
from monitors.alerts.outbox import claim, settle
from monitors.alerts.routes import Route
from sql.store import Store

logger = logging.getLogger(__name__)


def deliver(store: Store, route: Route, clock: Callable[[], datetime]) -> None:
    # Stops at the first failure, so that a dead receiver is not sent the whole backlog on every tick.
    while row := claim(store, route, clock()):
        error = webhook.send(route, row.payload)
        settle(store, row, error, clock())
        if error:
            logger.warning("Could not tell %s of incident %s: %s", route.label, row.incident_id, error)
            return
