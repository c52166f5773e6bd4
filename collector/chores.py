"""The timed work that a config asks for, and the lease that each piece needs."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from collector import clock
from collector.installation import Installation
from monitors.alerts.delivery import deliver
from monitors.alerts.outbox import abandon_unrouted, free_claims
from monitors.alerts.routes import Route
from monitors.checks.monitor import EVENTS, Monitor
from monitors.emitting.checks import emit_checks
from monitors.polling import poll, poll_events, probe
from monitors.retention.passes import prune_if_due
from monitors.watching.scope import scopes_of
from monitors.watching.survey import survey_if_due
from sql.leases import LeasedStore

DELIVERY_TICK = timedelta(seconds=1)
RETENTION_TICK = timedelta(minutes=1)
HOUSEKEEPING_TICK = timedelta(hours=1)
SWEEP, DELIVERY = "sweep", "delivery"

Work = Callable[[LeasedStore], None]


@dataclass(frozen=True)
class Chore:
    kind: str
    every: timedelta
    work: Work
    # Default: one of its own name.
    lease: str | None = None


class Chores:
    def __init__(self, sweep: Work) -> None:
        self._sweep = sweep
        # By warehouse, what its last poll went by.
        self._polled: dict[str, Installation] = {}
        self._delivered_under: dict[int, LeasedStore] = {}

    def of(self, site: Installation) -> dict[str, Chore]:
        """By names that are the same on every replica."""
        config, settings, now = site.config, site.settings, clock.now
        chores = {SWEEP: Chore(SWEEP, config.sweep_every, self._sweep)}
        for name in config.warehouses:
            monitors = [each for each in site.monitors if each.warehouse == name]
            tick = min([config.sweep_every, *(each.every for each in monitors)])
            chores[f"poll of {name}"] = Chore("poll", tick, partial(self._poll, site, name, monitors))
        if reported := [each for each in site.monitors if each.warehouse == EVENTS]:
            work = partial(poll_events, settings=settings, monitors=reported, clock=now)
            chores["reported row counts"] = Chore("poll", config.sweep_every, work)
        for name, scope in scopes_of(config).items():
            work = partial(survey_if_due, settings=settings, scope=scope, clock=now)
            tick = min(config.sweep_every, scope.warehouse.watch.every)
            chores[f"watch of {name}"] = Chore("watch", tick, work)
        routes = {route.id: route for route in config.alerts.routes}
        for route in routes.values():
            name = f"delivery to {route.label} ({route.id % 2**32:08x})"
            chores[name] = Chore(DELIVERY, DELIVERY_TICK, partial(self._deliver, route))
        if every := config.retention.every:
            limits = config.retention
            work = partial(prune_if_due, settings=settings, monitors=site.monitors, limits=limits, clock=now)
            chores["retention"] = Chore("retention", min(every, RETENTION_TICK), work)
        chores["housekeeping"] = Chore(
            "housekeeping", HOUSEKEEPING_TICK, lambda store: abandon_unrouted(store, routes, now()), SWEEP
        )
        return chores

    def _poll(self, site: Installation, name: str, monitors: list[Monitor], store: LeasedStore) -> None:
        if not monitors:
            probe(store, site.config.warehouses, name, clock.now)
            return
        emit, is_first = partial(emit_checks, site.config.openlineage), self._polled.get(name) is not site
        poll(store, site.settings, site.config.warehouses, monitors, clock.now, emit, is_first=is_first)
        self._polled[name] = site

    def _deliver(self, route: Route, store: LeasedStore) -> None:
        # On PostgreSQL a replica that is cut off from the store may still be sending.
        if store.path and self._delivered_under.get(route.id) is not store:
            free_claims(store, route, clock.now())
            self._delivered_under[route.id] = store
        deliver(store, route, clock.now, lambda: store.is_ending)
