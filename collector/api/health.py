"""Routes for whatever watches the collector."""

from fastapi import APIRouter, Request, Response

from collector.api.replies import Problem, reply
from collector.api.state import state_of

TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz", responses={503: {"model": Problem}})
async def readyz(request: Request) -> Response:
    """The store takes a write, and the server is not shutting down."""
    if problem := await state_of(request).readiness.problem():
        return reply(Problem(problem), 503, {"Retry-After": "1"})
    return reply({"status": "ok"})


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """For Prometheus. It answers while the store is away, without what only the store knows."""
    state = state_of(request)
    return Response(await state.metrics.scrape(state.readiness), media_type=TEXT_FORMAT)
