"""Runs that are still open well past their usual duration, and not yet lost."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import islice

from sqlalchemy import exists, func, select

from lineage.attempts import TERMINAL
from lineage.facts import Outcome, State
from lineage.graph.overrides import accepted_until, is_retired
from lineage.names import Name
from lineage.runs.attempts import Attempt, final_attempt, is_backfill
from lineage.runs.durations import overrun_limit, usual_duration
from lineage.runs.history import ancestors, events_before
from lineage.snapshot import Snapshot, cached
from lineage.trace.answers import Overrun
from sql.schema import jobs, run_events

EVENTS_SEARCHED = 6
LONGEST_SILENCE = timedelta(days=30)


@cached
def overrunning_attempt(snapshot: Snapshot, job_id: int) -> Attempt | None:
    """The oldest of the job's latest runs that overruns."""
    runs = dict.fromkeys(
        run for _, run in islice(events_before(snapshot, job_id, snapshot.at), EVENTS_SEARCHED)
    )
    for run in reversed(runs):
        attempt = final_attempt(snapshot, run)
        # Streams have no deadline.
        if attempt.outcome is not Outcome.RUNNING or attempt.deadline is None:
            continue
        limit = overrun_limit(snapshot, run)
        if limit is None or snapshot.now < attempt.started_at + limit or is_backfill(snapshot, run):
            continue
        if accepted_until(snapshot, job_id) < attempt.started_at + limit and not is_retired(snapshot, job_id):
            return attempt
    return None


def describe_overruns(snapshot: Snapshot, found: Iterable[tuple[Attempt, list[Name]]]) -> list[Overrun]:
    """A DAG that is slow because its task is, is left out."""
    datasets: dict[Attempt, list[Name]] = {}
    for attempt, names in found:
        datasets.setdefault(attempt, []).extend(names)
    wrappers = {outer for attempt in datasets for outer in ancestors(snapshot, attempt.run)}
    overruns = [
        Overrun(
            job=attempt.run.job,
            run_id=attempt.run.run_id,
            started_at=attempt.started_at,
            usual_seconds=usual_duration(snapshot, attempt.run).total_seconds(),
            lost_at=attempt.deadline,
            datasets=list(dict.fromkeys(names)),
        )
        for attempt, names in datasets.items()
        if attempt.run not in wrappers
    ]
    return sorted(overruns, key=lambda each: (each.started_at, each.job))


def busy_job_ids(snapshot: Snapshot) -> list[int]:
    """The jobs with an open run among their latest events, in one query."""
    recent, begun, end = (run_events.alias(name).c for name in ("recent", "begun", "ended"))
    oldest = (
        select(recent.event_time)
        .where(recent.job_id == jobs.c.job_id, recent.event_time <= snapshot.at)
        .order_by(recent.event_time.desc())
        .offset(EVENTS_SEARCHED - 1)
        .limit(1)
        .correlate(jobs)
    )
    has_ended = exists().where(
        end.run_key == begun.run_key,
        end.state.in_([each.value for each in TERMINAL]),
        end.event_time.between(begun.event_time, snapshot.at),
    )
    is_busy = exists().where(
        begun.job_id == jobs.c.job_id,
        begun.event_time.between(oldest.scalar_subquery(), snapshot.at),
        begun.state.in_([State.START.value, State.RUNNING.value]),
        ~has_ended,
    )
    query = select(func.distinct(jobs.c.job_id)).where(
        jobs.c.last_seen > snapshot.at - LONGEST_SILENCE, is_busy
    )
    return sorted(snapshot.connection.scalars(query))
