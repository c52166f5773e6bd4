"""The faults of a dataset's writers at some time: failed, blocked, skipped, missed and stalled runs."""

from datetime import datetime
from itertools import pairwise, takewhile

from lineage.attempts import UNSETTLED, Attempt, JobRun, Run
from lineage.facts import Trigger
from lineage.graph.edges import has_overwritten, only_empties
from lineage.graph.job_datasets import usual_outputs
from lineage.graph.parents import parent_jobs, with_parent_jobs
from lineage.names import Name
from lineage.producers.reconcile import LEAST_TIMEOUTS, timeout_of
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import is_backfill, period_holder
from lineage.runs.history import latest_run
from lineage.schedules.missed import miss_since
from lineage.schedules.overruns import overruns_since
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import CauseKind, Fault, Subject, SubjectKind, data_intervals_of
from lineage.status.interval_faults import interval_faults, was_made_up, with_intervals
from lineage.status.missed_faults import missed_writes
from lineage.status.running_totals import carried_faults
from lineage.status.successors import stands_in
from lineage.status.unsuccessful import failed_run, is_fixed_block, unsuccessful_turns
from lineage.status.writers import WriterRecord, writer_records
from lineage.timestamps import EARLIEST, format_timestamp


def writer_faults(snapshot: Snapshot, dataset: Name, at: datetime, job_id: int | None = None) -> list[Fault]:
    """Of all its writers, or of one."""
    records = writer_records(snapshot, dataset, at)
    faults = [
        (record, fault)
        for record in records
        if job_id in (None, record.job_id)
        for fault in _faults_of_writer(snapshot, record, dataset, at)
    ]
    writers = sorted(records, key=lambda record: record.written_at, reverse=True) if faults else []
    still_open = [
        fault for record, fault in faults if not _is_cleared(snapshot, fault, record, writers, dataset, at)
    ]
    # A run that fails because the job inside it did is no cause of its own.
    wrappers = {outer for fault in still_open if (run := failed_run(fault)) for outer in run.ancestors}
    return [fault for fault in still_open if failed_run(fault) not in wrappers]


def overruns_on(snapshot: Snapshot, dataset: Name) -> list[Attempt]:
    """The slow runs that the dataset is waiting for. They may yet succeed, so they are no faults."""
    return [
        attempt
        for record in writer_records(snapshot, dataset, snapshot.at)
        for job_id in with_parent_jobs(snapshot, record.job_id, snapshot.at)
        for attempt in overruns_since(snapshot, job_id, record.written_at)[:1]
        if dataset in usual_outputs(snapshot, record.job_id, snapshot.at)
    ]


def _faults_of_writer(snapshot: Snapshot, record: WriterRecord, dataset: Name, at: datetime) -> list[Fault]:
    misses = [
        with_intervals(snapshot, miss, record.job_id, at)
        for miss in missed_writes(snapshot, record, dataset, at)
    ]
    by_interval = [
        *interval_faults(snapshot, record.job_id, dataset, at),
        *carried_faults(snapshot, record.job_id, dataset, at),
    ]
    if by_interval and dataset not in usual_outputs(snapshot, record.job_id, at):
        by_interval = []
    known = {(fault.subject, fault.intervals) for fault in by_interval}

    def is_overtaken(fault: Fault) -> bool:
        """What blocked it has been fixed, and now it waits for a run that did not start."""
        is_earlier = any(miss.breaks and miss.since > fault.latest_at for miss in misses)
        return is_earlier and is_fixed_block(snapshot, fault, at)

    def has_had_its_turn(miss: Fault) -> bool:
        """A later selection or scheduled run came to it and went wrong, and none has been missed since."""
        is_selected = miss.place is not None and miss.place.run.traits.selects_children
        later = max(
            (
                fault.latest_at
                for fault in turns
                if fault.breaks and (is_selected or _is_late_run(fault, miss))
            ),
            default=EARLIEST,
        )
        return later > miss.latest_at and miss_since(snapshot, miss.culprit, later, at) is None

    turns = unsuccessful_turns(snapshot, record, dataset, at)
    misses = [miss for miss in misses if not has_had_its_turn(miss)]
    unsuccessful = (
        fault
        for fault in turns
        if not is_overtaken(fault) and (fault.subject, fault.intervals) not in known
        if not was_made_up(snapshot, fault, record.job_id, dataset, at)
    )
    blocked_in = {fault.held_up[0].run for fault in (*by_interval, *turns) if fault.held_up}
    return [*by_interval, *unsuccessful, *misses, *_stalled_writes(snapshot, record, dataset, at, blocked_in)]


