"""Routes for warehouse checks."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict

from collector.api.parameters import read_instant, with_plus
from collector.api.replies import PROBLEMS, reply
from collector.api.state import Site
from collector.checking import backtest_volume, check_now
from monitors.checks.history import ResultFilter, ResultPage, stored_results
from monitors.checks.results import CheckResults
from monitors.volume.backtest import Backtest

router = APIRouter(prefix="/api/v1", tags=["checks"], responses=PROBLEMS)


class CheckRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str | None = None
    at: str | None = None


@router.post("/check", response_model=CheckResults)
def post_check(site: Site, body: CheckRequest) -> Response:
    """Runs the config's checks now, on one dataset or on all."""
    return reply(check_now(site, body.dataset, read_instant(body.at)))


@router.get("/backtest", response_model=Backtest)
def get_backtest(
    site: Site,
    dataset: str,
    start: Annotated[str, Query(alias="from", description="ISO 8601.")],
    end: Annotated[str, Query(alias="to", description="ISO 8601, not included.")],
    check: str | None = None,
) -> Response:
    """What a volume check would have said of each bucket, judged on earlier ones only."""
    return reply(backtest_volume(site, dataset, check, with_plus(start), with_plus(end)))


@router.get("/check-results", response_model=ResultPage)
def get_results(site: Site, wanted: Annotated[ResultFilter, Query()]) -> Response:
    """Stored results, newest first."""
    with site.store.read() as connection:
        return reply(stored_results(connection, wanted))
