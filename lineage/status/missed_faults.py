"""The faults of runs that never started."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from lineage.attempts import JobRun
from lineage.facts import Outcome
from lineage.graph.environments import production_runs
from lineage.graph.job_datasets import RECENT_RUNS, current_outputs, usual_outputs
from lineage.graph.lookup import job_name
from lineage.graph.overrides import accepted_until
from lineage.graph.parents import parent_jobs, with_nested_jobs
from lineage.names import Name
from lineage.runs.attempts import due_at_of, innermost_failures, is_backfill, successes_before
from lineage.runs.history import latest_run
from lineage.schedules.cadences import DAY, Cadence
from lineage.schedules.holdups import Holdup, holdup_behind, idle_runs
from lineage.schedules.missed import is_expected, miss_since
from lineage.schedules.selections import learned_expectation, next_change, own_expectation, selecting_parent
from lineage.schedules.sources import ASSET, DECLARED, LEARNED, REPORTED, Miss
from lineage.snapshot import Snapshot
from lineage.status.faults import CauseKind, Fault, Subject, SubjectKind, run_failure, with_reason
from lineage.status.successors import successor_of
from lineage.status.writers import WriterRecord
from lineage.timestamps import EARLIEST, format_timestamp
from lineage.timetables import Cron

PAUSED = " It may be paused, or its scheduler may be down."
HINTS = {REPORTED: PAUSED, ASSET: PAUSED, LEARNED: " That schedule was learned from its earlier runs."}
UNHEARD = " If it reports only when it ends, it may be running long: look before you start it again."
IDLE = "Check its pools and workers, that it is not paused, and that its scheduler is up."


def misses_without_datasets(snapshot: Snapshot, job_id: int) -> list[Fault]:
    """Of a job that writes nothing we know of, and may never have sent anything. Any success closes them."""
    last = latest_run(snapshot, job_id, snapshot.at)
    if not (last and last.traits.schedules_children) and not is_expected(snapshot, job_id):
        return []
    since = last_success(snapshot, job_id)
    faults = _faults(snapshot, job_id, miss_since(snapshot, job_id, since, snapshot.at), since, snapshot.at)
    if faults and any(current_outputs(snapshot, member) for member in with_nested_jobs(snapshot, [job_id])):
        return []
    return [
        fault
        for fault in faults
        if fault.kind is CauseKind.MISSED or fault.since > accepted_until(snapshot, fault.culprit)
    ]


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
        if child:
            miss = _miss_of_child(snapshot, record, job_id, miss, at)
        found = _faults(snapshot, job_id, miss, since, at, dataset, child)
        if not found or dataset not in usual_outputs(snapshot, record.job_id, at):
            continue
        if miss and (successor := successor_of(snapshot, record, dataset, miss, at)):
            found = [_replaced(missed_fault(snapshot, miss, dataset, child), successor)]
        faults += [replace(fault, miss=miss) for fault in found]
    # A job and its parent may both have a schedule. The outer one explains the inner, unless it was learned.
    return sorted(faults, key=lambda fault: fault.breaks)[-1:]


def next_change_of_misses(snapshot: Snapshot, job_id: int) -> datetime | None:
    """When time alone may change these faults, other than by a deadline of the job's own schedule."""
    last = latest_run(snapshot, job_id, snapshot.at)
    if last is None or not last.traits.schedules_children:
        return next_change(snapshot, job_id)
    holdups = list(idle_runs(snapshot, job_id, last.started_at - timedelta(days=1)))
    miss = None if last.ends else miss_since(snapshot, job_id, last.started_at, snapshot.at)
    if holdup := miss and holdup_behind(snapshot, miss, snapshot.at):
        holdups.append(holdup)
    times = (at for holdup in holdups for at in (holdup.noticed_at, holdup.breaks_at, holdup.changes_at))
    return min((at for at in times if at and at > snapshot.now), default=None)


def last_success(snapshot: Snapshot, job_id: int) -> datetime:
    successes = successes_before(snapshot, job_id, snapshot.at)
    return next(
        (success.ended_at for success in successes if not is_backfill(snapshot, success.run)), EARLIEST
    )


def _faults(
    snapshot: Snapshot,
    job_id: int,
    miss: Miss | None,
    since: datetime,
    at: datetime,
    dataset: Name | None = None,
    child: Name | None = None,
) -> list[Fault]:
    """The miss, or else the open run that is to blame for what has not started. At most one."""
    holdup = holdup_behind(snapshot, miss, at) if miss else None
    if miss and holdup is None:
        return [missed_fault(snapshot, miss, dataset, child)]
    idle = idle_runs(snapshot, job_id, since) if at == snapshot.at else []
    holdups = [*filter(None, [holdup]), *(run for run in idle if run.noticed_at <= snapshot.now)]
    first = min(holdups, key=lambda holdup: holdup.breaks_at, default=None)
    return [_holdup_fault(snapshot, first, miss, dataset, at)] if first else []


