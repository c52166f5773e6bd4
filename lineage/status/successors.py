"""A job that has gone silent because it was renamed or replaced: a new one writes its table."""

from datetime import datetime, timedelta

from lineage.facts import Role
from lineage.graph.edges import jobs_touching, sources_of
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.schedules.missed import any_schedule, miss_since
from lineage.schedules.sources import Miss, Schedule
from lineage.snapshot import Snapshot
from lineage.status.writers import WriterRecord, writer_records
from lineage.timestamps import DAY, WEEK

# How long the two may both have run, and how long the table may have had neither. At least one period each.
LONGEST_OVERLAP, LONGEST_GAP = timedelta(hours=1), WEEK


def successor_of(
    snapshot: Snapshot, old: WriterRecord, dataset: Name, miss: Miss, at: datetime
) -> Name | None:
    """The job that began to write the table at about the time when this one stopped."""
    if old.write is None:
        return None
    spans, period = jobs_touching(snapshot, dataset, Role.WRITES), _period(miss.schedule, miss.due_at)
    earliest = old.write.started_at - max(period, LONGEST_OVERLAP)
    latest = miss.due_at + max(period, LONGEST_GAP)
    sources = sources_of(snapshot, old.write.run, dataset)
    for new in writer_records(snapshot, dataset, at):
        began_at = spans[new.job_id].first_seen
        if new.write is None or new.written_at <= old.written_at or not earliest < began_at <= latest:
            continue
        family = [new.job_id, *(parent.job_id for parent in parent_jobs(snapshot, new.job_id, at))]
        if miss.schedule.job_id in family:
            continue
        schedule = next(filter(None, (any_schedule(snapshot, member) for member in family)), None)
        # A writer of long standing would have been seen while the old one ran.
        is_new = began_at - spans[old.job_id].first_seen > 1.5 * _period(schedule or miss.schedule, began_at)
        is_copy = (
            bool(sources)
            and began_at > old.written_at
            and sources == sources_of(snapshot, new.write.run, dataset)
        )
        # Nobody would hear of the silence of one without a schedule, so it must keep to the old one's.
        keeps_up = schedule or not miss_since(snapshot, miss.schedule.job_id, new.written_at + period / 2, at)
        if (is_new or is_copy) and keeps_up:
            return new.write.run.job
    return None


def _period(schedule: Schedule, around: datetime) -> timedelta:
    due_at = schedule.timetable.after(around)
    following = due_at and schedule.timetable.after(due_at)
    return following - due_at if due_at and following else DAY
