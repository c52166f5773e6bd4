"""What the monitor process reports to its parent."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Done:
    """One run of a piece of work."""

    kind: str
    began_at: datetime
    seconds: float
    is_ok: bool
