"""Works out which job or check a person means when they accept a cause or retire a job."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime

from lineage.facts import Role
from lineage.graph.edges import datasets_touched
from lineage.graph.identity import shown
from lineage.graph.lookup import find_dataset, find_job, job_ids_named
from lineage.graph.overrides import Action, Decision, is_retired, record, retirement_of
from lineage.graph.parents import with_parent_jobs
from lineage.names import Name
from lineage.schedules.missed import first_unfilled
from lineage.snapshot import Snapshot
from lineage.status.dataset_faults import own_faults
from lineage.status.faults import CauseKind, Fault
from lineage.status.root_causes import job_causes, root_causes, symptoms_upstream
from lineage.text import counted, listed
from lineage.timestamps import parse_timestamp
from lineage.trace.downstream import with_downstream, written_within
from sql.errors import InputError, NotFoundError
from sql.store import Store

MOST_NAMED = 5


@dataclass(frozen=True)
class Request:
    reason: str
    by: str | None = None
    namespace: str | None = None
    # The start of one data interval, or only its day.
    interval: str | None = None


def retire(store: Store, snapshot: Snapshot, name: str, request: Request) -> Decision:
    job = find_job(snapshot, name, request.namespace)
    return _decide_on_job(store, snapshot, Action.RETIRE, job, request)


def unretire(store: Store, snapshot: Snapshot, name: str, request: Request) -> Decision:
    job = find_job(snapshot, name, request.namespace)
    retired = [job_id for job_id in job_ids_named(snapshot, job) if is_retired(snapshot, job_id)]
    retirement = retirement_of(snapshot, retired[0]) if retired else None
    if retirement is None:
        raise InputError(f"{job.name} is not retired. `hopwatch jobs --status retired` lists those that are.")
    if retirement.job and retirement.job != job:
        raise InputError(f"{job.name} was retired with {retirement.job.name}. Take that retirement back.")
    return _decide_on_job(store, snapshot, Action.UNRETIRE, job, request)


def accept_job(store: Store, snapshot: Snapshot, name: str, request: Request) -> Decision:
    job = find_job(snapshot, name, request.namespace)
    if not _is_a_cause(snapshot, job):
        raise InputError(
            f"{job.name} is no cause now. Accept a job that `hopwatch trace` or `hopwatch missed` names."
        )
    if request.interval:
        return _accept_interval(store, snapshot, job.name, _causes_naming(snapshot, job), request)
    return _decide_on_job(store, snapshot, Action.ACCEPT, job, request)


def accept_on_dataset(
    store: Store, snapshot: Snapshot, name: str, check: str | None, request: Request
) -> Decision:
    """Accepts one check of the dataset, or else the only cause in its trace."""
    dataset = find_dataset(snapshot, name, request.namespace)
    found = [replace(cause.fault, intervals=cause.intervals) for cause in root_causes(snapshot, dataset)]
    if check:
        failing = (*found, *symptoms_upstream(snapshot, dataset))
        found = [fault for fault in failing if (fault.dataset, fault.check) == (dataset, check)][:1]
    if not found:
        what = f"failing check named {check}" if check else "cause"
        raise InputError(
            f"{shown(snapshot, dataset).name} has no {what} now. `hopwatch trace` shows what it has."
        )
    if request.interval:
        return _accept_interval(store, snapshot, shown(snapshot, dataset).name, found, request)
    if len(found) > 1:
        choices = "".join(f"\n  {_how_to_name(snapshot, fault)}" for fault in found)
        raise InputError(f"{shown(snapshot, dataset).name} has {len(found)} causes. Name one:{choices}")
    (cause,) = found
    if cause.job:
        tables, others = _tables_by_run(snapshot, cause)
        is_own = cause.kind in (CauseKind.FAILED, CauseKind.LOST) and cause.dataset in tables
        if others and not is_own:
            raise InputError(
                f"{cause.job.name} has also failed in other runs, on {listed(others, MOST_NAMED)}. Accepting "
                f"covers all its failures, so fix those first, or name the job to accept them all."
            )
        decision = Decision(Action.ACCEPT, request.reason, snapshot.now, request.by, cause.job)
        return record(store, snapshot, decision, cause.job.key, sorted(tables) if is_own else ())
    subject = cause.dataset and shown(snapshot, cause.dataset)
    decision = Decision(Action.ACCEPT, request.reason, snapshot.now, request.by, None, subject, cause.check)
    return record(store, snapshot, decision, cause.culprit)


def accept(store: Store, snapshot: Snapshot, name: str, check: str | None, request: Request) -> Decision:
    """`name` may be a job or a dataset."""
    if check:
        return accept_on_dataset(store, snapshot, name, check, request)
    try:
        job: Name | NotFoundError = find_job(snapshot, name, request.namespace)
    except NotFoundError as error:
        job = error
    if isinstance(job, Name) and _is_a_cause(snapshot, job):
        return accept_job(store, snapshot, name, request)
    try:
        return accept_on_dataset(store, snapshot, name, None, request)
    except NotFoundError:
        if isinstance(job, NotFoundError):
            raise job from None
    return accept_job(store, snapshot, name, request)


def _accept_interval(
    store: Store, snapshot: Snapshot, name: str, faults: list[Fault], request: Request
) -> Decision:
    open_ones = {interval.start: fault for fault in faults for interval in fault.intervals}
    choices = listed([start.isoformat() for start in sorted(open_ones)], MOST_NAMED)
    starts = [start for start in open_ones if _is_meant(request.interval or "", start)]
    if len(starts) != 1:
        problem = counted(len(starts), "open interval") if starts else "no open interval"
        rest = f"Name one by its start: {choices}." if open_ones else "Accept the cause as a whole."
        raise InputError(f"{name} has {problem} at {request.interval}. {rest}")
    fault = open_ones[starts[0]]
    dataset = None if fault.job or fault.dataset is None else shown(snapshot, fault.dataset)
    decision = Decision(
        Action.ACCEPT,
        request.reason,
        snapshot.now,
        request.by,
        fault.job,
        dataset,
        None if fault.job else fault.check,
        starts[0],
    )
    return record(store, snapshot, decision, fault.job.key if fault.job else fault.culprit)


def _is_meant(text: str, start: datetime) -> bool:
    with suppress(ValueError):
        return date.fromisoformat(text) == start.date()
    try:
        return parse_timestamp(text) == start
    except ValueError:
        raise InputError("The interval must be a day such as 2026-10-01, or a time with its zone.") from None


def _tables_by_run(snapshot: Snapshot, cause: Fault) -> tuple[set[Name], list[str]]:
    """The tables that the cause's runs failed on, and the names of those that the job's other runs did."""
    touched = {
        *written_within(snapshot, cause.culprit),
        *datasets_touched(snapshot, cause.culprit, Role.TESTS),
    }
    failures = [
        fault
        for dataset in touched
        for fault in own_faults(snapshot, dataset, snapshot.at)
        if fault.culprit == cause.culprit and fault.own_run and fault.breaks
    ]
    meant = {cause.own_run, *(fault.own_run for fault in failures if fault.dataset == cause.dataset)}
    others = {fault.dataset for fault in failures if fault.dataset and fault.own_run not in meant}
    tables = {fault.dataset for fault in failures if fault.dataset and fault.own_run in meant}
    return tables, sorted(shown(snapshot, dataset).name for dataset in others)


def _decide_on_job(store: Store, snapshot: Snapshot, action: Action, job: Name, request: Request) -> Decision:
    return record(store, snapshot, Decision(action, request.reason, snapshot.now, request.by, job), job.key)


def _is_a_cause(snapshot: Snapshot, job: Name) -> bool:
    is_overdue = any(first_unfilled(snapshot, job_id) for job_id in job_ids_named(snapshot, job))
    return is_overdue or bool(_causes_naming(snapshot, job))


def _causes_naming(snapshot: Snapshot, job: Name) -> list[Fault]:
    job_ids = job_ids_named(snapshot, job)
    # A task without datasets affects those of the tasks beside it.
    family = {member for job_id in job_ids for member in with_parent_jobs(snapshot, job_id, snapshot.at)}
    family.add(Name(job.namespace, job.name.partition(".")[0]).key)
    touched = {
        dataset
        for member in family
        for dataset in written_within(snapshot, member)
        | datasets_touched(snapshot, member, Role.TESTS).keys()
    }
    causes = (
        *(
            cause
            for dataset in with_downstream(snapshot, touched)
            for cause in root_causes(snapshot, dataset)
        ),
        *(cause for member in sorted(family) for cause in job_causes(snapshot, member)),
    )
    return [
        replace(cause.fault, intervals=cause.intervals)
        for cause in causes
        if cause.fault.culprit in job_ids or cause.fault.job == job
    ]


def _how_to_name(snapshot: Snapshot, fault: Fault) -> str:
    if fault.job or fault.dataset is None:
        return fault.job.name if fault.job else ""
    return f"{shown(snapshot, fault.dataset).name} --check {fault.check}"
