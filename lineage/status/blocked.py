"""Notices that a writer was blocked or skipped, from the runs around it. No event is no success."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from lineage.attempts import FAILURES, Attempt, JobRun, Run
from lineage.facts import Outcome
from lineage.graph.job_datasets import RECENT_RUNS, usual_outputs
from lineage.graph.parents import ParentJob, parent_jobs
from lineage.names import Name
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import due_at_of, has_succeeded_since, is_backfill, successes_before
from lineage.runs.history import latest_run, runs_before, unsuccessful_runs
from lineage.snapshot import Snapshot, cached
from lineage.status.blockers import (
    behind_blocked_inputs,
    behind_failed_inputs,
    behind_failed_run,
    behind_failed_selection,
    is_of_another_environment,
    outlasts_its_run,
    placed_fault,
    root_faults,
    still_failing_upstream,
)
from lineage.status.faults import (
    CauseKind,
    Fault,
    Route,
    Subject,
    SubjectKind,
    data_intervals_of,
    run_failure,
)
from lineage.status.partition_loads import is_still_owed
from lineage.status.writers import WriterRecord, latest_build

SILENT_FAILURE = (
    "The run around it reports it as failed, but it sent no failure of its own; its log has the reason."
)
MARKED = "It was marked successful without writing anything."
SKIPPED = "It was skipped, so it wrote nothing."
# So many of a parent's latest runs are read whole. Of the earlier ones, only those that went wrong matter.
LATEST_PARENT_RUNS = 20
BLOCKS = (Outcome.BLOCKED, Outcome.FAILED)


@dataclass(frozen=True)
class NotRun:
    """`outcome` is what the writer would have reported, had it sent anything."""

    outcome: Outcome
    at: datetime
    faults: list[Fault]


def times_not_run(
    snapshot: Snapshot, record: WriterRecord, dataset: Name | None, at: datetime
) -> list[NotRun]:
    """Since the writer's last write: for each parent job, the latest of each sort, and the latest blocks."""
    parents = parent_jobs(snapshot, record.job_id, at)
    found: list[NotRun] = []
    for parent in parents:
        sorts: set[tuple[object, ...]] = set()
        last_passes: dict[str | int, Mapping[str, Outcome]] = {}
        # What blocked a child in an earlier selection is found upstream of it. Here only the runs tell.
        blocks_wanted = RECENT_RUNS if parent.traits.schedules_children else 1
        for attempt in _parent_attempts(snapshot, parent, record, at):
            if attempt.child_outcomes:
                not_run = _from_closing(snapshot, attempt, parent, record, dataset)
                if (label := attempt.run.scheduled_run_id) and attempt.ended_at <= at:
                    last_pass = last_passes.setdefault(label, attempt.child_outcomes)
                    if not_run and not_run.outcome is Outcome.BLOCKED:
                        not_run = replace(not_run, faults=still_blocking(not_run.faults, last_pass))
            else:
                not_run = from_outcome(snapshot, attempt, parents, record, dataset) if dataset else None
            if not_run is None or not record.written_at <= not_run.at <= at:
                continue
            backfill = is_backfill(snapshot, attempt.run)
            skipped = [fault.subject for fault in not_run.faults if not_run.outcome is Outcome.SKIPPED]
            sort = (not_run.outcome, backfill, *skipped)
            is_block = not_run.outcome in BLOCKS and not backfill
            if (is_block or sort not in sorts) and not _was_backfilled(record, attempt):
                sorts.add(sort)
                lowered = [
                    replace(fault, breaks=False, is_quiet=True) for fault in not_run.faults if backfill
                ]
                found.append(replace(not_run, faults=lowered) if backfill else not_run)
            blocks_wanted -= is_block
            if not blocks_wanted:
                break
    return found


def still_blocking(faults: list[Fault], last_pass: Mapping[str, Outcome]) -> list[Fault]:
    """A later pass of the same run may have fixed one blocker, and left the job waiting for another."""
    left = [
        fault for fault in faults if not fault.job or last_pass.get(fault.job.name) is not Outcome.SUCCEEDED
    ]
    return left or faults


