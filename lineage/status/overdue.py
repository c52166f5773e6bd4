"""Findings for a writer whose schedule, or whose DAG's, has come and gone."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice

from lineage.facts import Outcome
from lineage.graph.edges import ABSENCES, current_outputs, usual_outputs, with_nested_jobs
from lineage.graph.identity import shown
from lineage.graph.lookup import job_name
from lineage.graph.overrides import accepted_until
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.runs.attempts import attempts_before, is_backfill, period_due
from lineage.runs.history import latest_run, runs_before
from lineage.schedules.missed import ATTEMPTS_SEARCHED, Miss, is_expected, miss_since
from lineage.schedules.overruns import describe_overruns, overrunning_attempt
from lineage.schedules.sources import AIRFLOW, ASSET, DECLARED, LEARNED
from lineage.snapshot import Snapshot
from lineage.status.faults import Finding, Turn
from lineage.status.versions import WriterRecord, writer_records
from lineage.timestamps import EARLIEST, format_timestamp
from lineage.trace.answers import CauseKind, Overrun

PAUSED = " It may be paused, or its scheduler may be down."
HINTS = {AIRFLOW: PAUSED, ASSET: PAUSED, LEARNED: " That schedule is our guess, from its earlier runs."}


def missed_writes(
    snapshot: Snapshot, record: WriterRecord, dataset: Name, timestamp: datetime
) -> list[Finding]:
    around = parent_jobs(snapshot, record.job_id, timestamp)
    holders = [(record.job_id, None), *((each.job_id, each.child) for each in around)]
    # A backfill counts for the period that it loaded, not for when it ran.
    backfilled = (period_due(snapshot, each.run) for each in record.backfills)
    written_at = max([*backfilled, *([] if record.write in record.backfills else [record.written_at])])
    found = []
    for job_id, child in holders:
        since = max(written_at, accepted_until(snapshot, child.key if child else record.job_id))
        miss = miss_since(snapshot, job_id, since, timestamp)
        if (
            miss
            and child
            and miss.schedule.source == LEARNED
            and not _took_part(snapshot, record, job_id, timestamp)
        ):
            continue
        if miss and dataset in usual_outputs(snapshot, record.job_id, timestamp):
            found.append(missed(snapshot, miss, dataset, child))
    # A task and its DAG may both have a schedule. The outer one explains the inner, unless it is a guess.
    return sorted(found, key=lambda each: each.breaks)[-1:]


def _took_part(snapshot: Snapshot, record: WriterRecord, job_id: int, timestamp: datetime) -> bool:
    """dbt invocations share one name whatever they select, so a cadence speaks only for recent members."""
    own = latest_run(snapshot, record.job_id, timestamp)
    recent = list(islice(runs_before(snapshot, job_id, timestamp), ABSENCES))
    return own is not None and (not recent or own.started_at >= recent[-1].started_at)


def overruns_at(snapshot: Snapshot, datasets: Iterable[Name]) -> list[Overrun]:
    """The slow runs that these datasets are waiting for."""
    found = []
    for dataset in datasets:
        for record in writer_records(snapshot, dataset, snapshot.at):
            around = (each.job_id for each in parent_jobs(snapshot, record.job_id, snapshot.at))
            for job_id in (record.job_id, *around):
                attempt = overrunning_attempt(snapshot, job_id)
                is_awaited = attempt is not None and record.written_at < attempt.started_at
                if attempt and is_awaited and dataset in current_outputs(snapshot, record.job_id):
                    found.append((attempt, [shown(snapshot, dataset)]))
    return describe_overruns(snapshot, found)


def missed_without_datasets(snapshot: Snapshot, job_id: int) -> Finding | None:
    """For a job that writes nothing we know of, and may never have sent anything. Any success clears it."""
    if not is_expected(snapshot, job_id):
        return None
    recent = islice(attempts_before(snapshot, job_id, snapshot.at), ATTEMPTS_SEARCHED)
    successes = (
        each for each in recent if each.outcome is Outcome.SUCCEEDED and not is_backfill(snapshot, each.run)
    )
    miss = miss_since(snapshot, job_id, next((each.ended_at for each in successes), EARLIEST), snapshot.at)
    if miss is None or any(
        current_outputs(snapshot, member) for member in with_nested_jobs(snapshot, [job_id])
    ):
        return None
    return missed(snapshot, miss, None)


def missed_root(job_id: int) -> str:
    return f"missed:{job_id}"


def scheduled_job_of(root: str) -> int | None:
    kind, _, job_id = root.partition(":")
    return int(job_id) if kind == "missed" else None


def missed(snapshot: Snapshot, miss: Miss, dataset: Name | None, task: Name | None = None) -> Finding:
    schedule = miss.schedule
    scheduled = job_name(snapshot, schedule.job_id)
    run = latest_run(snapshot, schedule.job_id, snapshot.at)
    hint = HINTS.get(schedule.source, "")
    what = f"{scheduled.name if scheduled else 'The job'} was due at {format_timestamp(miss.due_at)}"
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
