"""How to connect producers, and what is wrong with those that are connected."""

from fastapi import APIRouter, Request, Response

from collector.api.state import Site, state_of
from collector.exploring import Explorer
from collector.web.rendering import render
from monitors.coverage import MOST_PRODUCERS, producers_heard

router = APIRouter()


@router.get("/setup")
def setup(request: Request, site: Site) -> Response:
    with site.store.read() as connection:
        producers = producers_heard(connection)[:MOST_PRODUCERS]
    return render(
        request,
        "setup",
        address=(site.config.public_url or str(request.base_url)).rstrip("/"),
        has_token=bool(state_of(request).access.tokens),
        producers=producers,
    )


@router.get("/doctor")
def doctor(request: Request, site: Site) -> Response:
    """A page of its own, which the set-up page loads into itself, since it examines every job."""
    return render(request, "doctor", findings=Explorer(site).doctor(at=None).findings)
