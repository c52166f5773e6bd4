"""The jobs inside which a job runs: a model's invocation, that invocation's task, that task's DAG."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from lineage.attempts import attempts_before
from lineage.facts import JobKind, Outcome
from lineage.graph import ABSENCES, production_runs, with_nested_jobs
from lineage.history import ancestors
from lineage.names import Name
from lineage.runs import Run
from lineage.view import View, per_view

ATTEMPTS_SEARCHED = 200


@dataclass(frozen=True)
class Encloser:
    job_id: int
    kind: JobKind
    # The job directly inside it, on the way to the enclosed one.
    child: Name


@per_view
def enclosers(view: View, job_id: int, instant: datetime) -> list[Encloser]:
    """Innermost first. A rerun by hand has no scheduler above it, so recent runs count as well."""
    found: dict[int, Encloser] = {}
    for run in islice(production_runs(view, job_id, instant), ABSENCES):
        chain = _chain(view, run, instant)
        for encloser in chain:
            found.setdefault(encloser.job_id, encloser)
        if not run.shape.handle.get("select") or any(each.kind is not JobKind.INVOCATION for each in chain):
            break
    return list(found.values())


def jobs_within(view: View, job_id: int) -> list[int]:
    """The job, and those that still run inside it."""
    return [
        member
        for member in with_nested_jobs(view, [job_id])
        if member == job_id or any(each.job_id == job_id for each in enclosers(view, member, view.at))
    ]


def _chain(view: View, run: Run, instant: datetime) -> list[Encloser]:
    chain: list[Encloser] = []
    child = run
    for parent in ancestors(view, run):
        if _has_dropped(view, parent, child, instant):
            return chain
        chain.append(Encloser(parent.job_id, parent.kind, child.job))
        child = parent
    # A DAG whose own events were lost still has a schedule, which its tasks report.
    if child.kind is JobKind.TASK and (dag := child.shape.handle.get("dag")):
        chain.append(Encloser(Name(child.job.namespace, dag).key, JobKind.DAG, child.job))
    return chain


def _has_dropped(view: View, parent: Run, child: Run, instant: datetime) -> bool:
    """Whether the parent's job has gone on without the child, whose last run this is."""
    if parent.kind is JobKind.INVOCATION:
        # Every invocation has one name, whatever it selects, so a success without the child says nothing.
        return False
    successes = 0
    for attempt in islice(attempts_before(view, parent.job_id, instant), ATTEMPTS_SEARCHED):
        if attempt.run is parent or attempt.ended_at <= parent.started_at:
            break
        if (listed := attempt.event.detail.child_outcomes) is not None:
            return child.job.name not in listed
        successes += attempt.outcome is Outcome.SUCCEEDED
        if successes == ABSENCES:
            return True
    return False
