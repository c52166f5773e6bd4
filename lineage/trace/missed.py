"""The list of jobs that are overdue or overrunning, with the tables that go stale."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import select

from lineage.graph.identity import shown
from lineage.graph.lookup import job_name
from lineage.graph.parents import with_nested_jobs
from lineage.names import Name
from lineage.runs.history import latest_run
from lineage.schedules.learned import learnable_job_ids
from lineage.schedules.missed import count_missed, is_overdue, unaccepted_miss
from lineage.schedules.overruns import describe_overruns, overruns_since
from lineage.schedules.sources import declared_jobs, scheduled_job_ids
from lineage.schedules.states import current_state
from lineage.snapshot import Snapshot, in_bounded_memory, require_history
from lineage.status.overlay import Overlay, changes_since_sweep
from lineage.status.table import StatusUpdate
from lineage.trace.answers import MissedJob, MissedJobs
from lineage.trace.downstream import with_downstream, written_within
from sql.schema import job_status, jobs, nestings
from sql.schema.status import overdue_jobs

# A run that began longer ago is no longer listed as overrunning.
LONGEST_RUN = timedelta(days=30)


def missed_jobs(snapshot: Snapshot) -> MissedJobs:
    require_history(snapshot)
    slow = [
        (attempt, _stale(snapshot, written_within(snapshot, job_id)))
        for job_id in _maybe_running(snapshot)
        for attempt in overruns_since(snapshot, job_id, snapshot.now - LONGEST_RUN)[:1]
    ]
    return MissedJobs(missed_among(snapshot, overdue_job_ids(snapshot)), describe_overruns(slow))


def missed_among(snapshot: Snapshot, job_ids: Iterable[int]) -> list[MissedJob]:
    """The children that a schedule was meant for are listed under the job that has the schedule."""
    missed: dict[int, MissedJob] = {}
    tables: dict[int, set[Name]] = defaultdict(set)
    for job_id in in_bounded_memory(snapshot, job_ids):
        miss = unaccepted_miss(snapshot, job_id)
        if miss is None or (job := job_name(snapshot, scheduled := miss.schedule.job_id)) is None:
            continue
        tables[scheduled] |= written_within(snapshot, job_id)
        if scheduled not in missed or miss.due_at < missed[scheduled].due_at:
            state = current_state(snapshot, scheduled)
            missed[scheduled] = MissedJob(
                job=job,
                due_at=miss.due_at,
                count=count_missed(snapshot, miss),
                schedule=str(miss.schedule),
                source=miss.schedule.source,
                datasets=[],
                reason=state.reason,
                message=state.message or None,
            )
    entries = (replace(entry, datasets=_stale(snapshot, tables[job_id])) for job_id, entry in missed.items())
    return sorted(entries, key=lambda entry: (entry.due_at, entry.job))


def overdue_job_ids(snapshot: Snapshot) -> list[int]:
    """The longest overdue first."""
    overlay = overdue_rows(snapshot, changes_since_sweep(snapshot))
    rows = overlay.stored(snapshot, select(overdue_jobs)) + overlay.rows
    return [row["job_id"] for row in sorted(rows, key=lambda row: (row["due_at"], row["job_id"]))]


def overdue_rows(snapshot: Snapshot, update: StatusUpdate | None) -> Overlay:
    if update:
        suspects = {job_id for job_id, status in update.jobs.items() if status.missed}
    else:
        suspects = {*scheduled_job_ids(snapshot), *learnable_job_ids(snapshot, unless_on_time=True)}
        suspects.update(with_nested_jobs(snapshot, _selecting_jobs(snapshot)))
    rows = [
        {"job_id": job_id, "due_at": miss.due_at}
        for job_id in in_bounded_memory(snapshot, suspects)
        if is_overdue(snapshot, job_id) and (miss := unaccepted_miss(snapshot, job_id))
    ]
    return Overlay(overdue_jobs.c.job_id, update.jobs if update and not update.is_complete else None, rows)


def _selecting_jobs(snapshot: Snapshot) -> list[int]:
    """Those that may be on time themselves, and yet leave a child unbuilt."""
    parents = snapshot.connection.scalars(select(nestings.c.parent_job_id).distinct()).all()
    return [
        job_id
        for job_id in in_bounded_memory(snapshot, parents)
        if (run := latest_run(snapshot, job_id, snapshot.at))
        and run.traits.selects_children
        and (not run.parent_link or job_id in declared_jobs(snapshot))
    ]


def _maybe_running(snapshot: Snapshot) -> list[int]:
    if update := changes_since_sweep(snapshot):
        query = select(job_status.c.job_id).where(job_status.c.unsettled_since.is_not(None))
        started = {job_id for job_id, status in update.jobs.items() if status.unsettled_since}
    else:
        query, started = select(jobs.c.job_id).where(jobs.c.last_seen > snapshot.now - LONGEST_RUN), set()
    return sorted(started.union(snapshot.connection.scalars(query)))


def _stale(snapshot: Snapshot, written: set[Name]) -> list[Name]:
    return [shown(snapshot, dataset) for dataset in with_downstream(snapshot, written)]
