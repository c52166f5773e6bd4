"""A run that was given up for lost and then went on. Whoever read its table meanwhile still got old rows."""

from datetime import datetime
from itertools import pairwise

from lineage.attempts import final_attempt, is_backfill
from lineage.durations import LEAST_WAIT, patience
from lineage.enclosure import enclosers
from lineage.facts import JobKind
from lineage.graph import known_outputs
from lineage.history import descendants, latest_run
from lineage.instants import format_instant
from lineage.names import Name
from lineage.runs import Run
from lineage.tracing.answers import CauseKind
from lineage.tracing.findings import Finding, Turn, job_root
from lineage.tracing.writers import UNSETTLED, WriterRecord
from lineage.view import View, per_view


def stalled_writes(view: View, record: WriterRecord, dataset: Name, instant: datetime) -> list[Finding]:
    """For a past instant. In the present, a run that is silent for so long is simply lost."""
    if instant >= view.at:
        return []
    # Invocations share one name whatever they select.
    around = (
        each.job_id for each in enclosers(view, record.job_id, instant) if each.kind is not JobKind.INVOCATION
    )
    for job_id in (record.job_id, *around):
        run = latest_run(view, job_id, instant)
        if run is None or run.started_at <= record.written_at or not _has_stalled(view, run, instant):
            continue
        if dataset in known_outputs(view, record.job_id, instant) and not is_backfill(view, run):
            inner = (each for each in reversed(descendants(view, run)) if _has_stalled(view, each, instant))
            return [_finding(next(inner, run), dataset)]
    return []


@per_view
def _has_stalled(view: View, run: Run, instant: datetime) -> bool:
    is_open = not any(each.event_time <= instant for each in run.ends)
    if run.streaming or not is_open or instant - run.started_at < min(LEAST_WAIT):
        return False
    # One that is still lost, or whose end went astray, is dated by its usual duration.
    if not run.ends and final_attempt(view, run).outcome not in UNSETTLED:
        return False
    times = (event.event_time for each in (run, *descendants(view, run)) for event in each.events)
    heard = sorted(each for each in times if each < instant)
    return any(later - earlier >= patience(view, run) for earlier, later in pairwise([*heard, instant]))


def _finding(run: Run, dataset: Name) -> Finding:
    return Finding(
        kind=CauseKind.LOST,
        root=job_root(run.job_id),
        subject=run.job_id,
        dataset=dataset,
        since=run.started_at,
        latest_at=run.started_at,
        message=f"It started at {format_instant(run.started_at)} and stalled, so its readers got old rows.",
        job=run.job,
        turn=Turn(run),
        learned_at=run.events[0].arrived_at,
    )
