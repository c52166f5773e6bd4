"""What became of a run. A run that is cleared or marked by hand ends twice, so it has two attempts."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import bindparam, select

from lineage.attempts import TERMINAL, Run, RunEvent
from lineage.facts import JobKind, Outcome, State, Trigger
from lineage.names import Name
from lineage.producers.dbt_runs import implied_outcome, outlived_by_dbt
from lineage.runs.durations import timeout_of, usual_duration
from lineage.runs.history import ancestors, children, descendants, events_before, parent_of
from lineage.snapshot import Snapshot, cached
from sql.columns import unindexed
from sql.schema import periods

RETRY_WAIT = timedelta(hours=1)
# For a closing event that is known to have been sent.
STRAGGLER_WAIT = timedelta(minutes=5)
# A lone START this soon after the end is a skewed clock, not a second try.
STAMP_SKEW = timedelta(minutes=1)
FAILURES = (Outcome.FAILED, Outcome.LOST)

_LATER_PERIOD = (
    select(periods.c.first_seen)
    .where(periods.c.job_id == bindparam("job_id"), periods.c.due_at > bindparam("due_at"))
    .where(unindexed(periods.c.first_seen) < bindparam("started_at"))
    .where(periods.c.trigger.in_([Trigger.SCHEDULED.value, Trigger.UNKNOWN.value]))
    .limit(1)
)


@dataclass(frozen=True, eq=False)
class Attempt:
    run: Run
    outcome: Outcome
    started_at: datetime
    # From when the outcome holds. For a lost run, our best guess of when it died.
    ended_at: datetime
    # The terminal event, or the last one heard.
    event: RunEvent
    # When silence will change the outcome, or confirm that the run is lost.
    deadline: datetime | None = None


def attempts_before(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Iterator[Attempt]:
    """The job's attempts whose outcome held by the instant, newest first, as known at the view's."""
    for event, run in events_before(snapshot, job_id, timestamp):
        attempt = attempts_of(snapshot, run).get(event)
        if attempt and attempt.ended_at <= timestamp:
            yield attempt


def final_attempt(snapshot: Snapshot, run: Run) -> Attempt:
    return next(reversed(attempts_of(snapshot, run).values()))


@cached
def attempts_of(snapshot: Snapshot, run: Run) -> dict[RunEvent, Attempt]:
    attempts: dict[RunEvent, Attempt] = {}
    started_at, last_end = run.started_at, None
    started = run.events[0].state is State.START
    for event in run.events:
        if (
            event.state is State.START
            and last_end
            and (started or event.event_time > last_end.event_time + STAMP_SKEW)
        ):
            started_at, last_end = event.event_time, None
        started = started or event.state is State.START
        if last_end and last_end.state is State.FAIL and event.spec.failure_is_final:
            continue
        if event.state in TERMINAL or event.state is State.CHECKPOINT:
            attempts[event] = _ended(snapshot, run, started_at, event, last_end)
            last_end = event
    if last_end is None:
        attempts[run.events[-1]] = _open(snapshot, run, started_at, started)
    return attempts


@cached
def is_backfill(snapshot: Snapshot, run: Run) -> bool:
    """True for a backfill, and for any run of a period older than one that had already run."""
    holder = next((each for each in (run, *ancestors(snapshot, run)) if each.period), None)
    if holder is None or holder.period is None:
        return False
    period = holder.period
    if period.trigger is Trigger.BACKFILL:
        return True
    if period.due_at is None or (period.trigger in (Trigger.MANUAL, Trigger.ASSET) and not period.rerun):
        return False
    dag = holder.spec.handle.get("dag")
    job_id = Name(holder.job.namespace, dag).key if dag else holder.job_id
    asked = {"job_id": job_id, "due_at": period.due_at, "started_at": holder.started_at}
    overtaken_at = snapshot.connection.scalar(_LATER_PERIOD, asked)
    snapshot.rely_on(job_id, overtaken_at)
    return overtaken_at is not None


def has_retries_left(snapshot: Snapshot, run: Run, event: RunEvent) -> bool:
    if event.detail.has_retries_left:
        return True
    allowed = event.detail.fresh_retries
    # A clear during the DAG run keeps its id, and is not told apart from the tries before it.
    return (
        allowed > 0
        and 0 < sum(each.started_at <= run.started_at for each in _tries(snapshot, run)) <= allowed
    )


def period_due(snapshot: Snapshot, run: Run) -> datetime:
    """The point of the schedule that the run stands for, or else its start."""
    dues = (each.period.due_at for each in (run, *ancestors(snapshot, run)) if each.period)
    return next(filter(None, dues), run.started_at)


def _ended(
    snapshot: Snapshot, run: Run, started_at: datetime, end: RunEvent, previous_end: RunEvent | None
) -> Attempt:
    outcome, deadline = Outcome.SUCCEEDED, None
    if end.state is State.BLOCKED:
        outcome = Outcome.BLOCKED
    elif end.state is State.FAIL:
        outcome, deadline = _failed(snapshot, run, end)
    elif _parents_word(snapshot, run, started_at) is Outcome.SKIPPED:
        outcome = Outcome.SKIPPED
    elif _overrides(run, end, previous_end):
        outcome = Outcome.MARKED_SUCCESS
    return Attempt(run, outcome, started_at, end.event_time, end, deadline)


def _overrides(run: Run, end: RunEvent, previous_end: RunEvent | None) -> bool:
    """Whether a COMPLETE is not the task's own, and stands in for work that was not done."""
    # One with no facets at all does not even say who sent it.
    anonymous = run.kind is JobKind.TASK and end.spec.kind is JobKind.JOB
    if previous_end:
        return previous_end.state is State.FAIL and (end.detail.by_hand or anonymous)
    if not end.detail.by_hand:
        return False
    names_nothing = not end.spec.inputs and not end.spec.outputs
    return names_nothing and (
        run.events[0] is end or run.latest(lambda event: event.detail.log_url) is not None
    )


