"""Adds the pages to the application."""

from http import HTTPStatus
from pathlib import Path

import msgspec
from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles

from collector.api import replies
from collector.api.state import is_page
from collector.web.pages import contract_editor, contracts, datasets, gates, incidents, jobs, login, overview
from collector.web.rendering import render


def add_pages(app: FastAPI) -> None:
    for module in (overview, datasets, jobs, incidents, contracts, contract_editor, gates, login):
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))


async def explain_error(request: Request, error: Exception) -> Response:
    """A browser gets as a page what a program gets as JSON."""
    answer = await replies.explain(request, error)
    if not (is_page(request.scope["path"]) and "text/html" in request.headers.get("accept", "")):
        return answer
    detail = msgspec.json.decode(answer.body, type=replies.Problem).detail
    return render(
        request, "error", status=answer.status_code, problem=HTTPStatus(answer.status_code), detail=detail
    )
