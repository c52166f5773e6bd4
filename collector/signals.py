"""SIGHUP reloads the config and SIGTERM stops the server, from the first moment of `serve`."""

import signal
import sys
from collections.abc import Callable


class Signals:
    """Imports nothing heavy, since either signal would kill a process that is still loading."""

    def __init__(self) -> None:
        self._reload: Callable[[], None] | None = None
        self._is_owed = False
        # Until the HTTP server takes this signal over, there is nothing to finish.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, self._hang_up)

    def reload_with(self, reload: Callable[[], None]) -> None:
        self._reload = reload
        # The file may have changed after it was read.
        if self._is_owed:
            reload()

    def _hang_up(self, *_: object) -> None:
        if self._reload:
            self._reload()
        else:
            self._is_owed = True
