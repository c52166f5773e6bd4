"""The list of jobs that are overdue, with the tables that go stale."""

from collections.abc import Iterable
from datetime import datetime

from lineage.decisions import accepted_until
from lineage.downstream import with_downstream, written_within
from lineage.enclosure import enclosers
from lineage.graph import current_outputs, with_nested_jobs
from lineage.horizon import require_history
from lineage.identity import shown
from lineage.instants import EARLIEST
from lineage.lookup import job_name
from lineage.names import Name
from lineage.schedules.learned import learnable_job_ids
from lineage.schedules.misses import Miss, count_missed, unfilled_slot
from lineage.schedules.overruns import busy_job_ids, describe_overruns, overrunning_attempt
from lineage.schedules.sources import scheduled_job_ids
from lineage.tracing.answers import MissedJob, MissedJobs
from lineage.view import View, in_bounded_memory


def missed_jobs(view: View) -> MissedJobs:
    require_history(view)
    expected = {*scheduled_job_ids(view), *learnable_job_ids(view, unless_on_time=True)}
    slow = [
        (attempt, _stale(view, job_id))
        for job_id in busy_job_ids(view)
        if (attempt := overrunning_attempt(view, job_id))
    ]
    return MissedJobs(missed_among(view, expected), describe_overruns(view, slow))


def missed_among(view: View, job_ids: Iterable[int]) -> list[MissedJob]:
    missed = [
        MissedJob(
            job=job,
            due_at=miss.due_at,
            count=count_missed(view, miss),
            schedule=str(miss.schedule),
            source=miss.schedule.source,
            datasets=_stale(view, job_id),
        )
        for job_id in in_bounded_memory(view, job_ids)
        if (miss := _unaccepted_miss(view, job_id)) and (job := job_name(view, job_id))
    ]
    return sorted(missed, key=lambda each: (each.due_at, each.job))


def is_overdue(view: View, job_id: int) -> bool:
    """Whether `missed_among` would list it, without the walk downstream."""
    return _unaccepted_miss(view, job_id) is not None


def _stale(view: View, job_id: int) -> list[Name]:
    return [shown(view, each) for each in with_downstream(view, written_within(view, job_id))]


def _unaccepted_miss(view: View, job_id: int) -> Miss | None:
    miss = unfilled_slot(view, job_id)
    if miss and (accepted := _accepted_by_tasks(view, job_id)) >= miss.due_at:
        return unfilled_slot(view, job_id, accepted)
    return miss


def _accepted_by_tasks(view: View, job_id: int) -> datetime:
    """A trace names the task, so a DAG's miss is accepted once it is for each task that writes."""
    writers = [each for each in with_nested_jobs(view, [job_id]) if current_outputs(view, each)]
    tasks = (
        around.child.key
        for writer in writers
        for around in enclosers(view, writer, view.at)
        if around.job_id == job_id
    )
    accepted = min((accepted_until(view, each) for each in tasks), default=EARLIEST)
    return EARLIEST if job_id in writers else accepted
