"""The process's socket, signals and interpreter settings.

Imports nothing heavy, so that the port is open and signals are handled while the rest still loads.
"""

import gc
import signal
import socket
import sys
from collections.abc import Callable
from functools import cache

from sql.errors import InputError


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


class Signals:
    """SIGHUP reloads the config and SIGTERM stops the server, from the first moment of `serve`."""

    def __init__(self) -> None:
        self._reload: Callable[[], None] | None = None
        self._is_pending = False
        # Until the HTTP server takes this signal over, there is nothing to finish.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, self._hang_up)

    def reload_with(self, reload: Callable[[], None]) -> None:
        self._reload = reload
        # The file may have changed after it was read.
        if self._is_pending:
            reload()

    def _hang_up(self, *_: object) -> None:
        if self._reload:
            self._reload()
        else:
            self._is_pending = True


@cache
def settle_imports() -> None:
    """Scanning all that is loaded, as Python does again at exit, takes a good part of a command's time.

    Call it before a store is opened, whose connections must still be collected and closed.
    """
    gc.freeze()


def tune_interpreter() -> None:
    # What is loaded by now lives for good, and the collector need not scan it again and again under load.
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)
    # A transaction gives up the interpreter at every statement, and by default waits 5 ms to get it back.
    sys.setswitchinterval(0.0002)
