"""The list of jobs that are overdue, with the tables that go stale."""

from lineage.downstream import with_downstream, written_within
from lineage.identity import shown
from lineage.lookup import job_name
from lineage.schedules.misses import count_missed, unfilled_slot
from lineage.schedules.sources import scheduled_job_ids
from lineage.tracing.answers import MissedJob, MissedJobs
from lineage.view import View


def missed_jobs(view: View) -> MissedJobs:
    missed = [
        MissedJob(
            job=job,
            due_at=miss.due_at,
            count=count_missed(view, miss),
            schedule=str(miss.schedule.timetable),
            source=miss.schedule.source,
            datasets=[shown(view, each) for each in with_downstream(view, written_within(view, job_id))],
        )
        for job_id in scheduled_job_ids(view)
        if (miss := unfilled_slot(view, job_id)) and (job := job_name(view, job_id))
    ]
    return MissedJobs(sorted(missed, key=lambda each: (each.due_at, each.job)))
