"""When a job's runs started and ended. A forecast needs thousands, so only their times are read."""

from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from sqlalchemy import bindparam, case, func, or_, select

from lineage.facts import State
from lineage.snapshot import Snapshot
from sql.schema import run_events

RUNS_REPLAYED = 40
LONGEST_HISTORY = timedelta(days=400)
WIDENING = 8

_event = run_events.c
_has_ended = _event.state >= State.COMPLETE.value
_OFF_SCHEDULE = ('"trigger":"manual"', '"trigger":"backfill"', '"rerun":true')
# The tries and map indexes of a task in one DAG run count as one run.
_TIMINGS = (
    select(
        func.min(_event.event_time),
        func.max(_event.event_time),
        func.max(case((_event.state == State.COMPLETE.value, _event.event_time))),
        func.max(case((_has_ended, _event.event_time))),
        func.count(case((_event.detail.contains('"map_index"'), _event.run_key)).distinct()),
        func.count(case((_has_ended, _event.run_key)).distinct()),
        func.count(case((or_(*map(_event.detail.contains, _OFF_SCHEDULE)), 1))),
    )
    .where(_event.job_id == bindparam("job_id"), _event.state >= State.START.value)
    .where(_event.event_time.between(bindparam("since"), bindparam("at")))
    .group_by(func.coalesce(_event.parent_key, _event.run_key))
)


class Timing(NamedTuple):
    """In seconds since 1970."""

    start: float
    # None while it runs.
    end: float | None
    has_succeeded: bool
    is_scheduled: bool


def timings_of(snapshot: Snapshot, job_id: int, since: datetime) -> list[Timing]:
    """Oldest first: those since that time, and enough earlier ones to replay."""
    span = max(snapshot.at - since, timedelta(hours=1))
    while True:
        asked = {"job_id": job_id, "since": snapshot.at - span, "at": snapshot.at}
        rows = sorted(snapshot.connection.execute(_TIMINGS, asked), key=lambda row: row[0])
        if len(rows) > RUNS_REPLAYED + 2 or span >= LONGEST_HISTORY:
            break
        # Straight to about the right span, once the job's rhythm shows.
        factor = 1.2 * (RUNS_REPLAYED + 3) / len(rows) if len(rows) > 2 else WIDENING
        span = min(span * max(factor, 2), LONGEST_HISTORY)
    # The first may have been cut off from its start.
    return [_timing(*row) for row in rows[span < LONGEST_HISTORY :]]


def usual_gap(times: list[float]) -> float | None:
    gaps = [later - earlier for earlier, later in pairwise(times[-RUNS_REPLAYED:])]
    return (median(gaps) or None) if gaps else None


def _timing(
    first: datetime,
    last: datetime,
    succeeded_at: datetime | None,
    ended_at: datetime | None,
    indexes: int,
    ends: int,
    off_schedule: int,
) -> Timing:
    is_over = ended_at == last and ends >= indexes
    return Timing(
        first.timestamp(),
        last.timestamp() if is_over else None,
        is_over and succeeded_at == last,
        not off_schedule,
    )
