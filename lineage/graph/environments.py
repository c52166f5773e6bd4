"""Tells production's runs from those of developers and CI."""

from collections.abc import Iterator
from datetime import datetime

from lineage.attempts import Run
from lineage.environments import PRODUCTION
from lineage.facts import Role
from lineage.graph.edges import (
    datasets_touched,
)
from lineage.graph.identity import environment_of
from lineage.runs.history import (
    runs_before,
)
from lineage.snapshot import Snapshot


def is_production_run(snapshot: Snapshot, run: Run) -> bool:
    return snapshot.settings.environments.of_shape(run.job, run.outputs, run.inputs) == PRODUCTION


def production_runs(snapshot: Snapshot, job_id: int, at: datetime) -> Iterator[Run]:
    """The job's runs, newest first, without developers' runs of it."""
    return (run for run in runs_before(snapshot, job_id, at) if not is_development_run(snapshot, run))


def is_development_run(snapshot: Snapshot, run: Run) -> bool:
    """Whether it is a developer's run of a job that also runs in production, which it must not displace."""
    if is_production_run(snapshot, run):
        return False
    written = datasets_touched(snapshot, run.job_id, Role.WRITES)
    return any(environment_of(snapshot, dataset) == PRODUCTION for dataset in written)
