"""Keeps the load that came late for one deadline from meeting the next as well.

Times alone cannot tell it from the next load coming early, so this remembers when punctual loads come.
"""

from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

DEADLINES_REMEMBERED = 7
# A load may commit in several steps.
LOAD_SECONDS = 3600
_KEY = "deadline"


@dataclass(frozen=True)
class _Deadline:
    """What polls have seen since one deadline. Times are seconds since the epoch."""

    at: float | None = None
    previous: float = 0
    # Only newer rows meet it.
    since: float = 0
    is_missed: bool = False
    newest: float | None = None
    # The newest row when the miss ended.
    late: float | None = None
    # For each deadline that was met: how long after the one before its newest row was dated.
    offsets: list[float] = field(default_factory=list)

    def seeing(self, newest: float | None) -> "_Deadline":
        ends_miss = self.is_missed and self.late is None and newest is not None and newest > self.since
        return replace(self, newest=newest, late=newest if ends_miss else self.late)

    def followed_by(self, at: float, previous: float, newest: float | None) -> "_Deadline":
        is_next, since = self.at == previous, previous
        late = self.seeing(newest).late
        if is_next and self.offsets and late is not None and late > previous:
            # Rows that are nearer to the usual time may be the next load, after one that never came.
            since = min(late + LOAD_SECONDS, previous + min(*self.offsets, at - previous) / 2)
        following, in_time = _Deadline(at, previous, since, offsets=self.offsets), newest
        # Later rows hide what was there at the deadline, unless the poll before saw it.
        if newest is not None and newest > at:
            if not is_next:
                return following
            in_time = self.newest
        if in_time is None or in_time <= since:
            return replace(following, is_missed=True)
        return replace(following, offsets=[*self.offsets, in_time - previous][-DEADLINES_REMEMBERED:])


def counts_after(
    memory: dict[str, Any],
    newest: datetime | None,
    last: datetime,
    previous: datetime,
    accepted_at: datetime | None,
) -> datetime:
    """The time after which rows meet the `last` deadline. It changes `memory`."""
    known, seen = _Deadline(**memory.get(_KEY, {})), newest.timestamp() if newest else None
    if known.at and known.since > known.previous and accepted_at and accepted_at.timestamp() >= known.at:
        # Or a load that was moved on purpose would count as late for ever.
        known = replace(known, offsets=[])
    if known.at != last.timestamp():
        known = known.followed_by(last.timestamp(), previous.timestamp(), seen)
    memory[_KEY] = asdict(known.seeing(seen))
    return datetime.fromtimestamp(known.since, UTC)


def forget_loads(memory: dict[str, Any]) -> None:
    memory.pop(_KEY, None)
