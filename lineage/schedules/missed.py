"""Runs that never started."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain, islice, takewhile

from lineage.attempts import UNSETTLED
from lineage.graph.job_datasets import current_outputs
from lineage.graph.overrides import accepted_until, excused_until, has_decisions, is_retired
from lineage.graph.parents import parent_jobs, with_nested_jobs, with_parent_jobs
from lineage.runs.attempts import attempts_before
from lineage.runs.history import last_heard, latest_run
from lineage.schedules.assets import asset_schedule, awaited_run
from lineage.schedules.learned import learned_schedule, unfilled_due_times
from lineage.schedules.selections import own_expectation
from lineage.schedules.sources import (
    ASSET,
    LEARNED,
    Miss,
    Schedule,
    deadline,
    declared_jobs,
    due_times_after,
    fills_at,
    last_filled,
    next_unfilled,
    schedule_of,
)
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST, LATEST
from lineage.timetables import Base, Cron

MOST_COUNTED = 50_000


def is_expected(snapshot: Snapshot, job_id: int) -> bool:
    return any_schedule(snapshot, job_id) is not None


def is_abandoned(snapshot: Snapshot, job_id: int) -> bool:
    """Whether the job has been silent for longer than edges last, with nothing expected of it."""
    run, limit = latest_run(snapshot, job_id, snapshot.at), snapshot.settings.edges_expire_after
    if run is None or run.streaming or snapshot.now - (last := run.events[-1]).event_time <= limit:
        return False
    # An old file would have no graph at all. Its jobs age from its import, or as their neighbours go on.
    if (
        snapshot.now - last.arrived_at <= limit
        and last_heard(snapshot, run.job.namespace) - last.event_time <= limit
    ):
        return False
    family = with_parent_jobs(snapshot, job_id, snapshot.at)
    return not any(member in declared_jobs(snapshot) or is_expected(snapshot, member) for member in family)


def any_schedule(snapshot: Snapshot, job_id: int) -> Schedule | None:
    """Declared, reported, driven by assets, or learned."""
    found = (
        source(snapshot, job_id, snapshot.at) for source in (schedule_of, asset_schedule, learned_schedule)
    )
    return next(filter(None, found), None)


def first_unfilled(snapshot: Snapshot, job_id: int, after: datetime = EARLIEST) -> Miss | None:
    """The first due time that is still empty, whatever was run by hand since."""
    return _first(
        _first_unfilled_timed(snapshot, job_id, after), _untimed_miss(snapshot, job_id, after, snapshot.at)
    )


def miss_since(snapshot: Snapshot, job_id: int, since: datetime, timestamp: datetime) -> Miss | None:
    """The first run due after `since` that did not start in time."""
    return _first(
        _timed_miss(snapshot, job_id, since, timestamp), _untimed_miss(snapshot, job_id, since, timestamp)
    )


def next_deadline(snapshot: Snapshot, job_id: int) -> datetime | None:
    """When the next run will count as missed, unless it starts."""
    # No grace is this long, and a job that has been dead for a year need not be counted through.
    since = snapshot.now - timedelta(days=2) if learned_schedule(snapshot, job_id, snapshot.at) else EARLIEST
    coming = (
        untimed.missed_at
        for untimed in _untimed(snapshot, job_id, since, snapshot.at)
        if untimed.missed_at > snapshot.now
    )
    return min(filter(None, (_next_timed_deadline(snapshot, job_id), next(coming, None))), default=None)


def count_missed(snapshot: Snapshot, miss: Miss) -> int:
    if miss.schedule.source == ASSET:
        # A scheduler answers all the updates that are waiting with one run.
        return 1
    grace = miss.missed_at - miss.schedule.timetable.latest_reading(miss.due_at)
    following = due_times_after(miss.schedule.timetable, miss.due_at)
    if miss.schedule == learned_schedule(snapshot, miss.schedule.job_id, snapshot.at):
        following = unfilled_due_times(snapshot, miss.schedule, snapshot.at, miss.due_at)
    later = takewhile(lambda due_time: due_time + grace <= snapshot.now, following)
    due_times = list(islice(later, MOST_COUNTED - 1))
    # A clock change can put the last deadlines later than the first one's grace suggests.
    while due_times and deadline(miss.schedule, due_times[-1]) > snapshot.now:
        due_times.pop()
    return 1 + len(due_times)


def missed_due_times(snapshot: Snapshot, miss: Miss) -> Iterator[datetime]:
    due_times = chain([miss.due_at], due_times_after(miss.schedule.timetable, miss.due_at))
    return islice(due_times, count_missed(snapshot, miss))


def _first(*misses: Miss | None) -> Miss | None:
    return min(filter(None, misses), key=lambda miss: miss.due_at, default=None)


def _untimed_miss(snapshot: Snapshot, job_id: int, since: datetime, timestamp: datetime) -> Miss | None:
    first = next(_untimed(snapshot, job_id, since, timestamp), None)
    return first if first and first.missed_at <= min(timestamp, snapshot.now) else None


def _untimed(snapshot: Snapshot, job_id: int, since: datetime, timestamp: datetime) -> Iterator[Miss]:
    """The runs that an asset or a learned cadence calls for, overdue or not."""
    schedule = asset_schedule(snapshot, job_id, timestamp) or learned_schedule(snapshot, job_id, timestamp)
    if schedule is None or is_retired(snapshot, job_id):
        return
    since = max(since, excused_until(snapshot, job_id))
    if schedule.source == LEARNED:
        for due_time in unfilled_due_times(snapshot, schedule, timestamp, since):
            yield Miss(schedule, due_time, deadline(schedule, due_time))
    elif awaited := awaited_run(snapshot, schedule, timestamp, since):
        yield Miss(schedule, *awaited)


def _first_unfilled_timed(snapshot: Snapshot, job_id: int, after: datetime) -> Miss | None:
    schedule = _live_schedule(snapshot, job_id, snapshot.at)
    due_time = schedule and next_unfilled(
        snapshot, schedule, snapshot.at, max(after, excused_until(snapshot, job_id))
    )
    if schedule and due_time and (missed_at := deadline(schedule, due_time)) <= snapshot.now:
        return Miss(schedule, due_time, missed_at)
    return None


def _timed_miss(snapshot: Snapshot, job_id: int, since: datetime, timestamp: datetime) -> Miss | None:
    """The first due time after `since` not filled in time. A late start clears nothing until it ends."""
    schedule = _live_schedule(snapshot, job_id, timestamp)
    if schedule is None:
        return None
    since = max(since, excused_until(snapshot, job_id))
    if since >= timestamp or _has_no_due_time(schedule.timetable, since, timestamp):
        return None
    since = max(since, _last_scheduled_end(snapshot, schedule, since, timestamp))
    due_time = next_unfilled(snapshot, schedule, since, since) if since > EARLIEST else None
    if due_time is None or _changed_since(snapshot, schedule, since):
        due_time = next_unfilled(snapshot, schedule, timestamp, since)
    while due_time and (missed_at := deadline(schedule, due_time)) <= min(timestamp, snapshot.now):
        filled = last_filled(snapshot, schedule, missed_at)
        following = next_unfilled(snapshot, schedule, missed_at, since)
        if filled is None or following is None or following <= due_time:
            return Miss(schedule, due_time, missed_at) if following else None
        due_time = following
    return None


def _has_no_due_time(timetable: Base, since: datetime, until: datetime) -> bool:
    """True of most tables most of the time, and known without reading the store."""
    return isinstance(timetable, Cron) and since > EARLIEST and (timetable.after(since) or LATEST) > until


def _next_timed_deadline(snapshot: Snapshot, job_id: int) -> datetime | None:
    schedule = _live_schedule(snapshot, job_id, snapshot.at)
    if schedule is None:
        return None
    due_time = next_unfilled(snapshot, schedule, snapshot.at)
    if due_time and (overdue_at := deadline(schedule, due_time)) <= snapshot.now:
        due_time = next_unfilled(snapshot, schedule, snapshot.at, snapshot.now - (overdue_at - due_time))
    if due_time is None:
        return None
    deadlines = (
        deadline(schedule, due_time)
        for due_time in chain([due_time], due_times_after(schedule.timetable, due_time))
    )
    return next((next_at for next_at in deadlines if next_at > snapshot.now), None)


def _live_schedule(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Schedule | None:
    schedule = schedule_of(snapshot, job_id, timestamp)
    return None if schedule is None or is_retired(snapshot, job_id) else schedule


def _changed_since(snapshot: Snapshot, schedule: Schedule, since: datetime) -> bool:
    return schedule_of(snapshot, schedule.job_id, since) != schedule


def _last_scheduled_end(
    snapshot: Snapshot, schedule: Schedule, since: datetime, timestamp: datetime
) -> datetime:
    """Once a scheduled run is over, its outcome speaks for the job, and earlier misses no longer do."""
    for attempt in attempts_before(snapshot, schedule.job_id, timestamp):
        if attempt.ended_at <= since:
            break
        # Clearing the last run that did start says nothing of the due times after it.
        is_rerun = attempt.run.period is not None and attempt.run.period.rerun
        is_over = attempt.outcome not in UNSETTLED
        if is_over and not is_rerun and fills_at(snapshot, schedule, attempt.run):
            return attempt.ended_at
    return EARLIEST


@cached
def is_overdue(snapshot: Snapshot, job_id: int) -> bool:
    return unaccepted_miss(snapshot, job_id) is not None


def unaccepted_miss(snapshot: Snapshot, job_id: int) -> Miss | None:
    miss = first_unfilled(snapshot, job_id)
    if miss is None and (expectation := own_expectation(snapshot, job_id, snapshot.at)):
        return expectation.miss
    if (
        miss
        and has_decisions(snapshot)
        and (accepted := _accepted_for_children(snapshot, job_id)) >= miss.due_at
    ):
        return first_unfilled(snapshot, job_id, accepted)
    return miss


def _accepted_for_children(snapshot: Snapshot, job_id: int) -> datetime:
    """A trace names the child, so a parent's miss is accepted once it is for each child that writes."""
    writers = [
        nested_id
        for nested_id in with_nested_jobs(snapshot, [job_id])
        if current_outputs(snapshot, nested_id)
    ]
    tasks = (
        around.child.key
        for writer in writers
        for around in parent_jobs(snapshot, writer, snapshot.at)
        if around.job_id == job_id
    )
    accepted = min((accepted_until(snapshot, task) for task in tasks), default=EARLIEST)
    return EARLIEST if job_id in writers else accepted
