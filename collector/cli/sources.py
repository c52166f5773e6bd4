"""Where a command gets its answer, the store itself or a running collector, and how it shows it."""

import getpass
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Db, Url
from collector.interpreter import settle_imports

if TYPE_CHECKING:
    from collector.cli.remote import Remote
    from collector.contracting import Contracts
    from collector.installation import Installation
    from collector.on_call import OnCall

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Source:
    """The options of every command that has a route. With `url` it asks `remote`, and otherwise `site`."""

    as_json: AsJson = False
    url: Url = None
    db: Db = DEFAULT_DB
    config: ConfigFile = None

    @cached_property
    def remote(self) -> "Remote":
        from collector.cli.remote import Remote

        settle_imports()
        return Remote(self.url or "")

    @cached_property
    def site(self) -> "Installation":
        return local(self.db, self.config)

    @property
    def on_call(self) -> "OnCall":
        from collector.on_call import OnCall

        return OnCall(self.site)

    @cached_property
    def contracts(self) -> "Contracts":
        from collector.contracting import Contracts

        return Contracts(self.site)

    def caution(self) -> str:
        """In the wrong folder a command makes a new store, and its all-clear is worse than none."""
        from lineage.ingest import log

        if self.url or not log.is_empty(self.site.store):
            return ""
        return f" But {self.site.store} holds no events at all: check --db, or ask the server with --url."

    def show(self, answer: Answer, print_text: Callable[[Answer], object]) -> None:
        from collector.cli.output import print_json

        (print_json if self.as_json else print_text)(answer)

    def confirm(self, answer: object, *line: str | tuple[str, str]) -> None:
        from collector.cli.output import say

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
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def local(db: str, config: Path | None) -> "Installation":
    from collector.installation import Installation

    settle_imports()
    return Installation.open(db, config)


def user() -> str | None:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return None
