"""Routes for contracts."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from collector.api.replies import PROBLEMS, reply
from collector.api.state import Person, Site
from collector.contracting import UNSAVED, Contracts
from monitors.checks.results import CheckResults
from monitors.contracts.harm import ContractDiff
from monitors.contracts.linting import Lint
from monitors.contracts.proposing import Proposal
from monitors.contracts.status import ContractList, ContractStatus
from monitors.contracts.versions import ContractVersion, Saved, VersionList

router = APIRouter(prefix="/api/v1/contracts", tags=["contracts"], responses=PROBLEMS)

Yaml = Annotated[str, Field(description="The contract, as YAML or JSON.")]
Source = Annotated[str, Field(max_length=1000, description="What messages call it, such as its file's name.")]


class Signed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: Annotated[str, Field(max_length=200)] | None = None
    note: Annotated[str, Field(max_length=10_000)] | None = None


class Draft(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: Yaml
    source: Source = UNSAVED


class SaveRequest(Draft, Signed):
    base_version: Annotated[
        int | None, Field(ge=0, description="The version that was edited, or 0 for a new contract.")
    ] = None


class PreviewRequest(Draft):
    warehouse: str | None = None


class DiffRequest(Draft):
    against: Annotated[str | None, Field(description="An id or a pin. Default: the one in force.")] = None
    old_text: Yaml | None = None
    old_source: Source = "old contract"


class ProposeRequest(Signed):
    text: Yaml


@router.get("", response_model=ContractList)
def get_contracts(site: Site) -> Response:
    """Every contract in the folder and the registry, with how it is doing."""
    return reply(Contracts(site).list())


@router.post("", status_code=201, response_model=Saved, responses={200: {"model": Saved}})
def post_contract(site: Site, person: Person, body: SaveRequest) -> Response:
    """Saves the next version: 200 if the newest has this text, and 409 if it is not `base_version`."""
    saved = Contracts(site).save(
        body.text, body.base_version, by=person or body.by, note=body.note, source=body.source
    )
    return reply(saved, 201 if saved.created else 200)


@router.post("/lint", response_model=Lint)
def post_lint(site: Site, body: Draft) -> Response:
    """Its mistakes, and each rule as enforced or not."""
    return reply(Contracts(site).lint(body.text, body.source))


@router.post("/preview", response_model=CheckResults)
def post_preview(site: Site, body: PreviewRequest) -> Response:
    """Runs an unsaved contract's checks, read-only. Nothing is kept, and nobody is alerted."""
    return reply(Contracts(site).preview(body.text, body.warehouse, body.source))


@router.post("/diff", response_model=ContractDiff)
def post_diff(site: Site, body: DiffRequest) -> Response:
    """What `text` changes, and whom the breaking changes hit."""
    return reply(
        Contracts(site).diff(
            body.text, body.against, body.old_text, source=body.source, old_source=body.old_source
        )
    )


@router.post("/propose", status_code=201, response_model=Proposal)
def post_proposal(site: Site, person: Person, body: ProposeRequest) -> Response:
    """Commits it to a new branch of the repository that holds the folder of contracts."""
    return reply(Contracts(site).propose(body.text, by=person or body.by, note=body.note), 201)


@router.post("/{id:path}/retire", response_model=ContractVersion)
def post_retirement(site: Site, person: Person, id: str, body: Signed) -> Response:
    """Stops monitoring it. Its versions stay, and saving another brings it back."""
    return reply(Contracts(site).retire(id, by=person or body.by, note=body.note))


@router.get("/{id:path}/versions", response_model=VersionList)
def get_versions(site: Site, id: str) -> Response:
    """Newest first."""
    return reply(Contracts(site).versions(id))


@router.get("/{id:path}/status", response_model=ContractStatus)
def get_status(site: Site, id: str) -> Response:
    """The latest result of each rule."""
    return reply(Contracts(site).status(id))


@router.get("/{ref:path}", response_model=ContractVersion)
def get_contract(site: Site, ref: str) -> Response:
    """The version in force, or a pinned one such as `orders@v3`."""
    return reply(Contracts(site).find(ref))
