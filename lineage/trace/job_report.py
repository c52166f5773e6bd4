"""A job's trace."""

from itertools import islice

from lineage.attempts import Run
from lineage.environments import PRODUCTION
from lineage.facts import Role
from lineage.graph.edges import datasets_touched
from lineage.graph.environments import environment_of_run, is_production_run, production_runs
from lineage.graph.job_datasets import current_outputs
from lineage.graph.lookup import job_ids_named
from lineage.graph.overrides import is_out_of_service
from lineage.graph.parents import jobs_within
from lineage.names import Name
from lineage.runs.attempts import successes_before
from lineage.snapshot import Snapshot, is_beyond_horizon
from lineage.status.dataset_faults import own_faults
from lineage.status.dependencies import faults_of_job
from lineage.status.faults import Status, is_accepted
from lineage.status.job_faults import reports_no_tables
from lineage.status.propagate import cause_key
from lineage.status.rerun import rerun_plan
from lineage.status.root_causes import as_causes, root_causes, worst_first
from lineage.trace.answers import Gap, Trace
from lineage.trace.downtime import downtime_gaps
from lineage.trace.report import describe, gaps_at


def trace_job(snapshot: Snapshot, job: Name) -> Trace:
    """What is wrong with the job, with the jobs inside it, and with what they built their tables from."""
    job_ids = job_ids_named(snapshot, job)
    last = max(
        (run for job_id in job_ids for run in islice(production_runs(snapshot, job_id, snapshot.at), 1)),
        key=lambda run: (is_production_run(snapshot, run), run.started_at),
        default=None,
    )
    job_id = last.job_id if last else job_ids[0]
    if is_beyond_horizon(snapshot):
        return Trace(None, PRODUCTION, snapshot.now, Status.UNKNOWN, [], [], [], job=job)
    members = jobs_within(snapshot, job_id)
    written = sorted({output for member in members for output in current_outputs(snapshot, member)})
    tested = {
        table for member in members for table in datasets_touched(snapshot, member, Role.MAY_FAIL_TESTS)
    }
    own = [fault for fault in faults_of_job(snapshot, job_id) if not is_accepted(snapshot, fault)]
    own += [
        fault
        for table in sorted(tested)
        for fault in own_faults(snapshot, table, snapshot.at)
        if fault.culprit in members
    ]
    subjects = {fault.subject for fault in own}
    # Another writer's fault on the same table is not this job's.
    of_tables = [
        cause
        for table in written
        for cause in root_causes(snapshot, table)
        if cause.fault.subject in subjects or cause.fault.dataset != table
    ]
    causes = worst_first(
        {
            cause_key(cause.fault): cause
            for cause in (*as_causes(snapshot, own), *worst_first(of_tables)[::-1])
        }.values()
    )
    status = Status.BROKEN if any(cause.breaks for cause in causes) else Status.AT_RISK
    success = next(successes_before(snapshot, job_id, snapshot.at), None)
    if not causes:
        status = Status.HEALTHY if success and not is_out_of_service(snapshot, job_id) else Status.UNKNOWN
    return Trace(
        dataset=None,
        job=job,
        environment=environment_of_run(snapshot, last) if last else PRODUCTION,
        at=snapshot.now,
        status=status,
        causes=[describe(snapshot, cause) for cause in causes],
        rerun=rerun_plan(snapshot, {cause.fault.subject for cause in causes}, written, own),
        gaps=[
            *_unreported_tables(snapshot, job, last),
            *downtime_gaps(snapshot, job, filter(None, [last])),
            *(gap for table in written for gap in gaps_at(snapshot, table)),
        ],
        built_at=success.ended_at if success else None,
    )


def _unreported_tables(snapshot: Snapshot, job: Name, last: Run | None) -> list[Gap]:
    if last is None or not reports_no_tables(snapshot, last):
        return []
    message = f"{job.name} reports no tables, so its failures mark none as broken."
    return [Gap(job, message, "List its inputs and outputs under jobs in the config.")]
