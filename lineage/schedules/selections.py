"""The schedule of a job whose runs each select some of its children, as dbt's do, is about those children.

A run fills a due time only for the models that it built. Events do not say which models a schedule is meant
for, so those are the ones that a run which started on time has built.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from lineage.attempts import UNSETTLED, Run
from lineage.facts import Outcome
from lineage.graph.environments import is_development_run, production_runs
from lineage.graph.overrides import accepted_until, excused_until, is_retired
from lineage.runs.history import runs_before, start_after
from lineage.schedules.cadences import DAY, Cadence, fit, fit_crontab_line
from lineage.schedules.learned import RUNS_FITTED, learned_from, learned_schedule
from lineage.schedules.sources import (
    Miss,
    Schedule,
    deadline,
    due_times_after,
    early_start,
    known_since,
    schedule_of,
)
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import LONGEST_DURATION, TICK
from lineage.timetables import Cron

# So many of a model's latest runs are searched for one that started on time.
RUNS_SEARCHED = 100
# A command that starts this soon after another has ended is the next line of the same script.
NEXT_COMMAND = timedelta(minutes=1)
# No model whose schedule is learned by itself is due sooner after its last run.
LEAST_PAUSE = timedelta(hours=20)


@dataclass(frozen=True)
class Expectation:
    """What the parent's schedule means for one child."""

    miss: Miss | None = None
    # When time alone may change it.
    changes_at: datetime | None = None


@cached
def selecting_parent(snapshot: Snapshot, job_id: int, at: datetime) -> Run | None:
    """The run that selected the job last."""
    run = next(production_runs(snapshot, job_id, at), None)
    parent = run.parent if run and run.traits.is_selectable and not run.traits.is_test else None
    return parent if parent and parent.traits.selects_children else None


def declared_expectation(snapshot: Snapshot, job_id: int, at: datetime) -> Expectation | None:
    """None where there is nothing to tell this child from the others, so that any run fills a due time."""
    last = selecting_parent(snapshot, job_id, at)
    schedule = schedule_of(snapshot, last.job_id, at) if last else None
    if last is None or schedule is None or not isinstance(schedule.timetable, Cron):
        return None
    return _expectation(snapshot, schedule, job_id, last, at)


def learned_expectation(snapshot: Snapshot, job_id: int, at: datetime) -> Expectation | None:
    """For a child that is built daily or more seldom, whatever else its parent's runs select in between."""
    last = selecting_parent(snapshot, job_id, at)
    if last is None or last.parent_link:
        return None
    declared = schedule_of(snapshot, last.job_id, at)
    if declared and isinstance(declared.timetable, Cron):
        return None
    cadence = _cadence(snapshot, job_id, last)
    if cadence is None or cadence.period < DAY:
        return None
    return _expectation(snapshot, learned_from(snapshot, last.job_id, cadence), job_id, last, at)


def own_expectation(snapshot: Snapshot, job_id: int, at: datetime) -> Expectation | None:
    """Declared or learned. The long history is read only for a child that may have been left behind."""
    if declared := declared_expectation(snapshot, job_id, at):
        return declared
    last = selecting_parent(snapshot, job_id, at)
    if last is None or last.parent_link or _too_early_until(snapshot, last, at):
        return None
    return learned_expectation(snapshot, job_id, at)


def next_change(snapshot: Snapshot, job_id: int) -> datetime | None:
    if expectation := own_expectation(snapshot, job_id, snapshot.at):
        return expectation.changes_at
    last = selecting_parent(snapshot, job_id, snapshot.at)
    return _too_early_until(snapshot, last, snapshot.at) if last and not last.parent_link else None


@cached
def _too_early_until(snapshot: Snapshot, last: Run, at: datetime) -> datetime | None:
    """While the children of this run need no schedule but their parent's: when to ask again."""
    now = min(at, snapshot.now)
    if now < last.started_at + LEAST_PAUSE:
        return last.started_at + LEAST_PAUSE
    is_latest = next(production_runs(snapshot, last.job_id, at), None) is last
    schedule = learned_schedule(snapshot, last.job_id, at) if is_latest else None
    return _deadline_after(schedule, now) if schedule else None


def _deadline_after(schedule: Schedule, at: datetime) -> datetime | None:
    due_at = _due_before(schedule, at)
    due_times = due_times_after(schedule.timetable, due_at - TICK if due_at else at)
    return next((ends_at for due in due_times if (ends_at := deadline(schedule, due)) > at), None)


@cached
def _expectation(
    snapshot: Snapshot, schedule: Schedule, job_id: int, last: Run, at: datetime
) -> Expectation | None:
    if is_retired(snapshot, schedule.job_id) or is_retired(snapshot, job_id):
        return Expectation()
    now, timetable = min(at, snapshot.now), schedule.timetable
    since = max(
        _filled_until(schedule, last.started_at),
        excused_until(snapshot, schedule.job_id),
        accepted_until(snapshot, job_id),
    )
    if isinstance(timetable, Cron):
        since = max(since, known_since(snapshot, schedule, at, last.started_at) or since)
    due_at = timetable.after(since)
    if due_at is None or deadline(schedule, due_at) > now:
        return Expectation(changes_at=due_at and deadline(schedule, due_at))

    parents = list(islice(_parents(snapshot, job_id, last), RUNS_SEARCHED))
    scheduled = next((run for run in parents if _due_time_of(snapshot, schedule, run, at)), None)
    if scheduled is None:
        # It may be new, unless a scheduled run has left it out.
        was_left_out = any(
            all(map(_has_succeeded, runs))
            for _, runs in _attended_since(snapshot, schedule, parents[-1].started_at, at)
        )
        return Expectation() if was_left_out else None

    for attended, runs in _attended_since(snapshot, schedule, scheduled.started_at, at):
        if any(run.final_attempt.outcome in UNSETTLED for run in runs):
            # dbt-ol reports its models only at the end.
            if attended <= due_at:
                return Expectation(changes_at=snapshot.now + NEXT_COMMAND)
        elif not all(map(_has_succeeded, runs)):
            # Its failure speaks for the job.
            due_at = max(due_at, timetable.after(attended) or due_at)
        elif _is_same_selection(snapshot, schedule, job_id, scheduled, runs, at):
            return Expectation()
    missed_at = deadline(schedule, due_at)
    if missed_at > now:
        return Expectation(changes_at=missed_at)
    return Expectation(Miss(schedule, due_at, missed_at), _deadline_after(schedule, now))


