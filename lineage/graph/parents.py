"""The jobs inside which a job runs: a model's invocation, that invocation's task, that task's DAG."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from lineage.attempts import Run
from lineage.facts import JobKind, Outcome
from lineage.graph.edges import ABSENCES, production_runs, with_nested_jobs
from lineage.names import Name
from lineage.runs.attempts import attempts_before
from lineage.runs.history import ancestors
from lineage.snapshot import Snapshot, cached

ATTEMPTS_SEARCHED = 200


@dataclass(frozen=True)
class ParentJob:
    job_id: int
    kind: JobKind
    # The job directly inside it, on the way to the enclosed one.
    child: Name


@cached
def parent_jobs(snapshot: Snapshot, job_id: int, timestamp: datetime) -> list[ParentJob]:
    """Innermost first. A rerun by hand has no scheduler above it, so recent runs count as well."""
    found: dict[int, ParentJob] = {}
    for run in islice(production_runs(snapshot, job_id, timestamp), ABSENCES):
        chain = _chain(snapshot, run, timestamp)
        for parent_job in chain:
            found.setdefault(parent_job.job_id, parent_job)
        if not run.spec.handle.get("select") or any(each.kind is not JobKind.INVOCATION for each in chain):
            break
    return list(found.values())


def jobs_within(snapshot: Snapshot, job_id: int) -> list[int]:
    """The job, and those that still run inside it."""
    return [
        member
        for member in with_nested_jobs(snapshot, [job_id])
        if member == job_id
        or any(each.job_id == job_id for each in parent_jobs(snapshot, member, snapshot.at))
    ]


def _chain(snapshot: Snapshot, run: Run, timestamp: datetime) -> list[ParentJob]:
    chain: list[ParentJob] = []
    child = run
    for parent in ancestors(snapshot, run):
        if _has_dropped(snapshot, parent, child, timestamp):
            return chain
        chain.append(ParentJob(parent.job_id, parent.kind, child.job))
        child = parent
    # A DAG whose own events were lost still has a schedule, which its tasks report.
    if child.kind is JobKind.TASK and (dag := child.spec.handle.get("dag")):
        chain.append(ParentJob(Name(child.job.namespace, dag).key, JobKind.DAG, child.job))
    return chain


def _has_dropped(snapshot: Snapshot, parent: Run, child: Run, timestamp: datetime) -> bool:
    """Whether the parent's job has gone on without the child, whose last run this is."""
    if parent.kind is JobKind.INVOCATION:
        # Every invocation has one name, whatever it selects, so a success without the child says nothing.
        return False
    successes = 0
    for attempt in islice(attempts_before(snapshot, parent.job_id, timestamp), ATTEMPTS_SEARCHED):
        if attempt.run is parent or attempt.ended_at <= parent.started_at:
            break
        if (listed := attempt.event.detail.child_outcomes) is not None:
            return child.job.name not in listed
        successes += attempt.outcome is Outcome.SUCCEEDED
        if successes == ABSENCES:
            return True
    return False
