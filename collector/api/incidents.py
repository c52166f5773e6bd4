"""Routes for incidents, silences and alerts."""

from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from collector.api.parameters import Id, Limit
from collector.api.replies import PROBLEMS, reply
from collector.api.state import Person, Site
from collector.briefing import Board, Briefing
from collector.on_call import OnCall
from monitors.alerts.outbox import DeliveryList
from monitors.alerts.silences import Mute, MuteList
from monitors.alerts.trial import Trial
from monitors.incidents.actions import Action, ReviewVerdict
from monitors.incidents.records import Severity
from monitors.validation.fields import Cadence, Timestamp

router = APIRouter(prefix="/api/v1", tags=["incidents"], responses=PROBLEMS)


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", str_max_length=10_000)

    by: str | None = None

    def signed(self, person: str | None) -> dict[str, Any]:
        return dict(self) | {"by": person or self.by}


class Step(Body):
    note: str | None = None
    verdict: ReviewVerdict | None = None


class ConsumerReport(Body):
    summary: str
    dataset: str | None = None
    severity: Severity = Severity.WARN


class NewSilence(Body):
    """Give `duration` or `until`."""

    reason: str
    incident: Annotated[int, Field(ge=1, lt=2**63)] | None = None
    dataset: str | None = None
    job: str | None = None
    start: Timestamp | None = None
    until: Timestamp | None = None
    duration: Cadence | None = None


@router.get("/incidents", response_model=Board)
def get_incidents(site: Site, resolved: bool = False, limit: Limit = 100) -> Response:
    """The open incidents, newest first. `resolved` adds the others."""
    return reply(OnCall(site).incidents(resolved=resolved, limit=limit))


@router.post("/incidents", status_code=201, response_model=Briefing)
def post_incident(site: Site, person: Person, body: ConsumerReport) -> Response:
    """Opens an incident that a consumer reported."""
    return reply(OnCall(site).open(**body.signed(person)), 201)


@router.get("/incidents/{incident_id}", response_model=Briefing)
def get_incident(site: Site, incident_id: Id) -> Response:
    return reply(OnCall(site).incident(incident_id))


@router.post("/incidents/{incident_id}/{action}", response_model=Briefing)
def post_step(
    site: Site, person: Person, incident_id: Id, action: Action, body: Step | None = None
) -> Response:
    return reply(OnCall(site).act(incident_id, action, **(body or Step()).signed(person)))


@router.get("/silences", response_model=MuteList)
def get_silences(site: Site) -> Response:
    """Those that are running or planned."""
    return reply(OnCall(site).silences())


@router.post("/silences", status_code=201, response_model=Mute)
def post_silence(site: Site, person: Person, body: NewSilence) -> Response:
    return reply(OnCall(site).silence(**body.signed(person)), 201)


@router.post("/silences/{silence_id}/end", response_model=MuteList)
def post_silence_end(site: Site, silence_id: Id) -> Response:
    return reply(OnCall(site).end_silence(silence_id))


@router.get("/alerts/undelivered", response_model=DeliveryList)
def get_undelivered(site: Site) -> Response:
    """Messages that are stuck, and those of the last week that were given up."""
    return reply(OnCall(site).undelivered())


@router.post("/alerts/test", response_model=Trial)
def post_trial(site: Site, route: int | None = None) -> Response:
    """Sends a trial to every route, or to the one with this number."""
    return reply(OnCall(site).trial(route))
