"""The server's own timers: the sweep, a poll per warehouse and a delivery per route.

APScheduler only ticks. What is due is read from the store, so nothing is lost in a restart.
"""

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from collector import clock
from collector.installation import Installation
from monitors.alerts.delivery import deliver, send_heartbeat
from monitors.alerts.outbox import abandon_unrouted
from monitors.checks.monitor import EVENTS
from monitors.polling import poll, poll_events, probe
from monitors.sweep import sweep
from monitors.watching.scope import scopes_of
from monitors.watching.survey import survey_if_due
from sql.errors import StoreUnavailableError
from sql.leadership import Leadership

DELIVERY_TICK = timedelta(seconds=1)
HOUSEKEEPING_TICK = timedelta(hours=1)

logger = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, installation: Installation, on_sweep: Callable[[datetime], None]) -> None:
        self._on_sweep = on_sweep
        self._installation = installation
        # Each tick only starts a thread, so it can run in the timer's own.
        self._timers = BackgroundScheduler(timezone=UTC, executors={"default": DebugExecutor()})
        self._busy: dict[str, threading.Thread] = {}
        self._leadership = Leadership(installation.store)
        self._has_swept = self._store_is_down = False

    def start(self) -> None:
        site, config = self._installation, self._installation.config
        self._every(config.sweep_every, "sweep", self._sweep)
        for name in config.warehouses:
            if monitors := [each for each in site.monitors if each.warehouse == name]:
                tick = min(config.sweep_every, *(each.every for each in monitors))
                work = partial(poll, site.store, site.settings, config.warehouses, monitors, clock.now)
                self._every(tick, f"poll of {name}", work)
            else:
                work = partial(probe, site.store, config.warehouses, name, clock.now)
                self._every(config.sweep_every, f"probe of {name}", work)
        if reported := [each for each in site.monitors if each.warehouse == EVENTS]:
            work = partial(poll_events, site.store, site.settings, reported, clock.now)
            self._every(config.sweep_every, "poll of reported row counts", work)
        for name, scope in scopes_of(config).items():
            work = partial(survey_if_due, site.store, site.settings, scope, clock.now)
            self._every(min(config.sweep_every, scope.warehouse.watch.every), f"watch of {name}", work)
        routes = {route.id: route for route in config.alerts.routes}
        for number, route in enumerate(routes.values(), 1):
            self._every(
                DELIVERY_TICK, f"delivery to route {number}", partial(deliver, site.store, route, clock.now)
            )
        self._every(
            HOUSEKEEPING_TICK, "housekeeping", lambda: abandon_unrouted(site.store, routes, clock.now())
        )
        self._timers.start()

    def _sweep(self) -> None:
        site, now = self._installation, clock.now()
        sweep(site.store, site.config, site.settings, now, everything=not self._has_swept)
        self._has_swept = True
        self._on_sweep(now)
        if heartbeat := site.config.alerts.heartbeat:
            self._start_unless_busy("heartbeat", partial(send_heartbeat, heartbeat.get_secret_value()))

    def _every(self, interval: timedelta, name: str, work: Callable[[], None]) -> None:
        self._timers.add_job(
            partial(self._start_unless_busy, name, work),
            "interval",
            seconds=interval.total_seconds(),
            next_run_time=clock.now(),
            misfire_grace_time=None,
            coalesce=True,
        )

    def _start_unless_busy(self, name: str, work: Callable[[], None]) -> None:
        if name not in self._busy or not self._busy[name].is_alive():
            self._busy[name] = threading.Thread(target=self._run, args=(name, work), name=name, daemon=True)
            self._busy[name].start()

    def _run(self, name: str, work: Callable[[], None]) -> None:
        try:
            if self._leadership.is_ours():
                work()
            else:
                self._has_swept = False
        except StoreUnavailableError as error:
            if not self._store_is_down:
                logger.error("Monitoring waits for the store. %s", error)
            self._store_is_down = True
            # Events were refused meanwhile, so the next sweep counts this as downtime.
            self._has_swept = False
        except Exception:
            logger.exception("The %s failed, and will be tried again", name)
        else:
            if self._store_is_down:
                logger.warning("The store is back.")
            self._store_is_down = False
