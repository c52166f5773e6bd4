"""The parts of a job's schedule that cannot be followed."""

from collections.abc import Iterator

from lineage.graph.lookup import job_name
from lineage.graph.parents import with_parent_jobs
from lineage.schedules.assets import never_updated
from lineage.schedules.sources import DECLARED, reported_timetable, schedule_of
from lineage.snapshot import Snapshot
from lineage.text import listed

NAMES_LISTED = 3


def schedule_gaps(snapshot: Snapshot, job_id: int) -> Iterator[tuple[str, str]]:
    """Of the job and those around it, each with its fix."""
    for member in with_parent_jobs(snapshot, job_id, snapshot.at):
        schedule = schedule_of(snapshot, member, snapshot.at)
        if schedule and schedule.source == DECLARED:
            return
        timetable = reported_timetable(snapshot, member, snapshot.at)
        if not (timetable and (timetable.unread or timetable.assets) and (job := job_name(snapshot, member))):
            continue
        unseen = never_updated(snapshot, job.namespace, timetable.assets) if timetable.assets else []
        reason = timetable.unread or (unseen and f"no task is known to update {listed(unseen, NAMES_LISTED)}")
        if reason:
            yield (
                f"Missed runs of {job.name} may go unnoticed: {reason}.",
                "Declare its schedule in the config.",
            )
