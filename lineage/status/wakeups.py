"""When the passing of time alone will change a verdict. Stored, so that an idle sweep is one query."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection, select

from lineage.runs.attempts import RETRY_WAIT, attempts_of
from lineage.runs.history import unsettled_runs
from lineage.schedules.missed import next_deadline
from lineage.snapshot import Snapshot
from sql.schema import deadlines
from sql.upserts import delete_among, replace_rows

EVENTS_WATCHED = 60


def jobs_fallen_due(snapshot: Snapshot) -> set[int]:
    return set(
        snapshot.connection.scalars(select(deadlines.c.job_id).where(deadlines.c.due_at <= snapshot.now))
    )


def next_wakeup(snapshot: Snapshot, job_id: int) -> datetime | None:
    runs = unsettled_runs(snapshot, job_id, snapshot.now - RETRY_WAIT, EVENTS_WATCHED)
    waiting = (each.deadline for run in runs for each in attempts_of(snapshot, run).values())
    return min(filter(None, (next_deadline(snapshot, job_id), *waiting)), default=None)


def save_wakeups(connection: Connection, wakeups: Mapping[int, datetime | None]) -> None:
    delete_among(connection, deadlines.c.job_id, (job_id for job_id, due_at in wakeups.items() if not due_at))
    rows = ({"job_id": job_id, "due_at": due_at} for job_id, due_at in wakeups.items() if due_at)
    replace_rows(connection, deadlines, rows)
