"""Notices that a writer did not run, from the runs around it, and finds the faults that kept it from running."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from lineage.attempts import FAILURES, Attempt, JobRun, Run
from lineage.facts import Outcome, Role
from lineage.graph.edges import (
    RECENT_RUNS,
    datasets_concerned,
    datasets_touched,
    outputs_of,
    sources_of,
    usual_outputs,
    writes_anything,
)
from lineage.graph.identity import canonical
from lineage.graph.parents import ParentJob, parent_jobs
from lineage.names import Name
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import due_at_of, has_succeeded_since, innermost_failures, is_backfill
from lineage.runs.history import runs_before, unsuccessful_runs
from lineage.snapshot import Snapshot, cached
from lineage.status.check_faults import failing_tests
from lineage.status.faults import (
    CauseKind,
    Fault,
    Route,
    Subject,
    SubjectKind,
    data_interval_of,
    failed_tests,
    run_failure,
)
from lineage.status.versions import WriterRecord, latest_build, writer_records
from lineage.traversal import fold

SILENT_FAILURE = (
    "The run around it reports it as failed, but it sent no failure of its own; its log has the reason."
)
SKIPPED = "It was skipped, so it wrote nothing."
# So many of a parent's latest runs are read whole. Of the earlier ones, only those that went wrong can matter.
LATEST_PARENT_RUNS = 20
BLOCKS = (Outcome.BLOCKED, Outcome.FAILED)

# For a dataset and a time: each input, the faults on it, and where to go on looking.
Blockers = Callable[[Snapshot, Name, datetime], Iterable[tuple[Name, Sequence[Fault], datetime | None]]]


@dataclass(frozen=True)
class NotRun:
    """`outcome` is what the writer would have reported, had it sent anything."""

    outcome: Outcome
    at: datetime
    faults: list[Fault]


def times_not_run(snapshot: Snapshot, record: WriterRecord, dataset: Name, at: datetime) -> list[NotRun]:
    """Since the writer's last write: for each parent job, the latest of each sort, and the latest blocks."""
    parents = parent_jobs(snapshot, record.job_id, at)
    found: list[NotRun] = []
    for parent in parents:
        sorts: set[tuple[object, ...]] = set()
        # Among selected children, what blocked one before is found upstream of it. Here only the parent's runs tell.
        blocks_wanted = (
            RECENT_RUNS if parent.traits.schedules_children and parent.child.key == record.job_id else 1
        )
        for attempt in _parent_attempts(snapshot, parent, record, at):
            if attempt.child_outcomes:
                not_run = _from_closing(snapshot, attempt, parent, record, dataset)
            else:
                not_run = _from_outcome(snapshot, attempt, parents, record, dataset)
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
    return found if found and dataset in usual_outputs(snapshot, record.job_id, at) else []


def reported_skip(snapshot: Snapshot, skipped: Attempt, dataset: Name) -> NotRun:
    fault = _skip(snapshot, _closing_around(skipped), JobRun(skipped.run), dataset, skipped.ended_at)
    return NotRun(Outcome.SKIPPED, skipped.ended_at, [fault])


def reported_block(snapshot: Snapshot, blocked: Attempt, dataset: Name) -> NotRun:
    """A writer that says it was passed over, where nothing failed, was merely skipped."""
    parent, at = blocked.run.parent, blocked.ended_at
    if parent is None:
        faults = _blocked_through_inputs(snapshot, _blocked_inputs, dataset, at)
    else:
        faults = _behind_failed_run(snapshot, parent.final_attempt, dataset) if _has_a_failure(parent) else []
    if faults:
        return NotRun(Outcome.BLOCKED, at, faults)
    return NotRun(Outcome.SKIPPED, at, [_skip(snapshot, None, JobRun(blocked.run), dataset, at)])


