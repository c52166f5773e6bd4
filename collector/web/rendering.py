"""What all pages share: their parameters, links and filters, and the rendering of a template."""

import glob
import json
import re
from dataclasses import dataclass
from datetime import datetime
from decimal import ROUND_FLOOR, Decimal
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Form, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.datastructures import QueryParams

from collector import clock
from collector.api.state import way_to_root
from collector.auth.access import COOKIE, NOBODY, VISITOR
from collector.auth.policy import Scope
from lineage.forecast.eta import delays_of
from lineage.names import Name
from lineage.status.owners import owner_names
from lineage.text import counted, first_line
from lineage.timestamps import ago, format_duration, format_timestamp
from monitors.alerts.messages import headline
from monitors.gates.answers import quarantine_of

PAGE_SIZE = 50

Before = Annotated[int | None, Query(ge=0, lt=2**63)]
# The folds of the graph that have been opened.
Opened = Annotated[list[str], Query(alias="open", default_factory=list, max_length=50)]
Text = Annotated[str, Form(max_length=10_000)]

# Each tone has a sign too, so that colour is never the only clue.
SIGNS = {"good": "✓", "bad": "✕", "warn": "!", "busy": "▸", "none": "?"}
TONES = {
    "good": (
        "healthy",
        "succeeded",
        "pass",
        "ok",
        "resolved",
        "reviewed",
        "sent",
        "loaded",
        "ready",
        "on_time",
    ),
    "bad": ("broken", "failed", "fail", "lost", "page", "missed", "open", "spent", "missing", "late"),
    "warn": (
        "at_risk",
        "warn",
        "retrying",
        "blocked",
        "skipped",
        "marked_success",
        "error",
        "stalled",
        "stale",
        "manual",
        "handed_over",
        "stopped",
    ),
    "busy": ("running", "pending", "acknowledged", "mitigated", "rebuilt", "sending"),
}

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


@dataclass(frozen=True)
class Links:
    root: str
    query: QueryParams

    def to(self, page: str, **query: object) -> str:
        """Keeps the time that the page is shown as of."""
        wanted = {"at": self.query.get("at")} | query
        given = {
            key: value.isoformat() if isinstance(value, datetime) else value
            for key, value in wanted.items()
            if value
        }
        return self.root + page + (f"?{urlencode(given)}" if given else "")

    def dataset(self, dataset: Name, **query: object) -> str:
        return self.to("dataset", name=dataset.name, namespace=dataset.namespace, **query)

    def job(self, job: Name, **query: object) -> str:
        return self.to("job", name=job.name, namespace=job.namespace, **query)

    def run(self, job: Name, run_id: str) -> str:
        return self.to("run", job=job.name, namespace=job.namespace, id=run_id)

    def slo(self, dataset: str, indicator: str) -> str:
        return self.to("slo", dataset=dataset, indicator=indicator)

    def incident(self, incident_id: int) -> str:
        return f"{self.root}incidents/{incident_id}"

    def eta(self, dataset: Name) -> str:
        return self.to("eta", name=dataset.name, namespace=dataset.namespace)

    def gate(self, gate_id: str) -> str:
        return self.to("gate", id=gate_id, at=None)

    def silence(self, kind: str, name: Name) -> str:
        """The form takes a pattern, and a name may hold `*`, `?` or `[`."""
        return self.to("silences", namespace=name.namespace, **{kind: glob.escape(name.name)})

    def contract(self, ref: str) -> str:
        return self.to("contract", id=ref, at=None)

    def here(self, **changes: object) -> str:
        kept = [(key, value) for key, value in self.query.multi_items() if key not in changes]
        return "?" + urlencode(kept + [(key, str(value)) for key, value in changes.items() if value])

    def opening(self, fold: str) -> str:
        return "?" + urlencode([*self.query.multi_items(), ("open", fold)]) + "#lineage"


def tone(status: str | None) -> str:
    return next((name for name, statuses in TONES.items() if status in statuses), "none")


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float, target: float = 1) -> str:
    """Rounded down, with as many digits as the target has, so that it never seems to reach that or 100%."""
    wanted, exact = (Decimal(f"{100 * value:.10f}") for value in (target, share))
    digits = max(2, len(f"{wanted:f}".partition(".")[2].rstrip("0")))
    return f"{exact.quantize(Decimal(10) ** -digits, ROUND_FLOOR).normalize():f}%"


def is_web_link(text: str | None) -> bool:
    return (text or "").lower().startswith(("http://", "https://"))


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def with_code(text: str) -> Markup:
    """Our messages put commands between backticks."""
    parts = re.split(r"`([^`\n]+)`", text)
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )


def spaced(name: str) -> str:
    """mustBeLessThan reads as "must be less than", and at_risk as "at risk"."""
    return re.sub("[A-Z]", lambda capital: f" {capital[0].lower()}", name).replace("_", " ")


_templates.filters |= {
    "ago": ago,
    "as_text": as_text,
    "counted": counted,
    "delays": delays_of,
    "duration": format_duration,
    "first_line": first_line,
    "headline": headline,
    "number": number,
    "owners": owner_names,
    "quarantined": quarantine_of,
    "with_code": with_code,
    "percent": percent,
    "sign": lambda status: SIGNS[tone(status)],
    "spaced": spaced,
    "tone": tone,
    "utc": format_timestamp,
}
_templates.tests["web_link"] = is_web_link


def render(
    request: Request, page: str, *, status: int = 200, at: datetime | None = None, **values: object
) -> Response:
    visitor = request.scope.get(VISITOR, NOBODY)
    # A page that answers a refused form shows the problem, and what was sent.
    values = {"problem": None, "sent": {}} | values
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
