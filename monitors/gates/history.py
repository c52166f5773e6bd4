"""Reads gates back from the store."""

import msgspec
from sqlalchemy import Connection, select

from lineage.text import storable
from monitors.gates.answers import Gate, GateList
from sql.errors import NotFoundError
from sql.schema.gates import gate_runs

_run = gate_runs.c


def read_gate(body: str) -> Gate:
    return msgspec.json.decode(body, type=Gate)


def find_gate(connection: Connection, gate_id: str) -> Gate:
    body = connection.scalar(select(_run.body).where(_run.id == storable(gate_id)))
    if body is None:
        raise NotFoundError(f"There is no gate {gate_id!r}. Use the id that submitting it gave.")
    return read_gate(body)


def list_gates(
    connection: Connection, contract: str | None = None, dataset: str | None = None, limit: int = 50
) -> GateList:
    """Newest first, without the tries that a retry has replaced."""
    query = select(_run.body).where(~_run.superseded).order_by(_run.submitted_at.desc(), _run.id).limit(limit)
    if contract:
        query = query.where(_run.contract == storable(contract))
    if dataset:
        query = query.where(_run.dataset == storable(dataset))
    return GateList([read_gate(body) for body in connection.scalars(query)])
