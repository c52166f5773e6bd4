"""Triage of quarantined rows."""

from itertools import groupby
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Query, Request, Response

from collector.api.parameters import Id
from collector.api.state import Person, Site
from collector.gating import Gating
from collector.installation import Installation
from collector.web.parameters import Before, Text
from collector.web.rendering import redirect, render
from monitors.gates.quarantine import Resolution, RowFilter, RowNumber, RowPage, count_rows, list_rows
from sql.errors import InputError, NotFoundError

router = APIRouter()

Filter = Annotated[str, Query(max_length=1000)]
Action = Literal["resolve", "reopen", "resolve-all"]


def _wanted(
    dataset: Filter = "",
    check: Filter = "",
    contract: Filter = "",
    state: Literal["open", "resolved", "all", ""] = "",
    before: Before = None,
) -> RowFilter:
    names = {"dataset": dataset, "check": check, "contract": contract, "state": state}
    return RowFilter.model_validate({key: each or None for key, each in names.items()} | {"before": before})


Wanted = Annotated[RowFilter, Depends(_wanted)]


@router.get("/quarantine")
def quarantine(
    request: Request, site: Site, wanted: Wanted, resolved: int | None = None, reopened: int | None = None
) -> Response:
    return _listing(request, site, wanted, resolved=resolved, reopened=reopened)


@router.post("/quarantine")
def triage(
    request: Request,
    site: Site,
    person: Person,
    wanted: Wanted,
    action: Annotated[Action, Form()],
    ids: Annotated[list[RowNumber], Form(default_factory=list)],
    note: Text = "",
    seen: Text = "",
) -> Response:
    try:
        asked = _resolution(site, wanted, action, ids, seen).model_copy(
            update={"by": person, "note": note.strip() or None}
        )
        done = (
            {"reopened": Gating(site).reopen(asked).reopened}
            if action == "reopen"
            else {"resolved": Gating(site).resolve(asked).resolved}
        )
    except InputError as error:
        return _listing(request, site, wanted, problem=str(error), note=note, chosen=ids)
    kept = wanted.model_dump(exclude_defaults=True, exclude={"before"})
    return redirect(request, f"quarantine?{urlencode(kept | done)}")


@router.get("/quarantine/{row_id}")
def quarantined_row(request: Request, site: Site, row_id: Id) -> Response:
    found = _rows(site, RowFilter(state="all", limit=1, before=min(row_id + 1, 2**63 - 1))).rows
    if not found or found[0].id != row_id:
        raise NotFoundError(
            f"There is no quarantined row {row_id}. A retry of its gate may have replaced it."
        )
    return render(request, "quarantined_row", row=found[0])


def _resolution(
    site: Installation, wanted: RowFilter, action: Action, ids: list[int], seen: str
) -> Resolution:
    if action != "resolve-all":
        if not ids:
            raise InputError(f"Tick the rows to {action} first.")
        return Resolution(ids=ids)
    if not (wanted.dataset or wanted.contract):
        raise InputError("To resolve all rows at once, choose a dataset first.")
    if _extent(_rows(site, wanted)) != seen:
        raise InputError("These rows changed after the page was shown, so none was resolved. Look again.")
    return Resolution(dataset=wanted.dataset, check=wanted.check, contract=wanted.contract)


def _rows(site: Installation, wanted: RowFilter) -> RowPage:
    with site.store.read() as connection:
        return list_rows(connection, wanted)


def _extent(found: RowPage) -> str:
    """Differs once a gate has added rows, which nobody should resolve unseen."""
    return f"{found.total}:{found.rows[0].id if found.rows else ''}"


def _listing(request: Request, site: Installation, wanted: RowFilter, **outcome: object) -> Response:
    with site.store.read() as connection:
        found, counts = list_rows(connection, wanted), count_rows(connection)
    groups = groupby(found.rows, lambda each: (each.gate_id, each.dataset, each.check))
    defaults = {"problem": None, "note": "", "chosen": (), "resolved": None, "reopened": None}
    return render(
        request,
        "quarantine",
        status=400 if "problem" in outcome else 200,
        at=None,
        wanted=wanted,
        found=found,
        groups=[list(rows) for _, rows in groups],
        counts=counts,
        seen=_extent(found),
        **(defaults | outcome),
    )
