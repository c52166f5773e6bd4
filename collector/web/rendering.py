"""Turns a template into a response."""

from datetime import datetime

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from collector import clock
from collector.api.access import COOKIE
from collector.api.guard import way_to_root
from collector.api.visitors import NOBODY, VISITOR
from collector.tokens.scopes import Scope
from collector.web import wording
from collector.web.links import Links
from lineage.text import counted, first_line
from lineage.timestamps import ago, format_duration, format_timestamp
from monitors.incidents.titles import headline

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, browsers would leave the origin out of our own forms.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_templates = Environment(
    loader=PackageLoader("collector.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "ago": ago,
    "as_text": wording.as_text,
    "counted": counted,
    "duration": format_duration,
    "first_line": first_line,
    "headline": headline,
    "number": wording.number,
    "percent": wording.percent,
    "sign": lambda status: wording.SIGNS[wording.tone(status)],
    "spaced": wording.spaced,
    "tone": wording.tone,
    "utc": format_timestamp,
}
_templates.tests["web_link"] = wording.is_web_link


def render(
    request: Request, page: str, *, status: int = 200, at: datetime | None = None, **values: object
) -> Response:
    visitor = request.scope.get(VISITOR, NOBODY)
    text = _templates.get_template(f"{page}.html").render(
        page=page,
        link=Links(way_to_root(request.scope["path"]), request.query_params),
        at=at,
        now=clock.now(),
        person=visitor.name,
        may_write=Scope.WRITE in visitor.scopes,
        signed_in=COOKIE in request.cookies,
        **values,
    )
    return HTMLResponse(text, status, HEADERS)


def redirect(request: Request, page: str) -> Response:
    """`page` is below the root, whatever it starts with."""
    return RedirectResponse(way_to_root(request.scope["path"]) + page.lstrip("/\\"), 303)
