"""The faults of runs that never started."""

from datetime import datetime
from itertools import islice

from lineage.attempts import JobRun
from lineage.graph.job_datasets import RECENT_RUNS, current_outputs, usual_outputs
from lineage.graph.lookup import job_name
from lineage.graph.overrides import accepted_until
from lineage.graph.parents import parent_jobs, with_nested_jobs
from lineage.names import Name
from lineage.runs.attempts import (
    due_at_of,
    is_backfill,
    successes_before,
)
from lineage.runs.history import latest_run, runs_before
from lineage.schedules.missed import Miss, is_expected, miss_since
from lineage.schedules.sources import ASSET, DECLARED, LEARNED, REPORTED
from lineage.snapshot import Snapshot
from lineage.status.faults import CauseKind, Fault, Subject, SubjectKind
from lineage.status.versions import WriterRecord
from lineage.timestamps import EARLIEST, format_timestamp

PAUSED = " It may be paused, or its scheduler may be down."
HINTS = {REPORTED: PAUSED, ASSET: PAUSED, LEARNED: " That schedule was learned from its earlier runs."}


def misses_without_datasets(snapshot: Snapshot, job_id: int) -> list[Fault]:
    """Of a job that writes nothing we know of, and may never have sent anything. Any success closes them."""
    if not is_expected(snapshot, job_id):
        return []
    successes = (
        success
        for success in successes_before(snapshot, job_id, snapshot.at)
        if not is_backfill(snapshot, success.run)
    )
    miss = miss_since(
        snapshot, job_id, next((success.ended_at for success in successes), EARLIEST), snapshot.at
    )
    if miss is None or any(
        current_outputs(snapshot, member) for member in with_nested_jobs(snapshot, [job_id])
    ):
        return []
    return [missed_fault(snapshot, miss, None, None)]


def missed_writes(snapshot: Snapshot, record: WriterRecord, dataset: Name, at: datetime) -> list[Fault]:
    # A backfill counts for the interval that it loaded, not for when it ran.
    backfilled = [due_at_of(write.run) for write in record.backfills]
    written_at = max(backfilled if record.write in record.backfills else [*backfilled, record.written_at])
    faults = []
    for job_id, child in (
        (record.job_id, None),
        *((parent.job_id, parent.child) for parent in parent_jobs(snapshot, record.job_id, at)),
    ):
        since = max(written_at, accepted_until(snapshot, child.key if child else record.job_id))
        miss = miss_since(snapshot, job_id, since, at)
        if miss is None or (
            child and miss.schedule.source == LEARNED and not _took_part(snapshot, record, job_id, at)
        ):
            continue
        if dataset in usual_outputs(snapshot, record.job_id, at):
            faults.append(missed_fault(snapshot, miss, dataset, child))
    # A job and its parent may both have a schedule. The outer one explains the inner, unless it was learned.
    return sorted(faults, key=lambda fault: fault.breaks)[-1:]


def _took_part(snapshot: Snapshot, record: WriterRecord, parent_id: int, at: datetime) -> bool:
    """A parent's runs may each select other children, so its learned schedule speaks only for recent ones."""
    own = latest_run(snapshot, record.job_id, at)
    recent = list(islice(runs_before(snapshot, parent_id, at), RECENT_RUNS))
    return own is not None and (not recent or own.started_at >= recent[-1].started_at)


def missed_fault(snapshot: Snapshot, miss: Miss, dataset: Name | None, child: Name | None) -> Fault:
    schedule = miss.schedule
    scheduled, run = job_name(snapshot, schedule.job_id), latest_run(snapshot, schedule.job_id, snapshot.at)
    what = f"{scheduled.name if scheduled else 'The job'} was due at {format_timestamp(miss.due_at)}"
    return Fault(
        kind=CauseKind.MISSED,
        subject=Subject.of(SubjectKind.SCHEDULE, schedule.job_id),
        culprit=schedule.job_id,
        dataset=dataset,
        since=miss.due_at,
        latest_at=miss.missed_at,
        message=f"{what} (schedule: {schedule}) and did not start.{HINTS.get(schedule.source, '')}",
        job=child or scheduled,
        place=JobRun(run) if run else None,
        breaks=schedule.source != LEARNED,
        learned_at=run.events[-1].arrived_at if run and schedule.source != DECLARED else None,
    )
