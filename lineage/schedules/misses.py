"""Runs that never started."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, islice, takewhile

from lineage.attempts import attempts_before
from lineage.decisions import excused_until, is_retired
from lineage.facts import Outcome
from lineage.instants import EARLIEST, LATEST
from lineage.schedules.assets import asset_schedule, awaited_run
from lineage.schedules.learned import empty_slots, learned_schedule
from lineage.schedules.slots import deadline, fills_at, last_filled, next_unfilled, slots_after
from lineage.schedules.sources import ASSET, LEARNED, Schedule, schedule_of
from lineage.schedules.timetables import Base, Cron
from lineage.view import View

MOST_COUNTED = 50_000
ATTEMPTS_SEARCHED = 50


@dataclass(frozen=True)
class Miss:
    schedule: Schedule
    due_at: datetime
    # When the grace ran out.
    missed_at: datetime


def is_expected(view: View, job_id: int) -> bool:
    return any_schedule(view, job_id) is not None


def any_schedule(view: View, job_id: int) -> Schedule | None:
    """Declared, reported, driven by assets, or learned."""
    found = (source(view, job_id, view.at) for source in (schedule_of, asset_schedule, learned_schedule))
    return next(filter(None, found), None)


def unfilled_slot(view: View, job_id: int, after: datetime = EARLIEST) -> Miss | None:
    """The first slot that is still empty, whatever was run by hand since."""
    return _first(_unfilled_timed_slot(view, job_id, after), _untimed_miss(view, job_id, after, view.at))


def miss_since(view: View, job_id: int, since: datetime, instant: datetime) -> Miss | None:
    """The first run due after `since` that did not start in time."""
    return _first(_timed_miss(view, job_id, since, instant), _untimed_miss(view, job_id, since, instant))


def next_deadline(view: View, job_id: int) -> datetime | None:
    """When the next run will count as missed, unless it starts."""
    # No grace is this long, and a job that has been dead for a year need not be counted through.
    since = view.now - timedelta(days=2) if learned_schedule(view, job_id, view.at) else EARLIEST
    coming = (each.missed_at for each in _untimed(view, job_id, since, view.at) if each.missed_at > view.now)
    return min(filter(None, (_next_timed_deadline(view, job_id), next(coming, None))), default=None)


def count_missed(view: View, miss: Miss) -> int:
    if miss.schedule.source == ASSET:
        # Airflow answers all the updates that are waiting with one run.
        return 1
    grace = miss.missed_at - miss.schedule.timetable.latest_reading(miss.due_at)
    following = slots_after(miss.schedule.timetable, miss.due_at)
    if miss.schedule.source == LEARNED:
        following = empty_slots(view, miss.schedule, view.at, miss.due_at)
    later = takewhile(lambda slot: slot + grace <= view.now, following)
    slots = list(islice(later, MOST_COUNTED - 1))
    # A clock change can put the last deadlines later than the first one's grace suggests.
    while slots and deadline(miss.schedule, slots[-1]) > view.now:
        slots.pop()
    return 1 + len(slots)


def _first(*misses: Miss | None) -> Miss | None:
    return min(filter(None, misses), key=lambda each: each.due_at, default=None)


def _untimed_miss(view: View, job_id: int, since: datetime, instant: datetime) -> Miss | None:
    first = next(_untimed(view, job_id, since, instant), None)
    return first if first and first.missed_at <= min(instant, view.now) else None


def _untimed(view: View, job_id: int, since: datetime, instant: datetime) -> Iterator[Miss]:
    """The runs that an asset or a learned cadence calls for, overdue or not."""
    schedule = asset_schedule(view, job_id, instant) or learned_schedule(view, job_id, instant)
    if schedule is None or is_retired(view, job_id):
        return
    since = max(since, excused_until(view, job_id))
    if schedule.source == LEARNED:
        for slot in empty_slots(view, schedule, instant, since):
            yield Miss(schedule, slot, deadline(schedule, slot))
    elif awaited := awaited_run(view, schedule, instant, since):
        yield Miss(schedule, *awaited)


def _unfilled_timed_slot(view: View, job_id: int, after: datetime) -> Miss | None:
    schedule = _live_schedule(view, job_id, view.at)
    slot = schedule and next_unfilled(view, schedule, view.at, max(after, excused_until(view, job_id)))
    if schedule and slot and (missed_at := deadline(schedule, slot)) <= view.now:
        return Miss(schedule, slot, missed_at)
    return None


def _timed_miss(view: View, job_id: int, since: datetime, instant: datetime) -> Miss | None:
    """The first slot after `since` that was not filled in time. A late start clears nothing until it ends."""
    schedule = _live_schedule(view, job_id, instant)
    if schedule is None:
        return None
    since = max(since, excused_until(view, job_id))
    if since >= instant or _has_no_slot(schedule.timetable, since, instant):
        return None
    since = max(since, _last_scheduled_end(view, schedule, instant))
    slot = next_unfilled(view, schedule, since, since) if since > EARLIEST else None
    if slot is None or _changed_since(view, schedule, since):
        slot = next_unfilled(view, schedule, instant, since)
    while slot and (missed_at := deadline(schedule, slot)) <= min(instant, view.now):
        filled = last_filled(view, schedule, missed_at)
        following = next_unfilled(view, schedule, missed_at, since)
        if filled is None or following is None or following <= slot:
            return Miss(schedule, slot, missed_at) if following else None
        slot = following
    return None


def _has_no_slot(timetable: Base, since: datetime, until: datetime) -> bool:
    """True of most tables most of the time, and known without reading the store."""
    return isinstance(timetable, Cron) and since > EARLIEST and (timetable.after(since) or LATEST) > until


def _next_timed_deadline(view: View, job_id: int) -> datetime | None:
    schedule = _live_schedule(view, job_id, view.at)
    if schedule is None:
        return None
    slot = next_unfilled(view, schedule, view.at)
    if slot and (overdue_at := deadline(schedule, slot)) <= view.now:
        slot = next_unfilled(view, schedule, view.at, view.now - (overdue_at - slot))
    if slot is None:
        return None
    deadlines = (deadline(schedule, each) for each in chain([slot], slots_after(schedule.timetable, slot)))
    return next((each for each in deadlines if each > view.now), None)


def _live_schedule(view: View, job_id: int, instant: datetime) -> Schedule | None:
    schedule = schedule_of(view, job_id, instant)
    return None if schedule is None or is_retired(view, job_id) else schedule


def _changed_since(view: View, schedule: Schedule, since: datetime) -> bool:
    return schedule_of(view, schedule.job_id, since) != schedule


def _last_scheduled_end(view: View, schedule: Schedule, instant: datetime) -> datetime:
    """Once a scheduled run is over, its outcome speaks for the job, and earlier misses no longer do."""
    for attempt in islice(attempts_before(view, schedule.job_id, instant), ATTEMPTS_SEARCHED):
        # Clearing the last run that did start says nothing of the slots after it.
        is_rerun = attempt.run.period is not None and attempt.run.period.rerun
        is_over = attempt.outcome not in (Outcome.RUNNING, Outcome.RETRYING)
        if is_over and not is_rerun and fills_at(view, schedule, attempt.run):
            return attempt.ended_at
    return EARLIEST
