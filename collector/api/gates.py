"""Routes for gates."""

from fastapi import APIRouter, Request, Response

from collector.api.parameters import Limit
from collector.api.replies import PROBLEMS, reply
from collector.api.state import Site, visitor_of
from collector.gating import Gating
from collector.tokens.scopes import Scope
from monitors.gates.anomalies import AnomalyList, list_anomalies
from monitors.gates.answers import CheckList, Gate, GateList
from monitors.gates.history import find_gate, list_gates
from monitors.gates.request import GateRequest, validated

router = APIRouter(prefix="/api/v1", tags=["gates"], responses=PROBLEMS)


@router.post("/gates", status_code=202, response_model=Gate)
def post_gate(request: Request, site: Site, body: GateRequest) -> Response:
    """Queues a gate. Poll `/gates/{id}` until its state is `done`, then halt if `stop` is true."""
    if body.contract_text:
        # A contract holds SQL, which would run as the warehouse's user.
        visitor_of(request).require(Scope.WRITE)
    return reply(Gating(site).submit(body), 202)


@router.get("/gates", response_model=GateList)
def get_gates(
    site: Site, contract: str | None = None, dataset: str | None = None, limit: Limit = 50
) -> Response:
    """Newest first, without the tries that a retry has replaced."""
    with site.store.read() as connection:
        return reply(list_gates(connection, contract, dataset, limit))


@router.get("/gates/checks", response_model=CheckList)
def get_checks(
    site: Site, contract: str | None = None, dataset: str | None = None, warehouse: str | None = None
) -> Response:
    """What a gate would run, for a task per check. The contract comes back pinned to its version."""
    request = validated(GateRequest, contract=contract, dataset=dataset, warehouse=warehouse)
    return reply(Gating(site).checks(request))


@router.get("/gates/anomalies", response_model=AnomalyList)
def get_anomalies(site: Site, contract: str | None = None, limit: Limit = 50) -> Response:
    """Counts of failing rows that were far above their check's own history, newest first."""
    with site.store.read() as connection:
        return reply(AnomalyList(list_anomalies(connection, contract, limit=limit)))


@router.get("/gates/{gate_id}", response_model=Gate)
def get_gate(site: Site, gate_id: str) -> Response:
    with site.store.read() as connection:
        return reply(find_gate(connection, gate_id))
