"""A job's past: its runs, and between them the slots that counted as missed at the time."""

from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice

from lineage.exploring.catalog import RunSummary, summarise_run
from lineage.history import ancestors, latest_run, runs_before
from lineage.horizon import horizon
from lineage.instants import TICK
from lineage.schedules.misses import any_schedule, count_missed, next_deadline, unfilled_slot
from lineage.schedules.slots import slots_after
from lineage.view import View

RUNS, MISSES_IN_A_ROW = 30, 12


@dataclass(frozen=True)
class Record:
    # Oldest first. An instant is a slot that was missed.
    entries: list[RunSummary | datetime]
    schedule: str | None
    # The job that has the schedule, which for a task is its DAG.
    scheduled_by: int | None
    next_deadline: datetime | None


def record_of(view: View, job_id: int) -> Record:
    runs = [summarise_run(view, run) for run in islice(runs_before(view, job_id, view.at), RUNS)]
    latest = latest_run(view, job_id, view.at)
    holders = [job_id, *(each.job_id for each in (ancestors(view, latest) if latest else ()))]
    schedule = next(filter(None, (any_schedule(view, each) for each in holders)), None)
    missed: set[datetime] = set()
    if schedule:
        # A miss lasts until the next start, so asking just before each start finds them all.
        starts = [run.started_at - TICK for run in islice(runs_before(view, schedule.job_id, view.at), RUNS)]
        for then in (
            view,
            *(
                View(view.connection, view.settings, each, each)
                for each in starts[:-1]
                if each > horizon(view)
            ),
        ):
            if miss := unfilled_slot(then, schedule.job_id):
                slots = chain([miss.due_at], slots_after(miss.schedule.timetable, miss.due_at))
                missed.update(islice(slots, min(count_missed(then, miss), MISSES_IN_A_ROW)))
    entries: list[RunSummary | datetime] = [*runs, *missed]
    entries.sort(key=lambda each: each if isinstance(each, datetime) else each.started_at)
    if schedule is None:
        return Record(entries, None, None, None)
    return Record(entries, str(schedule), schedule.job_id, next_deadline(view, schedule.job_id))