def reported_skip(snapshot: Snapshot, skipped: Attempt, dataset: Name | None) -> NotRun:
    return _skipped(snapshot, _closing_around(skipped), JobRun(skipped.run), dataset, skipped.ended_at)


def reported_block(snapshot: Snapshot, blocked: Attempt, dataset: Name) -> NotRun:
    """A writer that says it was passed over, where nothing failed, was merely skipped."""
    parent, at = blocked.run.parent, blocked.ended_at
    if parent is None:
        faults = behind_blocked_inputs(snapshot, dataset, at)
    else:
        faults = behind_failed_run(snapshot, parent.final_attempt, dataset) if _has_a_failure(parent) else []
    if faults:
        return NotRun(Outcome.BLOCKED, at, faults)
    return _skipped(snapshot, None, JobRun(blocked.run), dataset, at)


def blocking_faults(
    snapshot: Snapshot, blocks: list[NotRun], record: WriterRecord, dataset: Name | None
) -> list[Fault]:
    """The causes of the latest block, and the jobs that blocked the writer before and are still at fault."""
    latest = max(blocks, key=lambda block: any(fault.breaks for fault in block.faults))
    earlier = [fault for block in blocks for fault in block.faults]
    if held_up := next((fault.held_up for fault in latest.faults if fault.held_up), None):
        failures = reconciler_of(held_up[0].run).failed_upstream(*held_up)
        later = (failure for failure in failures if failure.ended_at > record.written_at)
        earlier += [
            replace(fault, held_up=held_up)
            for failure in later
            for fault in root_faults(snapshot, failure, dataset)
        ]
    owed = {
        (fault.subject, fault.intervals): fault
        for fault in reversed((*latest.faults, *earlier))
        if is_still_owed(snapshot, fault, latest.at)
    }
    earlier = [
        fault
        for fault in earlier
        if (outlasts_its_run(snapshot, fault) or _is_its_last_run(snapshot, fault, latest.at))
        and not has_succeeded_since(snapshot, fault.culprit, fault.latest_at, latest.at)
    ]
    if dataset and record.write and any(fault.breaks for fault in latest.faults):
        earlier += still_failing_upstream(snapshot, record.write, dataset, latest.at)
    named = {fault.subject for fault in latest.faults}
    others = {fault.subject: fault for fault in reversed(earlier) if fault.subject not in named}
    faults = [*latest.faults, *others.values()]
    listed = {(fault.subject, fault.intervals) for fault in faults}
    faults += [fault for key, fault in owed.items() if key not in listed]
    return [replace(fault, latest_at=max(fault.latest_at, latest.at)) for fault in faults]


def _is_its_last_run(snapshot: Snapshot, fault: Fault, at: datetime) -> bool:
    """Of any job that failed, and has not been tried since."""
    run = fault.own_run
    if run is None or latest_run(snapshot, run.job_id, at) is not run:
        return False
    later = successes_before(snapshot, run.job_id, snapshot.at, at) if run.scheduled_run_id else ()
    return all(success.run.scheduled_run_id != run.scheduled_run_id for success in later)


# What the runs around a writer say


def _parent_attempts(
    snapshot: Snapshot, parent: ParentJob, record: WriterRecord, at: datetime
) -> Iterator[Attempt]:
    # By run, with hindsight: a run that ended later may tell of a turn that was lost before.
    for count, run in enumerate(runs_before(snapshot, parent.job_id, at)):
        last_heard_at = run.events[-1].event_time
        if last_heard_at < record.written_at:
            # The run around a stream is silent for as long as it lives, and also once it has died.
            if record.write and record.write.run.streaming and run is record.write.run.parent:
                yield run.final_attempt
            return
        # A successful run may still have marked the writer's own failure as a success.
        is_far_back = count == LATEST_PARENT_RUNS and (
            parent.traits.selects_children or not record.unsuccessful
        )
        runs = (
            unsuccessful_runs(snapshot, parent.job_id, record.written_at, last_heard_at)
            if is_far_back
            else [run]
        )
        yield from (attempt for earlier in runs for attempt in reversed(earlier.attempts.values()))
        if is_far_back:
            return