def _failed(snapshot: Snapshot, run: Run, end: RunEvent) -> tuple[Outcome, datetime | None]:
    if not has_retries_left(snapshot, run, end):
        return Outcome.FAILED, None
    if _was_retried(snapshot, run, end):
        return Outcome.RETRYING, None
    deadline = end.event_time + RETRY_WAIT
    if deadline <= snapshot.now or _enclosing_end(snapshot, run, end.event_time):
        return Outcome.FAILED, None
    return Outcome.RETRYING, deadline


def _was_retried(snapshot: Snapshot, run: Run, end: RunEvent) -> bool:
    parent = parent_of(snapshot, run)
    until = (
        next((each.event_time for each in parent.ends if each.event_time > end.event_time), None)
        if parent
        else None
    )
    for event, other in events_before(snapshot, run.job_id, until or snapshot.at):
        if event.event_time <= end.event_time:
            break
        # Where nothing ties tries together, only closeness tells a retry from the next run.
        if run.cycle is None and event.event_time > end.event_time + RETRY_WAIT:
            continue
        if (other.cycle, other.map_index) == (run.cycle, run.map_index) and not event.detail.by_hand:
            return True
    return False


def _open(snapshot: Snapshot, run: Run, started_at: datetime, started: bool) -> Attempt:
    last = run.events[-1]
    heard_at = last.event_time
    if run.streaming or not started:
        return Attempt(run, Outcome.RUNNING, started_at, heard_at, last)
    word = _parents_word(snapshot, run, started_at)
    if word is Outcome.SKIPPED:
        return Attempt(run, word, started_at, heard_at, last)
    noticed_at = _enclosing_end(snapshot, run, heard_at)
    if noticed_at is None:
        noticed_at = heard_at + timeout_of(snapshot, run)
        if noticed_at <= snapshot.now:
            # A DAG sends nothing while its tasks retry, so their events are its signs of life.
            inner = [each.events[-1].event_time for each in descendants(snapshot, run)]
            noticed_at = max([heard_at, *inner]) + timeout_of(snapshot, run)
        if noticed_at > snapshot.now:
            return Attempt(run, Outcome.RUNNING, started_at, heard_at, last, noticed_at)
    ended_at = min(noticed_at, max(heard_at, started_at + usual_duration(snapshot, run)))
    if word is Outcome.SUCCEEDED:
        if any(each.started_at > heard_at for each in _tries(snapshot, run)):
            # The word is about its last try.
            return Attempt(run, Outcome.RETRYING, started_at, ended_at, last)
        # The scheduler saw the task succeed, so only its closing event went missing.
        return Attempt(run, word, started_at, min([ended_at, *_later_starts(snapshot, run)]), last)
    if implied := implied_outcome(snapshot, run):
        # Dated by its START, so that it comes before all that read it.
        return Attempt(run, implied, started_at, heard_at, last)
    in_doubt = snapshot.now < noticed_at + STRAGGLER_WAIT and outlived_by_dbt(snapshot, run)
    certain_at = noticed_at + STRAGGLER_WAIT if in_doubt else None
    return Attempt(run, Outcome.LOST, started_at, ended_at, last, certain_at)


def _tries(snapshot: Snapshot, task: Run) -> list[Run]:
    """All of the task's within its DAG run."""
    dag_run = parent_of(snapshot, task)
    siblings = children(snapshot, dag_run) if dag_run else ()
    return [each for each in siblings if (each.job_id, each.map_index) == (task.job_id, task.map_index)]


def _later_starts(snapshot: Snapshot, task: Run) -> list[datetime]:
    """Of the tasks that waited for this one."""
    dag_run = parent_of(snapshot, task)
    order = dag_run.latest(lambda event: event.spec.child_order) if dag_run else None
    if dag_run is None or order is None:
        return []
    waiting = (each for each in children(snapshot, dag_run) if each.job.name in order.get(task.job.name, ()))
    return [each.started_at for each in waiting if each.started_at >= task.events[-1].event_time]


def _parents_word(snapshot: Snapshot, run: Run, started_at: datetime) -> Outcome | None:
    """What the parent's closing event says of the run. It has one word for all indexes of a mapped task."""
    parent = parent_of(snapshot, run) if run.map_index is None else None
    for end in parent.ends if parent else ():
        if end.event_time >= started_at and end.detail.child_outcomes:
            return end.detail.child_outcomes.get(run.job.name)
    return None


def _enclosing_end(snapshot: Snapshot, run: Run, after: datetime) -> datetime | None:
    ends = (end.event_time for ancestor in ancestors(snapshot, run) for end in ancestor.ends)
    return min((end for end in ends if end >= after), default=None)
