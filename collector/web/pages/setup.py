"""How to connect producers, and what is wrong with those that are connected."""

from fastapi import APIRouter, Request, Response

from collector.api.state import Site, state_of
from collector.exploring import Explorer
from collector.web.rendering import render
from monitors.coverage import has_more_jobs_than, last_arrival

router = APIRouter()

# Doctor examines every job, which takes seconds beyond this many.
EXAMINED_UNASKED = 1000


@router.get("/setup")
def setup(request: Request, site: Site) -> Response:
    with site.store.read() as connection:
        heard_at, is_large = last_arrival(connection), has_more_jobs_than(connection, EXAMINED_UNASKED)
    return render(
        request,
        "setup",
        address=(site.config.public_url or str(request.base_url)).rstrip("/"),
        has_token=state_of(request).access.needs_token,
        heard_at=heard_at,
        is_large=is_large,
    )


@router.get("/doctor")
def doctor(request: Request, site: Site) -> Response:
    """A page of its own, which the set-up page loads into itself."""
    return render(request, "doctor", findings=Explorer(site).doctor(at=None).findings)