def _from_closing(
    snapshot: Snapshot, closing: Attempt, parent: ParentJob, record: WriterRecord, dataset: Name | None
) -> NotRun | None:
    child = parent.child
    if closing.child_outcomes.get(child.name) is Outcome.SUCCEEDED:
        has_written = record.write is not None and closing.run in record.write.run.ancestors
        if child.key != record.job_id or has_written or is_backfill(snapshot, closing.run):
            return None
    absence = reconciler_of(closing.run).absence(closing, child)
    if absence is None:
        return None
    at = max(absence.at, min(record.written_at, closing.ended_at))
    if absence.outcome is Outcome.SKIPPED:
        return _skipped(snapshot, closing, JobRun(closing.run, child), dataset, at)
    return NotRun(absence.outcome, at, blocked_child(snapshot, closing, child, dataset))


def blocked_child(snapshot: Snapshot, closing: Attempt, child: Name, dataset: Name | None) -> list[Fault]:
    """Why the closing event reports the child as blocked or failed, where the child itself has not said."""
    absence = reconciler_of(closing.run).absence(closing, child)
    if absence is None:
        return []
    faults = [fault for failure in absence.blocked_by for fault in root_faults(snapshot, failure, dataset)]
    faults += [_reported_failure(snapshot, closing, place, dataset) for place in absence.reported_failures]
    if absence.outcome is not Outcome.BLOCKED:
        return faults
    # With no failure upstream of it, the parent itself was stopped.
    faults = faults or [placed_fault(snapshot, closing, dataset)]
    return [replace(fault, held_up=(closing, child)) for fault in faults]


def skipped_child(snapshot: Snapshot, closing: Attempt, child: Name, dataset: Name) -> list[Fault]:
    """The same for one that it reports as skipped."""
    is_skipped = closing.child_outcomes.get(child.name) is Outcome.SKIPPED
    absence = reconciler_of(closing.run).absence(closing, child) if is_skipped else None
    return (
        _skipped(snapshot, closing, JobRun(closing.run, child), dataset, absence.at).faults if absence else []
    )


def blocked_in(
    snapshot: Snapshot, attempt: Attempt, parents: list[ParentJob], job_id: int, dataset: Name | None
) -> list[Fault]:
    """What kept the job from its turn in one attempt of a parent."""
    if attempt.child_outcomes:
        children = (parent.child for parent in parents if parent.job_id == attempt.run.job_id)
        return [fault for child in children for fault in blocked_child(snapshot, attempt, child, dataset)]
    # Only its earlier build shows that a selection which died should have held it.
    is_alone = attempt.run.traits.selects_children and attempt.run.parent_link is None
    write = latest_build(snapshot, dataset, attempt.started_at) if dataset and is_alone else None
    not_run = dataset and from_outcome(snapshot, attempt, parents, WriterRecord(job_id, write), dataset)
    return not_run.faults if not_run and not_run.outcome in BLOCKS else []


def from_outcome(
    snapshot: Snapshot, attempt: Attempt, parents: list[ParentJob], record: WriterRecord, dataset: Name
) -> NotRun | None:
    run, selects = attempt.run, attempt.run.traits.selects_children
    has_stopped = attempt.outcome in (*FAILURES, Outcome.SKIPPED)
    if not has_stopped and not (run.traits.hides_failures and (selects or run.ends) and run.has_failed_child):
        return None
    scope = (run.parent or run) if selects else run
    children = (parent.child for parent in parents if parent.job_id == run.job_id)
    if _had_its_turn(record, scope) or any(
        reconciler_of(run).was_probably_skipped(attempt, child) for child in children
    ):
        return None
    if attempt.outcome is Outcome.SKIPPED:
        return reported_skip(snapshot, attempt, dataset)
    if scope is not run and all(parent.job_id != scope.job_id for parent in parents):
        return None
    if selects and is_of_another_environment(snapshot, run, dataset):
        return None
    # A table that a scheduler builds is not held up by a run that somebody started by hand.
    if scope.traits.selects_children and all(parent.traits.selects_children for parent in parents):
        faults = behind_failed_selection(snapshot, attempt, record.write, dataset)
    elif scope.traits.selects_children or (selects and not has_stopped):
        faults = behind_failed_inputs(snapshot, run, dataset)
    else:
        faults = behind_failed_run(snapshot, attempt, dataset)
    return NotRun(Outcome.BLOCKED, attempt.ended_at, faults) if faults else None


