"""Routes that read the graph and list what is in it."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from collector.api.parameters import At, Limit, Offset, Required, Search
from collector.api.replies import PROBLEMS, reply
from collector.api.state import Site, visitor_of
from collector.exploring import Explorer
from collector.listing import JobList
from collector.statuses import DatasetStatus, JobStatus, RunStatus
from collector.tokens.scopes import Scope
from lineage.doctor import Checkup
from lineage.explore.catalog import DatasetPage, RunPage
from lineage.explore.columns import ColumnGraph
from lineage.explore.graph import DRAWINGS, Direction, Graph
from lineage.explore.impact import Impact

router = APIRouter(prefix="/api/v1", tags=["graph"], responses=PROBLEMS)


@router.get("/datasets", response_model=DatasetPage)
def get_datasets(
    request: Request,
    site: Site,
    at: At,
    q: Search = None,
    namespace: str | None = None,
    status: DatasetStatus | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Response:
    if Scope.READ not in visitor_of(request).scopes:
        # Airflow's test of its connection, which needs the store to answer and learns nothing.
        with site.store.read():
            return reply(DatasetPage([], None))
    return reply(
        Explorer(site).datasets(q=q, namespace=namespace, status=status, limit=limit, offset=offset, at=at)
    )


@router.get("/jobs", response_model=JobList)
def get_jobs(
    site: Site,
    at: At,
    q: Search = None,
    namespace: str | None = None,
    status: JobStatus | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Response:
    return reply(
        Explorer(site).jobs(q=q, namespace=namespace, status=status, limit=limit, offset=offset, at=at)
    )


@router.get("/runs", response_model=RunPage)
def get_runs(
    site: Site,
    at: At,
    job: Required,
    namespace: str | None = None,
    status: RunStatus | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Response:
    """One job's runs, newest first."""
    return reply(
        Explorer(site).runs(job=job, namespace=namespace, status=status, limit=limit, offset=offset, at=at)
    )


@router.get("/graph", response_model=Graph, responses={200: {"content": {"text/plain": {}}}})
def get_graph(
    site: Site,
    at: At,
    name: str | None = None,
    job: str | None = None,
    namespace: str | None = None,
    direction: Direction = Direction.BOTH,
    depth: Annotated[int, Query(ge=1, description="In jobs.")] = 10,
    form: Annotated[Literal["json", "dot", "mermaid"], Query(alias="format")] = "json",
) -> Response:
    """The graph around the dataset `name`, or around `job`."""
    graph = Explorer(site).graph(
        name=name, job=job, namespace=namespace, direction=direction, depth=depth, at=at
    )
    return (
        reply(graph)
        if form == "json"
        else PlainTextResponse(DRAWINGS[form](graph), headers={"X-Content-Type-Options": "nosniff"})
    )


@router.get("/columns", response_model=ColumnGraph)
def get_columns(
    site: Site,
    at: At,
    name: Required,
    column: str | None = None,
    namespace: str | None = None,
    direction: Direction = Direction.BOTH,
) -> Response:
    """Where a dataset's columns, or one of them, come from and go."""
    return reply(
        Explorer(site).columns(name=name, column=column, namespace=namespace, direction=direction, at=at)
    )


@router.get("/impact", response_model=Impact)
def get_impact(
    site: Site,
    at: At,
    name: str | None = None,
    job: str | None = None,
    column: str | None = None,
    namespace: str | None = None,
) -> Response:
    """What lies downstream of the dataset `name`, of its `column`, or of `job`."""
    return reply(Explorer(site).impact(name=name, job=job, column=column, namespace=namespace, at=at))


@router.get("/doctor", response_model=Checkup)
def get_doctor(site: Site, at: At) -> Response:
    """What makes answers wrong, each with its fix."""
    return reply(Explorer(site).doctor(at=at))
