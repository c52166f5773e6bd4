"""Adds the pages to the application."""

from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import msgspec
from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles

from collector.api import replies
from collector.api.state import is_page
from collector.web.pages import (
    contract_editor,
    contracts,
    datasets,
    gates,
    incidents,
    jobs,
    login,
    overview,
    repairs,
    search,
    silences,
    slos,
    watched,
)
from collector.web.rendering import render

PAGES = (
    overview,
    search,
    datasets,
    watched,
    jobs,
    incidents,
    repairs,
    silences,
    slos,
    contracts,
    contract_editor,
    gates,
    login,
)
# The fields of forms that hold what somebody wrote.
WRITTEN = ("note", "reason", "text")
LARGEST_KEPT = 1024 * 1024


def add_pages(app: FastAPI) -> None:
    for module in PAGES:
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))


async def explain_error(request: Request, error: Exception) -> Response:
    """A browser gets as a page what a program gets as JSON."""
    answer = await replies.explain(request, error)
    if not (is_page(request.scope["path"]) and "text/html" in request.headers.get("accept", "")):
        return answer
    detail = msgspec.json.decode(answer.body, type=replies.Problem).detail
    typed = []
    # A body that was too large, or that another reader has used up, has no form.
    with suppress(Exception):
        # The sender may not have signed in, so no more than a typed form is read.
        if int(request.headers["content-length"]) <= LARGEST_KEPT:
            form = await request.form()
            typed = [str(form[field]) for field in WRITTEN if form.get(field)]
    code = HTTPStatus(answer.status_code)
    return render(request, "error", status=code, code=code, detail=detail, typed=typed)
