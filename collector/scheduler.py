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
from collector.live import Live
from monitors.alerts.delivery import deliver, send_heartbeat
from monitors.alerts.outbox import abandon_unrouted
from monitors.checks.monitor import EVENTS, Monitor
from monitors.config.sections import Config
from monitors.contracts.catalog import Catalog
from monitors.emitting.checks import emit_checks
from monitors.polling import poll, poll_events, probe
from monitors.retention.passes import prune_if_due
from monitors.sweep import sweep
from monitors.watching.scope import scopes_of
from monitors.watching.survey import survey_if_due
from sql.errors import StoreUnavailableError
from sql.leadership import Leadership

DELIVERY_TICK = timedelta(seconds=1)
CHANGE_TICK = timedelta(seconds=2)
RETENTION_TICK = timedelta(minutes=1)
HOUSEKEEPING_TICK = timedelta(hours=1)

logger = logging.getLogger(__name__)


Timer = tuple[timedelta, Callable[[], None]]


class Scheduler:
    def __init__(self, installation: Installation, on_sweep: Callable[[datetime], None]) -> None:
        self._on_sweep = on_sweep
        self._live = Live(installation)
        # Each tick only starts a thread, so it can run in the timer's own.
        self._timers = BackgroundScheduler(timezone=UTC, executors={"default": DebugExecutor()})
        self._busy: dict[str, threading.Thread] = {}
        self._leadership = Leadership(installation.store)
        self._store_is_down = False
        self._retiming = threading.Lock()
        # The installations that the timers are set for, and that the last good sweep used.
        self._timed: Installation | None = None
        self._swept: Installation | None = None
        # What each check was when it was last polled, or when we started.
        self._definitions = {each.key: _definition(each) for each in installation.monitors}
        self._wanted: Config | None = None

    def start(self) -> None:
        self._retime(self._live.last)
        self._timers.start()

    def reconfigure(self, config: Config) -> None:
        """Takes effect at the next look for changes, which is tried again while the store is away."""
        self._wanted = config

    def _timers_of(self, site: Installation) -> dict[str, Timer]:
        """By name. Work under one name never overlaps, even across a change of config."""
        config, store = site.config, site.store
        timers: dict[str, Timer] = {
            "look for changes": (min(config.sweep_every, CHANGE_TICK), self._follow_changes),
            "sweep": (config.sweep_every, self._sweep),
        }
        for name in config.warehouses:
            if monitors := [each for each in site.monitors if each.warehouse == name]:
                tick = min(config.sweep_every, *(each.every for each in monitors))
                timers[f"poll of {name}"] = tick, partial(self._poll, site, monitors)
            else:
                work = partial(probe, store, config.warehouses, name, clock.now)
                timers[f"probe of {name}"] = config.sweep_every, work
        if reported := [each for each in site.monitors if each.warehouse == EVENTS]:
            work = partial(poll_events, store, site.settings, reported, clock.now)
            timers["poll of reported row counts"] = config.sweep_every, work
        for name, scope in scopes_of(config).items():
            work = partial(survey_if_due, store, site.settings, scope, clock.now)
            timers[f"watch of {name}"] = min(config.sweep_every, scope.warehouse.watch.every), work
        routes = {route.id: route for route in config.alerts.routes}
        for number, route in enumerate(routes.values(), 1):
            timers[f"delivery to route {number}"] = DELIVERY_TICK, partial(deliver, store, route, clock.now)
        if every := config.retention.every:
            work = partial(prune_if_due, store, site.settings, site.monitors, config.retention, clock.now)
            timers["retention"] = min(every, RETENTION_TICK), work
        timers["housekeeping"] = HOUSEKEEPING_TICK, lambda: abandon_unrouted(store, routes, clock.now())
        return timers

    def _follow_changes(self) -> None:
        wanted = self._wanted
        is_new = wanted is not None and wanted is not self._live.last.declared
        self._retime(self._live.reconfigure(wanted) if wanted and is_new else self._live.current())

    def _retime(self, site: Installation) -> None:
        with self._retiming:
            if site is self._timed:
                return
            _log_changes(self._timed, site)
            timers = self._timers_of(site)
            for job in self._timers.get_jobs():
                if job.id not in timers:
                    job.remove()
            for name, (interval, work) in timers.items():
                self._timers.add_job(
                    partial(self._start_unless_busy, name, work),
                    "interval",
                    id=name,
                    replace_existing=True,
                    seconds=interval.total_seconds(),
                    next_run_time=clock.now(),
                    misfire_grace_time=None,
                    coalesce=True,
                )
            self._timed = site
            for key in self._definitions.copy().keys() - {each.key for each in site.monitors}:
                del self._definitions[key]

    def _sweep(self) -> None:
        site, now = self._live.current(), clock.now()
        is_first = site is not self._swept
        sweep(
            site.store, site.config, site.settings, now, everything=is_first, unusable=site.catalog.problems
        )
        self._swept = site
        self._on_sweep(now)
        if heartbeat := site.config.alerts.heartbeat:
            self._start_unless_busy("heartbeat", partial(send_heartbeat, heartbeat.get_secret_value()))

    def _poll(self, site: Installation, monitors: list[Monitor]) -> None:
        redefined = {each for each in monitors if self._definitions.get(each.key) != _definition(each)}
        emit = partial(emit_checks, site.config.openlineage)
        poll(site.store, site.settings, site.config.warehouses, monitors, clock.now, redefined, emit)
        self._definitions.update({each.key: _definition(each) for each in redefined})

    def _start_unless_busy(self, name: str, work: Callable[[], None]) -> None:
        if name not in self._busy or not self._busy[name].is_alive():
            self._busy[name] = threading.Thread(target=self._run, args=(name, work), name=name, daemon=True)
            self._busy[name].start()

    def _run(self, name: str, work: Callable[[], None]) -> None:
        try:
            if self._leadership.is_ours():
                work()
            else:
                self._swept = None
        except StoreUnavailableError as error:
            if not self._store_is_down:
                logger.error("Monitoring waits for the store. %s", error)
            self._store_is_down = True
            # Events were refused meanwhile, so the next sweep counts this as downtime.
            self._swept = None
        except Exception:
            logger.exception("The %s failed, and will be tried again", name)
        else:
            if self._store_is_down:
                logger.warning("The store is back.")
            self._store_is_down = False


def _definition(monitor: Monitor) -> object:
    return monitor.check, monitor.time_column, monitor.timezone


def _log_changes(before: Installation | None, site: Installation) -> None:
    known = before.catalog if before else Catalog()
    for problem in site.catalog.problems:
        if problem not in known.problems:
            level = logging.ERROR if problem.is_fault else logging.WARNING
            logger.log(level, "A contract cannot be used: %r", problem.message)
    was, now = (
        {key: each.version for key, each in catalog.entries.items() if each.bound and each.version}
        for catalog in (known, site.catalog)
    )
    for key, version in now.items() if before else ():
        if was.get(key) != version:
            logger.info("The contract %r is now in force.", version.ref)
    for key in was.keys() - now.keys():
        logger.info("The contract %r is no longer monitored.", key)
