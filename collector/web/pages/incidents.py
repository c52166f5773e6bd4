"""The list of incidents, the page of one, and the forms on it."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from collector.api.state import CurrentApp, Person
from collector.operations.incidents import IncidentReader, OnCall
from collector.operations.registry import Id
from collector.web.figures import Drawing, draw
from collector.web.gate_runs import runs_of
from collector.web.rendering import PAGE_SIZE, Before, Opened, Text, redirect, render
from lineage.explore.graph import folded_graph
from lineage.graph.identity import canonical
from lineage.snapshot import Snapshot
from lineage.trace.report import trace
from monitors.incidents.actions import (
    AlreadyResolvedError,
    IncidentAction,
    IncidentAnswer,
    ReviewVerdict,
    find_incident,
)
from monitors.validation import Cadence
from sql.errors import NotFoundError

router = APIRouter()


@router.get("/incidents")
def incidents(
    request: Request,
    app: CurrentApp,
    show: str = "all",
    before: Before = None,
) -> Response:
    on_call = OnCall(app)
    found = on_call.incidents(resolved=show != "open", limit=PAGE_SIZE + 1, before=before).incidents
    older = found[PAGE_SIZE - 1].id if len(found) > PAGE_SIZE else None
    return render(
        request,
        "incidents",
        incidents=found[:PAGE_SIZE],
        older=older,
        show=show,
        silences=on_call.silences().silences,
    )


@router.get("/incidents/{incident_id}")
def incident(request: Request, app: CurrentApp, incident_id: Id, opened: Opened) -> Response:
    with app.snapshot(downstream=True) as snapshot:
        found = IncidentReader(snapshot.connection, snapshot.now).brief(
            find_incident(snapshot.connection, incident_id)
        )
        return render(
            request,
            "incident",
            incident=found,
            drawing=None if found.resolved_at or found.gate_ids else _drawing(snapshot, found, opened),
            has_routes=bool(app.config.alerts.routes),
            gates=runs_of(snapshot.connection, found.gate_ids),
            verdicts=list(ReviewVerdict),
        )


@router.post("/incidents/{incident_id}")
def act(
    request: Request,
    app: CurrentApp,
    person: Person,
    incident_id: Id,
    action: Annotated[IncidentAction, Form()],
    note: Text = "",
    verdict: Annotated[ReviewVerdict | None, Form()] = None,
) -> Response:
    on_call, note = OnCall(app), note.strip()
    try:
        acted_on = on_call.act(incident_id, action, note=note or None, by=person, verdict=verdict)
    except AlreadyResolvedError:
        # It ended while the page was open, or the button was pressed twice.
        acted_on = on_call.incident(incident_id)
        if note and note not in (entry.note for entry in acted_on.timeline[-1:]):
            on_call.act(incident_id, IncidentAction.NOTE, note=note, by=person)
    return redirect(request, f"incidents/{acted_on.id}")


@router.post("/incidents/{incident_id}/silence")
def silence(
    request: Request,
    app: CurrentApp,
    person: Person,
    incident_id: Id,
    duration: Annotated[Cadence, Form()],
    reason: Text = "",
) -> Response:
    OnCall(app).silence(reason=reason, incident=incident_id, duration=duration, by=person)
    return redirect(request, f"incidents/{incident_id}")


@router.post("/silences/{silence_id}/end")
def end_silence(request: Request, app: CurrentApp, silence_id: Id, back: Text = "incidents") -> Response:
    with suppress(NotFoundError):
        OnCall(app).end_silence(silence_id)
    return redirect(request, back)


def _drawing(snapshot: Snapshot, found: IncidentAnswer, opened: list[str]) -> Drawing | None:
    """From the cause to a table whose SLO it affects, or else to the furthest that it reaches."""
    if not found.datasets:
        return None
    with_slos = (
        dataset
        for slo in found.slos
        for dataset in found.datasets
        if dataset.name.lower().endswith(slo.dataset.lower())
    )
    end = canonical(snapshot, next(with_slos, found.datasets[-1]))
    ours = (found.cause.job, found.cause.check)
    causes = [cause for cause in trace(snapshot, end).causes if (cause.job, cause.check) == ours]
    return draw(folded_graph(snapshot, end, causes or [found.cause], opened))