def blockers(snapshot: Snapshot, blocks: list[NotRun], record: WriterRecord, dataset: Name) -> list[Fault]:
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
    earlier = [
        fault
        for fault in earlier
        if _outlasts_its_run(snapshot, fault)
        and not has_succeeded_since(snapshot, fault.culprit, fault.latest_at, latest.at)
    ]
    if (
        record.write
        and (project := _selected_by(record.write.run))
        and any(fault.breaks for fault in latest.faults)
    ):
        earlier += [
            fault
            for fault in _blocked_through_inputs(snapshot, _unbuilt_inputs, dataset, latest.at)
            if fault.place and (other := _selected_by(fault.place.run)) and other.job.name == project.job.name
        ]
    named = {fault.subject for fault in latest.faults}
    others = {fault.subject: fault for fault in reversed(earlier) if fault.subject not in named}
    return [
        replace(fault, latest_at=max(fault.latest_at, latest.at))
        for fault in (*latest.faults, *others.values())
    ]


def root_faults(snapshot: Snapshot, failure: Attempt, held_up: Name) -> list[Fault]:
    return [_placed(snapshot, root, held_up) for root in innermost_failures(failure)]


# What the runs around a writer say


def _parent_attempts(
    snapshot: Snapshot, parent: ParentJob, record: WriterRecord, at: datetime
) -> Iterator[Attempt]:
    # By run, with hindsight: a run that ended later may tell of a turn that was lost before.
    for count, run in enumerate(runs_before(snapshot, parent.job_id, at)):
        last_heard_at = run.events[-1].event_time
        if last_heard_at < record.written_at:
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
    snapshot: Snapshot, closing: Attempt, parent: ParentJob, record: WriterRecord, dataset: Name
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
        return NotRun(
            Outcome.SKIPPED, at, [_skip(snapshot, closing, JobRun(closing.run, child), dataset, at)]
        )
    faults = [fault for failure in absence.blocked_by for fault in root_faults(snapshot, failure, dataset)]
    faults += [_reported_failure(snapshot, closing, place, dataset) for place in absence.reported_failures]
    if absence.outcome is Outcome.BLOCKED:
        # With no failure upstream of it, the parent itself was stopped.
        faults = [
            replace(fault, held_up=(closing, child))
            for fault in faults or [_placed(snapshot, closing, dataset)]
        ]
    return NotRun(absence.outcome, at, faults)


