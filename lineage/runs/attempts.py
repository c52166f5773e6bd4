"""Searches a job's attempts, and places each in its schedule."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from sqlalchemy import bindparam, select

from lineage.attempts import FAILURES, Attempt, Run, RunEvent
from lineage.facts import Outcome, Trigger
from lineage.producers.registry import reconciler_of
from lineage.runs.history import events_before, events_where
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST
from lineage.traversal import reachable
from sql.columns import unindexed
from sql.schema import periods

_LATER_PERIOD = (
    select(periods.c.first_seen)
    .where(periods.c.job_id == bindparam("job_id"), periods.c.due_at > bindparam("due_at"))
    .where(unindexed(periods.c.first_seen) < bindparam("started_at"))
    .where(periods.c.trigger.in_([Trigger.SCHEDULED.value, Trigger.UNKNOWN.value]))
    .limit(1)
)


def attempts_before(snapshot: Snapshot, job_id: int, at: datetime) -> Iterator[Attempt]:
    """The job's attempts whose outcome held by then, newest first, as the snapshot knows them."""
    return held_by(events_before(snapshot, job_id, at), at)


def successes_before(
    snapshot: Snapshot, job_id: int, at: datetime, since: datetime = EARLIEST
) -> Iterator[Attempt]:
    return held_by(events_where(snapshot, job_id, at, _by_outcome, Outcome.SUCCEEDED, since), at)


def held_by(events: Iterable[tuple[RunEvent, Run]], at: datetime) -> Iterator[Attempt]:
    """The attempts that end with these events, where their outcome held by then."""
    return (
        attempt for event, run in events if (attempt := run.attempts.get(event)) and attempt.ended_at <= at
    )


def has_succeeded_since(snapshot: Snapshot, job_id: int, since: datetime, at: datetime) -> bool:
    """Whether it has, other than in a backfill, and has not failed again."""
    for attempt in attempts_before(snapshot, job_id, at):
        if attempt.ended_at <= since or attempt.outcome in FAILURES:
            return False
        if attempt.outcome is Outcome.SUCCEEDED and not is_backfill(snapshot, attempt.run):
            return True
    return False


@cached
def innermost_failures(attempt: Attempt) -> list[Attempt]:
    """A job that fails because one inside it did, or one that it waited for, is no cause of its own."""

    def inner(outer: Attempt) -> list[Attempt]:
        failed = [] if outer.run.traits.is_leaf else reconciler_of(outer.run).failed_children(outer.run)
        # Runs can name each other as parents.
        return [child for child in failed if child.run is not attempt.run]

    return [failure for failure in reachable([attempt], inner) if not inner(failure)]


def period_holder(run: Run) -> Run:
    """The run, or the nearest around it, that says which scheduled run they belong to."""
    return run if run.period else next((ancestor for ancestor in run.ancestors if ancestor.period), run)


@cached
def is_backfill(snapshot: Snapshot, run: Run) -> bool:
    """True for a backfill, and for any run of an interval older than one that had already run."""
    holder = period_holder(run)
    if (period := holder.period) is None:
        return False
    if period.trigger is Trigger.BACKFILL:
        return True
    if period.due_at is None or (period.trigger in (Trigger.MANUAL, Trigger.ASSET) and not period.rerun):
        return False
    scheduled = reconciler_of(holder).scheduled_job(holder)
    job_id = scheduled.key if scheduled else holder.job_id
    asked = {"job_id": job_id, "due_at": period.due_at, "started_at": holder.started_at}
    overtaken_at = snapshot.connection.scalar(_LATER_PERIOD, asked)
    snapshot.rely_on(job_id, overtaken_at)
    return overtaken_at is not None


def due_at_of(run: Run) -> datetime:
    """The point of the schedule that the run stands for, or else its start."""
    dues = (member.period.due_at for member in (run, *run.ancestors) if member.period)
    return next(filter(None, dues), run.started_at)


def _by_outcome(snapshot: Snapshot, event: RunEvent, run: Run) -> list[Outcome]:
    return [attempt.outcome] if (attempt := run.attempts.get(event)) else []
