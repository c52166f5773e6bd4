"""What people decided: that a cause is accepted, or that a job is retired. Both are dated facts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

import msgspec
from sqlalchemy import func, insert, select

from lineage.graph.identity import canonical
from lineage.graph.lookup import job_ids_named
from lineage.graph.parents import is_removed, parent_jobs, with_parent_jobs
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

# In the commands that we offer for pasting.
REASON_TO_FILL_IN = "WHY"


class Action(StrEnum):
    ACCEPT = "accept"
    RETIRE = "retire"
    UNRETIRE = "unretire"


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
    # The start of the one data interval that was accepted.
    interval: datetime | None = None


class _StoredSubject(msgspec.Struct):
    job: Name | None
    dataset: Name | None
    check: str | None
    tables: list[Name] = []
    interval: datetime | None = None


_SUBJECT = msgspec.json.Decoder(_StoredSubject)


def record(
    store: Store, snapshot: Snapshot, decision: Decision, name_key: int, tables: Sequence[Name] = ()
) -> Decision:
    """With `tables`, a job's failures are accepted on those alone."""
    require_reason(decision.reason)
    decision = replace(
        decision,
        reason=storable(decision.reason),
        decided_by=decision.decided_by and storable(decision.decided_by),
    )
    subject = _StoredSubject(decision.job, decision.dataset, decision.check, list(tables), decision.interval)
    job_ids = job_ids_named(snapshot, decision.job) if decision.job else []
    # A parent's missed run is excused once it is for each of its children.
    job_ids = [member for job_id in job_ids for member in with_parent_jobs(snapshot, job_id, snapshot.at)]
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


def require_reason(reason: str) -> None:
    if not reason.strip():
        raise InputError("The reason is empty. Say why, for whoever is on call next.")
    if reason.strip() == REASON_TO_FILL_IN:
        raise InputError(f"Put your reason in the place of {REASON_TO_FILL_IN}, for whoever is on call next.")


def has_decisions(snapshot: Snapshot) -> bool:
    return bool(_decisions(snapshot))


def accepted_until(snapshot: Snapshot, *keys: int) -> datetime:
    """Faults of these jobs or checks up to this time have been accepted."""
    return max(_decided(snapshot).get((Action.ACCEPT, key), EARLIEST) for key in keys)


def failures_accepted_until(snapshot: Snapshot, job_id: int, dataset: Name | None) -> datetime:
    """Accepting one table says nothing of a failure on another, whose event may still be on its way."""
    covering = (
        decision.decided_at
        for decision, tables in _decisions(snapshot).get((Action.ACCEPT, job_id), ())
        if decision.interval is None
        and (not tables or dataset in {canonical(snapshot, table) for table in tables})
    )
    return max(covering, default=EARLIEST)


def accepted_intervals(snapshot: Snapshot, key: int) -> set[datetime]:
    """The starts of the single intervals of this job or check that have been accepted."""
    accepts = _decisions(snapshot).get((Action.ACCEPT, key), ())
    return {decision.interval for decision, _ in accepts if decision.interval}


def retirement_of(snapshot: Snapshot, job_id: int) -> Decision | None:
    """The last of the job, or of one that it always runs inside, that has not been taken back."""
    decided = _decided(snapshot)
    if not decided:
        return None
    around = [
        parent.job_id
        for parent in parent_jobs(snapshot, job_id, snapshot.at)
        if not parent.traits.selects_children
    ]
    standing = (
        decision
        for key in (job_id, *around)
        if (decision := decision_on(snapshot, Action.RETIRE, key))
        and decision.decided_at > decided.get((Action.UNRETIRE, key), EARLIEST)
    )
    return max(standing, key=lambda decision: decision.decided_at, default=None)


def retired_at(snapshot: Snapshot, job_id: int) -> datetime:
    retirement = retirement_of(snapshot, job_id)
    return retirement.decided_at if retirement else EARLIEST


@cached
def is_retired(snapshot: Snapshot, job_id: int) -> bool:
    """A retired job that runs again is back in service."""
    since = retired_at(snapshot, job_id)
    if since == EARLIEST:
        return False
    run = latest_run(snapshot, job_id, snapshot.at)
    return run.started_at <= since if run else _resumed_at(snapshot, job_id, since) is None


def is_out_of_service(snapshot: Snapshot, job_id: int) -> bool:
    return is_retired(snapshot, job_id) or is_removed(snapshot, job_id)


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
def _decisions(snapshot: Snapshot) -> dict[tuple[Action, int], list[tuple[Decision, list[Name]]]]:
    """By the job's id or the check's key, oldest first, each with the tables that it is limited to."""
    query = (
        select(decisions, jobs.c.job_id)
        .outerjoin(jobs, jobs.c.name_key == decisions.c.name_key)
        .where(decisions.c.decided_at <= snapshot.at)
        .order_by(decisions.c.decided_at)
    )
    found: dict[tuple[Action, int], list[tuple[Decision, list[Name]]]] = {}
    for row in snapshot.connection.execute(query):
        about, action = _SUBJECT.decode(row.subject), Action(row.action)
        decision = Decision(
            action,
            row.reason,
            row.decided_at,
            row.decided_by,
            about.job,
            about.dataset,
            about.check,
            about.interval,
        )
        found.setdefault((action, row.job_id or row.name_key), []).append((decision, about.tables))
    return found


@cached
def _decided(snapshot: Snapshot) -> dict[tuple[Action, int], datetime]:
    """When each job or check as a whole was last decided on."""
    return {
        key: decision.decided_at
        for key, made in _decisions(snapshot).items()
        for decision, _ in made
        if decision.interval is None
    }


def decision_on(snapshot: Snapshot, action: Action, key: int) -> Decision | None:
    """The latest decision about this job or check, with its reason."""
    made = _decisions(snapshot).get((action, key))
    return made[-1][0] if made else None


def decisions_since(snapshot: Snapshot, since: datetime) -> list[Decision]:
    return [
        decision
        for made in _decisions(snapshot).values()
        for decision, _ in made
        if decision.decided_at >= since
    ]
