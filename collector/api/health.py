"""Routes for whatever watches the collector."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from collector.api.replies import Problem, reply
from collector.api.state import state_of
from lineage import log
from sql.errors import StoreUnavailableError

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz", responses={503: {"model": Problem}})
def readyz(request: Request) -> Response:
    """The store answers."""
    try:
        log.is_empty(state_of(request).installation.store)
    except StoreUnavailableError:
        # No token is needed here, so the store's address stays out of the answer.
        return reply(Problem("The store is unavailable."), 503, {"Retry-After": "1"})
    return reply({"status": "ok"})


@router.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    return Response(generate_latest(state_of(request).metrics.registry), media_type=CONTENT_TYPE_LATEST)
