"""Routes for SLOs."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from collector import clock
from collector.api.parameters import At
from collector.api.replies import PROBLEMS, reply
from collector.api.state import Site
from lineage.producers.event import prose
from monitors.slos.observations import Observation, take_external
from monitors.slos.review import Review
from monitors.validation.fields import Timestamp

router = APIRouter(prefix="/api/v1", tags=["slos"], responses=PROBLEMS)


class SentObservation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str
    indicator: str
    observed_at: Timestamp
    passed: StrictBool
    value: Annotated[float, Field(allow_inf_nan=False)] | None = None
    detail: str | dict[str, object] | None = None


class Stored(BaseModel):
    stored: int


@router.get("/slos", response_model=Review)
def get_slos(site: Site, at: At) -> Response:
    """Every SLO, least budget first."""
    return reply(site.slos(at))


@router.post("/observations", status_code=201, response_model=Stored)
def post_observations(site: Site, body: list[SentObservation]) -> Response:
    """For SLOs with `source: external`. Sending an instant again corrects it."""
    sent = [
        Observation(
            each.dataset, each.indicator, each.observed_at, each.passed, each.value, prose(each.detail)
        )
        for each in body
    ]
    take_external(site.store, site.objectives, sent, clock.now())
    return reply({"stored": len(sent)}, 201)
