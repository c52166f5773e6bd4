"""Lists of datasets, jobs and runs. None of them reads a raw event."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import Any

from sqlalchemy import ColumnElement, Table, func, select

from lineage.attempts import Run
from lineage.facts import JobKind, Outcome, Role, Trigger
from lineage.graph.edges import inputs_of, jobs_touching, outputs_of, production_runs
from lineage.graph.identity import canonical, environment_of, shown, spellings
from lineage.graph.lookup import job_name
from lineage.graph.overrides import is_retired
from lineage.names import Name, normal_name, normal_namespace
from lineage.producers.event import clean_name
from lineage.runs.attempts import attempts_before
from lineage.runs.history import declaration, latest_run, runs_before
from lineage.schedules.missed import any_schedule, count_missed, next_deadline, unfilled_slot
from lineage.schedules.sources import slots_after
from lineage.snapshot import Snapshot, horizon, require_history
from lineage.status.faults import Status
from lineage.status.owners import job_owner, responsible_for
from lineage.status.root_causes import status_of
from lineage.status.versions import latest_build
from lineage.text import storable
from lineage.timestamps import TICK
from sql.schema import datasets, edges, jobs

RUNS, MISSES_IN_A_ROW = 30, 12


@dataclass(frozen=True)
class Paging:
    limit: int = 50
    offset: int = 0

    def next_offset(self, fetched: int) -> int | None:
        """One row more than a page is fetched, to tell whether another page follows."""
        return self.offset + self.limit if fetched > self.limit else None


@dataclass(frozen=True)
class DatasetSummary:
    dataset: Name
    environment: str
    status: Status
    built_at: datetime | None
    owner: str | None
    also_known_as: list[Name]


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


@dataclass(frozen=True)
class DatasetPage:
    datasets: list[DatasetSummary]
    next_offset: int | None


@dataclass(frozen=True)
class JobPage:
    jobs: list[JobSummary]
    next_offset: int | None


@dataclass(frozen=True)
class RunPage:
    runs: list[RunSummary]
    next_offset: int | None


def list_datasets(
    snapshot: Snapshot, search: str | None, namespace: str | None, paging: Paging
) -> DatasetPage:
    rows = _page(snapshot, datasets, datasets.c.dataset_key, search, namespace, paging)
    listed = []
    for row in rows[: paging.limit]:
        dataset = canonical(snapshot, spelling := Name(row.namespace, row.name))
        # Names that an alias joins may fall on different pages, so only the first that matches is listed.
        first = next(
            each
            for each in spellings(snapshot, dataset)
            if _matches(each, search, namespace) or each == spelling
        )
        if normal_name(first) == normal_name(spelling):
            listed.append(summarise_dataset(snapshot, dataset))
    return DatasetPage(listed, paging.next_offset(len(rows)))


def list_jobs(snapshot: Snapshot, search: str | None, namespace: str | None, paging: Paging) -> JobPage:
    require_history(snapshot)
    rows = _page(snapshot, jobs, jobs.c.job_id, search, namespace, paging)
    listed = [
        summarise_job(snapshot, row.key) for row in rows[: paging.limit] if not _is_echo(snapshot, row.key)
    ]
    return JobPage(listed, paging.next_offset(len(rows)))


def list_runs(snapshot: Snapshot, job_ids: list[int], paging: Paging) -> RunPage:
    """Newest first."""
    require_history(snapshot)
    wanted = paging.offset + paging.limit + 1
    runs = [run for job_id in job_ids for run in islice(runs_before(snapshot, job_id, snapshot.at), wanted)]
    runs = sorted(runs, key=lambda run: run.events[-1].order, reverse=True)[paging.offset : wanted]
    return RunPage(
        [summarise_run(snapshot, run) for run in runs[: paging.limit]], paging.next_offset(len(runs))
    )


def summarise_dataset(snapshot: Snapshot, dataset: Name) -> DatasetSummary:
    build = latest_build(snapshot, dataset, snapshot.at)
    return DatasetSummary(
        dataset=shown(snapshot, dataset),
        environment=environment_of(snapshot, dataset),
        status=status_of(snapshot, dataset),
        built_at=build.ended_at if build else None,
        owner=responsible_for(snapshot, dataset),
        also_known_as=spellings(snapshot, dataset)[1:],
    )


def summarise_job(snapshot: Snapshot, job_id: int) -> JobSummary:
    job, run = (
        job_name(snapshot, job_id) or Name("", ""),
        next(production_runs(snapshot, job_id, snapshot.at), None),
    )
    schedule = any_schedule(snapshot, job_id)
    return JobSummary(
        job=job,
        environment=snapshot.settings.environments.of_shape(
            job, run.outputs if run else (), run.inputs if run else ()
        ),
        kind=run.kind if run else None,
        producer=run.spec.producer if run else None,
        schedule=str(schedule) if schedule else None,
        owner=job_owner(snapshot, job_id, run, None),
        retired=is_retired(snapshot, job_id),
        last_run=summarise_run(snapshot, run) if run else None,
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
        inputs=[shown(snapshot, each) for each in inputs_of(snapshot, run)],
        outputs=[shown(snapshot, each) for each in outputs_of(snapshot, run)],
    )


def _is_echo(snapshot: Snapshot, job_id: int) -> bool:
    """Whether the job only repeats, from dbt's artifacts, one that sends its own events."""
    run = latest_run(snapshot, job_id, snapshot.at) or declaration(snapshot, job_id, snapshot.at)
    if run is None or not run.spec.secondhand:
        return run is None
    writers = {
        each for output in outputs_of(snapshot, run) for each in jobs_touching(snapshot, output, Role.WRITES)
    }
    others = (
        other for each in writers - {job_id} for other in islice(runs_before(snapshot, each, snapshot.at), 3)
    )
    return any(not each.spec.secondhand and each.spec.handle == run.spec.handle for each in others)


