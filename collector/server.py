"""Starts the HTTP server, after making sure that it is safe to."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import uvicorn
from filelock import FileLock, Timeout

from collector.api.access import Access, is_loopback
from collector.api.app import create_app, create_state
from collector.api.state import State
from collector.installation import Installation
from collector.interpreter import tune_interpreter
from collector.roles import Role
from collector.tokens.issued import IssuedTokens
from monitors.config.sections import Config
from sql.errors import InputError
from sql.store import Store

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


def check_exposure(host: str, *, has_tokens: bool, allow_open: bool) -> None:
    if not (has_tokens or allow_open or is_loopback(host)):
        raise InputError(
            f"Refusing to listen on {host} without a token: anyone who can reach it could read and write.\n"
            "Make one with `hopwatch token create`, set HOPWATCH_TOKEN, or pass --allow-unauthenticated "
            "if the network is trusted."
        )


@contextmanager
def sole_server(store: Store, refusal: str) -> Iterator[None]:
    """The OS frees the lock when its process dies, so a killed server can be restarted at once."""
    if store.path is None:
        yield
        return
    lock = FileLock(f"{store.path.resolve()}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"A server is running on {store.path}. {refusal}") from None
    try:
        yield
    finally:
        lock.release()


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port."
        ) from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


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
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    tune_interpreter()
    return Server(options, state)
