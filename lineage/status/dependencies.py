"""The faults of the jobs that a dataset's writer waits for, where no table ties the two together."""

from dataclasses import replace
from datetime import datetime
from itertools import islice

from lineage.attempts import FAILURES, UNSETTLED, Attempt, Run
from lineage.facts import Dependency
from lineage.graph.job_datasets import current_outputs
from lineage.graph.lookup import job_ids_named
from lineage.graph.parents import jobs_within, parent_jobs
from lineage.names import Name
from lineage.runs.attempts import attempts_before
from lineage.runs.history import latest_run, runs_with_key
from lineage.schedules.assets import updaters_of
from lineage.schedules.missed import miss_since
from lineage.snapshot import Snapshot, cached
from lineage.status.blockers import root_faults
from lineage.status.faults import Fault, Route, is_accepted
from lineage.status.interval_faults import with_intervals
from lineage.status.job_faults import faults_without_datasets, has_tables
from lineage.status.missed_faults import last_success, missed_fault
from lineage.status.unsuccessful import is_fixed_block, latest_blocks, latest_skips
from lineage.status.writer_faults import writer_faults
from lineage.status.writers import latest_build
from lineage.traversal import reachable


def dependency_faults(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    """The failures that the build went ahead in spite of, by the `jobDependencies` facet."""
    build = latest_build(snapshot, dataset, at)
    if build is None:
        return []
    family = (build.run, *build.run.ancestors)
    dependencies = (
        dependency for run in family for dependency in run.latest(lambda event: event.detail.depends_on) or ()
    )
    upstream = (_outcome_by(snapshot, dependency, build.started_at) for dependency in dependencies)
    failures = (attempt for attempt in upstream if attempt and attempt.outcome in FAILURES)
    return [fault for failure in failures for fault in root_faults(snapshot, failure, dataset)]


def _outcome_by(snapshot: Snapshot, dependency: Dependency, at: datetime) -> Attempt | None:
    if dependency.run_key is not None:
        runs = (run for run in runs_with_key(snapshot, dependency.run_key) if run.job == dependency.job)
        attempts = [attempt for run in runs for attempt in run.attempts.values() if attempt.ended_at <= at]
    else:
        attempts = []
        for job_id in job_ids_named(snapshot, dependency.job):
            earlier = attempts_before(snapshot, job_id, at)
            attempts += islice((attempt for attempt in earlier if attempt.outcome not in UNSETTLED), 1)
    return max(attempts, key=lambda attempt: attempt.ended_at, default=None)


def awaited_faults(snapshot: Snapshot, dataset: Name) -> list[Fault]:
    """What is wrong now with the jobs whose success starts the next build."""
    if (build := latest_build(snapshot, dataset, snapshot.at)) is None:
        return []

    def further(job_id: int) -> list[int]:
        run = latest_run(snapshot, job_id, snapshot.at)
        return _awaited_by(snapshot, run) if run else []

    def obstacles(job_id: int) -> list[Fault]:
        # One that has been fixed counts until the job that it blocked has run.
        return [
            replace(fault, is_fixed=fault.is_fixed or is_fixed_block(snapshot, fault, snapshot.at))
            for fault in faults_of_job(snapshot, job_id)
            if fault.breaks and not (fault.is_partition or fault.dataset == dataset)
            if fault.held_up or not fault.is_fixed
        ]

    return [
        replace(
            fault,
            dataset=fault.dataset or dataset,
            via=_route(fault, dataset),
            breaks=False,
            is_upstream=True,
        )
        for job_id in reachable(_awaited_by(snapshot, build.run), further)
        for fault in (*obstacles(job_id), *latest_skips(snapshot, job_id, dataset))
        if fault.latest_at > build.started_at and not is_accepted(snapshot, fault)
    ]


@cached
def faults_of_job(snapshot: Snapshot, job_id: int) -> list[Fault]:
    """What keeps the job itself from succeeding now, with or without datasets."""
    faults = [
        fault
        for member in jobs_within(snapshot, job_id)
        for fault in (
            *faults_without_datasets(snapshot, member),
            *(
                fault
                for output in sorted(current_outputs(snapshot, member))
                for fault in writer_faults(snapshot, output, snapshot.at, member)
            ),
        )
    ]
    parents = parent_jobs(snapshot, job_id, snapshot.at)
    if parents and not has_tables(snapshot, job_id):
        faults += latest_blocks(snapshot, job_id)
    for parent in parents:
        faults += [
            fault
            for fault in faults_without_datasets(snapshot, parent.job_id)
            if (fault.culprit == job_id and not fault.is_fixed)
            or (fault.held_up and fault.held_up[1] == parent.child)
        ]
        if not has_tables(snapshot, job_id) and (
            miss := miss_since(snapshot, parent.job_id, last_success(snapshot, job_id), snapshot.at)
        ):
            # Once what blocked it has been fixed, it only waits for the run that did not start.
            faults = [
                fault
                for fault in faults
                if fault.latest_at >= miss.due_at
                or not (fault.is_fixed or is_fixed_block(snapshot, fault, snapshot.at))
            ]
            faults.append(
                with_intervals(snapshot, missed_fault(snapshot, miss, None, None), job_id, snapshot.at)
            )
    return list(dict.fromkeys(faults))


def _route(fault: Fault, dataset: Name) -> Route | None:
    return Route(fault.dataset).to(dataset) if fault.dataset and fault.dataset != dataset else None


@cached
def _awaited_by(snapshot: Snapshot, run: Run) -> list[int]:
    family = (run, *run.ancestors)
    named = {
        dependency.job
        for member in family
        for dependency in member.latest(lambda event: event.detail.depends_on) or ()
    }
    schedulers = (member.job_id for member in family if member.traits.schedules_children)
    return sorted(
        {job_id for job in named for job_id in job_ids_named(snapshot, job)}
        | {job_id for scheduler_id in schedulers for job_id in updaters_of(snapshot, scheduler_id)}
    )
