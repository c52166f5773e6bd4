"""Reads the config again while the server runs. A config with a fault changes nothing."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass

from collector.app import LiveApp
from monitors.config.loader import UnsetVariableError
from monitors.config.sections import Config
from monitors.contracts.folder import list_folder
from sql.errors import InputError, StoreUnavailableError

KEPT = "The config was not reloaded, and the old one stays in force."
OWN_ENVIRONMENT = (
    "It is the server that lacks the variable: it keeps the environment that it started with. "
    "Restart it with the variable set."
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reloaded:
    changed: list[str]


class Reloader:
    def __init__(self, live: LiveApp, load: Callable[[], Config] | None) -> None:
        self._live, self._load = live, load
        self._turn = threading.Lock()
        # Whatever holds a part of the config of its own.
        self.followers: list[Callable[[Config], None]] = []
        # Each raises InputError for a config that this server must not take.
        self.guards: list[Callable[[Config], None]] = []
        # Called with whether each attempt worked.
        self.observers: list[Callable[[bool], None]] = []

    def reload(self) -> Reloaded:
        with self._turn:
            is_ok = False
            try:
                reloaded, is_ok = self._apply(), True
            except (InputError, StoreUnavailableError) as error:
                logger.error("%s %s", KEPT, " ".join(str(error).splitlines()))
                kind = InputError if isinstance(error, InputError) else StoreUnavailableError
                advice = f"\n{OWN_ENVIRONMENT}" * isinstance(error, UnsetVariableError)
                raise kind(f"{KEPT}\n{error}{advice}") from None
            finally:
                for observe in self.observers:
                    observe(is_ok)
        logger.info("The config was reloaded. Changed: %s.", ", ".join(reloaded.changed) or "nothing")
        return reloaded

    def reload_in_background(self) -> None:
        """For a signal, whose handler must not wait, and has nobody but the log to answer to."""
        threading.Thread(target=self._reload_quietly, name="reload", daemon=True).start()

    def _reload_quietly(self) -> None:
        try:
            self.reload()
        except (InputError, StoreUnavailableError):
            return
        except Exception:
            logger.exception(KEPT)

    def _apply(self) -> Reloaded:
        if self._load is None:
            raise InputError("This server has no config file to read.")
        before, config = self._live.last.declared, self._load()
        folder = config.contracts.folder
        # The contracts that last worked are remembered by folder, so a slip here would drop them all.
        if folder != before.contracts.folder and (problem := list_folder(folder).error):
            raise InputError(problem)
        for guard in self.guards:
            guard(config)
        self._live.reconfigure(config)
        for follow in self.followers:
            follow(config)
        return Reloaded([section for section, value in config if value != getattr(before, section)])
