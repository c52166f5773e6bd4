"""The list of jobs that are overdue, with the tables that go stale."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from sqlalchemy import Select, select

from lineage.graph.identity import shown
from lineage.graph.lookup import job_name
from lineage.names import Name
from lineage.schedules.learned import learnable_job_ids
from lineage.schedules.missed import count_missed, unaccepted_miss
from lineage.schedules.overruns import describe_overruns, overruns_since
from lineage.schedules.sources import scheduled_job_ids
from lineage.snapshot import Snapshot, in_bounded_memory, require_history
from lineage.status.table import stored_basis
from lineage.trace.answers import MissedJob, MissedJobs
from lineage.trace.downstream import with_downstream, written_within
from sql.schema import job_status, jobs, marks

# A run that began longer ago is no longer listed as overrunning.
LONGEST_RUN = timedelta(days=30)


def missed_jobs(snapshot: Snapshot) -> MissedJobs:
    require_history(snapshot)
    expected = {*scheduled_job_ids(snapshot), *learnable_job_ids(snapshot, unless_on_time=True)}
    slow = [
        (attempt, _stale(snapshot, job_id))
        for job_id in _maybe_running(snapshot)
        for attempt in overruns_since(snapshot, job_id, snapshot.now - LONGEST_RUN)[:1]
    ]
    return MissedJobs(missed_among(snapshot, expected), describe_overruns(slow))


def _maybe_running(snapshot: Snapshot) -> list[int]:
    """For the present, the last sweep knows, but for the jobs that have sent something since."""
    queries: list[Select[Any]] = [select(jobs.c.job_id).where(jobs.c.last_seen > snapshot.now - LONGEST_RUN)]
    if snapshot.at > snapshot.now and stored_basis(snapshot.connection):
        unsettled = select(job_status.c.job_id).where(job_status.c.unsettled_since.is_not(None))
        queries = [unsettled, select(marks.c.job_id).where(marks.c.job_id.is_not(None)).distinct()]
    return sorted({job_id for query in queries for job_id in snapshot.connection.scalars(query)})


def missed_among(snapshot: Snapshot, job_ids: Iterable[int]) -> list[MissedJob]:
    missed = [
        MissedJob(
            job=job,
            due_at=miss.due_at,
            count=count_missed(snapshot, miss),
            schedule=str(miss.schedule),
            source=miss.schedule.source,
            datasets=_stale(snapshot, job_id),
        )
        for job_id in in_bounded_memory(snapshot, job_ids)
        if (miss := unaccepted_miss(snapshot, job_id)) and (job := job_name(snapshot, job_id))
    ]
    return sorted(missed, key=lambda each: (each.due_at, each.job))


def _stale(snapshot: Snapshot, job_id: int) -> list[Name]:
    return [shown(snapshot, each) for each in with_downstream(snapshot, written_within(snapshot, job_id))]
