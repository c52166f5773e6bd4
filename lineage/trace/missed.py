"""The list of jobs that are overdue, with the tables that go stale."""

from collections.abc import Iterable
from datetime import datetime

from lineage.graph.edges import current_outputs, with_nested_jobs
from lineage.graph.identity import shown
from lineage.graph.lookup import job_name
from lineage.graph.overrides import accepted_until
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.schedules.learned import learnable_job_ids
from lineage.schedules.missed import Miss, count_missed, unfilled_slot
from lineage.schedules.overruns import busy_job_ids, describe_overruns, overrunning_attempt
from lineage.schedules.sources import scheduled_job_ids
from lineage.snapshot import Snapshot, in_bounded_memory, require_history
from lineage.timestamps import EARLIEST
from lineage.trace.answers import MissedJob, MissedJobs
from lineage.trace.downstream import with_downstream, written_within


def missed_jobs(snapshot: Snapshot) -> MissedJobs:
    require_history(snapshot)
    expected = {*scheduled_job_ids(snapshot), *learnable_job_ids(snapshot, unless_on_time=True)}
    slow = [
        (attempt, _stale(snapshot, job_id))
        for job_id in busy_job_ids(snapshot)
        if (attempt := overrunning_attempt(snapshot, job_id))
    ]
    return MissedJobs(missed_among(snapshot, expected), describe_overruns(snapshot, slow))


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
        if (miss := _unaccepted_miss(snapshot, job_id)) and (job := job_name(snapshot, job_id))
    ]
    return sorted(missed, key=lambda each: (each.due_at, each.job))


def is_overdue(snapshot: Snapshot, job_id: int) -> bool:
    """Whether `missed_among` would list it, without the walk downstream."""
    return _unaccepted_miss(snapshot, job_id) is not None


def _stale(snapshot: Snapshot, job_id: int) -> list[Name]:
    return [shown(snapshot, each) for each in with_downstream(snapshot, written_within(snapshot, job_id))]


def _unaccepted_miss(snapshot: Snapshot, job_id: int) -> Miss | None:
    miss = unfilled_slot(snapshot, job_id)
    if miss and (accepted := _accepted_by_tasks(snapshot, job_id)) >= miss.due_at:
        return unfilled_slot(snapshot, job_id, accepted)
    return miss


def _accepted_by_tasks(snapshot: Snapshot, job_id: int) -> datetime:
    """A trace names the task, so a DAG's miss is accepted once it is for each task that writes."""
    writers = [each for each in with_nested_jobs(snapshot, [job_id]) if current_outputs(snapshot, each)]
    tasks = (
        around.child.key
        for writer in writers
        for around in parent_jobs(snapshot, writer, snapshot.at)
        if around.job_id == job_id
    )
    accepted = min((accepted_until(snapshot, each) for each in tasks), default=EARLIEST)
    return EARLIEST if job_id in writers else accepted
