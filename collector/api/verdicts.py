"""Routes that say what is wrong, and that record what people decide about it."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict

from collector.api.parameters import At, Required
from collector.api.replies import PROBLEMS, reply
from collector.api.state import Person, Site
from lineage.graph.overrides import Decision
from lineage.names import Name
from lineage.trace import accept as deciding
from lineage.trace.answers import MissedJobs, Trace
from sql.errors import InputError

router = APIRouter(prefix="/api/v1", tags=["verdicts"], responses=PROBLEMS)


class Retirement(BaseModel):
    """A job or dataset is a full name, or a suffix as on the command line."""

    model_config = ConfigDict(extra="forbid")

    job: Name | str
    reason: str
    by: str | None = None


class Acceptance(BaseModel):
    """Give a job, or a dataset with one cause, or a dataset and one of its checks. `name` may be either."""

    model_config = ConfigDict(extra="forbid")

    job: Name | str | None = None
    dataset: Name | str | None = None
    name: Name | str | None = None
    check: str | None = None
    reason: str
    by: str | None = None


@router.get("/trace", response_model=Trace)
def get_trace(site: Site, at: At, name: Required, namespace: str | None = None) -> Response:
    """Whether the dataset is sound, and if not, why. `name` may be an unambiguous suffix."""
    return reply(site.trace(name, namespace or None, at))


@router.get("/missed", response_model=MissedJobs)
def get_missed(site: Site, at: At) -> Response:
    """The jobs with a slot that no run has filled."""
    return reply(site.missed(at))


@router.post("/accept", status_code=201, response_model=Decision)
def post_accept(site: Site, person: Person, body: Acceptance) -> Response:
    """Sets a cause aside. A new failure of the same job counts again."""
    subjects = [each for each in (body.job, body.dataset, body.name) if each]
    if len(subjects) != 1:
        raise InputError("Give exactly one of job, dataset and name.")
    name, request = _request(subjects[0], body, person)
    with site.snapshot(downstream=True) as snapshot:
        if body.job:
            return reply(deciding.accept_job(site.store, snapshot, name, request), 201)
        accept = deciding.accept_on_dataset if body.dataset else deciding.accept
        return reply(accept(site.store, snapshot, name, body.check, request), 201)


@router.post("/retire", status_code=201, response_model=Decision)
def post_retire(site: Site, person: Person, body: Retirement) -> Response:
    """Stops expecting a job, until it runs again."""
    with site.snapshot() as snapshot:
        return reply(deciding.retire(site.store, snapshot, *_request(body.job, body, person)), 201)


def _request(
    subject: Name | str, body: Retirement | Acceptance, person: str | None
) -> tuple[str, deciding.Request]:
    name, namespace = (subject.name, subject.namespace) if isinstance(subject, Name) else (subject, None)
    return name, deciding.Request(body.reason, person or body.by, namespace)
