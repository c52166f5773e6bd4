"""Where a command gets its answer: the store itself, or a running collector."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collector.cli.remote import Remote
    from collector.installation import Installation


def local(db: str, config: Path | None) -> "Installation":
    from collector.installation import Installation

    return Installation.open(db, config)


def remote(url: str) -> "Remote":
    from collector.cli.remote import Remote

    return Remote(url)
