"""When the passing of time alone will change a verdict. Stored, so that an idle sweep is one query."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection, select

from lineage.attempts import RETRY_WAIT, attempts_of
from lineage.history import unsettled_runs
from lineage.schedules.misses import next_deadline
from lineage.view import View
from sql.schema import deadlines
from sql.upserts import delete_among, replace_rows

EVENTS_WATCHED = 60


def jobs_fallen_due(view: View) -> set[int]:
    return set(view.connection.scalars(select(deadlines.c.job_id).where(deadlines.c.due_at <= view.now)))


def next_wakeup(view: View, job_id: int) -> datetime | None:
    runs = unsettled_runs(view, job_id, view.now - RETRY_WAIT, EVENTS_WATCHED)
    waiting = (each.deadline for run in runs for each in attempts_of(view, run).values())
    return min(filter(None, (next_deadline(view, job_id), *waiting)), default=None)


def save_wakeups(connection: Connection, wakeups: Mapping[int, datetime | None]) -> None:
    delete_among(connection, deadlines.c.job_id, (job_id for job_id, due_at in wakeups.items() if not due_at))
    rows = ({"job_id": job_id, "due_at": due_at} for job_id, due_at in wakeups.items() if due_at)
    replace_rows(connection, deadlines, rows)
