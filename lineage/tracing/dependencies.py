"""Follows the `jobDependencies` facet, which ties jobs together where no dataset does."""

from datetime import datetime

from lineage.attempts import FAILURES, Attempt, attempts_before, attempts_of
from lineage.facts import Dependency
from lineage.history import ancestors, runs_with_key
from lineage.lookup import job_ids_named
from lineage.names import Name
from lineage.runs import Run
from lineage.tracing.failed_runs import innermost_failures, root_finding
from lineage.tracing.findings import Finding
from lineage.tracing.writers import UNSETTLED, latest_build
from lineage.view import View


def dependencies_of(view: View, run: Run) -> list[Dependency]:
    """Its own, and those of the runs around it."""
    family = (run, *ancestors(view, run))
    return [each for member in family for each in member.latest(lambda event: event.detail.depends_on) or ()]


def dependency_faults(view: View, dataset: Name, instant: datetime) -> list[Finding]:
    """The failures that the dataset's latest build went ahead in spite of."""
    build = latest_build(view, dataset, instant)
    if build is None:
        return []
    upstream = (_outcome_by(view, each, build.started_at) for each in dependencies_of(view, build.run))
    failed = (each for each in upstream if each and each.outcome in FAILURES)
    return [root_finding(view, root, dataset) for each in failed for root in innermost_failures(view, each)]


def _outcome_by(view: View, dependency: Dependency, instant: datetime) -> Attempt | None:
    if dependency.run_key is not None:
        runs = (run for run in runs_with_key(view, dependency.run_key) if run.job == dependency.job)
        attempts = [
            each for run in runs for each in attempts_of(view, run).values() if each.ended_at <= instant
        ]
    else:
        timelines = (attempts_before(view, job_id, instant) for job_id in job_ids_named(view, dependency.job))
        attempts = [
            each
            for line in timelines
            if (each := next((a for a in line if a.outcome not in UNSETTLED), None))
        ]
    return max(attempts, key=lambda each: each.ended_at, default=None)
