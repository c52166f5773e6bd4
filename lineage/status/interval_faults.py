"""The intervals of a partitioned job that failed, were blocked, were skipped or never ran."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import groupby

from lineage.attempts import FAILURES, UNSETTLED, Attempt, JobRun, Run
from lineage.facts import DataInterval, IntervalState, Outcome
from lineage.graph.edges import outputs_of
from lineage.graph.identity import shown
from lineage.graph.lookup import job_name
from lineage.graph.overrides import accepted_intervals, accepted_until, excused_until
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.runs.attempts import period_holder
from lineage.runs.history import latest_run
from lineage.runs.intervals import endings, first_loaded, run_of, skipped_intervals
from lineage.schedules.partitions import Partitioning, interval_of, partitioning_of, troubles_of, window_of
from lineage.schedules.pauses import intervals_due, late_intervals, missed_intervals, passed_over
from lineage.snapshot import Snapshot, cached
from lineage.status.batch_faults import batch_faults
from lineage.status.blocked import (
    blocked_in,
    reported_block,
    reported_skip,
    skipped_child,
    still_blocking,
    unreported_success,
)
from lineage.status.faults import CauseKind, Fault, Subject, SubjectKind, run_failure, with_reason
from lineage.status.staging import misread, staging_inputs
from lineage.status.unsuccessful import as_marked
from lineage.text import counted
from lineage.timestamps import EARLIEST, TICK, format_timestamp

# A job that is skipped on so many separate occasions has nothing to load on them, as on weekends.
ROUTINE_SKIPS = 3


@cached
def interval_faults(snapshot: Snapshot, job_id: int, dataset: Name | None, at: datetime) -> list[Fault]:
    partitioning = partitioning_of(snapshot, job_id, dataset)
    if partitioning is None:
        return []
    if partitioning.is_batched:
        return batch_faults(snapshot, job_id, dataset, at)
    is_staged = dataset is not None and bool(staging_inputs(snapshot, dataset))
    troubles = (
        trouble
        for trouble in (*troubles_of(snapshot, partitioning), *passed_over(snapshot, partitioning))
        if trouble.since <= at
        if at < trouble.until or (is_staged and _was_repeated(snapshot, partitioning, trouble.interval))
    )
    distinct = {partitioning.starts_alike(trouble.interval.start): trouble.interval for trouble in troubles}
    failed = (
        replace(
            _bound_to(snapshot, fault, interval, dataset), covers=_covered(partitioning, interval, interval)
        )
        for interval in sorted(distinct.values())
        for fault in _faults_of(snapshot, partitioning, interval, dataset, at)
    )
    return [
        *failed,
        *_missed(snapshot, partitioning, dataset, at),
        *_overtaken(snapshot, partitioning, dataset, at),
        # A skip may well be meant, so it stays on its own table and does not reach every later reader.
        *(_skipped(snapshot, partitioning, dataset) if dataset and at == snapshot.at else ()),
    ]


def with_intervals(snapshot: Snapshot, miss: Fault, job_id: int, at: datetime) -> Fault:
    """For a scheduler that is still silent, what it has left out so far."""
    partitioning = partitioning_of(snapshot, job_id, miss.dataset)
    if partitioning is None or partitioning.scheduler_id != miss.culprit:
        return miss
    until = min(at, snapshot.now) - (miss.latest_at - miss.since)
    return replace(miss, intervals=tuple(intervals_due(snapshot, partitioning, miss.since, until)))


def was_made_up(snapshot: Snapshot, block: Fault, job_id: int, dataset: Name, at: datetime) -> bool:
    """Whether a partitioned job has since loaded the interval in which it was blocked."""
    partitioning = partitioning_of(snapshot, job_id, dataset) if block.held_up else None
    interval = interval_of(block.held_up[0].run) if block.held_up else None
    if partitioning is None or interval is None:
        return False
    starts = partitioning.starts_alike(interval.start)
    loads = endings(snapshot, partitioning.loader_id, IntervalState.LOADED, *starts)
    return any(block.since < load.at <= at for load in loads)


def blocked_runs(snapshot: Snapshot, partitioning: Partitioning, fault: Fault, at: datetime) -> list[Run]:
    """The job's own, in the fault's intervals. No scheduler will give them another turn."""
    turns = (
        _attempts_in(_runs_for(snapshot, partitioning, interval, at), partitioning.job_id)[-1:]
        for interval in fault.intervals
    )
    return [
        last.run for turn in turns for last in turn if last.outcome is Outcome.BLOCKED and last.run.period
    ]


def _was_repeated(snapshot: Snapshot, partitioning: Partitioning, interval: DataInterval) -> bool:
    starts = partitioning.starts_alike(interval.start)
    return bool(endings(snapshot, partitioning.loader_id, IntervalState.LOADED, *starts))


def _covered(partitioning: Partitioning, first: DataInterval, last: DataInterval) -> DataInterval:
    return DataInterval(window_of(partitioning, first).after, last.end)


def _faults_of(
    snapshot: Snapshot, partitioning: Partitioning, interval: DataInterval, dataset: Name | None, at: datetime
) -> list[Fault]:
    runs = _runs_for(snapshot, partitioning, interval, at)
    own = [
        attempt
        for attempt in _attempts_in(runs, partitioning.job_id)
        if attempt.ended_at <= at
        and (attempt.outcome not in UNSETTLED or _was_waiting(snapshot, attempt, at))
    ]
    if not own:
        return _blockers(snapshot, partitioning, runs, dataset, at)
    closing = next((run.final_attempt for run in runs if run.job_id == partitioning.scheduler_id), None)
    faults = []
    for index, last in {attempt.run.map_index: attempt for attempt in own}.items():
        earlier = [attempt for attempt in own if attempt.run.map_index == index]
        # A rerun may have fewer map indexes.
        is_gone = index is not None and closing and _is_sound(closing) and last.ended_at < closing.started_at
        if last.outcome in (*FAILURES, Outcome.RETRYING) and not is_gone:
            was_loaded = any(attempt.outcome is Outcome.SUCCEEDED for attempt in earlier)
            fault = replace(_failure(snapshot, last, dataset), breaks=not was_loaded)
            faults.append(as_marked(fault) if closing and _has_unheard_retry(last, closing) else fault)
        elif last.outcome is Outcome.MARKED_SUCCESS:
            failures = [attempt for attempt in earlier if attempt.outcome in FAILURES]
            faults += [as_marked(_failure(snapshot, failure, dataset)) for failure in failures[-1:]]
        elif last.outcome is Outcome.SUCCEEDED and dataset:
            faults += _misread(snapshot, earlier, dataset)
        elif last.outcome is Outcome.BLOCKED and dataset:
            faults += [fault for fault in reported_block(snapshot, last, dataset).faults if fault.via]
    # A map index may have failed without a word, while the others succeeded.
    is_last_word = closing and own[-1].ended_at <= closing.ended_at <= at
    if (
        not faults
        and closing
        and is_last_word
        and closing.child_outcomes.get(own[-1].run.job.name) is Outcome.FAILED
    ):
        return _blockers(snapshot, partitioning, runs, dataset, at)
    return faults


def _attempts_in(runs: list[Run], job_id: int) -> list[Attempt]:
    """Oldest first."""
    members = {member for run in runs for member in (run, *run.descendants) if member.job_id == job_id}
    attempts = (attempt for member in members for attempt in member.attempts.values())
    return sorted(attempts, key=lambda attempt: attempt.event.order)


def _has_unheard_retry(failure: Attempt, closing: Attempt) -> bool:
    """The run around it calls it successful, so its retry was lost on the way, or it was marked by hand."""
    is_last_try = failure.outcome is Outcome.FAILED and failure.run.map_index is None
    has_succeeded = closing.child_outcomes.get(failure.run.job.name) is Outcome.SUCCEEDED
    is_later = closing.ended_at >= failure.ended_at
    return failure.event.detail.has_retries_left and is_last_try and has_succeeded and is_later


def _was_waiting(snapshot: Snapshot, attempt: Attempt, at: datetime) -> bool:
    """A retry that has come since did not help whoever read the table before it."""
    return attempt.outcome is Outcome.RETRYING and attempt.deadline is None and at < snapshot.at


def _misread(snapshot: Snapshot, attempts: list[Attempt], dataset: Name) -> list[Fault]:
    """Events do not show whether a staging table holds more than one interval, so it is only a risk."""
    staging = misread(snapshot, attempts[-1].run, dataset)
    if staging is None:
        return []
    message = (
        f"It was rerun while {shown(snapshot, staging).name} held another interval, "
        "so it has probably not loaded this one."
    )
    failures = [attempt for attempt in attempts if attempt.outcome in FAILURES]
    since = (failures or attempts)[-1].ended_at
    return [replace(_failure(snapshot, attempts[-1], dataset), message=message, since=since, breaks=False)]


def _runs_for(
    snapshot: Snapshot, partitioning: Partitioning, interval: DataInterval, at: datetime
) -> list[Run]:
    """Those of the loader and of its scheduler, the last to end first."""
    found = (
        ending
        for job_id in {partitioning.loader_id, partitioning.scheduler_id or partitioning.loader_id}
        for state in (IntervalState.LOADED, IntervalState.FAILED, IntervalState.RETRYING)
        for ending in endings(snapshot, job_id, state, *partitioning.starts_alike(interval.start))
        if ending.at <= at and (ending.interval.end >= interval.end or not partitioning.names_days)
    )
    return list(dict.fromkeys(run_of(snapshot, ending) for ending in sorted(found, reverse=True)))


def _is_sound(closing: Attempt) -> bool:
    return closing.outcome is Outcome.SUCCEEDED and not closing.run.has_failed_child


def _blockers(
    snapshot: Snapshot, partitioning: Partitioning, runs: list[Run], dataset: Name | None, at: datetime
) -> list[Fault]:
    """For an interval in which the job had no turn."""
    parents = parent_jobs(snapshot, partitioning.job_id, snapshot.at)
    latest: Mapping[str, Outcome] = {}
    for run in runs:
        parent = next((parent for parent in parents if parent.job_id == run.job_id), None)
        attempt = next((end for end in reversed(run.attempts.values()) if end.ended_at <= at), None)
        if parent is None or attempt is None:
            continue
        state, latest = attempt.child_outcomes.get(parent.child.name), latest or attempt.child_outcomes
        if state is Outcome.SUCCEEDED and parent.child.key == partitioning.job_id:
            return [unreported_success(snapshot, attempt, parent.child, dataset)]
        if state not in (Outcome.BLOCKED, Outcome.FAILED) and attempt.outcome is Outcome.SUCCEEDED:
            return []
        if faults := blocked_in(snapshot, attempt, parents, partitioning.job_id, dataset):
            return still_blocking(faults, latest)
    return []


def _failure(snapshot: Snapshot, attempt: Attempt, dataset: Name | None) -> Fault:
    return run_failure(snapshot, attempt, dataset, is_partition=True)


def _bound_to(snapshot: Snapshot, fault: Fault, interval: DataInterval, dataset: Name | None) -> Fault:
    """A job that blocked this interval is at fault until it has succeeded for it, whatever it did later."""
    place = fault.place
    if fault.is_partition or place is None:
        return replace(fault, intervals=(interval,))
    if fault.kind in (CauseKind.FAILED, CauseKind.LOST) and place.child is None:
        own = _failure(snapshot, place.run.final_attempt, fault.dataset)
        fault = replace(fault, message=own.message, breaks=True, is_quiet=own.is_quiet)
    fault = replace(fault, is_partition=True, intervals=fault.intervals or (interval,))
    if fault.via and partitioning_of(snapshot, fault.culprit, fault.dataset):
        return fault
    return replace(fault, dataset=dataset, via=None, is_fixed=_was_redone(snapshot, place, fault.latest_at))


def _was_redone(snapshot: Snapshot, place: JobRun, since: datetime) -> bool:
    interval = interval_of(place.run)
    job_id = place.job_id if place.child else period_holder(place.run).job_id
    loads = (
        endings(snapshot, job_id, IntervalState.LOADED, interval.start, interval.start) if interval else ()
    )
    return any(load.at > since and run_of(snapshot, load).map_index == place.run.map_index for load in loads)


def _missed(
    snapshot: Snapshot, partitioning: Partitioning, dataset: Name | None, at: datetime
) -> Iterator[Fault]:
    """One for each unbroken series, which one command can backfill."""
    pauses, scheduler_id = missed_intervals(snapshot, partitioning), partitioning.scheduler_id
    if not pauses or scheduler_id is None:
        return
    family = (partitioning.job_id, partitioning.loader_id, scheduler_id)
    excused = max(excused_until(snapshot, scheduler_id), accepted_until(snapshot, *family))
    accepted = {start for job_id in family for start in accepted_intervals(snapshot, job_id)}
    scheduler, run = job_name(snapshot, scheduler_id), latest_run(snapshot, partitioning.loader_id, at)
    for pause, troubles in pauses.items():
        for is_open, series in groupby(
            troubles,
            key=lambda trouble: (
                trouble.since <= at < trouble.until
                and trouble.interval.end > excused
                and trouble.interval.start not in accepted
            ),
        ):
            if not is_open or scheduler is None:
                continue
            intervals = tuple(trouble.interval for trouble in series)
            left_out = f"{counted(len(intervals), 'run')}, from {format_timestamp(intervals[0].start)}"
            fault = Fault(
                kind=CauseKind.MISSED,
                subject=Subject.of(SubjectKind.SCHEDULE, scheduler_id),
                culprit=scheduler_id,
                dataset=dataset,
                since=intervals[0].end,
                latest_at=pause.resumed_at,
                expires_at=pause.after + snapshot.settings.edges_expire_after + TICK,
                message=f"{scheduler.name} runs again, but left out {left_out}.",
                intervals=intervals,
                is_partition=True,
                covers=_covered(partitioning, intervals[0], intervals[-1]),
                job=scheduler,
                place=JobRun(run) if run else None,
            )
            yield with_reason(snapshot, fault)


def _overtaken(
    snapshot: Snapshot, partitioning: Partitioning, dataset: Name | None, at: datetime
) -> Iterator[Fault]:
    """A catch-up may load a later interval first. Whoever reads the table in between lacks the earlier."""
    scheduler_id = partitioning.scheduler_id
    late = late_intervals(snapshot, partitioning) if at < snapshot.at else []
    for interval, since, until in late:
        if scheduler_id is None or not since <= at < until or _runs_for(snapshot, partitioning, interval, at):
            continue
        later = endings(snapshot, partitioning.loader_id, IntervalState.LOADED, interval.end + TICK, at)
        if first := next((load for load in later if load.at <= at), None):
            yield Fault(
                kind=CauseKind.MISSED,
                subject=Subject.of(SubjectKind.SCHEDULE, scheduler_id),
                culprit=scheduler_id,
                dataset=dataset,
                since=since,
                latest_at=first.at,
                message=f"Its run for {format_timestamp(interval.start)} came after a later one.",
                intervals=(interval,),
                is_partition=True,
                covers=_covered(partitioning, interval, interval),
                job=job_name(snapshot, scheduler_id),
                place=JobRun(run_of(snapshot, first)),
            )


def _skipped(snapshot: Snapshot, partitioning: Partitioning, dataset: Name) -> Iterator[Fault]:
    """Those that a later interval has followed. Until then, a skip is a fault of any job."""
    for interval in _unusual_skips(snapshot, partitioning):
        expires_at = interval.start + snapshot.settings.edges_expire_after
        later = first_loaded(snapshot, partitioning.loader_id, partitioning.starts_alike(interval.start)[1])
        if later is None or expires_at <= snapshot.now:
            continue
        for fault in _skips_of(snapshot, partitioning, interval, dataset):
            yield replace(
                fault,
                dataset=dataset,
                via=None,
                intervals=(interval,),
                is_partition=True,
                covers=_covered(partitioning, interval, interval),
                expires_at=expires_at,
            )


def _unusual_skips(snapshot: Snapshot, partitioning: Partitioning) -> list[DataInterval]:
    # A backfill alone does not show that the job loads each interval: it may be meant for the latest only.
    if partitioning.since > EARLIEST:
        return []
    span, occasions = snapshot.settings.edges_expire_after, 0
    found: list[DataInterval] = []
    for interval, told_at in skipped_intervals(
        snapshot, partitioning.loader_id, snapshot.now - 2 * span
    ).items():
        if found and interval.start <= found[0].start - span:
            break
        for job_id in filter(None, (partitioning.loader_id, partitioning.scheduler_id)):
            snapshot.rely_on(job_id, told_at)
        occasions += not found or interval.end < window_of(partitioning, found[-1]).after
        if occasions == ROUTINE_SKIPS:
            return []
        found.append(interval)
    return found[::-1]


def _skips_of(
    snapshot: Snapshot, partitioning: Partitioning, interval: DataInterval, dataset: Name
) -> list[Fault]:
    """A skip takes nothing away from what another run has loaded."""
    runs = _runs_for(snapshot, partitioning, interval, snapshot.at)
    own = _attempts_in(runs, partitioning.job_id)
    if not own:
        parents = parent_jobs(snapshot, partitioning.job_id, snapshot.at)
        turns = (
            skipped_child(snapshot, run.final_attempt, parent.child, dataset)
            for run in runs
            for parent in parents
            if parent.job_id == run.job_id
        )
        return next(filter(None, turns), [])
    loaded = {attempt.run.map_index for attempt in own if attempt.outcome is Outcome.SUCCEEDED}
    return [
        fault
        for index, last in {attempt.run.map_index: attempt for attempt in own}.items()
        if last.outcome is Outcome.SKIPPED and index not in loaded
        if dataset in (outputs_of(snapshot, last.run) or [dataset])
        for fault in reported_skip(snapshot, last, dataset).faults
    ]
