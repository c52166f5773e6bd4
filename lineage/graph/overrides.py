"""What people decided: that a cause is accepted, or that a job is retired. Both are dated facts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

import msgspec
from sqlalchemy import func, insert, select

from lineage.graph.identity import canonical
from lineage.graph.lookup import job_ids_named
from lineage.graph.parents import parent_jobs
from lineage.ingest.changes import mark_dataset, mark_jobs
from lineage.names import Name
from lineage.runs.history import latest_run, start_after
from lineage.snapshot import Snapshot, cached
from lineage.text import storable
from lineage.timestamps import EARLIEST
from sql.columns import to_json
from sql.errors import InputError
from sql.schema import decisions, jobs, periods
from sql.store import Store


class Action(StrEnum):
    ACCEPT = "accept"
    RETIRE = "retire"


@dataclass(frozen=True)
class Decision:
    """About a job, or about one check of a dataset."""

    action: Action
    reason: str
    decided_at: datetime
    decided_by: str | None = None
    job: Name | None = None
    dataset: Name | None = None
    check: str | None = None


class _StoredSubject(msgspec.Struct):
    job: Name | None
    dataset: Name | None
    check: str | None
    tables: list[Name] = []


def record(
    store: Store, snapshot: Snapshot, decision: Decision, name_key: int, tables: Sequence[Name] = ()
) -> Decision:
    """With `tables`, a job's failures are accepted on those alone."""
    if not decision.reason.strip():
        raise InputError("The reason is empty. Say why, for whoever is on call next.")
    decision = replace(
        decision,
        reason=storable(decision.reason),
        decided_by=decision.decided_by and storable(decision.decided_by),
    )
    subject = _StoredSubject(decision.job, decision.dataset, decision.check, list(tables))
    job_ids = job_ids_named(snapshot, decision.job) if decision.job else []
    with store.write() as connection:
        connection.execute(
            insert(decisions).values(
                action=decision.action.value,
                name_key=name_key,
                subject=to_json(subject),
                reason=decision.reason,
                decided_by=decision.decided_by,
                decided_at=decision.decided_at,
            )
        )
        mark_jobs(connection, [(job_id, decision.decided_at) for job_id in job_ids])
        if decision.dataset:
            mark_dataset(connection, decision.dataset, decision.decided_at)
    return decision


def has_decisions(snapshot: Snapshot) -> bool:
    return bool(_decided(snapshot))


def accepted_until(snapshot: Snapshot, *keys: int) -> datetime:
    """Faults of these jobs or checks up to this time have been accepted."""
    return max(_decided(snapshot).get((Action.ACCEPT, key), EARLIEST) for key in keys)


def failures_accepted_until(snapshot: Snapshot, job_id: int, dataset: Name | None) -> datetime:
    """Accepting one table says nothing of a failure on another, whose event may still be on its way."""
    if accepted_until(snapshot, job_id) == EARLIEST:
        return EARLIEST
    covering = (at for at, tables in _accepts_of(snapshot, job_id) if not tables or dataset in tables)
    return max(covering, default=EARLIEST)


@cached
def _accepts_of(snapshot: Snapshot, job_id: int) -> list[tuple[datetime, set[Name]]]:
    name_keys = select(jobs.c.name_key).where(jobs.c.job_id == job_id)
    query = select(decisions.c.decided_at, decisions.c.subject).where(
        decisions.c.action == Action.ACCEPT.value,
        decisions.c.decided_at <= snapshot.at,
        (decisions.c.name_key == job_id) | decisions.c.name_key.in_(name_keys),
    )
    accepts = []
    for row in snapshot.connection.execute(query).all():
        tables = msgspec.json.decode(row.subject, type=_StoredSubject).tables
        accepts.append((row.decided_at, {canonical(snapshot, table) for table in tables}))
    return accepts


def retired_at(snapshot: Snapshot, job_id: int) -> datetime:
    """When the job, or one that it always runs inside, was last retired."""
    decided = _decided(snapshot)
    if not decided:
        return EARLIEST
    around = [
        parent.job_id
        for parent in parent_jobs(snapshot, job_id, snapshot.at)
        if not parent.traits.selects_children
    ]
    return max(decided.get((Action.RETIRE, owner_id), EARLIEST) for owner_id in (job_id, *around))


@cached
def is_retired(snapshot: Snapshot, job_id: int) -> bool:
    """A retired job that runs again is back in service."""
    since = retired_at(snapshot, job_id)
    if since == EARLIEST:
        return False
    run = latest_run(snapshot, job_id, snapshot.at)
    return run.started_at <= since if run else _resumed_at(snapshot, job_id, since) is None


def excused_until(snapshot: Snapshot, job_id: int) -> datetime:
    """Due times up to this time were accepted as missed, or passed while the job was retired."""
    since = retired_at(snapshot, job_id)
    resumed_at = _resumed_at(snapshot, job_id, since) if since > EARLIEST else None
    return max(accepted_until(snapshot, job_id), resumed_at or since)


def _resumed_at(snapshot: Snapshot, job_id: int, since: datetime) -> datetime | None:
    """A parent whose own events never arrive is seen to run by those of its children."""
    reported = select(func.min(periods.c.first_seen)).where(
        periods.c.job_id == job_id, periods.c.first_seen > since, periods.c.first_seen <= snapshot.at
    )
    resumed_at = start_after(snapshot, job_id, since) or snapshot.connection.scalar(reported)
    snapshot.rely_on(job_id, resumed_at)
    return resumed_at


@cached
def _decided(snapshot: Snapshot) -> dict[tuple[Action, int], datetime]:
    query = (
        select(decisions.c.action, decisions.c.name_key, decisions.c.decided_at, jobs.c.job_id)
        .outerjoin(jobs, jobs.c.name_key == decisions.c.name_key)
        .where(decisions.c.decided_at <= snapshot.at)
        .order_by(decisions.c.decided_at)
    )
    rows = snapshot.connection.execute(query)
    return {(Action(row.action), row.job_id or row.name_key): row.decided_at for row in rows}


def decision_on(snapshot: Snapshot, action: Action, key: int) -> Decision | None:
    """The latest decision about this job or check, with its reason."""
    decided_at = _decided(snapshot).get((action, key))
    rows = (
        snapshot.connection.execute(select(decisions).where(decisions.c.decided_at == decided_at))
        if decided_at
        else ()
    )
    for row in rows:
        subject = msgspec.json.decode(row.subject, type=_StoredSubject)
        if row.action == action and key in (
            job_ids_named(snapshot, subject.job) if subject.job else [row.name_key]
        ):
            return Decision(
                action,
                row.reason,
                row.decided_at,
                row.decided_by,
                subject.job,
                subject.dataset,
                subject.check,
            )
    return None