def _is_late_run(fault: Fault, miss: Fault) -> bool:
    run = fault.held_up[0].run if fault.held_up else fault.own_run
    period = period_holder(run).period if run and miss.kind is CauseKind.MISSED else None
    return (
        period is not None
        and period.trigger is Trigger.SCHEDULED
        and (period.due_at or EARLIEST) >= miss.since
    )


def _is_cleared(
    snapshot: Snapshot,
    fault: Fault,
    own: WriterRecord,
    writers: list[WriterRecord],
    dataset: Name,
    at: datetime,
) -> bool:
    """Whether another job's write settles the matter. The latest writer comes first."""
    since, is_skip = fault.latest_at, fault.kind is CauseKind.SKIPPED
    if is_skip and fault.place:
        # Of two branches that write one table, one is always skipped.
        run = fault.place.run
        since = (run if fault.place.child else run.parent or run).started_at
    for other in takewhile(lambda record: record.written_at > since, writers):
        if other.write is None or is_backfill(snapshot, other.write.run):
            continue
        if (other is own and not fault.is_partition) or only_empties(snapshot, other.write.run, dataset):
            continue
        # One write repairs a failure, but a job that has stopped leaves the table stale again.
        if fault.miss and not stands_in(snapshot, other.write, own, dataset, fault.miss, at):
            continue
        # Appending after an overwrite does not bring a failure back.
        if (is_skip and other is not own) or _was_overwritten(snapshot, other.write, dataset, since):
            return True
        if fault.is_partition:
            continue
        if own.write is None:
            # A job that no scheduler will start again was a try at what the other has now done.
            failed, around = fault.own_run, parent_jobs(snapshot, own.job_id, since)
            is_taken_over = failed is None or reconciler_of(failed).takes_over(failed, other.write.run)
            if is_taken_over and not any(parent.traits.schedules_children for parent in around):
                return True
            continue
        # The same work, reported from inside or outside, or by a release that keys it otherwise.
        mine, theirs = own.write.run, other.write.run
        is_nested = any(
            outer.job_id == one.job_id
            for one, two in ((mine, theirs), (theirs, mine))
            for outer in two.ancestors
        )
        if is_nested or reconciler_of(mine).is_same_work(mine, theirs):
            return True
    return False


def _was_overwritten(snapshot: Snapshot, write: Attempt, dataset: Name, since: datetime) -> bool:
    """Each later reader asks this of an open interval, so the runs that were searched are remembered."""
    searched: dict[object, datetime] = snapshot.memo.setdefault(_was_overwritten, {})
    key = write.run.job_id, dataset, since
    until = searched.get(key, since)
    if has_overwritten(snapshot, write, dataset, until):
        return True
    searched[key] = max(until, write.ended_at)
    return False


# Runs that timed out and then went on. Whoever read their tables meanwhile still got old rows.


def _stalled_writes(
    snapshot: Snapshot, record: WriterRecord, dataset: Name, at: datetime, blocked_in: set[Run]
) -> list[Fault]:
    """For a past time: in the present, such a run is lost. A stall after a block does no more harm."""
    if at >= snapshot.at:
        return []
    parents = (
        parent.job_id
        for parent in parent_jobs(snapshot, record.job_id, at)
        if not parent.traits.selects_children
    )
    for job_id in (record.job_id, *parents):
        run = latest_run(snapshot, job_id, at)
        if (
            run is None
            or run in blocked_in
            or run.started_at <= record.written_at
            or not _has_stalled(run, at)
        ):
            continue
        if dataset in usual_outputs(snapshot, record.job_id, at) and not is_backfill(snapshot, run):
            return [
                _stall(
                    next((inner for inner in reversed(run.descendants) if _has_stalled(inner, at)), run),
                    dataset,
                )
            ]
    return []


@cached
def _has_stalled(run: Run, at: datetime) -> bool:
    is_open = not any(end.event_time <= at for end in run.ends)
    if run.streaming or not is_open or at - run.started_at < min(LEAST_TIMEOUTS):
        return False
    # One that is still lost, or whose end went missing, is dated by its usual duration.
    if not run.ends and run.final_attempt.outcome not in UNSETTLED:
        return False
    times = (event.event_time for member in (run, *run.descendants) for event in member.events)
    heard, timeout = sorted(time for time in times if time < at), timeout_of(run)
    return any(later - earlier >= timeout for earlier, later in pairwise([*heard, at]))


def _stall(run: Run, dataset: Name) -> Fault:
    return Fault(
        kind=CauseKind.LOST,
        subject=Subject.of(SubjectKind.JOB, run.job_id),
        culprit=run.job_id,
        dataset=dataset,
        since=run.started_at,
        latest_at=run.started_at,
        message=f"It started at {format_timestamp(run.started_at)} and stalled, so its readers got old rows.",
        intervals=data_intervals_of(run),
        job=run.job,
        place=JobRun(run),
        learned_at=run.events[0].arrived_at,
    )
