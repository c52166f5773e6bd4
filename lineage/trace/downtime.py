"""What a trace cannot vouch for, because no server was there to take events."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from sqlalchemy import select

from lineage.attempts import Run
from lineage.names import Name
from lineage.producers.registry import reconciler_of
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import format_timestamp
from lineage.trace.answers import Gap
from sql.schema import bookmarks

DOWN, UP = "down", "up"
# A table that nothing has built for longer than this was hardly built in the downtime.
MENTIONED_FOR = timedelta(days=7)
FIX = "Look for runs of that time where they ran. To lose none next time, see docs/downtime.md."


def downtime_gaps(snapshot: Snapshot, name: Name, last_runs: Iterable[Run]) -> Iterator[Gap]:
    """`last_runs` are the latest that the answer rests on. A job that has run since has told what is so."""
    down, up = _last_downtime(snapshot)
    if down is None or up is None or not up <= snapshot.at <= up + MENTIONED_FOR:
        return
    if any(run.started_at < up and not _loses_nothing(snapshot, run) for run in last_runs):
        span = f"from {format_timestamp(down)} until {format_timestamp(up)}"
        yield Gap(name, f"Hopwatch was down {span}, so events may be missing.", FIX)


def _loses_nothing(snapshot: Snapshot, run: Run) -> bool:
    settings = snapshot.settings
    is_polled = run.job.namespace in settings.polled_namespaces and reconciler_of(run).scheduled_job(run)
    return bool(settings.has_buffer or is_polled or run.spec.is_buffered)


@cached
def _last_downtime(snapshot: Snapshot) -> tuple[datetime | None, datetime | None]:
    query = select(bookmarks.c.name, bookmarks.c.instant).where(bookmarks.c.name.in_([DOWN, UP]))
    found = {row.name: row.instant for row in snapshot.connection.execute(query)}
    return found.get(DOWN), found.get(UP)
