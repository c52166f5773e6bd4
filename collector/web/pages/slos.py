"""Every SLO with its budget."""

from fastapi import APIRouter, Request, Response

from collector.api.parameters import At
from collector.api.state import Site
from collector.web.charts import Reading, chart
from collector.web.rendering import render
from monitors.slos.burn_down import Remainder, burn_down
from monitors.slos.review import review

router = APIRouter()


@router.get("/slos")
def slos(request: Request, site: Site, at: At) -> Response:
    objectives, panels = {each.key: each for each in site.objectives}, []
    with site.snapshot(at) as snapshot:
        answer = review(snapshot, site.objectives, site.monitors)
        for status in answer.slos:
            objective = objectives[status.dataset, status.indicator]
            points = burn_down(snapshot.connection, objective, status.target, snapshot.now)
            panels.append((status, objective, chart([_reading(each) for each in points], snapshot.now)))
    return render(request, "slos", at=at, panels=panels, flags=answer.flags)


def _reading(point: Remainder) -> Reading:
    if point.remaining is None:
        return Reading(point.at, None, "no_data", "Not observed.")
    status = "fail" if point.remaining < 0 else "pass"
    share = point.remaining / point.total if point.total else 1 if point.remaining == 0 else 0
    return Reading(point.at, 100 * share, status, f"{point.remaining} of {point.total} failures left.")
