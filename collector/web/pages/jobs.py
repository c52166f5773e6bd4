"""The list of jobs, the page of one, and the page of one run."""

import json
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from collector.api.state import At, CurrentApp
from collector.operations.lineage import Explorer
from collector.operations.masks import masked
from collector.operations.names import job_id_named
from collector.operations.registry import Offset, Required, Search
from collector.operations.statuses import JobStatus
from collector.web.figures import draw
from collector.web.rendering import PAGE_SIZE, Opened, render
from lineage.attempts import Run
from lineage.explore.catalog import RunSummary, find_run, run_history, summarise_job, summarise_run
from lineage.explore.graph import folded_graph
from lineage.explore.listing import Paging, list_runs
from lineage.facts import Outcome
from lineage.graph.lookup import find_job, job_ids_named
from lineage.ingest import log
from lineage.redaction import redact_json
from lineage.runs.history import latest_run
from lineage.snapshot import Snapshot
from lineage.text import shorten
from lineage.trace.job_report import trace_job
from lineage.trace.missed import missed_among

router = APIRouter()

RUNS_LISTED = 20
MOST_EVENTS, LONGEST_EVENT = 50, 200_000


@router.get("/jobs")
def jobs(
    request: Request,
    app: CurrentApp,
    at: At,
    q: Search = None,
    namespace: str | None = None,
    status: JobStatus | None = None,
    offset: Offset = 0,
) -> Response:
    found = Explorer(app).jobs(q=q, namespace=namespace, status=status, limit=PAGE_SIZE, offset=offset, at=at)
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
    with app.snapshot(at, downstream=True) as snapshot:
        job_id = job_id_named(snapshot, name, namespace or None)
        record, latest = run_history(snapshot, job_id), latest_run(snapshot, job_id, snapshot.at)
        answer = trace_job(snapshot, find_job(snapshot, name, namespace or None))
        lengths = (
            entry.ended_at - entry.started_at
            for entry in record.entries
            if isinstance(entry, RunSummary) and entry.ended_at
        )
        return render(
            request,
            "job",
            at=at,
            job=summarise_job(snapshot, job_id),
            missed=missed_among(snapshot, [record.scheduled_by] if record.scheduled_by else []),
            record=record,
            trace=replace(answer, causes=masked(app, answer.causes)),
            longest=max(lengths, default=None),
            found=list_runs(snapshot, [job_id], Paging(RUNS_LISTED, offset)),
            offset=offset,
            size=RUNS_LISTED,
            children=_children(snapshot, latest) if latest else [],
            drawing=draw(folded_graph(snapshot, job_id, [], opened)),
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
            events=[_readable(body) for body in bodies],
        )


def _children(snapshot: Snapshot, parent: Run) -> list[RunSummary]:
    """Those that did not succeed come first."""
    children = (summarise_run(snapshot, child) for child in parent.children)
    return sorted(children, key=lambda child: (child.outcome is Outcome.SUCCEEDED, child.started_at))


def _readable(body: bytes) -> str:
    try:
        return shorten(json.dumps(redact_json(json.loads(body)), indent=2, ensure_ascii=False), LONGEST_EVENT)
    except (RecursionError, ValueError):
        return "This event cannot be shown. `hopwatch export` has it."
