"""Summaries of one dataset, job or run, and of a job's recent runs. None of them reads a raw event."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from sqlalchemy import select

from lineage.attempts import Run
from lineage.facts import JobKind, Outcome, Role, Trigger
from lineage.graph.edges import inputs_of, outputs_of
from lineage.graph.environments import environment_of_run, production_runs
from lineage.graph.identity import canonical, environment_of, shown, spellings
from lineage.graph.lookup import job_name
from lineage.graph.overrides import is_retired
from lineage.names import Name
from lineage.producers.openlineage import run_key
from lineage.runs.attempts import attempts_before
from lineage.runs.history import runs_before, runs_with_key
from lineage.schedules.missed import any_schedule, first_unfilled, missed_due_times, next_deadline
from lineage.snapshot import Snapshot, horizon
from lineage.status.check_faults import checks_of
from lineage.status.faults import Status
from lineage.status.job_outcomes import latest_outcome, open_intervals
from lineage.status.owners import job_owner, responsible_for
from lineage.status.writers import last_write
from lineage.text import storable
from lineage.timestamps import TICK
from sql.errors import NotFoundError
from sql.schema import edges, run_events

RUNS, MISSES_IN_A_ROW = 30, 12


@dataclass(frozen=True)
class DatasetSummary:
    dataset: Name
    environment: str
    status: Status
    built_at: datetime | None
    owner: str | None
    also_known_as: list[Name]
    # The checks that have too little history to judge it.
    learning: list[str]


@dataclass(frozen=True)
class RunSummary:
    run_id: str
    job: Name
    outcome: Outcome
    started_at: datetime
    ended_at: datetime | None
    trigger: Trigger | None
    parent: Name | None
    parent_run_id: str | None
    error: str | None
    log_url: str | None
    inputs: list[Name]
    outputs: list[Name]


@dataclass(frozen=True)
class JobSummary:
    job: Name
    environment: str
    kind: JobKind | None
    producer: str | None
    schedule: str | None
    owner: str | None
    retired: bool
    last_run: RunSummary | None
    # Of its last turn, which differs from its last run if it has been blocked or skipped since.
    outcome: Outcome | None
    # Those that it has yet to load, however well its last run went.
    open_intervals: int


@dataclass(frozen=True)
class RunHistory:
    # Oldest first. A timestamp is a scheduled run that was missed.
    entries: list[RunSummary | datetime]
    schedule: str | None
    # The job that has the schedule, which for a task is its DAG.
    scheduled_by: int | None
    next_deadline: datetime | None


def summarise_dataset(snapshot: Snapshot, dataset: Name, status: Status) -> DatasetSummary:
    build = last_write(snapshot, dataset)
    return DatasetSummary(
        dataset=shown(snapshot, dataset),
        environment=environment_of(snapshot, dataset),
        status=status,
        built_at=build.ended_at if build else None,
        owner=responsible_for(snapshot, dataset),
        also_known_as=spellings(snapshot, dataset)[1:],
        learning=[
            check.name
            for check in checks_of(snapshot, dataset)
            if check.is_learning(snapshot.connection, snapshot.at)
        ],
    )


def summarise_job(snapshot: Snapshot, job_id: int) -> JobSummary:
    job = job_name(snapshot, job_id) or Name("", "")
    run = next(production_runs(snapshot, job_id, snapshot.at), None)
    schedule = any_schedule(snapshot, job_id)
    return JobSummary(
        job=job,
        environment=environment_of_run(snapshot, run)
        if run
        else snapshot.settings.environments.of_shape(job, (), ()),
        kind=run.kind if run else None,
        producer=run.spec.producer if run else None,
        schedule=str(schedule) if schedule else None,
        owner=job_owner(snapshot, job_id, run, None),
        retired=is_retired(snapshot, job_id),
        last_run=summarise_run(snapshot, run) if run else None,
        outcome=latest_outcome(snapshot, job_id),
        open_intervals=len(open_intervals(snapshot, job_id)),
    )


def summarise_run(snapshot: Snapshot, run: Run) -> RunSummary:
    attempt, parent = run.final_attempt, run.parent
    return RunSummary(
        run_id=run.run_id,
        job=run.job,
        outcome=attempt.outcome,
        started_at=run.started_at,
        ended_at=None if attempt.outcome is Outcome.RUNNING else attempt.ended_at,
        trigger=run.period.trigger if run.period else None,
        parent=parent.job if parent else run.parent_link.detail.parent if run.parent_link else None,
        parent_run_id=parent.run_id if parent else None,
        error=run.latest(lambda event: event.detail.error),
        log_url=run.latest(lambda event: event.detail.log_url),
        inputs=[shown(snapshot, dataset) for dataset in inputs_of(snapshot, run)],
        outputs=[shown(snapshot, dataset) for dataset in outputs_of(snapshot, run)],
    )


def find_run(snapshot: Snapshot, job_ids: list[int], run_id: str) -> Run:
    def keys() -> Iterator[int]:
        yield run_key(run_id)
        # A run whose id its producer reuses is stored under another key.
        event = run_events.c
        yield from snapshot.connection.scalars(
            select(event.run_key)
            .where(
                event.job_id.in_(job_ids), event.run_id == storable(run_id), event.event_time <= snapshot.at
            )
            .order_by(event.event_time.desc())
            .limit(1)
        ).all()

    for run in (run for key in keys() for run in runs_with_key(snapshot, key)):
        if run.run_id == run_id and run.job_id in job_ids:
            return run
    raise NotFoundError("This job has no such run, or had none yet at that time. Its page lists its runs.")


def run_history(snapshot: Snapshot, job_id: int) -> RunHistory:
    runs = list(islice(runs_before(snapshot, job_id, snapshot.at), RUNS))
    family = [job_id, *(parent.job_id for run in runs[:1] for parent in run.ancestors)]
    schedule = next(filter(None, (any_schedule(snapshot, member) for member in family)), None)
    entries: list[RunSummary | datetime] = [summarise_run(snapshot, run) for run in runs]
    entries += _recent_misses(snapshot, schedule.job_id) if schedule else ()
    entries.sort(key=lambda entry: entry if isinstance(entry, datetime) else entry.started_at)
    if schedule is None:
        return RunHistory(entries, None, None, None)
    return RunHistory(entries, str(schedule), schedule.job_id, next_deadline(snapshot, schedule.job_id))


def _recent_misses(snapshot: Snapshot, job_id: int) -> set[datetime]:
    """A miss lasts until the next start, so asking just before each start finds them all."""
    starts = [run.started_at - TICK for run in islice(runs_before(snapshot, job_id, snapshot.at), RUNS)]
    earlier = (
        Snapshot(snapshot.connection, snapshot.settings, at, at)
        for at in starts[:-1]
        if at > horizon(snapshot)
    )
    missed: set[datetime] = set()
    for then in (snapshot, *earlier):
        if miss := first_unfilled(then, job_id):
            missed.update(islice(missed_due_times(then, miss), MISSES_IN_A_ROW))
    return missed


def lasting_warnings(snapshot: Snapshot, length: timedelta) -> list[tuple[Name, str]]:
    """The tests that have warned on every run for this long, each with its dataset."""
    since = snapshot.now - length
    warned = select(edges.c.job_id).where(
        edges.c.role == Role.WARNS.value, edges.c.first_seen <= since, edges.c.last_seen > since
    )
    job_ids = snapshot.connection.scalars(warned.distinct()).all()
    return sorted(
        {
            (shown(snapshot, canonical(snapshot, dataset)), test)
            for job_id in job_ids
            for dataset, test in _unbroken(snapshot, job_id, length)
        }
    )


def _unbroken(snapshot: Snapshot, job_id: int, length: timedelta) -> Iterator[tuple[Name, str]]:
    warning: set[tuple[Name, str]] | None = None
    for attempt in attempts_before(snapshot, job_id, snapshot.at):
        ran = [test for test in attempt.event.detail.assertions if test.passed is not None]
        if not ran:
            continue
        failed = {(test.dataset, test.name) for test in ran if test.warns_only and not test.passed}
        warning = failed if warning is None else warning & failed
        if not warning or attempt.ended_at <= snapshot.now - length:
            yield from warning
            return
