"""Open runs that keep work from starting: one that holds back later runs, or one whose tasks do not start."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from lineage.attempts import Attempt, Run
from lineage.facts import Outcome
from lineage.names import Name
from lineage.producers.reconcile import usual_duration
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import is_backfill
from lineage.runs.history import latest_run
from lineage.schedules.overruns import open_attempts_since
from lineage.schedules.sources import DECLARED, MOST_GRACE, REPORTED, Miss
from lineage.snapshot import Snapshot, cached

# Between the end of one task and the start of the next.
USUAL_PAUSE = timedelta(minutes=5)
LEAST_IDLE = timedelta(minutes=15)


@dataclass(frozen=True)
class Holdup:
    # The task that takes too long, or the run itself if none of its tasks is running.
    culprit: Run
    since: datetime
    # From when it is a risk, and from when it is too long to be mere lateness.
    noticed_at: datetime
    breaks_at: datetime
    # For a task that has ended, while the rest of its run catches up.
    ended_at: datetime | None = None
    # When time alone will change the culprit.
    changes_at: datetime | None = None


def holdup_behind(snapshot: Snapshot, miss: Miss, at: datetime) -> Holdup | None:
    """A scheduler may start no run while an earlier one is open. Events do not say whether it has a limit."""
    run = latest_run(snapshot, miss.schedule.job_id, at)
    if miss.schedule.source not in (DECLARED, REPORTED) or run is None or not run.traits.schedules_children:
        return None
    if run.started_at > miss.due_at or _end_of(run, at) or is_backfill(snapshot, run):
        return None
    breaks_at = max(miss.missed_at, miss.due_at + MOST_GRACE, run.started_at + 2 * usual_duration(run))
    holdup, now = Holdup(run, miss.due_at, miss.missed_at, breaks_at), min(at, snapshot.now)
    tasks, idle_since = _last_tries(run, at), _idle_since(run, at)
    if not tasks or (idle_since and idle_since + USUAL_PAUSE <= now):
        return holdup if _awaits_a_task(run.final_attempt) or not tasks else None

    def delay(task: Run) -> timedelta:
        return (_end_of(task, at) or now) - task.started_at - usual_duration(task)

    # One that is still running comes first once it is late enough to matter.
    running = [task for task in tasks if not _end_of(task, at) and delay(task) >= LEAST_IDLE]
    slowest = max(running or tasks, key=delay)
    ended_at = _end_of(slowest, at)
    return replace(holdup, culprit=slowest, ended_at=ended_at, changes_at=ended_at and now + USUAL_PAUSE)


@cached
def idle_runs(snapshot: Snapshot, job_id: int, since: datetime) -> list[Holdup]:
    """The job's open runs since then in which no task is running, though some have yet to. Oldest first."""
    last = latest_run(snapshot, job_id, snapshot.at)
    if last is None or not last.traits.schedules_children:
        return []
    holdups = []
    for attempt in open_attempts_since(snapshot, job_id, since):
        run = attempt.run
        durations = run.history.earlier_durations(run) if attempt.outcome is Outcome.RUNNING else []
        idle_since = _idle_since(run, snapshot.at) if durations and not is_backfill(snapshot, run) else None
        if idle_since and _awaits_a_task(attempt):
            # Its earlier runs include their own waits for a worker.
            patience = max(LEAST_IDLE, 2 * max(durations))
            holdups.append(Holdup(run, idle_since, idle_since + patience, idle_since + 2 * patience))
    return holdups


def _end_of(run: Run, at: datetime) -> datetime | None:
    """None also for a task that is waiting for its retry."""
    ends = [end for end in run.ends if end.event_time <= at]
    attempt = run.attempts.get(ends[-1]) if ends else None
    is_retrying = attempt is not None and attempt.outcome is Outcome.RETRYING
    return ends[-1].event_time if ends and not is_retrying else None


def _last_tries(run: Run, at: datetime) -> list[Run]:
    return [*{(task.job_id, task.map_index): task for task in run.children if task.started_at <= at}.values()]


def _idle_since(run: Run, at: datetime) -> datetime | None:
    ends = [_end_of(task, at) for task in _last_tries(run, at)]
    return None if None in ends else max([run.started_at, *filter(None, ends)])


def _awaits_a_task(attempt: Attempt) -> bool:
    """Otherwise only the run's closing event may be missing."""
    run, lost = attempt.run, replace(attempt, outcome=Outcome.LOST)
    if not run.children:
        return True
    silent = run.latest(lambda event: event.spec.silent_children) or ()
    waiting = run.history.child_order(run).keys() - {*silent, *run.children_by_name}
    return not run.has_failed_child and any(
        not reconciler_of(run).was_probably_skipped(lost, Name(run.job.namespace, task)) for task in waiting
    )
