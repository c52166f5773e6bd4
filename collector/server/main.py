"""Assembles the server from its routes and its background services, and stops it cleanly."""

import asyncio
import logging
import os
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from types import FrameType
from typing import Protocol

import uvicorn
from fastapi import FastAPI
from starlette.types import Lifespan

from collector.api import endpoints
from collector.api.replies import EXPECTED_ERRORS
from collector.api.state import ServerState
from collector.app import App, LiveApp
from collector.auth.access import Access, IssuedTokens
from collector.auth.policy import is_loopback
from collector.kafka.service import KafkaIngest
from collector.reload import Reloader
from collector.replicas import record_config
from collector.roles import ServerRole
from collector.server import health, ingest
from collector.server.connections import TimedProtocol
from collector.server.gate_worker import gate_supervisor
from collector.server.group_commit import GroupCommit
from collector.server.health import Heartbeat, Readiness
from collector.server.ingest import FastLane, Ingest
from collector.server.metrics import Metrics
from collector.server.middleware import AuthMiddleware
from collector.server.priority import IngestPriority
from collector.server.scheduler import monitor_supervisor
from collector.server.startup import tune_interpreter
from collector.web.routes import add_pages, explain_error
from lineage.ingest.notices import Notice, forget
from monitors.config.sections import Config
from sql.errors import StoreUnavailableError
from sql.members import Duty
from sql.store import Store, open_store

# Longer than clients and load balancers keep a connection, so that none is closed under a request.
KEEP_ALIVE_SECONDS = 75
DRAIN_SECONDS = 10
# Within the 30 s that Kubernetes allows.
SHUTDOWN_SECONDS = 25
STORE_RETRY_SECONDS = 1

logger = logging.getLogger(__name__)

ROUTES = (ingest, health, endpoints)


class Service(Protocol):
    def start(self) -> None: ...
    def stop(self) -> None: ...


class HttpServer(uvicorn.Server):
    def __init__(self, options: uvicorn.Config, readiness: Readiness, reloader: Reloader) -> None:
        super().__init__(options)
        self._readiness, self.reloader = readiness, reloader

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn's own raises the signal again at the end, and so a clean stop would look like a crash."""
        if not self.should_exit:
            deadline = threading.Timer(SHUTDOWN_SECONDS, _give_up)
            deadline.daemon = True
            deadline.start()
        self.should_exit = self._readiness.is_stopping = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        logger.info("Shutting down.")
        await super().shutdown(sockets)
        logger.info("Stopped.")


def _give_up() -> None:
    logger.error("Work was still under way after %s s. Nothing acknowledged is lost.", SHUTDOWN_SECONDS)
    os._exit(1)


def build_server(
    app: App,
    listener: socket.socket,
    token: str | None,
    role: ServerRole = ServerRole.ALL,
    load: Callable[[], Config] | None = None,
) -> HttpServer:
    """`load` reads the config again."""
    store, (host, port) = app.store, listener.getsockname()[:2]
    # As other replicas know this one.
    name = f"{socket.gethostname()}:{port}"
    live, writer = LiveApp(app), GroupCommit(store)
    access = Access(token, is_loopback(host), app.config, IssuedTokens(store))
    metrics, readiness = Metrics(live, writer), Readiness(store, writer)
    events, reloader = Ingest(live, writer, metrics, role), Reloader(live, load)
    heartbeat = Heartbeat(
        store, name, Duty.INGEST if role.ingests else Duty.API, lambda: not writer.is_refusing
    )
    services: list[Service] = [heartbeat]
    if role.ingests:
        services.append(KafkaIngest(live, metrics))
    if role.monitors:
        services += [
            monitor_supervisor(live, metrics.on_task_run, name),
            gate_supervisor(live, metrics.on_task_run),
        ]

    def publish(config: Config) -> None:
        """For `prune` and `token create`, which work on the store alone."""
        if role.monitors:
            heartbeat.publish(partial(record_config, config=config))
        if access.needs_token:
            heartbeat.publish(partial(forget, kind=Notice.SENT_WITHOUT_TOKEN))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        publish(app.declared)
        for service in services:
            service.start()
        yield
        await asyncio.gather(writer.close(), *(asyncio.to_thread(service.stop) for service in services))

    reloader.guards.append(access.check)
    reloader.followers += [
        access.reconfigure,
        lambda _: events.filter.reconfigure(live.last.settings.environments),
        publish,
    ]
    reloader.observers.append(metrics.on_reload)
    api = _create_api(lifespan)
    api.state.hopwatch = ServerState(live, access, reloader)
    api.state.ingest, api.state.metrics, api.state.readiness = events, metrics, readiness
    routes = FastLane(api, events, IngestPriority(api, store, writer))
    options = uvicorn.Config(
        AuthMiddleware(routes, access, events, metrics, explain_error),
        http=TimedProtocol,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    tune_interpreter()
    return HttpServer(options, readiness, reloader)


def _create_api(lifespan: Lifespan[FastAPI]) -> FastAPI:
    # FastAPI's documentation pages would load scripts from another origin.
    app = FastAPI(
        title="Hopwatch",
        version=version("hopwatch"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
    )
    for module in ROUTES:
        app.include_router(module.router)
    add_pages(app)
    for error in EXPECTED_ERRORS:
        app.add_exception_handler(error, explain_error)
    return app


def await_store(url: str) -> Store:
    """PostgreSQL may be starting beside us. A SQLite file that cannot be opened will not fix itself."""
    is_file, logged = Store(url).path is not None, None
    while True:
        try:
            return open_store(url)
        except StoreUnavailableError as error:
            if is_file:
                raise
            if str(error) != logged:
                logger.error("Waiting for the store, and taking no events until it answers. %s", error)
            logged = str(error)
        time.sleep(STORE_RETRY_SECONDS)


def log_start(app: App, address: str, role: ServerRole) -> None:
    advice = "Point OPENLINEAGE_URL here." if role.ingests else "This role takes no events."
    logger.info("Listening on %s, storing in %s. %s", address, app.store, advice)
    if app.store.path and role is not ServerRole.ALL:
        lost = "no alert is sent" if role.ingests else "only `hopwatch ingest` adds events"
        logger.warning("A SQLite file has one server, so with the role `%s` %s.", role, lost)
    if role.monitors and not app.config.alerts.routes:
        logger.info("Incidents go only to this log. Pass --webhook, or add alerts.routes to the config.")
