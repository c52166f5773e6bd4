"""Paged lists of datasets, jobs and runs. None of them reads a raw event."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Table, func, select

from lineage.attempts import final_attempt
from lineage.decisions import is_retired
from lineage.facts import JobKind, Outcome, Role, Trigger
from lineage.graph import inputs_of, jobs_touching, outputs_of, production_runs
from lineage.history import declaration, latest_run, parent_of, runs_before
from lineage.horizon import require_history
from lineage.identity import canonical, environment_of, shown, spellings
from lineage.intake.events import clean_name
from lineage.lookup import job_name
from lineage.names import Name
from lineage.owners import job_owner, responsible_for
from lineage.platforms import normal_name, normal_namespace
from lineage.runs import Run
from lineage.schedules.misses import any_schedule
from lineage.text import storable
from lineage.tracing.answers import Status
from lineage.tracing.trace import status_of
from lineage.tracing.writers import latest_build
from lineage.view import View
from sql.schema import datasets, jobs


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


def list_datasets(view: View, search: str | None, namespace: str | None, paging: Paging) -> DatasetPage:
    rows = _page(view, datasets, datasets.c.dataset_key, search, namespace, paging)
    listed = []
    for row in rows[: paging.limit]:
        dataset = canonical(view, spelling := Name(row.namespace, row.name))
        # Names that an alias joins may fall on different pages, so only the first that matches is listed.
        first = next(
            each for each in spellings(view, dataset) if _matches(each, search, namespace) or each == spelling
        )
        if normal_name(first) == normal_name(spelling):
            listed.append(summarise_dataset(view, dataset))
    return DatasetPage(listed, paging.next_offset(len(rows)))


def list_jobs(view: View, search: str | None, namespace: str | None, paging: Paging) -> JobPage:
    require_history(view)
    rows = _page(view, jobs, jobs.c.job_id, search, namespace, paging)
    listed = [summarise_job(view, row.key) for row in rows[: paging.limit] if not _is_echo(view, row.key)]
    return JobPage(listed, paging.next_offset(len(rows)))


def list_runs(view: View, job_ids: list[int], paging: Paging) -> RunPage:
    """Newest first."""
    require_history(view)
    wanted = paging.offset + paging.limit + 1
    runs = [run for job_id in job_ids for run in islice(runs_before(view, job_id, view.at), wanted)]
    runs = sorted(runs, key=lambda run: run.events[-1].order, reverse=True)[paging.offset : wanted]
    return RunPage([summarise_run(view, run) for run in runs[: paging.limit]], paging.next_offset(len(runs)))


def summarise_dataset(view: View, dataset: Name) -> DatasetSummary:
    build = latest_build(view, dataset, view.at)
    return DatasetSummary(
        dataset=shown(view, dataset),
        environment=environment_of(view, dataset),
        status=status_of(view, dataset),
        built_at=build.ended_at if build else None,
        owner=responsible_for(view, dataset),
        also_known_as=spellings(view, dataset)[1:],
    )


def summarise_job(view: View, job_id: int) -> JobSummary:
    job, run = job_name(view, job_id) or Name("", ""), next(production_runs(view, job_id, view.at), None)
    schedule = any_schedule(view, job_id)
    return JobSummary(
        job=job,
        environment=view.settings.environments.of_shape(
            job, run.outputs if run else (), run.inputs if run else ()
        ),
        kind=run.kind if run else None,
        producer=run.shape.producer if run else None,
        schedule=str(schedule) if schedule else None,
        owner=job_owner(view, job_id, run, None),
        retired=is_retired(view, job_id),
        last_run=summarise_run(view, run) if run else None,
    )


def summarise_run(view: View, run: Run) -> RunSummary:
    attempt, parent = final_attempt(view, run), parent_of(view, run)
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
        inputs=[shown(view, each) for each in inputs_of(view, run)],
        outputs=[shown(view, each) for each in outputs_of(view, run)],
    )


def _is_echo(view: View, job_id: int) -> bool:
    """Whether the job only repeats, from dbt's artifacts, one that sends its own events."""
    run = latest_run(view, job_id, view.at) or declaration(view, job_id, view.at)
    if run is None or not run.shape.secondhand:
        return run is None
    writers = {each for output in outputs_of(view, run) for each in jobs_touching(view, output, Role.WRITES)}
    others = (other for each in writers - {job_id} for other in islice(runs_before(view, each, view.at), 3))
    return any(not each.shape.secondhand and each.shape.handle == run.shape.handle for each in others)


def _page(
    view: View,
    table: Table,
    key: ColumnElement[int],
    search: str | None,
    namespace: str | None,
    paging: Paging,
) -> list[Any]:
    """One row per key, by name: its matching spelling that sorts first."""
    rank = func.row_number().over(partition_by=key, order_by=(table.c.name, table.c.namespace))
    matching = select(key.label("key"), table.c.namespace, table.c.name, rank.label("rank")).where(
        table.c.first_seen <= view.at
    )
    for word in storable(search or "").split():
        matching = matching.where(
            table.c.name.icontains(word, autoescape=True) | table.c.name.contains(word, autoescape=True)
        )
    if namespace:
        known = view.connection.scalars(select(table.c.namespace).distinct())
        matching = matching.where(table.c.namespace.in_([each for each in known if _is_in(each, namespace)]))
    rows = matching.subquery()
    query = select(rows).where(rows.c.rank == 1).order_by(rows.c.name, rows.c.namespace, rows.c.key)
    return list(view.connection.execute(query.limit(paging.limit + 1).offset(paging.offset)))


def _is_in(namespace: str, wanted: str | None) -> bool:
    return not wanted or normal_namespace(namespace) == normal_namespace(clean_name(wanted, "").namespace)


def _matches(spelling: Name, search: str | None, namespace: str | None) -> bool:
    return _is_in(spelling.namespace, namespace) and all(
        word in spelling.name.lower() for word in (search or "").lower().split()
    )