def _holdup_fault(
    snapshot: Snapshot, holdup: Holdup, miss: Miss | None, dataset: Name | None, at: datetime
) -> Fault:
    """It has the subject of the run's later timeout or failure, so that they are one incident."""
    run, attempt = holdup.culprit, holdup.culprit.final_attempt
    if attempt.outcome is Outcome.LOST and not run.traits.schedules_children:
        attempt = innermost_failures(attempt)[0]
    message = f"It started at {format_timestamp(run.started_at)} and "
    if run.traits.schedules_children:
        message += "none of its tasks is running."
    elif holdup.ended_at:
        message += f"ran until {format_timestamp(holdup.ended_at)}."
    else:
        message += "has not ended. If it hangs, stop it before you rerun it."
    if miss:
        message += f" The run that was due at {format_timestamp(miss.due_at)} is waiting for it."
    breaks = holdup.breaks_at <= min(holdup.ended_at or at, snapshot.now)
    fault = replace(
        run_failure(snapshot, attempt, dataset, holdup.since),
        kind=CauseKind.LOST,
        latest_at=holdup.noticed_at,
        message=message,
        breaks=breaks,
        is_quiet=not breaks,
        is_fixed=holdup.ended_at is not None,
        reason=None,
    )
    return with_reason(snapshot, fault, f" {IDLE}") if run.traits.schedules_children else fault


def _replaced(fault: Fault, successor: Name) -> Fault:
    message = (
        f"{fault.message.removesuffix(PAUSED)} Since then {successor.name} writes the table. "
        "If it has taken over, retire the old job."
    )
    return replace(fault, message=message, breaks=False, is_quiet=True)


def _miss_of_child(
    snapshot: Snapshot, record: WriterRecord, parent_id: int, miss: Miss | None, at: datetime
) -> Miss | None:
    """`miss` is the parent's, by which any of its runs fills a due time."""
    selected = selecting_parent(snapshot, record.job_id, at)
    is_learned = miss is not None and miss.schedule.source == LEARNED
    if selected and selected.job_id == parent_id:
        own = own_expectation(snapshot, record.job_id, at)
        timetable = miss.schedule.timetable if miss else None
        # A nightly model does not wait for the hourly runs of its project.
        if own is None and isinstance(timetable, Cadence) and timetable.period < DAY:
            own = learned_expectation(snapshot, record.job_id, at)
        # A longest gap that was declared counts for more than a cadence that was learned.
        if own and (miss is None or is_learned or isinstance(timetable, Cron)):
            return own.miss
    return None if is_learned and not _took_part(snapshot, record, parent_id, at) else miss


def _took_part(snapshot: Snapshot, record: WriterRecord, parent_id: int, at: datetime) -> bool:
    """A parent's runs may each select other children, so its learned schedule speaks only for recent ones."""
    own = latest_run(snapshot, record.job_id, at)
    recent = list(islice(production_runs(snapshot, parent_id, at), RECENT_RUNS))
    return own is not None and (not recent or own.started_at >= recent[-1].started_at)


def missed_fault(snapshot: Snapshot, miss: Miss, dataset: Name | None, child: Name | None) -> Fault:
    schedule = miss.schedule
    scheduled, run = job_name(snapshot, schedule.job_id), latest_run(snapshot, schedule.job_id, snapshot.at)
    what = f"{scheduled.name if scheduled else 'The job'} was due at {format_timestamp(miss.due_at)}"
    fault = Fault(
        kind=CauseKind.MISSED,
        subject=Subject.of(SubjectKind.SCHEDULE, schedule.job_id),
        culprit=schedule.job_id,
        dataset=dataset,
        since=miss.due_at,
        latest_at=miss.missed_at,
        message=f"{what} (schedule: {schedule}) and did not start.",
        job=child or scheduled,
        place=JobRun(run) if run else None,
        breaks=schedule.source != LEARNED,
        goes_by_clock=isinstance(schedule.timetable, Cadence) and schedule.timetable.is_on_the_minute,
        learned_at=run.events[-1].arrived_at if run and schedule.source != DECLARED else None,
    )
    is_unheard = run is not None and run.traits.selects_children
    return with_reason(snapshot, fault, HINTS.get(schedule.source, "") + UNHEARD * is_unheard)
