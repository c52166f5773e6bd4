"""A run that was given up for lost and then went on. Whoever read its table meanwhile still got old rows."""

from datetime import datetime
from itertools import pairwise

from lineage.attempts import Run
from lineage.facts import JobKind
from lineage.graph.edges import usual_outputs
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.runs.attempts import final_attempt, is_backfill
from lineage.runs.durations import LEAST_WAIT, timeout_of
from lineage.runs.history import descendants, latest_run
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import Finding, Turn, job_root
from lineage.status.versions import UNSETTLED, WriterRecord
from lineage.timestamps import format_timestamp
from lineage.trace.answers import CauseKind


def stalled_writes(
    snapshot: Snapshot, record: WriterRecord, dataset: Name, timestamp: datetime
) -> list[Finding]:
    """For a past instant. In the present, a run that is silent for so long is simply lost."""
    if timestamp >= snapshot.at:
        return []
    # Invocations share one name whatever they select.
    around = (
        each.job_id
        for each in parent_jobs(snapshot, record.job_id, timestamp)
        if each.kind is not JobKind.INVOCATION
    )
    for job_id in (record.job_id, *around):
        run = latest_run(snapshot, job_id, timestamp)
        if run is None or run.started_at <= record.written_at or not _has_stalled(snapshot, run, timestamp):
            continue
        if dataset in usual_outputs(snapshot, record.job_id, timestamp) and not is_backfill(snapshot, run):
            inner = (
                each
                for each in reversed(descendants(snapshot, run))
                if _has_stalled(snapshot, each, timestamp)
            )
            return [_finding(next(inner, run), dataset)]
    return []


@cached
def _has_stalled(snapshot: Snapshot, run: Run, timestamp: datetime) -> bool:
    is_open = not any(each.event_time <= timestamp for each in run.ends)
    if run.streaming or not is_open or timestamp - run.started_at < min(LEAST_WAIT):
        return False
    # One that is still lost, or whose end went astray, is dated by its usual duration.
    if not run.ends and final_attempt(snapshot, run).outcome not in UNSETTLED:
        return False
    times = (event.event_time for each in (run, *descendants(snapshot, run)) for event in each.events)
    heard = sorted(each for each in times if each < timestamp)
    return any(
        later - earlier >= timeout_of(snapshot, run) for earlier, later in pairwise([*heard, timestamp])
    )


def _finding(run: Run, dataset: Name) -> Finding:
    return Finding(
        kind=CauseKind.LOST,
        root=job_root(run.job_id),
        subject=run.job_id,
        dataset=dataset,
        since=run.started_at,
        latest_at=run.started_at,
        message=f"It started at {format_timestamp(run.started_at)} and stalled, so its readers got old rows.",
        job=run.job,
        turn=Turn(run),
        learned_at=run.events[0].arrived_at,
    )
