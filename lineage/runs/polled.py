"""Runs that are known only from polling their scheduler. Their job's other runs say what they did."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import bindparam, func, select

from lineage.attempts import Run
from lineage.runs.attempts import successes_before
from lineage.snapshot import Snapshot, cached
from sql.schema import shapes

_REPORTED_BETWEEN = select(func.min(shapes.c.first_seen), func.max(shapes.c.last_seen)).where(
    shapes.c.job_id == bindparam("job_id"), ~shapes.c.body.contains('"is_polled":true', autoescape=True)
)


def reported_successes(snapshot: Snapshot, job_id: int, at: datetime) -> Iterator[Run]:
    """Those that sent their own closing event, newest first."""
    first, last = _reported_between(snapshot, job_id)
    successes = successes_before(snapshot, job_id, min(at, last), first) if first else ()
    return (success.run for success in successes if not success.event.spec.is_polled)


def as_reported(snapshot: Snapshot, run: Run) -> Run:
    """The run, or if none of its own events arrived, the job's last success before it that sent some."""
    return next(reported_successes(snapshot, run.job_id, run.started_at), run) if run.is_polled else run


@cached
def _reported_between(snapshot: Snapshot, job_id: int) -> tuple[datetime, datetime]:
    first, last = snapshot.connection.execute(_REPORTED_BETWEEN, {"job_id": job_id}).one()
    return first, last
