"""Follows the `jobDependencies` facet, which ties jobs together where no dataset does."""

from datetime import datetime

from lineage.attempts import Run
from lineage.facts import Dependency
from lineage.graph.lookup import job_ids_named
from lineage.names import Name
from lineage.runs.attempts import FAILURES, Attempt, attempts_before, attempts_of
from lineage.runs.history import ancestors, runs_with_key
from lineage.snapshot import Snapshot
from lineage.status.failed_runs import innermost_failures, root_finding
from lineage.status.faults import Finding
from lineage.status.versions import UNSETTLED, latest_build


def dependencies_of(snapshot: Snapshot, run: Run) -> list[Dependency]:
    """Its own, and those of the runs around it."""
    family = (run, *ancestors(snapshot, run))
    return [each for member in family for each in member.latest(lambda event: event.detail.depends_on) or ()]


def dependency_faults(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> list[Finding]:
    """The failures that the dataset's latest build went ahead in spite of."""
    build = latest_build(snapshot, dataset, timestamp)
    if build is None:
        return []
    upstream = (
        _outcome_by(snapshot, each, build.started_at) for each in dependencies_of(snapshot, build.run)
    )
    failed = (each for each in upstream if each and each.outcome in FAILURES)
    return [
        root_finding(snapshot, root, dataset)
        for each in failed
        for root in innermost_failures(snapshot, each)
    ]


def _outcome_by(snapshot: Snapshot, dependency: Dependency, timestamp: datetime) -> Attempt | None:
    if dependency.run_key is not None:
        runs = (run for run in runs_with_key(snapshot, dependency.run_key) if run.job == dependency.job)
        attempts = [
            each for run in runs for each in attempts_of(snapshot, run).values() if each.ended_at <= timestamp
        ]
    else:
        timelines = (
            attempts_before(snapshot, job_id, timestamp) for job_id in job_ids_named(snapshot, dependency.job)
        )
        attempts = [
            each
            for line in timelines
            if (each := next((a for a in line if a.outcome not in UNSETTLED), None))
        ]
    return max(attempts, key=lambda each: each.ended_at, default=None)
