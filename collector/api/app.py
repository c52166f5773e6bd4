"""Assembles the application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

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
from collector.watcher import Watcher
from collector.web import site
from lineage.ignoring import Sieve


def create_app(installation: Installation, access: Access) -> ASGIApp:
    watcher = Watcher(installation)
    sieve, door = Sieve(installation.settings.environments), DoorLog(installation.store)
    live, writer = Live(installation), GroupCommit(installation.store)
    state = State(
        live, writer, sieve, door, Metrics(live, writer), access, Readiness(installation.store, writer)
    )

    gate_runner = GateRunner(state.live)
    kafka = KafkaIngest(state.live, state.metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watcher.start()
        gate_runner.start()
        kafka.start()
        yield
        kafka.stop()
        await state.writer.close()
        gate_runner.stop()
        watcher.stop()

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
    for module in (ingest, health, verdicts, graph, incidents, slos, checks, contracts, gates, quarantine):
        app.include_router(module.router)
    site.add_pages(app)
    for error in EXPECTED_ERRORS:
        app.add_exception_handler(error, site.explain)
    return Guard(ingest.FastLane(app), state, site.explain)
