"""A job that has gone silent while another writes its table: it was renamed, or somebody stepped in once."""

from datetime import datetime, timedelta

from lineage.attempts import Attempt
from lineage.facts import Role, Trigger
from lineage.graph.edges import jobs_touching, sources_of
from lineage.graph.parents import with_parent_jobs
from lineage.names import Name
from lineage.runs.attempts import period_holder, successes_before
from lineage.schedules.missed import any_schedule, miss_since
from lineage.schedules.sources import Miss, Schedule
from lineage.snapshot import Snapshot
from lineage.status.writers import WriterRecord, writer_records
from lineage.timestamps import DAY, LATEST, WEEK

# How long the two may both have run, and how long the table may have had neither. At least one period each.
LONGEST_OVERLAP, LONGEST_GAP = timedelta(hours=1), WEEK


def successor_of(
    snapshot: Snapshot, old: WriterRecord, dataset: Name, miss: Miss, at: datetime
) -> Name | None:
    """The job that began to write the table at about the time when this one stopped, and goes on doing so."""
    if old.write is None:
        return None
    spans, period = jobs_touching(snapshot, dataset, Role.WRITES), _period(miss.schedule, miss.due_at)
    earliest, latest = _handover_from(old, period), miss.due_at + max(period, LONGEST_GAP)
    sources = sources_of(snapshot, old.write.run, dataset)
    for new in writer_records(snapshot, dataset, at):
        began_at = spans[new.job_id].first_seen
        if new.write is None or new.written_at <= old.written_at or not earliest < began_at <= latest:
            continue
        if miss.schedule.job_id in with_parent_jobs(snapshot, new.job_id, at):
            continue
        schedule = _schedule_around(snapshot, new.job_id, at) or miss.schedule
        # A writer of long standing would have been seen while the old one ran.
        is_new = began_at - spans[old.job_id].first_seen > 1.5 * _period(schedule, began_at)
        is_copy = (
            bool(sources)
            and began_at > old.written_at
            and sources == sources_of(snapshot, new.write.run, dataset)
        )
        if (is_new or is_copy) and stands_in(snapshot, new.write, old, dataset, miss, at):
            return new.write.run.job
    return None


def stands_in(
    snapshot: Snapshot, write: Attempt, old: WriterRecord, dataset: Name, miss: Miss, at: datetime
) -> bool:
    """Whether another job's last write still makes up for the runs that the old one goes on missing."""
    job_id, period = write.run.job_id, _period(miss.schedule, miss.due_at)
    schedule = _schedule_around(snapshot, job_id, at)
    # A replacement may have a slower schedule, but a weekly rebuild beside the old job replaces nothing.
    is_new = jobs_touching(snapshot, dataset, Role.WRITES)[job_id].first_seen > _handover_from(old, period)
    due_by = write.ended_at + (max(1.5 * period, LONGEST_GAP) if is_new else 1.5 * period)
    if schedule and _is_due_again(snapshot, write, schedule, due_by, at):
        return True
    # Nobody would hear of its own silence, so it must keep to the old schedule. If it recurs, at any hour.
    earlier = successes_before(
        snapshot, job_id, write.started_at - period / 2, write.started_at - 1.5 * period
    )
    slack = 1.5 * period if schedule or next(earlier, None) else period / 2
    return miss_since(snapshot, miss.schedule.job_id, write.ended_at + slack, at) is None


def _is_due_again(snapshot: Snapshot, write: Attempt, schedule: Schedule, by: datetime, at: datetime) -> bool:
    """Whether its own schedule will repeat the write by then, or else report a miss."""
    period = period_holder(write.run).period
    trigger = period.trigger if period else None
    if trigger is Trigger.ASSET:
        return True
    if (schedule.timetable.after(write.ended_at) or LATEST) > by:
        return False
    # A run by hand may write a table that the scheduled ones never do.
    later = successes_before(snapshot, schedule.job_id, at, write.ended_at)
    return trigger is Trigger.SCHEDULED or all(success.started_at <= write.ended_at for success in later)


def _schedule_around(snapshot: Snapshot, job_id: int, at: datetime) -> Schedule | None:
    family = with_parent_jobs(snapshot, job_id, at)
    return next(filter(None, (any_schedule(snapshot, member) for member in family)), None)


def _handover_from(old: WriterRecord, period: timedelta) -> datetime:
    return (old.write.started_at if old.write else old.written_at) - max(period, LONGEST_OVERLAP)


def _period(schedule: Schedule, around: datetime) -> timedelta:
    due_at = schedule.timetable.after(around)
    following = due_at and schedule.timetable.after(due_at)
    return following - due_at if due_at and following else DAY
