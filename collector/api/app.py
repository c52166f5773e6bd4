"""Assembles the application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from collector.api import checks, health, ingest, verdicts
from collector.api.access import Access, Guard
from collector.api.metrics import Metrics
from collector.api.replies import handle_errors
from collector.api.state import State
from collector.group_commit import GroupCommit
from collector.installation import Installation
from collector.scheduler import Scheduler


def create_app(installation: Installation, access: Access) -> FastAPI:
    scheduler = Scheduler(installation)
    state = State(installation, GroupCommit(installation.store), scheduler, Metrics(scheduler))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        scheduler.start()
        yield
        await state.writer.close()
        scheduler.stop()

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
    for module in (ingest, health, verdicts, checks):
        app.include_router(module.router)
    handle_errors(app)
    app.add_middleware(Guard, access=access)
    return app
