"""The server's own timers. Each piece of work runs on the replica that holds its lease.

APScheduler only ticks. What is due is read from the store, so nothing is lost in a restart.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, timedelta
from functools import partial
from math import inf

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from collector import clock
from collector.chores import DELIVERY, Chore, Chores
from collector.installation import Installation
from collector.live import Live
from collector.progress import Done
from collector.replicas import config_key
from lineage.schedules.sources import record_declarations
from monitors.alerts.delivery import send_heartbeat
from monitors.config.sections import Config
from monitors.contracts.catalog import Catalog
from monitors.sweep import sweep
from sql.errors import StoreUnavailableError
from sql.leases import LeasedStore, LeaseLostError, Leases
from sql.members import RENEW_EVERY

CHANGE_TICK = timedelta(seconds=2)
CHANGES, RENEWAL = "look for changes", "renewal of leases"
# A store that takes small writes and refuses large ones is not back.
CALM_SECONDS = 5

logger = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, installation: Installation, on_done: Callable[[Done], None], server: str) -> None:
        self._on_done = on_done
        self._live = Live(installation)
        self._leases = Leases(installation.store, server)
        self._chores = Chores(self._sweep)
        # Each tick only starts a thread, so it can run in the timer's own.
        self._timers = BackgroundScheduler(timezone=UTC, executors={"default": DebugExecutor()})
        self._busy: dict[str, threading.Thread] = {}
        self._starting, self._retiming = threading.Lock(), threading.Lock()
        self._store_failed_at = -inf
        # The installation that the timers are set for, with its key and its work.
        self._timed: Installation | None = None
        self._plan: tuple[int, dict[str, Chore]] = 0, {}
        # What the last good sweep went by.
        self._swept: tuple[Installation, LeasedStore] | None = None
        self._wanted: Config | None = None

    def start(self) -> None:
        self._retime(self._live.last)
        self._timers.start()

    def reconfigure(self, config: Config) -> None:
        """While the store is away, each look for changes tries it again."""
        self._wanted = config
        self._start_unless_busy(CHANGES, self._follow_changes)

    def stop(self, seconds: float) -> None:
        """Waits only for deliveries. Other work that is cut off is repeated, and nobody is any the wiser."""
        self._timers.pause()
        self._leases.wind_down()
        deadline = time.monotonic() + seconds
        for name, thread in list(self._busy.items()):
            if name.startswith(DELIVERY):
                thread.join(max(deadline - time.monotonic(), 0))
        with suppress(StoreUnavailableError):
            self._leases.release()

    def _follow_changes(self) -> None:
        wanted = self._wanted
        is_new = wanted is not None and wanted is not self._live.last.declared
        self._retime(self._live.reconfigure(wanted) if wanted and is_new else self._live.current())

    def _retime(self, site: Installation) -> None:
        with self._retiming:
            if site is self._timed:
                return
            _log_changes(self._timed, site)
            chores = self._chores.of(site)
            self._plan = config_key(site), chores
            timers: dict[str, tuple[timedelta, Callable[[], None]]] = {
                CHANGES: (min(site.config.sweep_every, CHANGE_TICK), self._follow_changes),
                RENEWAL: (RENEW_EVERY, self._renew),
            }
            timers |= {name: (each.every, partial(self._do, name, each)) for name, each in chores.items()}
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
            self._timed = site

    def _renew(self) -> None:
        (key, chores), leases = self._plan, self._leases
        before, was_superseded = leases.usable(), leases.is_superseded
        # Messages that wait for a route which the newer config has dropped still go out.
        lasting = [name for name, each in chores.items() if each.kind == DELIVERY]
        leases.renew(key, [name for name, each in chores.items() if not each.lease], lasting)
        after = leases.usable()
        if leases.is_superseded and not was_superseded:
            logger.warning("Another server has a newer config, so it does the monitoring.")
        if before.keys() != after.keys() and not self._live.last.store.path:
            logger.info("This server now holds: %s.", ", ".join(after) or "nothing")
        for name, chore in chores.items():
            if after.get(lease := chore.lease or name) not in (None, before.get(lease)):
                self._start_unless_busy(name, partial(self._do, name, chore))
        if -inf < self._store_failed_at < time.monotonic() - CALM_SECONDS:
            self._store_failed_at = -inf
            logger.warning("The store is back.")

    def _do(self, name: str, chore: Chore) -> None:
        with self._leases.use(chore.lease or name) as store:
            if store is None:
                return
            started = time.monotonic()
            try:
                chore.work(store)
            except LeaseLostError:
                logger.info("The %s has passed to another server.", name, extra={"work": name})
            except Exception:
                self._on_done(Done(chore.kind, time.monotonic() - started, is_ok=False))
                raise
            else:
                self._on_done(Done(chore.kind, time.monotonic() - started, is_ok=True))

    def _sweep(self, store: LeasedStore) -> None:
        site, now = self._live.current(), clock.now()
        # Another replica may have swept in between, by another config.
        if is_first := self._swept != (site, store):
            record_declarations(store, site.settings, now)
        sweep(store, site.config, site.settings, now, everything=is_first, unusable=site.catalog.problems)
        self._swept = site, store
        if heartbeat := site.config.alerts.heartbeat:
            self._start_unless_busy("heartbeat", partial(send_heartbeat, heartbeat.get_secret_value()))

    def _start_unless_busy(self, name: str, work: Callable[[], None]) -> None:
        """Work under one name never overlaps, even across a change of config."""
        with self._starting:
            if name not in self._busy or not self._busy[name].is_alive():
                thread = threading.Thread(target=self._run, args=(name, work), name=name, daemon=True)
                thread.start()
                self._busy[name] = thread

    def _run(self, name: str, work: Callable[[], None]) -> None:
        try:
            work()
        except StoreUnavailableError as error:
            if self._store_failed_at == -inf:
                logger.error("Monitoring waits for the store. %s", error, extra={"work": name})
            self._store_failed_at = time.monotonic()
        except Exception:
            logger.exception("The %s failed, and will be tried again", name, extra={"work": name})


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
