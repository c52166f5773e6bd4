"""The faults of a dataset's writers at some time: failed, blocked, skipped, missed and stalled runs."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import dropwhile, pairwise, takewhile

from lineage.attempts import FAILURES, UNSETTLED, Attempt, JobRun, Run
from lineage.facts import Dependency, Outcome
from lineage.graph.edges import has_overwritten
from lineage.graph.job_datasets import usual_outputs
from lineage.graph.lookup import job_ids_named
from lineage.graph.overrides import accepted_until, failures_accepted_until
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.producers.reconcile import LEAST_TIMEOUTS, timeout_of
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import (
    attempts_before,
    has_succeeded_since,
    is_backfill,
)
from lineage.runs.history import latest_run, runs_with_key
from lineage.schedules.overruns import overruns_since
from lineage.snapshot import Snapshot, cached
from lineage.status.blocked import (
    BLOCKS,
    NotRun,
    blocking_faults,
    reported_block,
    reported_skip,
    times_not_run,
)
from lineage.status.blockers import root_faults
from lineage.status.faults import CauseKind, Fault, Subject, SubjectKind, data_interval_of, run_failure
from lineage.status.missed_faults import (
    missed_writes,
)
from lineage.status.versions import WriterRecord, latest_build, writer_records
from lineage.timestamps import EARLIEST, format_timestamp

MARKED = "It was marked successful without writing anything."


def writer_faults(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    records = writer_records(snapshot, dataset, at)
    faults = [
        (record, fault) for record in records for fault in _faults_of_writer(snapshot, record, dataset, at)
    ]
    writers = sorted(records, key=lambda record: record.written_at, reverse=True) if faults else []
    still_open = [
        fault for record, fault in faults if not _is_cleared(snapshot, fault, record, writers, dataset)
    ]
    # A run that fails because the job inside it did is no cause of its own.
    wrappers = {outer for fault in still_open if (run := _failed_run(fault)) for outer in run.ancestors}
    return [fault for fault in still_open if _failed_run(fault) not in wrappers]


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


def overruns_on(snapshot: Snapshot, dataset: Name) -> list[Attempt]:
    """The slow runs that the dataset is waiting for. They may yet succeed, so they are no faults."""
    return [
        attempt
        for record in writer_records(snapshot, dataset, snapshot.at)
        for job_id in (
            record.job_id,
            *(parent.job_id for parent in parent_jobs(snapshot, record.job_id, snapshot.at)),
        )
        for attempt in overruns_since(snapshot, job_id, record.written_at)[:1]
        if dataset in usual_outputs(snapshot, record.job_id, snapshot.at)
    ]


def _faults_of_writer(snapshot: Snapshot, record: WriterRecord, dataset: Name, at: datetime) -> list[Fault]:
    misses = missed_writes(snapshot, record, dataset, at)

    def is_overtaken(fault: Fault) -> bool:
        """What blocked it has been fixed, and now it waits for a run that did not start."""
        is_earlier = any(miss.breaks and miss.since > fault.latest_at for miss in misses)
        return is_earlier and _is_fixed_block(snapshot, fault, at)

    unsuccessful = (
        fault for fault in _unsuccessful_turns(snapshot, record, dataset, at) if not is_overtaken(fault)
    )
    return [*unsuccessful, *misses, *_stalled_writes(snapshot, record, dataset, at)]


def _failed_run(fault: Fault) -> Run | None:
    return fault.own_run if fault.kind in (CauseKind.FAILED, CauseKind.LOST) else None


def _is_cleared(
    snapshot: Snapshot, fault: Fault, own: WriterRecord, writers: list[WriterRecord], dataset: Name
) -> bool:
    """Whether another job's write settles the matter. The latest writer comes first."""
    since, is_skip = fault.latest_at, fault.kind is CauseKind.SKIPPED
    if is_skip and fault.place:
        # Of two branches that write one table, one is always skipped.
        run = fault.place.run
        since = (run if fault.place.child else run.parent or run).started_at
    for other in takewhile(lambda record: record.written_at > since, writers):
        if other is own or other.write is None or is_backfill(snapshot, other.write.run):
            continue
        # Appending after an overwrite does not bring a failure back.
        if is_skip or has_overwritten(snapshot, other.write, dataset, since):
            return True
        if own.write is None:
            if (failed := fault.own_run) and not reconciler_of(failed).takes_over(failed, other.write.run):
                continue
            return True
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


def _outcome_by(snapshot: Snapshot, dependency: Dependency, at: datetime) -> Attempt | None:
    if dependency.run_key is not None:
        runs = (run for run in runs_with_key(snapshot, dependency.run_key) if run.job == dependency.job)
        attempts = [attempt for run in runs for attempt in run.attempts.values() if attempt.ended_at <= at]
    else:
        settled = (
            next(
                (
                    attempt
                    for attempt in attempts_before(snapshot, job_id, at)
                    if attempt.outcome not in UNSETTLED
                ),
                None,
            )
            for job_id in job_ids_named(snapshot, dependency.job)
        )
        attempts = list(filter(None, settled))
    return max(attempts, key=lambda attempt: attempt.ended_at, default=None)


# Failed, blocked and skipped runs


