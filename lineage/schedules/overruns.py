"""Runs that are still open well past their usual duration, and have not timed out yet."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, takewhile

from lineage.attempts import TERMINAL, Attempt
from lineage.facts import Outcome
from lineage.graph.overrides import accepted_until, is_retired
from lineage.names import Name
from lineage.producers.reconcile import usual_duration
from lineage.runs.attempts import is_backfill
from lineage.runs.history import runs_before, unsettled_runs
from lineage.snapshot import Snapshot
from lineage.timestamps import LATEST

# Past so many runs, a query finds the open ones faster than reading them all.
FEW_RUNS = 3
LEAST_DURATIONS = 5
LEAST_OVERRUN = timedelta(minutes=10)


@dataclass(frozen=True)
class Overrun:
    """A run that is taking far longer than usual. It may yet succeed, so it is no cause."""

    job: Name
    run_id: str
    started_at: datetime
    usual_seconds: float
    # When it will count as lost, if nothing more is heard.
    lost_at: datetime | None
    datasets: list[Name]


def overruns_since(snapshot: Snapshot, job_id: int, since: datetime) -> list[Attempt]:
    """Of the job's runs that started after that time, oldest first."""
    return [
        attempt
        for attempt in open_attempts_since(snapshot, job_id, since)
        if (overruns_at(snapshot, attempt) or LATEST) <= snapshot.now
    ]


def open_attempts_since(snapshot: Snapshot, job_id: int, since: datetime) -> list[Attempt]:
    """Those that started after that time and have sent no end, oldest first."""
    newer = takewhile(
        lambda run: run.events[-1].event_time > since, runs_before(snapshot, job_id, snapshot.at)
    )
    runs = list(islice(newer, FEW_RUNS))[::-1]
    if len(runs) == FEW_RUNS:
        runs = unsettled_runs(snapshot, job_id, since)
    attempts = (run.final_attempt for run in runs if run.events[-1].state not in TERMINAL)
    return [attempt for attempt in attempts if attempt.started_at > since]


def describe_overruns(found: Iterable[tuple[Attempt, list[Name]]]) -> list[Overrun]:
    """A parent that is slow because its child is, is left out."""
    datasets: dict[Attempt, list[Name]] = {}
    for attempt, names in found:
        datasets.setdefault(attempt, []).extend(names)
    wrappers = {outer for attempt in datasets for outer in attempt.run.ancestors}
    overruns = [
        Overrun(
            job=attempt.run.job,
            run_id=attempt.run.run_id,
            started_at=attempt.started_at,
            usual_seconds=usual_duration(attempt.run).total_seconds(),
            lost_at=attempt.deadline,
            datasets=list(dict.fromkeys(names)),
        )
        for attempt, names in datasets.items()
        if attempt.run not in wrappers
    ]
    return sorted(overruns, key=lambda overrun: (overrun.started_at, overrun.job))


def overruns_at(snapshot: Snapshot, attempt: Attempt) -> datetime | None:
    """When an open attempt starts to count as slow, if it ever does."""
    run = attempt.run
    if attempt.outcome is not Outcome.RUNNING or attempt.deadline is None or run.streaming:
        return None
    durations, usual = sorted(run.history.earlier_durations(run)), usual_duration(run)
    if len(durations) < LEAST_DURATIONS or is_backfill(snapshot, run) or is_retired(snapshot, run.job_id):
        return None
    # One freak among the earlier runs is ignored.
    slow_at = attempt.started_at + max(2 * usual, 1.5 * durations[-2], usual + LEAST_OVERRUN)
    return slow_at if accepted_until(snapshot, run.job_id) < slow_at else None
