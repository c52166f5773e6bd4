"""The installation that is in force now, in a process that outlives changes to it."""

import threading

from collector.installation import Installation
from monitors.config.sections import Config


class Live:
    """An installation never changes, so work that holds one sees one config from start to end."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._lock = threading.Lock()

    @property
    def last(self) -> Installation:
        """Without looking for changes, and so without touching the store."""
        return self._installation

    def current(self) -> Installation:
        """Takes in every contract that was saved, and every file that changed, before this call."""
        seen = self._installation
        if not seen.is_outdated():
            return seen
        with self._lock:
            if self._installation is seen or self._installation.is_outdated():
                self._installation = Installation(seen.store, self._installation.declared)
            return self._installation

    def reconfigure(self, config: Config) -> Installation:
        """If this raises, the old config stays in force."""
        with self._lock:
            self._installation = Installation(self._installation.store, config)
            return self._installation
