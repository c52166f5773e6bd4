"""What is sent: one run of checks, in our own terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from lineage.names import Name
from monitors.checks.monitor import Monitor


@dataclass(frozen=True)
class Outcome:
    dataset: Name
    check: str
    type: str
    status: str
    severity: str
    column: str | None
    value: float | None
    message: str
    failing_rows: int | None
    # False if the value is that of some rows only, and so must not pass for the table's.
    is_whole_table: bool


@dataclass(frozen=True)
class Report:
    job: str
    # Gives the run its id, so a report that is sent twice is still one run.
    identity: str
    started_at: datetime
    ended_at: datetime
    outcomes: Sequence[Outcome]
    details: Mapping[str, str | int | None] = field(default_factory=dict)


def measures_whole_table(monitor: Monitor, at: datetime) -> bool:
    """A `not_null` with sentinels counts more than NULLs, and a `row_count` may count only new rows."""
    check = monitor.check
    is_other = getattr(check, "sentinels", ()) or getattr(check, "since_interval", False)
    return not (check.where or monitor.scope or check.period(at, ZoneInfo(monitor.timezone)) or is_other)
