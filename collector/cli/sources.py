"""Where a command gets its answer: the store itself, or a running collector."""

import getpass
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collector.cli.remote import Remote
    from collector.installation import Installation
    from collector.on_call import OnCall


def local(db: str, config: Path | None) -> "Installation":
    from collector.installation import Installation

    return Installation.open(db, config)


def remote(url: str) -> "Remote":
    from collector.cli.remote import Remote

    return Remote(url)


def on_call(db: str, config: Path | None) -> "OnCall":
    from collector.on_call import OnCall

    return OnCall(local(db, config))


def user() -> str | None:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return None
