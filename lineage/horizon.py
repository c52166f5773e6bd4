"""The instant before which retention has deleted events, so that nothing can be told of it."""

from datetime import datetime

from sqlalchemy import Connection, bindparam, select, update

from lineage.instants import EARLIEST, format_instant
from lineage.view import View, per_view
from sql.errors import BeyondHorizonError
from sql.schema import bookmarks
from sql.upserts import insert_new

# What can have a horizon.
EVENTS, OBSERVATIONS = "events", "observations"
FIX = "Ask about a later time, or restore a backup into another store."

_HORIZON = select(bookmarks.c.instant).where(bookmarks.c.name == bindparam("name"))


@per_view
def horizon(view: View, of: str = EVENTS) -> datetime:
    return view.connection.scalar(_HORIZON, {"name": _bookmark(of)}) or EARLIEST


def is_beyond_horizon(view: View, of: str = EVENTS) -> bool:
    return view.now < horizon(view, of)


def why_untold(view: View, of: str = EVENTS) -> str:
    return f"Retention has deleted the {of} before {format_instant(horizon(view, of))}."


def require_history(view: View, of: str = EVENTS) -> None:
    """For answers that have no status of their own, where an empty list would pass for good news."""
    if is_beyond_horizon(view, of):
        raise BeyondHorizonError(f"The answer is unknown. {why_untold(view, of)} {FIX}")


def advance_horizon(connection: Connection, instant: datetime, of: str = EVENTS) -> None:
    insert_new(connection, bookmarks, [{"name": _bookmark(of), "instant": instant}])
    behind = (bookmarks.c.name == _bookmark(of)) & (bookmarks.c.instant < instant)
    connection.execute(update(bookmarks).where(behind).values(instant=instant))


def _bookmark(of: str) -> str:
    return f"horizon of {of}"
