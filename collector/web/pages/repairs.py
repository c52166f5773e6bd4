"""The page on which a person confirms the repair of an incident."""

from fastapi import APIRouter, Request, Response

from collector.api.replies import status_for
from collector.api.state import CurrentApp, Person, visitor_of
from collector.app import App
from collector.auth.policy import Scope
from collector.operations.incidents import OnCall
from collector.operations.registry import Id
from collector.operations.repairs import Repairs
from collector.web.forms import Sent
from collector.web.rendering import redirect, render
from monitors.repairs.records import RepairState
from sql.errors import InputError

router = APIRouter()


@router.get("/incidents/{incident_id}/repair")
def plan(request: Request, app: CurrentApp, incident_id: Id) -> Response:
    # Even a dry run is a request that Airflow counts as a write.
    visitor_of(request).require(Scope.WRITE)
    return _page(request, app, incident_id)


@router.post("/incidents/{incident_id}/repair")
def confirm(request: Request, app: CurrentApp, person: Person, incident_id: Id, sent: Sent) -> Response:
    try:
        if sent.get("action") == "stop":
            repair = Repairs(app).stop(incident_id, by=person)
        else:
            repair = Repairs(app).repair(incident_id, yes=True, plan=sent.get("plan", ""), by=person)
    except InputError as error:
        return _page(request, app, incident_id, error)
    return redirect(request, f"incidents/{repair.incident}")


def _page(request: Request, app: App, incident_id: int, refusal: InputError | None = None) -> Response:
    incident, repair = OnCall(app).incident(incident_id), None
    try:
        repair = Repairs(app).repair(incident_id)
    except InputError as error:
        refusal = error
    if repair and repair.state is not RepairState.PLANNED:
        return redirect(request, f"incidents/{repair.incident}")
    status, problem = (status_for(refusal), str(refusal)) if refusal else (200, None)
    return render(request, "repair", status=status, incident=incident, repair=repair, problem=problem)
