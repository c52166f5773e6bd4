"""The answer to the search box in the header."""

from fastapi import APIRouter, Request, Response

from collector.api.state import CurrentApp
from collector.operations.registry import Limit, Search
from collector.operations.search import Finder
from collector.web.rendering import render

router = APIRouter()


@router.get("/search")
def search(request: Request, app: CurrentApp, q: Search = None, limit: Limit = 10) -> Response:
    return render(request, "search", q=q or "", limit=limit, found=Finder(app).search(q, limit))