def _from_outcome(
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
    # Alone, such a run may have selected anything, so only a failed input shows that it held this up.
    if scope.traits.selects_children or (selects and not has_stopped):
        faults = _behind_failed_inputs(snapshot, run, dataset)
    else:
        faults = _behind_failed_run(snapshot, attempt, dataset)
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


def _selected_by(run: Run) -> Run | None:
    return (
        run.parent if run.traits.is_selectable and run.parent and run.parent.traits.selects_children else None
    )


def _outlasts_its_run(snapshot: Snapshot, fault: Fault) -> bool:
    """True of a job that does its own work. A wrapper's fault or a kill is over once the wrapper runs again."""
    if fault.place is None or not fault.breaks:
        return False
    if _selected_by(fault.place.run):
        return fault.kind is not CauseKind.LOST
    return writes_anything(snapshot, fault.culprit)


# The faults themselves


def _placed(snapshot: Snapshot, root: Attempt, held_up: Name) -> Fault:
    """Places a failure on the dataset that it affected itself, so that it is one cause from anywhere."""
    if own := _faults_by_dataset(snapshot, root):
        origin = next(iter(own))
        return own.get(held_up) or replace(own[origin], via=Route(origin).to(held_up))
    run, fault = root.run, run_failure(snapshot, root, held_up)
    if any(attempt.outcome is Outcome.MARKED_SUCCESS for attempt in run.attempts.values()):
        return replace(fault, kind=CauseKind.MARKED_SUCCESS, breaks=False, is_quiet=True)
    # The success of another selection says nothing.
    is_fixed = not run.traits.selects_children and has_succeeded_since(
        snapshot, run.job_id, root.ended_at, snapshot.at
    )
    return replace(fault, is_fixed=is_fixed)


@cached
def _faults_by_dataset(snapshot: Snapshot, failure: Attempt) -> dict[Name, Fault]:
    """In the order of their names."""
    run, failed = failure.run, defaultdict(list)
    for test in failure.event.detail.assertions:
        if test.passed is False and not test.warns_only:
            failed[canonical(snapshot, test.dataset)].append(test)
    if not failed and writes_anything(snapshot, run.job_id):
        outputs = sorted(datasets_concerned(snapshot, failure, Role.WRITES))
        return {output: run_failure(snapshot, failure, output) for output in outputs}
    tested = failed or (
        () if run.traits.is_test else datasets_touched(snapshot, run.job_id, Role.MAY_FAIL_TESTS)
    )
    return {
        dataset: failed_tests(failure, dataset, failed[dataset], failure.ended_at)
        for dataset in sorted(tested)
    }


def _reported_failure(snapshot: Snapshot, closing: Attempt, place: JobRun, dataset: Name) -> Fault:
    return replace(
        run_failure(snapshot, closing, dataset),
        subject=Subject.of(SubjectKind.JOB, place.job_id),
        culprit=place.job_id,
        job=place.job,
        place=place,
        message=SILENT_FAILURE,
        is_fixed=has_succeeded_since(snapshot, place.job_id, closing.ended_at, snapshot.at),
    )


def _skip(snapshot: Snapshot, closing: Attempt | None, place: JobRun, dataset: Name, at: datetime) -> Fault:
    """Names the first skipped job of the chain that leads to this one."""
    held_up, origin = None, dataset
    if closing and (first := reconciler_of(closing.run).first_skipped(closing, place.job)) != place.job:
        held_up, place = (closing, place.job), JobRun(closing.run, first)
        outputs = usual_outputs(snapshot, place.job_id, at)
        origin = dataset if dataset in outputs else min(outputs, default=dataset)
    return Fault(
        kind=CauseKind.SKIPPED,
        subject=Subject.of(SubjectKind.SKIP, place.job_id),
        culprit=place.job_id,
        dataset=origin,
        since=at,
        latest_at=at,
        message=SKIPPED,
        interval=data_interval_of(place.run),
        job=place.job,
        place=place,
        breaks=False,
        is_quiet=True,
        via=None if origin == dataset else Route(origin).to(dataset),
        held_up=held_up,
    )


def _behind_failed_run(snapshot: Snapshot, attempt: Attempt, dataset: Name) -> list[Fault]:
    """For a writer that had no turn inside this failed run."""
    selections, killed = _within_failed_run(attempt)
    by_inputs = [fault for run in selections for fault in _behind_failed_inputs(snapshot, run, dataset)]
    if not by_inputs:
        return root_faults(snapshot, attempt, dataset)
    # If the run was killed as well, fixing the input is not enough.
    is_named = any(fault.kind is CauseKind.LOST for fault in by_inputs)
    return by_inputs + [_placed(snapshot, root, dataset) for root in killed if not is_named]


@cached
def _within_failed_run(attempt: Attempt) -> tuple[list[Run], list[Attempt]]:
    selections = [run for run in (attempt.run, *attempt.run.descendants) if run.traits.selects_children]
    return selections, [
        root for root in innermost_failures(attempt) if reconciler_of(root.run).killed_with(root)
    ]


# Where a run orders its children by their data, a failure blocks whatever is downstream of it


def _behind_failed_inputs(snapshot: Snapshot, selection: Run, dataset: Name) -> list[Fault]:
    """The failures in this run that reach the dataset through tables that it did not build."""
    rule = _failed_inputs_in(snapshot, selection)
    return _blocked_through_inputs(snapshot, rule, dataset, selection.events[-1].event_time) if rule else []


def _blocked_through_inputs(snapshot: Snapshot, rule: Blockers, dataset: Name, at: datetime) -> list[Fault]:
    """Each table is looked at once for all those downstream of it."""
    known: dict[tuple[Name, datetime], list[Fault]] = snapshot.memo.setdefault(
        (_blocked_through_inputs, rule), {}
    )
    inputs = cache(lambda node: list(rule(snapshot, *node)))

    def combine(node: tuple[Name, datetime]) -> list[Fault]:
        nearest: dict[tuple[Subject, Name | None], tuple[Fault, Route]] = {}
        for source, own, further_at in inputs(node):
            for fault in (*own, *(known.get((source, further_at), ()) if further_at else ())):
                route, key = fault.via or Route(source), (fault.subject, fault.dataset)
                if key not in nearest or route.length < nearest[key][1].length:
                    nearest[key] = fault, route
        faults = (replace(fault, via=route.to(node[0])) for fault, route in nearest.values())
        build = latest_build(snapshot, *node) if rule is _unbuilt_inputs else None
        return [fault for fault in faults if build is None or fault.latest_at > build.ended_at]

    return fold(
        (dataset, at), lambda node: [(source, at) for source, _, at in inputs(node) if at], combine, known
    )


@cached
def _failed_inputs_in(snapshot: Snapshot, selection: Run) -> Blockers | None:
    attempts = [child.final_attempt for child in selection.children]
    # Tests that are run by hand build nothing, so their failures hold nothing up.
    if selection.parent_link is None and all(attempt.run.traits.is_test for attempt in attempts):
        return None
    failed: dict[Name, list[Fault]] = {}
    for failure in (attempt for attempt in attempts if attempt.outcome in FAILURES):
        for dataset, fault in _faults_by_dataset(snapshot, failure).items():
            failed.setdefault(dataset, []).append(fault)
    built = {
        output
        for attempt in attempts
        if attempt.outcome is Outcome.SUCCEEDED
        for output in outputs_of(snapshot, attempt.run)
    }

    def rule(
        snapshot: Snapshot, dataset: Name, at: datetime
    ) -> Iterator[tuple[Name, Sequence[Fault], datetime | None]]:
        for source in _planned_inputs(snapshot, dataset, at):
            yield source, failed.get(source, ()), None if source in built or source in failed else at

    return rule if failed else None


def _unbuilt_inputs(
    snapshot: Snapshot, dataset: Name, at: datetime
) -> Iterator[tuple[Name, Sequence[Fault], datetime | None]]:
    """The jobs upstream that failed on their last turn, and so would block it again."""
    build = latest_build(snapshot, dataset, at)
    for source in _planned_inputs(snapshot, dataset, at):
        faults = (*_latest_failures(snapshot, source, at), *failing_tests(snapshot, source, at))
        source_build = latest_build(snapshot, source, at)
        is_rebuilt = source_build is not None and (build is None or source_build.ended_at > build.ended_at)
        yield (
            source,
            [fault for fault in faults if _outlasts_its_run(snapshot, fault)],
            None if is_rebuilt else at,
        )


def _blocked_inputs(
    snapshot: Snapshot, dataset: Name, at: datetime
) -> Iterator[tuple[Name, Sequence[Fault], datetime | None]]:
    """For a writer whose parent is unknown: the failures that stood upstream when it was passed over."""
    for source in _planned_inputs(snapshot, dataset, at):
        latest = (
            record.unsuccessful[0] for record in writer_records(snapshot, source, at) if record.unsuccessful
        )
        blocked_at = max(
            (attempt.ended_at for attempt in latest if attempt.outcome is Outcome.BLOCKED), default=None
        )
        yield source, _latest_failures(snapshot, source, at), blocked_at


@cached
def _latest_failures(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    latest = (
        next((attempt for attempt in record.unsuccessful if attempt.outcome is not Outcome.BLOCKED), None)
        for record in writer_records(snapshot, dataset, at)
    )
    return [
        run_failure(snapshot, attempt, dataset)
        for attempt in latest
        if attempt and attempt.outcome in FAILURES
    ]


def _planned_inputs(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Name]:
    attempts = (
        attempt for record in writer_records(snapshot, dataset, at) for attempt in record.latest_attempts
    )
    return sorted({source for attempt in attempts for source in sources_of(snapshot, attempt.run, dataset)})
