"""The store as of one instant. Every question is a function of a view."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from lineage.settings import Settings
from sql.store import Store

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Item = TypeVar("Item")
# Pairs of a job id and the time of one of its events.
Moments = set[tuple[int, datetime]]

# How far ahead of ours a producer's clock may run before its events wait for their time.
CLOCK_SKEW = timedelta(minutes=5)
# About 60 MB.
MOST_REMEMBERED = 30_000


@dataclass(frozen=True, eq=False)
class View:
    connection: Connection
    settings: Settings
    # The instant asked about. Deadlines pass by this.
    now: datetime
    # The last event time that is seen.
    at: datetime
    memo: dict[Any, Any] = field(default_factory=dict)
    # Small answers that hold no run, and so can outlive the memo.
    lasting: dict[Any, Any] = field(default_factory=dict)
    # Given by retention, which must know what the answers rest on.
    moments: Moments | None = None

    def rely_on(self, job_id: int, *instants: datetime | None) -> None:
        """Whatever reads events or periods names here those that it used, or retention would delete them."""
        if self.moments is not None:
            self.moments.update((job_id, each) for each in instants if each)


@contextmanager
def open_view(
    store: Store,
    settings: Settings,
    now: datetime,
    at: datetime | None = None,
    moments: Moments | None = None,
) -> Iterator[View]:
    """Without `at`, a view of the present, which also sees events stamped by a slightly fast clock."""
    with store.read() as connection:
        yield View(connection, settings, at or now, at or now + CLOCK_SKEW, moments=moments)


def per_view(
    question: Callable[Concatenate[View, Arguments], Answer],
) -> Callable[Concatenate[View, Arguments], Answer]:
    """Remembers each answer for the life of the view. Takes positional arguments only."""

    @wraps(question)
    def remembered(view: View, /, *arguments: Arguments.args, **_: Arguments.kwargs) -> Answer:
        key = (question, *arguments)
        try:
            answer: Answer = view.memo[key]
        except KeyError:
            answer = view.memo[key] = question(view, *arguments, **_)
        return answer

    return remembered


def in_bounded_memory(view: View, items: Iterable[Item]) -> Iterator[Item]:
    """Empties a large memo between items. Runs compare by identity, so none may be kept across items."""
    limit = None
    for item in items:
        if len(view.memo) > (limit or MOST_REMEMBERED):
            view.memo.clear()
            limit = None
        is_cold = not view.memo
        yield item
        if is_cold:
            # Where one item alone fills the memo, emptying it each time would repeat all of its work.
            limit = max(MOST_REMEMBERED, 3 * len(view.memo))