def _filled_until(schedule: Schedule, started_at: datetime) -> datetime:
    due_at = schedule.timetable.after(started_at)
    return due_at if due_at and _opens_at(schedule, due_at) <= started_at else started_at


def _opens_at(schedule: Schedule, due_at: datetime) -> datetime:
    timetable = schedule.timetable
    if isinstance(timetable, Cadence):
        return due_at - timedelta(seconds=timetable.early)
    return due_at - early_start(timetable, due_at)


def _parents(snapshot: Snapshot, job_id: int, last: Run) -> Iterator[Run]:
    """The runs that have selected the job, newest first."""
    parents = (run.parent for run in production_runs(snapshot, job_id, last.events[-1].event_time))
    return (parent for parent in parents if parent and parent.job_id == last.job_id)


@cached
def _cadence(snapshot: Snapshot, job_id: int, last: Run) -> Cadence | None:
    runs = islice(_parents(snapshot, job_id, last), RUNS_FITTED)
    starts = tuple(sorted(run.started_at.timestamp() for run in runs))
    return fit(starts) or fit_crontab_line(starts)


@cached
def _on_time(snapshot: Snapshot, schedule: Schedule, due_at: datetime, at: datetime) -> list[Run]:
    """The runs that started within the grace, and those that followed straight on from them."""
    runs: list[Run] = []
    started_at: datetime | None = _opens_at(schedule, due_at) - TICK
    limit = deadline(schedule, due_at) - schedule.reporting_delay
    following = schedule.timetable.after(due_at)
    last = min(at, _opens_at(schedule, following) - TICK) if following else at
    while started_at and (started_at := start_after(snapshot, schedule.job_id, started_at)):
        if started_at > min(limit, last):
            break
        run = next(runs_before(snapshot, schedule.job_id, started_at), None)
        if run and not is_development_run(snapshot, run):
            runs.append(run)
            limit = max(limit, run.events[-1].event_time + NEXT_COMMAND)
    return runs


def _attended_since(
    snapshot: Snapshot, schedule: Schedule, since: datetime, at: datetime
) -> Iterator[tuple[datetime, list[Run]]]:
    """The later due times at which some run started, with those runs. Silence takes no step."""
    due_at = schedule.timetable.after(_filled_until(schedule, since))
    while due_at and (start := start_after(snapshot, schedule.job_id, _opens_at(schedule, due_at) - TICK)):
        if start > at:
            return
        due_at = max(due_at, _due_before(schedule, start) or due_at)
        if runs := _on_time(snapshot, schedule, due_at, at):
            yield due_at, runs
        due_at = schedule.timetable.after(due_at)


def _due_time_of(snapshot: Snapshot, schedule: Schedule, run: Run, at: datetime) -> datetime | None:
    """The due time for which the run started on time, if there is one."""
    due_at = _due_before(schedule, _filled_until(schedule, run.started_at))
    return due_at if due_at and run in _on_time(snapshot, schedule, due_at, at) else None


def _due_before(schedule: Schedule, at: datetime) -> datetime | None:
    """The last due time at or before the time."""
    span = timedelta(minutes=1)
    while span < LONGEST_DURATION:
        if (due_at := schedule.timetable.after(at - span)) and due_at <= at:
            while (following := schedule.timetable.after(due_at)) and following <= at:
                due_at = following
            return due_at
        span *= 4
    return None


def _has_succeeded(run: Run) -> bool:
    return run.final_attempt.outcome is Outcome.SUCCEEDED and not run.has_failed_child


def _is_same_selection(
    snapshot: Snapshot, schedule: Schedule, job_id: int, scheduled: Run, runs: list[Run], at: datetime
) -> bool:
    """Whether the scheduled run has gone on without the child. Another may start at the same time."""
    due_at = _due_time_of(snapshot, schedule, scheduled, at)
    together = _on_time(snapshot, schedule, due_at, at) if due_at else []
    shared = {child.job_id for run in together if run is not scheduled for child in run.children}
    own = {child.job_id for child in scheduled.children if not child.traits.is_test} - shared - {job_id}
    if own:
        return any(child.job_id in own for run in runs for child in run.children)
    return len(runs) >= len(together)


def rely_on_selections(snapshot: Snapshot, job_id: int) -> None:
    """Reads what only an overdue child is asked for, so that retention has kept it when that day comes."""
    if (last := selecting_parent(snapshot, job_id, snapshot.at)) and not last.parent_link:
        _cadence(snapshot, job_id, last)
