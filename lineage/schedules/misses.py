"""Runs that never started."""

from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice, takewhile

from lineage.attempts import attempts_before
from lineage.decisions import excused_until, is_retired
from lineage.facts import Outcome
from lineage.instants import EARLIEST
from lineage.schedules.slots import deadline, fills_at, last_filled, next_unfilled, slots_after
from lineage.schedules.sources import Schedule, schedule_of
from lineage.view import View

MOST_COUNTED = 50_000
ATTEMPTS_SEARCHED = 50


@dataclass(frozen=True)
class Miss:
    schedule: Schedule
    due_at: datetime
    # When the grace ran out.
    missed_at: datetime


def unfilled_slot(view: View, job_id: int) -> Miss | None:
    """The first slot that is still empty, whatever was run by hand since."""
    schedule = _live_schedule(view, job_id, view.at)
    slot = schedule and next_unfilled(view, schedule, view.at, excused_until(view, job_id))
    if schedule and slot and (missed_at := deadline(schedule, slot)) <= view.now:
        return Miss(schedule, slot, missed_at)
    return None


def count_missed(view: View, miss: Miss) -> int:
    grace = miss.missed_at - miss.schedule.timetable.latest_reading(miss.due_at)
    later = takewhile(
        lambda slot: slot + grace <= view.now, slots_after(miss.schedule.timetable, miss.due_at)
    )
    slots = list(islice(later, MOST_COUNTED - 1))
    # A clock change can put the last deadlines later than the first one's grace suggests.
    while slots and deadline(miss.schedule, slots[-1]) > view.now:
        slots.pop()
    return 1 + len(slots)


def miss_since(view: View, job_id: int, since: datetime, instant: datetime) -> Miss | None:
    """The first slot after `since` that was not filled in time. A late start clears nothing until it ends."""
    schedule = _live_schedule(view, job_id, instant)
    if schedule is None:
        return None
    since = max(since, excused_until(view, job_id))
    if since >= instant:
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


def next_deadline(view: View, job_id: int) -> datetime | None:
    """When the next slot will count as missed, unless a run starts."""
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
        if attempt.outcome not in (Outcome.RUNNING, Outcome.RETRYING) and fills_at(
            view, schedule, attempt.run
        ):
            return attempt.ended_at
    return EARLIEST
