"""Assembles the application."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Protocol

from fastapi import FastAPI
from starlette.types import ASGIApp

from collector.api import (
    checks,
    contracts,
    gates,
    graph,
    health,
    incidents,
    ingest,
    quarantine,
    servers,
    slos,
    verdicts,
)
from collector.api.access import Access
from collector.api.door_log import DoorLog
from collector.api.guard import Guard
from collector.api.metrics import Metrics
from collector.api.readiness import Readiness
from collector.api.replies import EXPECTED_ERRORS
from collector.api.state import State
from collector.gate_runner import GateRunner
from collector.group_commit import GroupCommit
from collector.installation import Installation
from collector.kafka.service import KafkaIngest
from collector.live import Live
from collector.presence import Presence
from collector.reloading import Reloader
from collector.replicas import record_config
from collector.roles import Role
from collector.watcher import Watcher
from collector.web import site
from lineage.ingest.notices import Notice, forget
from lineage.ingest.parse import Sieve
from monitors.config.sections import Config
from sql.members import Duty

ROUTES = (ingest, health, verdicts, graph, incidents, slos, checks, contracts, gates, quarantine, servers)


class Service(Protocol):
    def start(self) -> None: ...
    def stop(self) -> None: ...


def create_state(
    installation: Installation, access: Access, role: Role, load: Callable[[], Config] | None
) -> State:
    store, sieve = installation.store, Sieve(installation.settings.environments)
    live, writer = Live(installation), GroupCommit(store)
    metrics, reloader = Metrics(live, writer), Reloader(live, load)
    reloader.followers += [access.reconfigure, lambda _: sieve.reconfigure(live.last.settings.environments)]
    reloader.observers.append(metrics.on_reload)
    readiness = Readiness(store, writer)
    return State(live, writer, sieve, DoorLog(store), metrics, access, readiness, reloader, role)


def create_app(state: State, server: str) -> ASGIApp:
    """`server` is the name under which other replicas know this one."""
    installation, role = state.installation, state.role
    duty = Duty.INGEST if role.ingests else Duty.API
    presence = Presence(installation.store, server, duty, lambda: not state.writer.is_refusing)
    services: list[Service] = [presence]
    if role.ingests:
        services.append(KafkaIngest(state.live, state.metrics))
    if role.monitors:
        watcher = Watcher(installation, server, state.metrics.on_work)
        state.reloader.followers.append(watcher.reconfigure)
        services += [watcher, GateRunner(state.live)]

    def announce(config: Config) -> None:
        """For `prune` and `token create`, which work on the store alone."""
        if role.monitors:
            presence.announce(partial(record_config, config=config))
        if state.access.needs_token:
            presence.announce(partial(forget, kind=Notice.SENT_WITHOUT_TOKEN))

    state.reloader.followers.append(announce)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        announce(installation.declared)
        for each in services:
            each.start()
        yield
        await asyncio.gather(state.writer.close(), *(asyncio.to_thread(each.stop) for each in services))

    # FastAPI's documentation pages would load scripts from another origin.
    app = FastAPI(
        title="Hopwatch",
        version=version("hopwatch"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.hopwatch = state
    for module in ROUTES:
        app.include_router(module.router)
    site.add_pages(app)
    for error in EXPECTED_ERRORS:
        app.add_exception_handler(error, site.explain)
    return Guard(ingest.FastLane(app), state, site.explain)
