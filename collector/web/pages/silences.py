"""Silences ahead of planned work."""

import re
from contextlib import suppress

from fastapi import APIRouter, Request, Response

from collector.api.replies import status_for
from collector.api.state import CurrentApp, Person
from collector.app import App
from collector.operations.incidents import OnCall
from collector.operations.lineage import Explorer
from collector.operations.registry import Id
from collector.web.forms import Sent, duration_in, timestamp_in
from collector.web.rendering import Text, redirect, render
from sql.errors import InputError, NotFoundError

router = APIRouter()


@router.get("/silences")
def silences(request: Request, app: CurrentApp) -> Response:
    """A link can fill in the dataset or the job."""
    return _page(request, app, sent=dict(request.query_params))


@router.post("/silences")
def add_silence(request: Request, app: CurrentApp, person: Person, sent: Sent) -> Response:
    try:
        _require_matches(app, sent)
        OnCall(app).silence(
            reason=sent.get("reason", ""),
            dataset=sent.get("dataset") or None,
            job=sent.get("job") or None,
            namespace=sent.get("namespace") or None,
            start=timestamp_in(sent, "start"),
            duration=duration_in(sent, "duration"),
            by=person,
        )
    except InputError as error:
        return _page(request, app, status=status_for(error), problem=str(error), sent=sent)
    return redirect(request, "silences")


@router.post("/silences/{silence_id}/end")
def end_silence(
    request: Request, app: CurrentApp, person: Person, silence_id: Id, back: Text = "silences"
) -> Response:
    with suppress(NotFoundError):
        OnCall(app).end_silence(silence_id, person)
    return redirect(request, back)


def _require_matches(app: App, sent: dict[str, str]) -> None:
    """A name with a typo would silence nothing, and that would show only during the work."""
    explorer = Explorer(app)
    for field, search in (("dataset", explorer.datasets), ("job", explorer.jobs)):
        words = re.sub(r"[*?]|\[.*?]", " ", sent.get(field, ""))
        if words.strip() and not getattr(search(q=words[:1000], limit=1), f"{field}s"):
            raise InputError(
                f"No {field} matches {sent[field][:200]}, so nothing was silenced. Check its spelling."
            )


def _page(request: Request, app: App, status: int = 200, **outcome: object) -> Response:
    return render(
        request, "silences", status=status, at=None, silences=OnCall(app).silences().silences, **outcome
    )