def _page(
    snapshot: Snapshot,
    table: Table,
    key: ColumnElement[int],
    search: str | None,
    namespace: str | None,
    paging: Paging,
) -> list[Any]:
    """One row per key, by name: its matching spelling that sorts first."""
    rank = func.row_number().over(partition_by=key, order_by=(table.c.name, table.c.namespace))
    matching = select(key.label("key"), table.c.namespace, table.c.name, rank.label("rank")).where(
        table.c.first_seen <= snapshot.at
    )
    for word in storable(search or "").split():
        matching = matching.where(
            table.c.name.icontains(word, autoescape=True) | table.c.name.contains(word, autoescape=True)
        )
    if namespace:
        known = snapshot.connection.scalars(select(table.c.namespace).distinct())
        matching = matching.where(table.c.namespace.in_([each for each in known if _is_in(each, namespace)]))
    rows = matching.subquery()
    query = select(rows).where(rows.c.rank == 1).order_by(rows.c.name, rows.c.namespace, rows.c.key)
    return list(snapshot.connection.execute(query.limit(paging.limit + 1).offset(paging.offset)))


def _is_in(namespace: str, wanted: str | None) -> bool:
    return not wanted or normal_namespace(namespace) == normal_namespace(clean_name(wanted, "").namespace)


def _matches(spelling: Name, search: str | None, namespace: str | None) -> bool:
    return _is_in(spelling.namespace, namespace) and all(
        word in spelling.name.lower() for word in (search or "").lower().split()
    )


@dataclass(frozen=True)
class RunHistory:
    # Oldest first. An instant is a slot that was missed.
    entries: list[RunSummary | datetime]
    schedule: str | None
    # The job that has the schedule, which for a task is its DAG.
    scheduled_by: int | None
    next_deadline: datetime | None


def run_history(snapshot: Snapshot, job_id: int) -> RunHistory:
    runs = [summarise_run(snapshot, run) for run in islice(runs_before(snapshot, job_id, snapshot.at), RUNS)]
    latest = latest_run(snapshot, job_id, snapshot.at)
    holders = [job_id, *(each.job_id for each in (latest.ancestors if latest else ()))]
    schedule = next(filter(None, (any_schedule(snapshot, each) for each in holders)), None)
    missed: set[datetime] = set()
    if schedule:
        # A miss lasts until the next start, so asking just before each start finds them all.
        starts = [
            run.started_at - TICK for run in islice(runs_before(snapshot, schedule.job_id, snapshot.at), RUNS)
        ]
        for then in (
            snapshot,
            *(
                Snapshot(snapshot.connection, snapshot.settings, each, each)
                for each in starts[:-1]
                if each > horizon(snapshot)
            ),
        ):
            if miss := unfilled_slot(then, schedule.job_id):
                slots = chain([miss.due_at], slots_after(miss.schedule.timetable, miss.due_at))
                missed.update(islice(slots, min(count_missed(then, miss), MISSES_IN_A_ROW)))
    entries: list[RunSummary | datetime] = [*runs, *missed]
    entries.sort(key=lambda each: each if isinstance(each, datetime) else each.started_at)
    if schedule is None:
        return RunHistory(entries, None, None, None)
    return RunHistory(entries, str(schedule), schedule.job_id, next_deadline(snapshot, schedule.job_id))


def lasting_warnings(snapshot: Snapshot, length: timedelta) -> list[tuple[Name, str]]:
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
        ran = [each for each in attempt.event.detail.assertions if each.passed is not None]
        if not ran:
            continue
        failed = {(each.dataset, each.name) for each in ran if each.warns_only and not each.passed}
        warning = failed if warning is None else warning & failed
        if not warning or attempt.ended_at <= snapshot.now - length:
            yield from warning
            return
