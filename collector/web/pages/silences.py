"""Silences ahead of planned work."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response

from collector.api.replies import status_for
from collector.api.state import CurrentApp, Person
from collector.app import App
from collector.operations.incidents import OnCall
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
        OnCall(app).silence(
            reason=sent.get("reason", ""),
            dataset=sent.get("dataset") or None,
            job=sent.get("job") or None,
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


def _page(request: Request, app: App, status: int = 200, **outcome: object) -> Response:
    return render(
        request, "silences", status=status, at=None, silences=OnCall(app).silences().silences, **outcome
    )
