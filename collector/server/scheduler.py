"""The server's scheduled tasks. Each runs on the replica that holds its lease.

APScheduler only ticks. What is due is read from the store, so nothing is lost in a restart.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, timedelta
from enum import StrEnum
from functools import partial
from math import inf

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from collector import clock
from collector.app import App, LiveApp
from collector.replicas import config_key
from collector.server.startup import tune_interpreter
from collector.server.supervisor import OnReport, Supervisor, TaskReport
from lineage.ingest.spool import Spool
from lineage.schedules.sources import record_declarations
from monitors.airflow.client import Airflow
from monitors.airflow.poller import Poller
from monitors.alerts.delivery import deliver, send_heartbeat
from monitors.alerts.outbox import abandon_unrouted, free_claims
from monitors.alerts.routes import AlertRoute
from monitors.anomaly.automatic import watched_warehouses
from monitors.anomaly.catalog_poll import poll_catalog_if_due
from monitors.anomaly.load_counts import count_loads
from monitors.checks.monitor import Monitor
from monitors.checks.scheduling import poll, probe
from monitors.config.settings import monitors_of
from monitors.contracts.catalog import Catalog
from monitors.openlineage_export import emit_checks
from monitors.repairs.runner import RepairRunner
from monitors.retention import prune_if_due
from monitors.sweep import sweep
from sql.errors import StoreUnavailableError
from sql.leases import LeasedStore, LeaseLostError, Leases
from sql.members import RENEW_EVERY

CHANGE_TICK = timedelta(seconds=2)
DELIVERY_TICK = timedelta(seconds=1)
SPOOL_TICK = timedelta(seconds=5)
REPAIR_TICK = timedelta(seconds=2)
RETENTION_TICK = timedelta(minutes=1)
HOUSEKEEPING_TICK = timedelta(hours=1)
CHANGES, RENEWAL = "look for changes", "renewal of leases"
# A store that takes small writes and refuses large ones is not back.
CALM_SECONDS = 5
# Longer than a delivery takes, so that a restart does not make one be sent twice.
FINISH_SECONDS = 5

logger = logging.getLogger(__name__)


class TaskKind(StrEnum):
    """The values label the metrics."""

    SWEEP = "sweep"
    POLL = "poll"
    WATCH = "watch"
    AIRFLOW = "airflow"
    REPAIR = "repair"
    SPOOL = "spool"
    DELIVERY = "delivery"
    RETENTION = "retention"
    HOUSEKEEPING = "housekeeping"


@dataclass(frozen=True)
class ScheduledTask:
    kind: TaskKind
    every: timedelta
    work: Callable[[LeasedStore], None]
    # Default: one of its own name.
    lease: str | None = None


def monitor_supervisor(live: LiveApp, report: OnReport, server: str) -> Supervisor:
    return Supervisor("monitor", partial(_start_scheduler, server=server), live, report)


def _start_scheduler(live: LiveApp, report: OnReport, server: str) -> "Scheduler":
    if hasattr(os, "nice"):
        # A late sweep catches up. A late answer to a sender loses its event.
        os.nice(5)
    tune_interpreter()
    scheduler = Scheduler(live, report, server)
    scheduler.start()
    return scheduler


class Scheduler:
    def __init__(self, live: LiveApp, report: OnReport, server: str) -> None:
        self._live, self._report = live, report
        self._leases = Leases(live.last.store, server)
        # Each tick only starts a thread, so it can run in the timer's own.
        self._timers = BackgroundScheduler(timezone=UTC, executors={"default": DebugExecutor()})
        self._busy: dict[str, threading.Thread] = {}
        self._starting = threading.Lock()
        self._store_failed_at = -inf
        # The app that the timers are set for, with its config key and its tasks.
        self._timed: App | None = None
        self._plan: tuple[int, dict[str, ScheduledTask]] = 0, {}
        # What the last good sweep went by.
        self._swept: tuple[App, LeasedStore] | None = None
        # By warehouse, what its last poll went by.
        self._polled: dict[str, App] = {}
        self._delivered_under: dict[int, LeasedStore] = {}
        self._deliveries: set[str] = set()

    def start(self) -> None:
        self._retime(self._live.last)
        self._timers.start()

    def tick(self) -> None:
        if self._live.last is not self._timed:
            self._retime(self._live.last)

    def stop(self) -> None:
        """Waits only for deliveries. Other work that is cut off is repeated, and nobody is any the wiser."""
        self._timers.pause()
        self._leases.wind_down()
        deadline = time.monotonic() + FINISH_SECONDS
        for name in self._deliveries & set(self._busy):
            self._busy[name].join(max(deadline - time.monotonic(), 0))
        self._leases.release()

    def _retime(self, app: App) -> None:
        _log_changes(self._timed, app)
        tasks = self._tasks_of(app)
        self._plan = config_key(app), tasks
        self._deliveries |= {name for name, task in tasks.items() if task.kind is TaskKind.DELIVERY}
        timers: dict[str, tuple[timedelta, Callable[[], object]]] = {
            CHANGES: (min(app.config.sweep_every, CHANGE_TICK), self._live.current),
            RENEWAL: (RENEW_EVERY, self._renew),
        }
        timers |= {name: (task.every, partial(self._do, name, task)) for name, task in tasks.items()}
        self._timers.remove_all_jobs()
        for name, (interval, work) in timers.items():
            self._timers.add_job(
                partial(self._start_unless_busy, name, work),
                "interval",
                seconds=interval.total_seconds(),
                next_run_time=clock.now(),
                misfire_grace_time=None,
                coalesce=True,
            )
        self._timed = app

    def _renew(self) -> None:
        (key, tasks), leases = self._plan, self._leases
        before, was_superseded = leases.usable(), leases.is_superseded
        # Messages that wait for a route which the newer config has dropped still go out.
        lasting = [name for name, task in tasks.items() if task.kind is TaskKind.DELIVERY]
        leases.renew(key, [name for name, task in tasks.items() if not task.lease], lasting)
        after = leases.usable()
        if leases.is_superseded and not was_superseded:
            logger.warning("Another server has a newer config, so it does the monitoring.")
        if before.keys() != after.keys() and not self._live.last.store.path:
            logger.info("This server now holds: %s.", ", ".join(after) or "nothing")
        for name, task in tasks.items():
            if after.get(lease := task.lease or name) not in (None, before.get(lease)):
                self._start_unless_busy(name, partial(self._do, name, task))
        if -inf < self._store_failed_at < time.monotonic() - CALM_SECONDS:
            self._store_failed_at = -inf
            logger.warning("The store is back.")

    def _do(self, name: str, task: ScheduledTask) -> None:
        with self._leases.use(task.lease or name) as store:
            if store is None:
                return
            started = time.monotonic()
            try:
                task.work(store)
            except LeaseLostError:
                logger.info("The %s has passed to another server.", name, extra={"work": name})
            except Exception:
                self._report(TaskReport(task.kind.value, time.monotonic() - started, is_ok=False))
                raise
            else:
                self._report(TaskReport(task.kind.value, time.monotonic() - started, is_ok=True))

    def _tasks_of(self, app: App) -> dict[str, ScheduledTask]:
        """By names that are the same on every replica."""
        config, settings, now = app.config, app.settings, clock.now
        tasks = {TaskKind.SWEEP.value: ScheduledTask(TaskKind.SWEEP, config.sweep_every, self._sweep)}
        for name in config.warehouses:
            monitors = [monitor for monitor in app.monitors if monitor.warehouse == name]
            tick = min([config.sweep_every, *(monitor.every for monitor in monitors)])
            tasks[f"poll of {name}"] = ScheduledTask(
                TaskKind.POLL, tick, partial(self._poll, app, name, monitors)
            )
        if reported := [monitor for monitor in app.monitors if monitor.warehouse is None]:
            work = partial(poll, settings=settings, warehouses={}, monitors=reported, clock=now)
            tasks["reported row counts"] = ScheduledTask(TaskKind.POLL, config.sweep_every, work)
        for name, scope in watched_warehouses(config.warehouses, monitors_of(config)).items():
            work = partial(poll_catalog_if_due, settings=settings, watched=scope, clock=now)
            tick = min(config.sweep_every, scope.warehouse.watch.every)
            tasks[f"watch of {name}"] = ScheduledTask(TaskKind.WATCH, tick, work)
            work = partial(count_loads, settings=settings, watched=scope, clock=now)
            tasks[f"count of loads in {name}"] = ScheduledTask(
                TaskKind.WATCH, config.sweep_every, work, f"watch of {name}"
            )
        for instance in config.airflow:
            work = partial(Poller(Airflow(instance)).poll, settings=settings, clock=now)
            tasks[f"poll of the Airflow {instance.namespace}"] = ScheduledTask(
                TaskKind.AIRFLOW, instance.every, work
            )
        if config.spool:
            work = partial(Spool(config.spool, settings.environments).drain, clock=now)
            tasks["spool"] = ScheduledTask(TaskKind.SPOOL, min(config.sweep_every, SPOOL_TICK), work)
        if config.airflow:
            work = partial(RepairRunner(config.airflow).advance_all, clock=now)
            tasks["repairs"] = ScheduledTask(TaskKind.REPAIR, REPAIR_TICK, work)
        routes = {route.id: route for route in config.alerts.routes}
        for route in routes.values():
            name = f"delivery to {route.label} ({route.id % 2**32:08x})"
            tasks[name] = ScheduledTask(TaskKind.DELIVERY, DELIVERY_TICK, partial(self._deliver, route))
        if every := config.retention.every:
            limits = config.retention
            work = partial(prune_if_due, settings=settings, monitors=app.monitors, limits=limits, clock=now)
            tasks["retention"] = ScheduledTask(TaskKind.RETENTION, min(every, RETENTION_TICK), work)
        tasks["housekeeping"] = ScheduledTask(
            TaskKind.HOUSEKEEPING,
            HOUSEKEEPING_TICK,
            lambda store: abandon_unrouted(store, routes, now()),
            TaskKind.SWEEP.value,
        )
        return tasks

    def _poll(self, app: App, name: str, monitors: list[Monitor], store: LeasedStore) -> None:
        if not monitors:
            probe(store, app.config.warehouses, name, clock.now)
            return
        emit, is_first = partial(emit_checks, app.config.openlineage), self._polled.get(name) is not app
        poll(store, app.settings, app.config.warehouses, monitors, clock.now, emit, is_first=is_first)
        self._polled[name] = app

    def _deliver(self, route: AlertRoute, store: LeasedStore) -> None:
        # On PostgreSQL a replica that is cut off from the store may still be sending.
        if store.path and self._delivered_under.get(route.id) is not store:
            free_claims(store, route, clock.now())
            self._delivered_under[route.id] = store
        deliver(store, route, clock.now, lambda: store.is_ending)

    def _sweep(self, store: LeasedStore) -> None:
        app, now = self._live.current(), clock.now()
        # Another replica may have swept in between, by another config.
        if is_first := self._swept != (app, store):
            app.record_contracts()
            record_declarations(store, app.settings, now)
        sweep(store, app.config, app.settings, now, everything=is_first, unusable=app.catalog.problems)
        self._swept = app, store
        if heartbeat := app.config.alerts.heartbeat:
            self._start_unless_busy("heartbeat", partial(send_heartbeat, heartbeat.get_secret_value()))

    def _start_unless_busy(self, name: str, work: Callable[[], object]) -> None:
        """Work under one name never overlaps, even across a change of config."""
        with self._starting:
            if name not in self._busy or not self._busy[name].is_alive():
                thread = threading.Thread(target=self._run, args=(name, work), name=name, daemon=True)
                thread.start()
                self._busy[name] = thread

    def _run(self, name: str, work: Callable[[], object]) -> None:
        try:
            work()
        except StoreUnavailableError as error:
            if self._store_failed_at == -inf:
                logger.error("Monitoring waits for the store. %s", error, extra={"work": name})
            self._store_failed_at = time.monotonic()
        except Exception:
            logger.exception("The %s failed, and will be tried again", name, extra={"work": name})


def _log_changes(before: App | None, app: App) -> None:
    known = before.catalog if before else Catalog()
    for problem in app.catalog.problems:
        if problem not in known.problems:
            level = logging.ERROR if problem.is_fault else logging.WARNING
            logger.log(level, "A contract cannot be used: %r", problem.message)
    was, now = (
        {key: entry.version for key, entry in catalog.entries.items() if entry.bound and entry.version}
        for catalog in (known, app.catalog)
    )
    for key, version in now.items() if before else ():
        if was.get(key) != version:
            logger.info("The contract %r is now in force.", version.ref)
    for key in was.keys() - now.keys():
        logger.info("The contract %r is no longer monitored.", key)
