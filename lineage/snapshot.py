"""The store as of one time, and how far back retention lets it see. Every question takes a snapshot."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from sqlalchemy import Connection, bindparam, select, update

from lineage.settings import Settings
from lineage.timestamps import EARLIEST, format_timestamp
from sql.errors import BeyondHorizonError
from sql.schema import bookmarks
from sql.store import Store
from sql.upserts import insert_new

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Item = TypeVar("Item")
Owner = TypeVar("Owner", bound="HasMemo")
# Pairs of a job id and the time of one of its events.
Moments = set[tuple[int, datetime]]

# How far ahead of ours a producer's clock may run before its events count from their arrival.
CLOCK_SKEW = timedelta(minutes=5)
# In answers: about 55 MB. A run takes as much room as ten of them.
MOST_REMEMBERED, RUN_SIZE = 150_000, 10
# A visit of everything, in the order of names, seldom comes back to what it has read.
MOST_REMEMBERED_IN_ORDER = 40_000
# What the first items need may raise that limit, but to no more than this.
ITEMS_TO_WARM, MOST_WHEN_WARM = 50, 600_000
# The memo's key for the runs that have been read.
RUNS = "runs"

# What can have a horizon.
EVENTS, OBSERVATIONS = "events", "observations"
FIX = "Ask about a later time, or restore a backup into another store."

_UNKNOWN: Any = object()
_HORIZON = select(bookmarks.c.instant).where(bookmarks.c.name == bindparam("name"))


@dataclass(frozen=True, eq=False)
class Snapshot:
    connection: Connection
    settings: Settings
    # The time asked about. Deadlines pass by this.
    now: datetime
    # The last event time that is seen.
    at: datetime
    memo: dict[Any, Any] = field(default_factory=dict)
    # Small answers that hold no run, and so can outlive the memo.
    lasting: dict[Any, Any] = field(default_factory=dict)
    # Given by retention, which must know what the answers rest on.
    moments: Moments | None = None
    most_remembered: int = MOST_REMEMBERED

    def rely_on(self, job_id: int, *timestamps: datetime | None) -> None:
        """Whatever reads events or periods names here those that it used, or retention would delete them."""
        if self.moments is not None:
            self.moments.update((job_id, timestamp) for timestamp in timestamps if timestamp)


@contextmanager
def open_snapshot(
    store: Store,
    settings: Settings,
    now: datetime,
    at: datetime | None = None,
    moments: Moments | None = None,
    most_remembered: int = MOST_REMEMBERED,
) -> Iterator[Snapshot]:
    """Without `at`, a snapshot of the present, which also sees events stamped by a slightly fast clock."""
    with store.read() as connection:
        until = at or now + CLOCK_SKEW
        snapshot = Snapshot(
            connection, settings, at or now, until, moments=moments, most_remembered=most_remembered
        )
        try:
            yield snapshot
        finally:
            # Runs point back at the memo, so it would otherwise wait for the garbage collector.
            snapshot.memo.clear()


class HasMemo(Protocol):
    """A snapshot, or something that was read from one."""

    @property
    def memo(self) -> dict[Any, Any]: ...


def cached(
    question: Callable[Concatenate[Owner, Arguments], Answer],
) -> Callable[Concatenate[Owner, Arguments], Answer]:
    """Remembers each answer for the life of the snapshot. Takes positional arguments only."""

    @wraps(question)
    def remembered(owner: Owner, /, *arguments: Arguments.args, **_: Arguments.kwargs) -> Answer:
        key, memo = (question, owner, *arguments), owner.memo
        answer: Answer = memo.get(key, _UNKNOWN)
        if answer is _UNKNOWN:
            answer = memo[key] = question(owner, *arguments, **_)
        return answer

    return remembered


def in_bounded_memory(snapshot: Snapshot, items: Iterable[Item]) -> Iterator[Item]:
    """Empties a large memo between items. Runs compare by identity, so none may be kept across items."""
    limit, warming, memo = snapshot.most_remembered, 0, snapshot.memo
    for item in items:
        if _size(memo) > limit:
            memo.clear()
        is_cold = not memo
        yield item
        # Where the first items alone fill the memo, emptying it each time would repeat all of their work.
        if is_cold:
            limit, warming = max(snapshot.most_remembered, 3 * _size(memo)), ITEMS_TO_WARM
        elif warming:
            limit, warming = max(limit, min(3 * _size(memo), MOST_WHEN_WARM)), warming - 1


def _size(memo: dict[Any, Any]) -> int:
    return len(memo) + RUN_SIZE * len(memo.get(RUNS, ()))


@cached
def horizon(snapshot: Snapshot, of: str = EVENTS) -> datetime:
    return snapshot.connection.scalar(_HORIZON, {"name": _bookmark(of)}) or EARLIEST


def is_beyond_horizon(snapshot: Snapshot, of: str = EVENTS) -> bool:
    return snapshot.now < horizon(snapshot, of)


def why_pruned(snapshot: Snapshot, of: str = EVENTS) -> str:
    return f"Retention has deleted the {of} before {format_timestamp(horizon(snapshot, of))}."


def require_history(snapshot: Snapshot, of: str = EVENTS) -> None:
    """For answers that have no status of their own, where an empty list would pass for good news."""
    if is_beyond_horizon(snapshot, of):
        raise BeyondHorizonError(f"The answer is unknown. {why_pruned(snapshot, of)} {FIX}")


def advance_horizon(connection: Connection, timestamp: datetime, of: str = EVENTS) -> None:
    insert_new(connection, bookmarks, [{"name": _bookmark(of), "instant": timestamp}])
    behind = (bookmarks.c.name == _bookmark(of)) & (bookmarks.c.instant < timestamp)
    connection.execute(update(bookmarks).where(behind).values(instant=timestamp))


def _bookmark(of: str) -> str:
    return f"horizon of {of}"