def _unsuccessful_turns(snapshot: Snapshot, record: WriterRecord, dataset: Name, at: datetime) -> list[Fault]:
    failures, reported, marked = (
        _own_reports(snapshot, record, dataset) if record.unsuccessful else ([], [], [])
    )
    accepted = accepted_until(snapshot, record.job_id)
    not_run = [
        turn for turn in (*reported, *times_not_run(snapshot, record, dataset, at)) if turn.at > accepted
    ]
    not_run.sort(key=lambda turn: turn.at, reverse=True)
    failed_at = max((fault.latest_at for fault in failures if fault.breaks), default=EARLIEST)
    # A writer that has run and failed since is no longer held up by whatever blocked it.
    blocks = [turn for turn in not_run if turn.outcome in BLOCKS and turn.at > failed_at]
    faults = failures + (blocking_faults(snapshot, blocks, record, dataset) if blocks else [])

    marked_at = max((turn.at for turn in not_run if turn.outcome is Outcome.MARKED_SUCCESS), default=EARLIEST)
    faults = [_lowered(fault) if _was_marked(fault, marked, marked_at) else fault for fault in faults]
    if marked and not any(fault.kind is CauseKind.MARKED_SUCCESS for fault in faults):
        faults.append(replace(_lowered(run_failure(snapshot, marked[0], dataset)), message=MARKED))

    from_latest_skip = dropwhile(lambda turn: turn.outcome is not Outcome.SKIPPED, not_run)
    skips = list(takewhile(lambda turn: turn.outcome is Outcome.SKIPPED, from_latest_skip))
    # A skip clears nothing. But once the blockers are fixed, it is why the table is still not built.
    if skips and all(_is_fixed_block(snapshot, fault, skips[0].at) for fault in faults):
        return faults + _skipped_jobs(snapshot, skips)
    return faults


@cached
def _own_reports(
    snapshot: Snapshot, record: WriterRecord, dataset: Name
) -> tuple[list[Fault], list[NotRun], list[Attempt]]:
    """The writer's failures, the latest skip and block that it reported itself, and its marks by hand."""
    accepted = failures_accepted_until(snapshot, record.job_id, dataset)
    streaks: dict[tuple[int | None, bool], list[Attempt]] = {}
    others: dict[Outcome, list[Attempt]] = defaultdict(list)
    for attempt in (attempt for attempt in record.unsuccessful if attempt.ended_at > accepted):
        if attempt.outcome in FAILURES:
            streaks.setdefault((attempt.run.map_index, is_backfill(snapshot, attempt.run)), []).append(
                attempt
            )
        else:
            others[attempt.outcome].append(attempt)
    not_run = [reported_skip(snapshot, attempt, dataset) for attempt in others[Outcome.SKIPPED][:1]]
    not_run += [reported_block(snapshot, attempt, dataset) for attempt in others[Outcome.BLOCKED][:1]]
    # The latest failure of each mapped index, dated by its first.
    failures = [run_failure(snapshot, streak[0], dataset, streak[-1].ended_at) for streak in streaks.values()]
    return failures, not_run, others[Outcome.MARKED_SUCCESS]


def _is_fixed_block(snapshot: Snapshot, fault: Fault, at: datetime) -> bool:
    return bool(fault.via or fault.held_up) and has_succeeded_since(snapshot, fault.culprit, fault.since, at)


def _skipped_jobs(snapshot: Snapshot, skips: list[NotRun]) -> list[Fault]:
    """The job that was skipped last, and those that were before it and have not run since."""
    latest, *earlier = skips
    faults = (fault for skip in reversed(earlier) for fault in skip.faults)
    still_open = [
        fault for fault in faults if not has_succeeded_since(snapshot, fault.culprit, fault.since, latest.at)
    ]
    return list({fault.subject: fault for fault in (*still_open, *latest.faults)}.values())


def _was_marked(fault: Fault, marked: list[Attempt], marked_at: datetime) -> bool:
    failed = _failed_run(fault)
    marks = [mark.ended_at for mark in marked if not failed or mark.run is failed or failed.map_index is None]
    return max([marked_at, *marks]) >= fault.latest_at


def _lowered(fault: Fault) -> Fault:
    if fault.via:
        return replace(fault, breaks=False, is_quiet=True)
    message = f"{MARKED} Before that: {fault.message}"
    return replace(fault, kind=CauseKind.MARKED_SUCCESS, message=message, breaks=False, is_quiet=True)


# Runs that timed out and then went on. Whoever read their tables meanwhile still got old rows.


def _stalled_writes(snapshot: Snapshot, record: WriterRecord, dataset: Name, at: datetime) -> list[Fault]:
    """For a past time. In the present, a run that is silent for so long is simply lost."""
    if at >= snapshot.at:
        return []
    parents = (
        parent.job_id
        for parent in parent_jobs(snapshot, record.job_id, at)
        if not parent.traits.selects_children
    )
    for job_id in (record.job_id, *parents):
        run = latest_run(snapshot, job_id, at)
        if run is None or run.started_at <= record.written_at or not _has_stalled(run, at):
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
        interval=data_interval_of(run),
        job=run.job,
        place=JobRun(run),
        learned_at=run.events[0].arrived_at,
    )
