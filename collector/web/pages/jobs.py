"""The list of jobs, the page of one, and the page of one run."""

import json
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from collector.api.replies import status_for
from collector.api.state import At, CurrentApp, Person
from collector.app import App
from collector.operations.incidents import IncidentReader
from collector.operations.lineage import Explorer, Owner, Tracer
from collector.operations.masks import masked_trace
from collector.operations.names import job_id_named
from collector.operations.registry import Offset, Required, Search
from collector.operations.statuses import JobStatus
from collector.web.drawings import draw
from collector.web.forms import Sent
from collector.web.overrides import decide_once, reason_for, retirable, retirement
from collector.web.rendering import PAGE_SIZE, Opened, redirect, render
from lineage.attempts import Run
from lineage.explore.catalog import (
    RunSummary,
    find_run,
    run_history,
    summarise_dataset,
    summarise_job,
    summarise_run,
)
from lineage.explore.graph import folded_graph
from lineage.explore.grid import cells_of, grid_of
from lineage.explore.listing import Paging, list_runs
from lineage.facts import Outcome
from lineage.graph.lookup import find_job, job_ids_named
from lineage.graph.overrides import Action
from lineage.ingest import log
from lineage.names import Name
from lineage.redaction import redact_json
from lineage.runs.history import latest_run
from lineage.snapshot import Snapshot
from lineage.status.root_causes import status_of
from lineage.text import shorten
from lineage.trace.downstream import with_downstream, written_within
from lineage.trace.job_report import trace_job
from lineage.trace.missed import missed_among
from monitors.incidents.records import FaultReport
from sql.errors import InputError

router = APIRouter()

RUNS_LISTED, MOST_TABLES = 20, 50
MOST_EVENTS, LONGEST_EVENT = 50, 200_000


@router.get("/jobs")
def jobs(
    request: Request,
    app: CurrentApp,
    at: At,
    q: Search = None,
    namespace: str | None = None,
    owner: Owner = None,
    status: JobStatus | None = None,
    offset: Offset = 0,
) -> Response:
    found = Explorer(app).jobs(
        q=q, namespace=namespace, owner=owner, status=status, limit=PAGE_SIZE, offset=offset, at=at
    )
    return render(request, "jobs", at=at, found=found, status_wanted=status, offset=offset, size=PAGE_SIZE)


@router.get("/job")
def job(
    request: Request,
    app: CurrentApp,
    at: At,
    name: Required,
    opened: Opened,
    namespace: str | None = None,
    offset: Offset = 0,
) -> Response:
    return _page(request, app, at, Name(namespace or "", name), opened, offset)


@router.post("/job")
def override(
    request: Request,
    app: CurrentApp,
    person: Person,
    name: Required,
    sent: Sent,
    namespace: str | None = None,
) -> Response:
    """Retires the job or the one around it, or takes that back."""
    action = Action.UNRETIRE if sent.get("action") == Action.UNRETIRE else Action.RETIRE
    reason = reason_for(action, sent.get("reason", ""))
    with app.snapshot() as snapshot:
        shown = find_job(snapshot, name, namespace or None)
    decide = Tracer(app).retire if action is Action.RETIRE else Tracer(app).unretire
    try:
        decide_once(
            app,
            action,
            reason,
            partial(decide, Name(shown.namespace, sent.get(action, shown.name)), reason, person),
        )
    except InputError as error:
        return _page(request, app, None, shown, [], 0, status_for(error), problem=str(error), sent=sent)
    return redirect(request, f"job?{urlencode({'name': shown.name, 'namespace': shown.namespace})}")


def _page(
    request: Request,
    app: App,
    at: datetime | None,
    asked: Name,
    opened: list[str],
    offset: int,
    status: int = 200,
    **outcome: object,
) -> Response:
    name, namespace = asked.name, asked.namespace or None
    with app.snapshot(at, downstream=True) as snapshot:
        job_id = job_id_named(snapshot, name, namespace)
        record, latest = run_history(snapshot, job_id), latest_run(snapshot, job_id, snapshot.at)
        job = find_job(snapshot, name, namespace)
        answer, grid = trace_job(snapshot, job), grid_of(snapshot, job_id)
        culprits = {job, *(cause.job for cause in answer.causes if cause.job)}
        written = sorted(written_within(snapshot, job_id))
        lengths = (
            entry.ended_at - entry.started_at
            for entry in record.entries
            if isinstance(entry, RunSummary) and entry.ended_at
        )
        return render(
            request,
            "job",
            status=status,
            at=at,
            job=summarise_job(snapshot, job_id),
            missed=missed_among(snapshot, [record.scheduled_by] if record.scheduled_by else []),
            record=record,
            trace=masked_trace(app, answer),
            longest=max(lengths, default=None),
            found=list_runs(snapshot, [job_id], Paging(RUNS_LISTED, offset)),
            offset=offset,
            size=RUNS_LISTED,
            grid=grid,
            children=_children(snapshot, latest) if latest and not grid else [],
            drawing=draw(folded_graph(snapshot, job_id, answer.causes, opened)),
            incidents=IncidentReader(snapshot.connection, snapshot.now).concerning(
                lambda incident: not (at or culprits.isdisjoint(_jobs_named_by(incident.report)))
            ),
            tables=[
                summarise_dataset(snapshot, table, status_of(snapshot, table))
                for table in with_downstream(snapshot, written)[:MOST_TABLES]
                if answer.causes or table in written
            ],
            most_tables=MOST_TABLES,
            retirable=retirable(snapshot, job),
            retirement=retirement(snapshot, job),
            **outcome,
        )


@router.get("/run")
def run(
    request: Request,
    app: CurrentApp,
    at: At,
    job: Required,
    run_id: Annotated[str, Query(alias="id")],
    namespace: str | None = None,
    raw: bool = False,
) -> Response:
    with app.snapshot(at) as snapshot:
        found = find_run(
            snapshot, job_ids_named(snapshot, find_job(snapshot, job, namespace or None)), run_id
        )
        digests = [event.digest for event in found.events[-MOST_EVENTS:]]
        bodies = log.bodies(snapshot.connection, digests) if raw else []
        return render(
            request,
            "run",
            at=at,
            run=summarise_run(snapshot, found),
            event_count=len(found.events),
            children=_children(snapshot, found),
            absent={name: cell.outcome for name, cell in cells_of(found).items() if cell.run_id is None},
            events=[_readable(body) for body in bodies],
        )


def _jobs_named_by(report: FaultReport) -> Iterator[Name | None]:
    for member in (report, *(report.silence.members.values() if report.silence else ())):
        yield from (member.cause.job, member.scheduled_job)


def _children(snapshot: Snapshot, parent: Run) -> list[RunSummary]:
    """Those that did not succeed come first."""
    children = (summarise_run(snapshot, child) for child in parent.children)
    return sorted(children, key=lambda child: (child.outcome is Outcome.SUCCEEDED, child.started_at))


def _readable(body: bytes) -> str:
    try:
        return shorten(json.dumps(redact_json(json.loads(body)), indent=2, ensure_ascii=False), LONGEST_EVENT)
    except (RecursionError, ValueError):
        return "This event cannot be shown. `hopwatch export` has it."
