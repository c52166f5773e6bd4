"""Runs that are still open well past their usual duration, and not yet lost."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import islice

from sqlalchemy import exists, func, select

from lineage.attempts import Attempt, final_attempt, is_backfill
from lineage.decisions import accepted_until, is_retired
from lineage.durations import overrun_limit, usual_duration
from lineage.facts import Outcome, State
from lineage.history import ancestors, events_before
from lineage.names import Name
from lineage.runs import TERMINAL
from lineage.tracing.answers import Overrun
from lineage.view import View, per_view
from sql.schema import jobs, run_events

EVENTS_SEARCHED = 6
LONGEST_SILENCE = timedelta(days=30)


@per_view
def overrunning_attempt(view: View, job_id: int) -> Attempt | None:
    """The oldest of the job's latest runs that overruns."""
    runs = dict.fromkeys(run for _, run in islice(events_before(view, job_id, view.at), EVENTS_SEARCHED))
    for run in reversed(runs):
        attempt = final_attempt(view, run)
        # Streams have no deadline.
        if attempt.outcome is not Outcome.RUNNING or attempt.deadline is None:
            continue
        limit = overrun_limit(view, run)
        if limit is None or view.now < attempt.started_at + limit or is_backfill(view, run):
            continue
        if accepted_until(view, job_id) < attempt.started_at + limit and not is_retired(view, job_id):
            return attempt
    return None


def describe_overruns(view: View, found: Iterable[tuple[Attempt, list[Name]]]) -> list[Overrun]:
    """A DAG that is slow because its task is, is left out."""
    datasets: dict[Attempt, list[Name]] = {}
    for attempt, names in found:
        datasets.setdefault(attempt, []).extend(names)
    wrappers = {outer for attempt in datasets for outer in ancestors(view, attempt.run)}
    overruns = [
        Overrun(
            job=attempt.run.job,
            run_id=attempt.run.run_id,
            started_at=attempt.started_at,
            usual_seconds=usual_duration(view, attempt.run).total_seconds(),
            lost_at=attempt.deadline,
            datasets=list(dict.fromkeys(names)),
        )
        for attempt, names in datasets.items()
        if attempt.run not in wrappers
    ]
    return sorted(overruns, key=lambda each: (each.started_at, each.job))


def busy_job_ids(view: View) -> list[int]:
    """The jobs with an open run among their latest events, in one query."""
    recent, begun, end = (run_events.alias(name).c for name in ("recent", "begun", "ended"))
    oldest = (
        select(recent.event_time)
        .where(recent.job_id == jobs.c.job_id, recent.event_time <= view.at)
        .order_by(recent.event_time.desc())
        .offset(EVENTS_SEARCHED - 1)
        .limit(1)
        .correlate(jobs)
    )
    has_ended = exists().where(
        end.run_key == begun.run_key,
        end.state.in_([each.value for each in TERMINAL]),
        end.event_time.between(begun.event_time, view.at),
    )
    is_busy = exists().where(
        begun.job_id == jobs.c.job_id,
        begun.event_time.between(oldest.scalar_subquery(), view.at),
        begun.state.in_([State.START.value, State.RUNNING.value]),
        ~has_ended,
    )
    query = select(func.distinct(jobs.c.job_id)).where(jobs.c.last_seen > view.at - LONGEST_SILENCE, is_busy)
    return sorted(view.connection.scalars(query))
