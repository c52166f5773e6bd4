"""Routes for quarantined rows."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from collector.api.replies import PROBLEMS, reply
from collector.api.state import Person, Site
from collector.gating import Gating
from monitors.gates.quarantine import Reopened, Resolution, Resolved, RowFilter, RowPage, list_rows

router = APIRouter(prefix="/api/v1", tags=["gates"], responses=PROBLEMS)


@router.get("/quarantine", response_model=RowPage)
def get_rows(site: Site, wanted: Annotated[RowFilter, Query()]) -> Response:
    """Newest first. Pass `next` as `before` for the following page."""
    with site.store.read() as connection:
        return reply(list_rows(connection, wanted))


@router.post("/quarantine/resolve", response_model=Resolved)
def post_resolution(site: Site, person: Person, body: Resolution) -> Response:
    """Resolves the open rows with these ids, or all those of a dataset, a contract or one of its checks."""
    return reply(Gating(site).resolve(body.model_copy(update={"by": person or body.by})))


@router.post("/quarantine/reopen", response_model=Reopened)
def post_reopening(site: Site, body: Resolution) -> Response:
    return reply(Gating(site).reopen(body))
