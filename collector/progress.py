"""What the monitor process reports to its parent."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Done:
    """One run of a piece of work."""

    kind: str
    seconds: float
    is_ok: bool
