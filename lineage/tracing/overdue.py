"""Findings for a writer whose schedule, or whose DAG's, has come and gone."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice

from lineage.attempts import attempts_before, is_backfill, period_due
from lineage.decisions import accepted_until
from lineage.enclosure import enclosers
from lineage.facts import Outcome
from lineage.graph import ABSENCES, current_outputs, known_outputs, with_nested_jobs
from lineage.history import latest_run, runs_before
from lineage.identity import shown
from lineage.instants import EARLIEST, format_instant
from lineage.lookup import job_name
from lineage.names import Name
from lineage.schedules.misses import ATTEMPTS_SEARCHED, Miss, is_expected, miss_since
from lineage.schedules.overruns import describe_overruns, overrunning_attempt
from lineage.schedules.sources import AIRFLOW, ASSET, DECLARED, LEARNED
from lineage.tracing.answers import CauseKind, Overrun
from lineage.tracing.findings import Finding, Turn
from lineage.tracing.writers import WriterRecord, writer_records
from lineage.view import View

PAUSED = " It may be paused, or its scheduler may be down."
HINTS = {AIRFLOW: PAUSED, ASSET: PAUSED, LEARNED: " That schedule is our guess, from its earlier runs."}


def missed_writes(view: View, record: WriterRecord, dataset: Name, instant: datetime) -> list[Finding]:
    around = enclosers(view, record.job_id, instant)
    holders = [(record.job_id, None), *((each.job_id, each.child) for each in around)]
    # A backfill counts for the period that it loaded, not for when it ran.
    backfilled = (period_due(view, each.run) for each in record.backfills)
    written_at = max([*backfilled, *([] if record.write in record.backfills else [record.written_at])])
    found = []
    for job_id, child in holders:
        since = max(written_at, accepted_until(view, child.key if child else record.job_id))
        miss = miss_since(view, job_id, since, instant)
        if (
            miss
            and child
            and miss.schedule.source == LEARNED
            and not _took_part(view, record, job_id, instant)
        ):
            continue
        if miss and dataset in known_outputs(view, record.job_id, instant):
            found.append(missed(view, miss, dataset, child))
    # A task and its DAG may both have a schedule. The outer one explains the inner, unless it is a guess.
    return sorted(found, key=lambda each: each.breaks)[-1:]


def _took_part(view: View, record: WriterRecord, job_id: int, instant: datetime) -> bool:
    """dbt invocations share one name whatever they select, so a cadence speaks only for recent members."""
    own = latest_run(view, record.job_id, instant)
    recent = list(islice(runs_before(view, job_id, instant), ABSENCES))
    return own is not None and (not recent or own.started_at >= recent[-1].started_at)


def overruns_at(view: View, datasets: Iterable[Name]) -> list[Overrun]:
    """The slow runs that these datasets are waiting for."""
    found = []
    for dataset in datasets:
        for record in writer_records(view, dataset, view.at):
            around = (each.job_id for each in enclosers(view, record.job_id, view.at))
            for job_id in (record.job_id, *around):
                attempt = overrunning_attempt(view, job_id)
                is_awaited = attempt is not None and record.written_at < attempt.started_at
                if attempt and is_awaited and dataset in current_outputs(view, record.job_id):
                    found.append((attempt, [shown(view, dataset)]))
    return describe_overruns(view, found)


def missed_without_datasets(view: View, job_id: int) -> Finding | None:
    """For a job that writes nothing we know of, and may never have sent anything. Any success clears it."""
    if not is_expected(view, job_id):
        return None
    recent = islice(attempts_before(view, job_id, view.at), ATTEMPTS_SEARCHED)
    successes = (
        each for each in recent if each.outcome is Outcome.SUCCEEDED and not is_backfill(view, each.run)
    )
    miss = miss_since(view, job_id, next((each.ended_at for each in successes), EARLIEST), view.at)
    if miss is None or any(current_outputs(view, member) for member in with_nested_jobs(view, [job_id])):
        return None
    return missed(view, miss, None)


def missed_root(job_id: int) -> str:
    return f"missed:{job_id}"


def scheduled_job_of(root: str) -> int | None:
    kind, _, job_id = root.partition(":")
    return int(job_id) if kind == "missed" else None


def missed(view: View, miss: Miss, dataset: Name | None, task: Name | None = None) -> Finding:
    schedule = miss.schedule
    scheduled = job_name(view, schedule.job_id)
    run = latest_run(view, schedule.job_id, view.at)
    hint = HINTS.get(schedule.source, "")
    what = f"{scheduled.name if scheduled else 'The job'} was due at {format_instant(miss.due_at)}"
    return Finding(
        kind=CauseKind.MISSED,
        root=missed_root(schedule.job_id),
        subject=schedule.job_id,
        dataset=dataset,
        since=miss.due_at,
        latest_at=miss.missed_at,
        message=f"{what} (schedule: {schedule}) and did not start.{hint}",
        job=task or scheduled,
        turn=Turn(run) if run else None,
        breaks=schedule.source != LEARNED,
        learned_at=run.events[-1].arrived_at if run and schedule.source != DECLARED else None,
        scheduled_job_id=schedule.job_id,
    )
