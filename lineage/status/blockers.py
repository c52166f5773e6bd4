"""From a failed run to the faults that block a dataset's writer.

Where a run orders its children by their data, a failure blocks all that is downstream of it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache

from lineage.attempts import FAILURES, Attempt, Run
from lineage.environments import PRODUCTION
from lineage.facts import Outcome, Role
from lineage.graph.edges import datasets_touched, outputs_of, sources_of, writes_anything
from lineage.graph.environments import is_production_run
from lineage.graph.identity import environment_of
from lineage.graph.job_datasets import datasets_concerned
from lineage.names import Name
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import has_succeeded_since, innermost_failures
from lineage.snapshot import Snapshot, cached
from lineage.status.assertion_faults import failing_tests
from lineage.status.faults import CauseKind, Fault, Route, Subject, failed_tests, run_failure
from lineage.status.misfiled_tests import tested_table
from lineage.status.selections import selection_of, should_have_built
from lineage.status.sensors import awaited_miss
from lineage.status.writers import latest_build, writer_records
from lineage.traversal import fold

# For a dataset and a time: each input, the faults on it, and where to go on looking.
Blockers = Callable[[Snapshot, Name, datetime], Iterable[tuple[Name, Sequence[Fault], datetime | None]]]


def root_faults(snapshot: Snapshot, failure: Attempt, held_up: Name | None) -> list[Fault]:
    return [placed_fault(snapshot, root, held_up) for root in innermost_failures(failure)]


def placed_fault(snapshot: Snapshot, root: Attempt, held_up: Name | None) -> Fault:
    """Places a failure on the dataset that it affected itself, so that it is one cause from anywhere."""
    if missed := awaited_miss(snapshot, root):
        return replace(missed, dataset=held_up)
    if own := _faults_by_dataset(snapshot, root):
        origin = next(iter(own))
        if held_up is None:
            return own[origin]
        return own.get(held_up) or replace(own[origin], via=Route(origin).to(held_up))
    run, fault = root.run, run_failure(snapshot, root, held_up)
    if any(attempt.outcome is Outcome.MARKED_SUCCESS for attempt in run.attempts.values()):
        return replace(fault, kind=CauseKind.MARKED_SUCCESS, breaks=False, is_quiet=True)
    # The success of another selection says nothing.
    is_fixed = not run.traits.selects_children and has_succeeded_since(
        snapshot, run.job_id, root.ended_at, snapshot.at
    )
    return replace(fault, is_fixed=is_fixed)


def behind_failed_run(snapshot: Snapshot, attempt: Attempt, dataset: Name) -> list[Fault]:
    """For a writer that had no turn inside this failed run."""
    selections, killed = _within_failed_run(attempt)
    by_inputs = [fault for run in selections for fault in behind_failed_inputs(snapshot, run, dataset)]
    if not by_inputs:
        return root_faults(snapshot, attempt, dataset)
    # If the run was killed as well, fixing the input is not enough.
    is_named = any(fault.kind is CauseKind.LOST for fault in by_inputs)
    return by_inputs + [placed_fault(snapshot, root, dataset) for root in killed if not is_named]


def behind_failed_selection(
    snapshot: Snapshot, attempt: Attempt, write: Attempt | None, dataset: Name
) -> list[Fault]:
    """For a writer that had no turn in a selection that nothing runs around, which may have been any."""
    if by_inputs := behind_failed_inputs(snapshot, attempt.run, dataset):
        return by_inputs
    if write is None or attempt.outcome not in FAILURES:
        return []
    # A child's failure holds up only its readers. A refused login, a parse error or a kill stops them all.
    has_died = all(
        root is attempt or reconciler_of(root.run).killed_with(root) for root in innermost_failures(attempt)
    )
    is_held_up = has_died and should_have_built(snapshot, attempt.run, write, dataset)
    return root_faults(snapshot, attempt, dataset) if is_held_up else []


def is_of_another_environment(snapshot: Snapshot, selection: Run, dataset: Name) -> bool:
    """A developer's failure holds up no table of production, nor production's a developer's."""
    return is_production_run(snapshot, selection) != (environment_of(snapshot, dataset) == PRODUCTION)


def behind_failed_inputs(snapshot: Snapshot, selection: Run, dataset: Name) -> list[Fault]:
    """The failures in this run that reach the dataset through tables that it did not build."""
    rule = _failed_inputs_in(snapshot, selection)
    return _blocked_through_inputs(snapshot, rule, dataset, selection.events[-1].event_time) if rule else []


def behind_blocked_inputs(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    """For a writer whose parent is unknown: the failures that stood upstream when it was passed over."""
    return _blocked_through_inputs(snapshot, _blocked_inputs, dataset, at)


def still_failing_upstream(snapshot: Snapshot, write: Attempt, dataset: Name, at: datetime) -> list[Fault]:
    """The jobs of the writer's own project that failed on their last turn, and so would block it again."""
    if (project := selection_of(write.run)) is None:
        return []
    return [
        fault
        for fault in _blocked_through_inputs(snapshot, _unbuilt_inputs, dataset, at)
        if fault.place and (other := selection_of(fault.place.run)) and other.job.name == project.job.name
    ]


def outlasts_its_run(snapshot: Snapshot, fault: Fault) -> bool:
    """True of a job that does its own work. A wrapper's fault or a kill ends with its next run."""
    if fault.place is None or not fault.breaks:
        return False
    if selection_of(fault.place.run):
        return fault.kind is not CauseKind.LOST
    return writes_anything(snapshot, fault.culprit)


@cached
def _faults_by_dataset(snapshot: Snapshot, failure: Attempt) -> dict[Name, Fault]:
    """In the order of their names."""
    run, failed = failure.run, defaultdict(list)
    for test in failure.event.detail.assertions:
        if test.passed is False and not test.warns_only:
            failed[tested_table(snapshot, test)].append(test)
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


@cached
def _within_failed_run(attempt: Attempt) -> tuple[list[Run], list[Attempt]]:
    selections = [run for run in (attempt.run, *attempt.run.descendants) if run.traits.selects_children]
    return selections, [
        root for root in innermost_failures(attempt) if reconciler_of(root.run).killed_with(root)
    ]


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
    build = latest_build(snapshot, dataset, at)
    for source in _planned_inputs(snapshot, dataset, at):
        faults = (*_latest_failures(snapshot, source, at), *failing_tests(snapshot, source, at))
        source_build = latest_build(snapshot, source, at)
        is_rebuilt = source_build is not None and (build is None or source_build.ended_at > build.ended_at)
        yield (
            source,
            [fault for fault in faults if outlasts_its_run(snapshot, fault)],
            None if is_rebuilt else at,
        )


def _blocked_inputs(
    snapshot: Snapshot, dataset: Name, at: datetime
) -> Iterator[tuple[Name, Sequence[Fault], datetime | None]]:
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
