"""Gates in the store. Any server may take a waiting one, and holds it for as long as it renews its lease."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import uuid4

import msgspec
from sqlalchemy import Connection, Select, delete, exists, select, update

from lineage.names import Name
from lineage.text import storable
from monitors.gates.answers import Gate, GateList, GateState
from monitors.gates.request import GateRequest
from sql.columns import to_json
from sql.errors import InputError, NotFoundError
from sql.schema import check_results
from sql.schema.gates import gate_runs, quarantined_rows
from sql.store import Store
from sql.upserts import insert_new

LEASE = timedelta(seconds=15)

_run, _result, _row = gate_runs.c, check_results.c, quarantined_rows.c


@dataclass(frozen=True)
class Claim:
    gate: Gate
    request: GateRequest
    lease: str
    # How many workers have taken it, this one included.
    count: int = 1


def add(connection: Connection, claim: Claim, contract_id: str | None) -> None:
    """A gate that is there already stays as it is."""
    gate, task = claim.gate, claim.request.run
    row = {
        "id": gate.id,
        "contract": contract_id,
        "dataset": gate.dataset,
        "job_id": task and task.job.key,
        "submitted_at": gate.submitted_at,
        "free_at": gate.submitted_at,
        "lease": claim.lease,
        "claims": 0,
        "superseded": False,
        "request": claim.request.model_dump_json(exclude_defaults=True),
        "body": to_json(gate),
    }
    insert_new(connection, gate_runs, [row])


def submit(store: Store, gate: Gate, request: GateRequest, contract_id: str | None) -> Gate:
    with store.write() as connection:
        add(connection, Claim(gate, request, ""), contract_id)
        row = connection.execute(select(_run.request, _run.body).where(_run.id == gate.id)).one()
    # The contract may have got a new version between a request and its repeat.
    first, ignored = GateRequest.model_validate_json(row.request), {"contract"}
    stored = read_gate(row.body)
    if (
        first.model_dump(exclude=ignored) != request.model_dump(exclude=ignored)
        or stored.dataset != gate.dataset
    ):
        raise InputError("This request_id was used for another gate. Make a new one for each try.")
    return stored


def has_work(store: Store, now: datetime) -> bool:
    with store.read() as connection:
        return connection.scalar(select(_run.id).where(_run.free_at <= now).limit(1)) is not None


def claim_next(store: Store, now: datetime) -> Claim | None:
    # Reading first keeps an idle server from taking the write lock that ingest needs.
    if not has_work(store, now):
        return None
    oldest = select(gate_runs).where(_run.free_at <= now).order_by(_run.free_at).limit(1)
    with store.write() as connection:
        row = connection.execute(oldest.with_for_update(skip_locked=True)).first()
        if row is None:
            return None
        gate = replace(read_gate(row.body), state=GateState.RUNNING)
        claim = Claim(gate, GateRequest.model_validate_json(row.request), uuid4().hex, row.claims + 1)
        taken = {"lease": claim.lease, "free_at": now + LEASE, "claims": claim.count, "body": to_json(gate)}
        connection.execute(update(gate_runs).where(_run.id == gate.id).values(taken))
    return claim


def renew(store: Store, claims: Collection[Claim], now: datetime) -> None:
    held = _run.id.in_([claim.gate.id for claim in claims]) & _run.lease.in_(
        [claim.lease for claim in claims]
    )
    with store.write() as connection:
        connection.execute(update(gate_runs).where(held).values(free_at=now + LEASE))


def put_back(store: Store, claim: Claim, until: datetime) -> None:
    """A gate that waits for events holds no worker meanwhile."""
    held = (_run.id == claim.gate.id) & (_run.lease == claim.lease)
    with store.write() as connection:
        connection.execute(
            update(gate_runs).where(held).values(lease=None, free_at=until, claims=claim.count - 1)
        )


def release(connection: Connection, claim: Claim) -> bool:
    """Takes it off the queue for good. False if the lease ran out and another worker has it."""
    held = (_run.id == claim.gate.id) & (_run.lease == claim.lease)
    return connection.execute(update(gate_runs).where(held).values(lease=None, free_at=None)).rowcount == 1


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


def gates_of_job(connection: Connection, job: Name, since: datetime, until: datetime) -> list[Gate]:
    query = select(_run.body).where(_run.job_id == job.key, _run.submitted_at.between(since, until))
    return [read_gate(body) for body in connection.scalars(query)]


def spent_gates(cutoff: datetime) -> Select[str]:
    """Not those with an open incident, or with rows that are open or were resolved after the cutoff."""
    is_wanted = _row.resolved_at.is_(None) | (_row.resolved_at >= cutoff)
    return select(_run.id).where(
        _run.submitted_at < cutoff,
        _run.free_at.is_(None),
        ~exists().where(_result.gate_id == _run.id, _result.alerting),
        _run.id.not_in(select(_row.gate_id).where(is_wanted)),
    )


def delete_gates(connection: Connection, ids: Sequence[object]) -> None:
    connection.execute(delete(quarantined_rows).where(_row.gate_id.in_(ids)))
    connection.execute(delete(check_results).where(_result.gate_id.in_(ids)))
    connection.execute(delete(gate_runs).where(_run.id.in_(ids)))
