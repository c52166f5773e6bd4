"""Works out which job or check a person means when they accept a cause or retire a job."""

from dataclasses import dataclass

from lineage.decisions import Action, Decision, record
from lineage.downstream import with_downstream, written_within
from lineage.enclosure import enclosers
from lineage.facts import Role
from lineage.graph import datasets_touched
from lineage.identity import shown
from lineage.lookup import find_dataset, find_job, job_ids_named
from lineage.names import Name
from lineage.schedules.misses import unfilled_slot
from lineage.tracing.diagnosis import diagnose
from lineage.tracing.findings import Finding
from lineage.view import View
from sql.errors import InputError, NotFoundError
from sql.store import Store


@dataclass(frozen=True)
class Request:
    reason: str
    by: str | None = None
    namespace: str | None = None


def retire(store: Store, view: View, name: str, request: Request) -> Decision:
    job = find_job(view, name, request.namespace)
    return _decide_on_job(store, view, Action.RETIRE, job, request)


def accept_job(store: Store, view: View, name: str, request: Request) -> Decision:
    job = find_job(view, name, request.namespace)
    if not _is_a_cause(view, job):
        raise InputError(
            f"{job.name} is no cause now. Accept a job that `hopwatch trace` or `hopwatch missed` names."
        )
    return _decide_on_job(store, view, Action.ACCEPT, job, request)


def accept_on_dataset(store: Store, view: View, name: str, check: str | None, request: Request) -> Decision:
    """Accepts one check of the dataset, or else the only cause in its trace."""
    dataset = find_dataset(view, name, request.namespace)
    diagnosis = diagnose(view, dataset)
    found = [root.finding for root in diagnosis.roots]
    if check:
        found = [
            each for each in (*found, *diagnosis.symptoms) if (each.dataset, each.check) == (dataset, check)
        ][:1]
    if not found:
        what = f"failing check named {check}" if check else "cause"
        raise InputError(
            f"{shown(view, dataset).name} has no {what} now. `hopwatch trace` shows what it has."
        )
    if len(found) > 1:
        choices = "".join(f"\n  {_how_to_name(view, each)}" for each in found)
        raise InputError(f"{shown(view, dataset).name} has {len(found)} causes. Name one:{choices}")
    (cause,) = found
    if cause.job:
        return _decide_on_job(store, view, Action.ACCEPT, cause.job, request)
    subject = cause.dataset and shown(view, cause.dataset)
    decision = Decision(Action.ACCEPT, request.reason, view.now, request.by, None, subject, cause.check)
    return record(store, view, decision, cause.subject)


def accept(store: Store, view: View, name: str, check: str | None, request: Request) -> Decision:
    """`name` may be a job or a dataset."""
    if check:
        return accept_on_dataset(store, view, name, check, request)
    try:
        job: Name | NotFoundError = find_job(view, name, request.namespace)
    except NotFoundError as error:
        job = error
    if isinstance(job, Name) and _is_a_cause(view, job):
        return accept_job(store, view, name, request)
    try:
        return accept_on_dataset(store, view, name, None, request)
    except NotFoundError:
        if isinstance(job, NotFoundError):
            raise job from None
    return accept_job(store, view, name, request)


def _decide_on_job(store: Store, view: View, action: Action, job: Name, request: Request) -> Decision:
    return record(store, view, Decision(action, request.reason, view.now, request.by, job), job.key)


def _is_a_cause(view: View, job: Name) -> bool:
    job_ids = job_ids_named(view, job)
    if any(unfilled_slot(view, job_id) for job_id in job_ids):
        return True
    # A task without datasets harms those of the tasks beside it.
    family = {*job_ids, *(each.job_id for job_id in job_ids for each in enclosers(view, job_id, view.at))}
    family.add(Name(job.namespace, job.name.partition(".")[0]).key)
    touched = {
        d for each in family for d in written_within(view, each) | datasets_touched(view, each, Role.TESTS)
    }
    findings = (
        root.finding for dataset in with_downstream(view, touched) for root in diagnose(view, dataset).roots
    )
    return any(each.subject in job_ids or each.job == job for each in findings)


def _how_to_name(view: View, finding: Finding) -> str:
    if finding.job or finding.dataset is None:
        return finding.job.name if finding.job else ""
    return f"{shown(view, finding.dataset).name} --check {finding.check}"
