"""What a scheduler has said of its jobs when it was asked, above all why one of them cannot start."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import pairwise

import msgspec
from sqlalchemy import Connection, bindparam, delete, func, select

from lineage.attempts import Action
from lineage.ingest.changes import mark_jobs
from lineage.runs.history import start_after
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import LATEST
from sql.columns import to_json
from sql.schema import scheduler_states
from sql.upserts import replace_rows

# A job's latest state is kept for good.
KEPT = timedelta(days=100)


class Reason(StrEnum):
    """The values are in the API."""

    PAUSED = "paused"
    IMPORT_ERROR = "import_error"
    REMOVED = "removed"
    SCHEDULER_DOWN = "scheduler_down"
    MAX_ACTIVE_RUNS = "max_active_runs"
    POOL = "pool"

    @property
    def words(self) -> str:
        return {Reason.POOL: "no free pool slot", Reason.MAX_ACTIVE_RUNS: self.value}.get(
            self, self.value.replace("_", " ")
        )


class JobState(msgspec.Struct, frozen=True, omit_defaults=True):
    reason: Reason | None = None
    message: str = ""
    # What to do about it.
    command: str | None = None
    advice: str | None = None
    actions: tuple[Action, ...] = ()
    # Equal for all the jobs that one cause stops.
    shared_key: int | None = None
    # Its scheduler makes a run for every data interval.
    catches_up: bool = False


class Period(msgspec.Struct, frozen=True):
    state: JobState
    since: datetime
    # None while it lasts.
    until: datetime | None


_STATE = msgspec.json.Decoder(JobState)
_row = scheduler_states.c
_ANY = select(_row.job_id).limit(1)
_OF_JOB = (
    select(_row.since, _row.body)
    .where(_row.job_id == bindparam("job_id"), _row.since <= bindparam("at"))
    .order_by(_row.since)
)


def latest_states(connection: Connection) -> dict[int, JobState]:
    last = select(_row.job_id, func.max(_row.since).label("since")).group_by(_row.job_id).subquery()
    query = select(_row.job_id, _row.body).join(
        last, (last.c.job_id == _row.job_id) & (last.c.since == _row.since)
    )
    return {job_id: _STATE.decode(body) for job_id, body in connection.execute(query)}


def record_states(connection: Connection, changed: Mapping[int, JobState], now: datetime) -> None:
    for job_id in changed:
        connection.execute(delete(scheduler_states).where(_row.job_id == job_id, _row.since < now - KEPT))
    rows = ({"job_id": job_id, "since": now, "body": to_json(state)} for job_id, state in changed.items())
    replace_rows(connection, scheduler_states, rows)
    mark_jobs(connection, [(job_id, now) for job_id in changed])


def current_state(snapshot: Snapshot, job_id: int) -> JobState:
    return next((period.state for period in _periods(snapshot, job_id)[-1:]), JobState())


@cached
def reasons_since(snapshot: Snapshot, job_id: int, since: datetime) -> list[Period]:
    """What has stopped the job between that time and its next start, oldest first."""
    stops = [
        period
        for period in _periods(snapshot, job_id)
        if period.state.reason and (period.until or LATEST) > since
    ]
    until = (start_after(snapshot, job_id, since) if stops else None) or LATEST
    return [period for period in stops if period.since <= until]


def shared_keys(snapshot: Snapshot, job_id: int) -> set[int]:
    return {period.state.shared_key for period in _periods(snapshot, job_id) if period.state.shared_key}


def catching_up_since(snapshot: Snapshot, job_id: int) -> datetime | None:
    since = None
    for period in _periods(snapshot, job_id):
        since = (since or period.since) if period.state.catches_up else None
    return since


@cached
def _periods(snapshot: Snapshot, job_id: int) -> list[Period]:
    if not _has_states(snapshot):
        return []
    rows = snapshot.connection.execute(_OF_JOB, {"job_id": job_id, "at": snapshot.at}).all()
    return [
        Period(_STATE.decode(row.body), row.since, following and following.since)
        for row, following in pairwise([*rows, None])
        if row
    ]


@cached
def _has_states(snapshot: Snapshot) -> bool:
    return snapshot.connection.scalar(_ANY) is not None
