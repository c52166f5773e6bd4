"""The list of jobs, the page of one, and the page of one run."""

import json
from itertools import chain, islice
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from collector.api.parameters import At, Offset, Required, Search
from collector.api.state import Site
from collector.exploring import Explorer
from collector.naming import job_id_named
from collector.statuses import JobStatus
from collector.web.layout import draw
from collector.web.parameters import PAGE_SIZE, Opened
from collector.web.rendering import render
from lineage.attempts import Run
from lineage.explore.catalog import Paging, RunSummary, list_runs, run_history, summarise_job, summarise_run
from lineage.explore.folding import folded_graph
from lineage.graph.lookup import find_job, job_ids_named
from lineage.ingest import log
from lineage.producers.openlineage import run_key
from lineage.redaction import redact_json
from lineage.runs.history import latest_run, runs_before, runs_with_key
from lineage.snapshot import Snapshot
from lineage.text import shorten
from lineage.trace.missed import missed_among
from sql.errors import NotFoundError

router = APIRouter()

RUNS_LISTED, RUNS_SEARCHED, MOST_CHILDREN = 20, 2000, 100
MOST_EVENTS, LONGEST_EVENT = 50, 200_000


@router.get("/jobs")
def jobs(
    request: Request,
    site: Site,
    at: At,
    q: Search = None,
    namespace: str | None = None,
    status: JobStatus | None = None,
    offset: Offset = 0,
) -> Response:
    found = Explorer(site).jobs(
        q=q, namespace=namespace, status=status, limit=PAGE_SIZE, offset=offset, at=at
    )
    return render(request, "jobs", at=at, found=found, status_wanted=status, offset=offset, size=PAGE_SIZE)


@router.get("/job")
def job(
    request: Request,
    site: Site,
    at: At,
    name: Required,
    opened: Opened,
    namespace: str | None = None,
    offset: Offset = 0,
) -> Response:
    with site.snapshot(at, downstream=True) as snapshot:
        job_id = job_id_named(snapshot, name, namespace or None)
        record, latest = run_history(snapshot, job_id), latest_run(snapshot, job_id, snapshot.at)
        lengths = (
            each.ended_at - each.started_at
            for each in record.entries
            if isinstance(each, RunSummary) and each.ended_at
        )
        return render(
            request,
            "job",
            at=at,
            job=summarise_job(snapshot, job_id),
            missed=missed_among(snapshot, [record.scheduled_by] if record.scheduled_by else []),
            record=record,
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
    site: Site,
    at: At,
    job: Required,
    run_id: Annotated[str, Query(alias="id")],
    namespace: str | None = None,
    raw: bool = False,
) -> Response:
    with site.snapshot(at) as snapshot:
        found = _find_run(
            snapshot, job_ids_named(snapshot, find_job(snapshot, job, namespace or None)), run_id
        )
        bodies = (
            log.bodies(snapshot.connection, [each.digest for each in found.events[-MOST_EVENTS:]])
            if raw
            else []
        )
        return render(
            request,
            "run",
            at=at,
            run=summarise_run(snapshot, found),
            event_count=len(found.events),
            children=_children(snapshot, found),
            events=[_readable(each) for each in bodies],
        )


def _children(snapshot: Snapshot, parent: Run) -> list[RunSummary]:
    runs = sorted(parent.children, key=lambda each: each.started_at)
    listed = sorted(
        (summarise_run(snapshot, each) for each in runs), key=lambda each: each.outcome == "succeeded"
    )
    return listed[:MOST_CHILDREN]


def _find_run(snapshot: Snapshot, job_ids: list[int], run_id: str) -> Run:
    """A run whose id its producer reuses has another key, and is looked for among its job's."""
    recent = (
        each
        for job_id in job_ids
        for each in islice(runs_before(snapshot, job_id, snapshot.at), RUNS_SEARCHED)
    )
    for each in chain(runs_with_key(snapshot, run_key(run_id)), recent):
        if each.run_id == run_id and each.job_id in job_ids:
            return each
    raise NotFoundError("This job has no such run, or had none yet at that time. Its page lists its runs.")


def _readable(body: bytes) -> str:
    try:
        return shorten(json.dumps(redact_json(json.loads(body)), indent=2, ensure_ascii=False), LONGEST_EVENT)
    except (RecursionError, ValueError):
        return "This event cannot be shown. `hopwatch export` has it."
