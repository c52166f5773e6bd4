"""Builds the HTTP server, and stops it cleanly."""

import logging
import os
import socket
import threading
from collections.abc import Callable
from types import FrameType

import uvicorn

from collector.api.access import Access
from collector.api.app import create_app, create_state
from collector.api.connections import TimedProtocol
from collector.api.state import State
from collector.installation import Installation
from collector.interpreter import tune_interpreter
from collector.listening import is_loopback
from collector.roles import Role
from collector.tokens.issued import IssuedTokens
from monitors.config.sections import Config

# Longer than clients and load balancers keep a connection, so that none is closed under a request.
KEEP_ALIVE_SECONDS = 75
DRAIN_SECONDS = 10
# Within the 30 s that Kubernetes allows.
SHUTDOWN_SECONDS = 25

logger = logging.getLogger(__name__)


class Server(uvicorn.Server):
    def __init__(self, options: uvicorn.Config, shared: State) -> None:
        super().__init__(options)
        self.shared = shared

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn's own raises the signal again at the end, and so a clean stop would look like a crash."""
        if not self.should_exit:
            deadline = threading.Timer(SHUTDOWN_SECONDS, _give_up)
            deadline.daemon = True
            deadline.start()
        self.should_exit = self.shared.readiness.is_stopping = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        logger.info("Shutting down.")
        await super().shutdown(sockets)
        logger.info("Stopped.")


def _give_up() -> None:
    logger.error("Work was still under way after %s s. Nothing acknowledged is lost.", SHUTDOWN_SECONDS)
    os._exit(1)


def log_start(installation: Installation, address: str, role: Role) -> None:
    advice = "Point OPENLINEAGE_URL here." if role.ingests else "This role takes no events."
    logger.info("Listening on %s, storing in %s. %s", address, installation.store, advice)
    if installation.store.path and role is not Role.ALL:
        lost = "no alert is sent" if role.ingests else "only `hopwatch ingest` adds events"
        logger.warning("A SQLite file has one server, so with the role `%s` %s.", role, lost)
    if role.monitors and not installation.config.alerts.routes:
        logger.info("Incidents go only to this log. Pass --webhook, or add alerts.routes to the config.")


def build_server(
    installation: Installation,
    listener: socket.socket,
    token: str | None,
    role: Role = Role.ALL,
    load: Callable[[], Config] | None = None,
) -> Server:
    """`load` reads the config again."""
    config = installation.config
    on_loopback = is_loopback(listener.getsockname()[0])
    access = Access(token, on_loopback, config, IssuedTokens(installation.store))
    state = create_state(installation, access, role, load)
    options = uvicorn.Config(
        create_app(state, f"{socket.gethostname()}:{listener.getsockname()[1]}"),
        http=TimedProtocol,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    tune_interpreter()
    return Server(options, state)
