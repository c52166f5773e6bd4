"""The list of incidents, the page of one, and the forms on it."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from collector.api.parameters import Id
from collector.api.state import Person, Site
from collector.briefing import Briefer
from collector.on_call import OnCall
from collector.web.gate_runs import runs_of
from collector.web.layout import Drawing, draw
from collector.web.parameters import PAGE_SIZE, Before, Opened, Text
from collector.web.rendering import redirect, render
from lineage.explore.folding import folded_graph
from lineage.graph.identity import canonical
from lineage.snapshot import Snapshot
from lineage.trace.report import trace
from monitors.incidents.actions import Action, ReviewVerdict
from monitors.incidents.listing import IncidentAnswer, find_incident
from monitors.validation.fields import Cadence

router = APIRouter()


@router.get("/incidents")
def incidents(
    request: Request,
    site: Site,
    show: str = "all",
    before: Before = None,
) -> Response:
    on_call = OnCall(site)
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
def incident(request: Request, site: Site, incident_id: Id, opened: Opened) -> Response:
    with site.snapshot(downstream=True) as snapshot:
        found = Briefer(snapshot.connection, snapshot.now).brief(
            find_incident(snapshot.connection, incident_id)
        )
        return render(
            request,
            "incident",
            incident=found,
            drawing=None if found.resolved_at or found.gate_ids else _drawing(snapshot, found, opened),
            has_routes=bool(site.config.alerts.routes),
            gates=runs_of(snapshot.connection, found.gate_ids),
            verdicts=list(ReviewVerdict),
        )


@router.post("/incidents/{incident_id}")
def act(
    request: Request,
    site: Site,
    person: Person,
    incident_id: Id,
    action: Annotated[Action, Form()],
    note: Text = "",
    verdict: Annotated[ReviewVerdict | None, Form()] = None,
) -> Response:
    acted_on = OnCall(site).act(incident_id, action, note=note.strip() or None, by=person, verdict=verdict)
    return redirect(request, f"incidents/{acted_on.id}")


@router.post("/incidents/{incident_id}/silence")
def silence(
    request: Request,
    site: Site,
    person: Person,
    incident_id: Id,
    duration: Annotated[Cadence, Form()],
    reason: Text = "",
) -> Response:
    OnCall(site).silence(reason=reason, incident=incident_id, duration=duration, by=person)
    return redirect(request, f"incidents/{incident_id}")


@router.post("/silences/{silence_id}/end")
def end_silence(request: Request, site: Site, silence_id: Id, back: Text = "incidents") -> Response:
    OnCall(site).end_silence(silence_id)
    return redirect(request, back)


def _drawing(snapshot: Snapshot, found: IncidentAnswer, opened: list[str]) -> Drawing | None:
    """From the cause to a table with a harmed SLO, or else to the furthest that it reaches."""
    if not found.datasets:
        return None
    promised = (
        each
        for harm in found.slos
        for each in found.datasets
        if each.name.lower().endswith(harm.dataset.lower())
    )
    end = canonical(snapshot, next(promised, found.datasets[-1]))
    ours = (found.cause.job, found.cause.check)
    causes = [each for each in trace(snapshot, end).causes if (each.job, each.check) == ours]
    return draw(folded_graph(snapshot, end, causes or [found.cause], opened))
