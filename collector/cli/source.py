"""Where a command gets its answer, the store itself or a running server, and how it shows it."""

import getpass
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Db, Url
from collector.cli.output import print_json, say
from collector.server.startup import settle_imports

if TYPE_CHECKING:
    from collector.app import App
    from collector.operations.client import Remote
    from monitors.config.sections import Config
    from sql.store import Store

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Source:
    """The options of every command that has an operation, which runs at `url` or else in this process."""

    as_json: AsJson = False
    url: Url = None
    db: Db = DEFAULT_DB
    config: ConfigFile = None

    def call(
        self,
        function: Callable[Concatenate[Any, Arguments], Answer],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Answer:
        from collector.operations.registry import OPERATIONS

        if self.url:
            return self.remote.call(function, *args, **kwargs)
        answer: Answer = OPERATIONS[function].run(self, *args, **kwargs)
        return answer

    @cached_property
    def remote(self) -> "Remote":
        from collector.operations.client import Remote

        settle_imports()
        return Remote(self.url or "")

    @cached_property
    def app(self) -> "App":
        return open_app(self.db, self.config)

    @property
    def store(self) -> "Store":
        """Without reading the config."""
        from sql.store import open_store

        return open_store(self.db)

    @property
    def declared(self) -> "Config":
        """Without opening the store."""
        from collector.app import read_config

        return read_config(self.config)

    def caution(self) -> str:
        """In the wrong folder a command makes a new store, and its all-clear is worse than none."""
        from lineage.ingest import log

        if self.url or not log.is_empty(self.app.store):
            return ""
        return f" But {self.app.store} holds no events at all: check --db, or ask the server with --url."

    def show(self, answer: Answer, print_text: Callable[[Answer], object]) -> None:

        (print_json if self.as_json else print_text)(answer)

    def confirm(self, answer: object, *line: str | tuple[str, str]) -> None:

        self.show(answer, lambda _: say(*line))


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Offers the fields of `Source` as options, and passes them as the command's first argument."""
    shared = inspect.signature(Source).parameters
    _, *own = inspect.signature(command).parameters.values()
    parameters = [*own, *shared.values()]

    @wraps(command)
    def run(**options: Any) -> None:
        command(Source(**{name: options.pop(name) for name in shared}), **options)

    # Typer reads both.
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def open_app(db: str, config: Path | None) -> "App":
    from collector.app import App

    settle_imports()
    return App.open(db, config)


def user() -> str | None:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return None
