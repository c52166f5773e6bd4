"""The API, described from its OpenAPI document."""

from fastapi import APIRouter, Request, Response

from collector.web.rendering import render

router = APIRouter()


@router.get("/api-docs")
def api_docs(request: Request) -> Response:
    return render(request, "api_docs", api=request.app.openapi())