def _closing_around(attempt: Attempt) -> Attempt | None:
    closings = attempt.run.parent.attempts.values() if attempt.run.parent else ()
    return next(
        (
            closing
            for closing in closings
            if closing.child_outcomes and closing.ended_at >= attempt.started_at
        ),
        None,
    )


def _had_its_turn(record: WriterRecord, scope: Run) -> bool:
    if record.write and record.write.run.streaming and scope.final_attempt.outcome in FAILURES:
        # A stream's turn never ends.
        return False
    for outer in record.write.run.ancestors if record.write else ():
        is_resumed = (
            outer.traits.is_resumable
            and outer.scheduled_run_id is not None
            and outer.scheduled_run_id == scope.scheduled_run_id
        )
        if outer is scope or (outer.job_id == scope.job_id and is_resumed):
            return True
    return record.job_id in _jobs_inside(scope)


@cached
def _jobs_inside(run: Run) -> set[int]:
    return {inner.job_id for inner in run.descendants}


@cached
def _has_a_failure(run: Run) -> bool:
    return any(member.final_attempt.outcome in FAILURES for member in (run, *run.children))


def _was_backfilled(record: WriterRecord, attempt: Attempt) -> bool:
    return any(
        write.ended_at > attempt.ended_at and due_at_of(write.run) >= due_at_of(attempt.run)
        for write in record.backfills
    )


def _reported_failure(snapshot: Snapshot, closing: Attempt, place: JobRun, dataset: Name | None) -> Fault:
    return replace(
        run_failure(snapshot, closing, dataset),
        subject=Subject.of(SubjectKind.JOB, place.job_id),
        culprit=place.job_id,
        job=place.job,
        place=place,
        message=SILENT_FAILURE,
        is_fixed=has_succeeded_since(snapshot, place.job_id, closing.ended_at, snapshot.at),
    )


def unreported_success(snapshot: Snapshot, closing: Attempt, child: Name, dataset: Name | None) -> Fault:
    """For an interval that the child owes, in which it sent nothing and is said to have succeeded."""
    return replace(
        _reported_failure(snapshot, closing, JobRun(closing.run, child), dataset),
        kind=CauseKind.MARKED_SUCCESS,
        message=MARKED,
        is_partition=True,
        is_fixed=False,
        breaks=False,
        is_quiet=True,
    )


def _skipped(
    snapshot: Snapshot, closing: Attempt | None, place: JobRun, dataset: Name | None, at: datetime
) -> NotRun:
    """Names the first skipped job of each chain that leads to this one."""
    firsts = reconciler_of(closing.run).first_skipped(closing, place.job) if closing else []
    if closing is None or firsts == [place.job]:
        return NotRun(Outcome.SKIPPED, at, [_skip(snapshot, place, dataset, at, None)])
    faults = [_skip(snapshot, JobRun(closing.run, job), dataset, at, (closing, place.job)) for job in firsts]
    return NotRun(Outcome.SKIPPED, at, faults)


def _skip(
    snapshot: Snapshot,
    place: JobRun,
    dataset: Name | None,
    at: datetime,
    held_up: tuple[Attempt, Name] | None,
) -> Fault:
    outputs = usual_outputs(snapshot, place.job_id, at) if held_up else ()
    origin = dataset if dataset in outputs else min(outputs, default=dataset)
    return Fault(
        kind=CauseKind.SKIPPED,
        subject=Subject.of(SubjectKind.SKIP, place.job_id),
        culprit=place.job_id,
        dataset=origin,
        since=at,
        latest_at=at,
        message=SKIPPED,
        intervals=data_intervals_of(place.run),
        job=place.job,
        place=place,
        breaks=False,
        is_quiet=True,
        via=Route(origin).to(dataset) if origin and dataset and origin != dataset else None,
        held_up=held_up,
    )
