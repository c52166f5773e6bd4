"""From a run that failed to the innermost job at fault, and the datasets that it harmed itself."""

from dataclasses import replace
from datetime import datetime

from lineage.attempts import Run
from lineage.facts import JobKind, Outcome, Role
from lineage.graph.edges import datasets_touched, outputs_of, spoiled_by, usual_outputs, writes_anything
from lineage.graph.identity import canonical
from lineage.names import Name
from lineage.runs.attempts import FAILURES, Attempt, attempts_before, attempts_of, final_attempt, is_backfill
from lineage.runs.history import LEAVES, children
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import Finding, failed_tests, failure
from lineage.trace.answers import CauseKind
from lineage.traversal import reachable


def innermost_failures(snapshot: Snapshot, attempt: Attempt) -> list[Attempt]:
    def inner(outer: Attempt) -> list[Attempt]:
        found = [] if outer.run.kind in LEAVES else _failed_children(snapshot, outer.run)
        # Runs can name each other as parents.
        return [each for each in found if each.run is not attempt.run]

    return [each for each in reachable([attempt], inner) if not inner(each)]


@cached
def _failed_children(snapshot: Snapshot, run: Run) -> list[Attempt]:
    last = {
        (child.job_id, child.map_index): final_attempt(snapshot, child) for child in children(snapshot, run)
    }
    failed = [attempt for attempt in last.values() if attempt.outcome in FAILURES]
    if run.kind is not JobKind.INVOCATION:
        return failed
    # If dbt lived to report a failure, a node without an end is not why. If it was killed, no failure is.
    telling = Outcome.FAILED if run.ends else Outcome.LOST
    return [each for each in failed if each.outcome is telling] or failed


def root_finding(snapshot: Snapshot, root: Attempt, held_up: Name) -> Finding:
    """Places a root on the dataset that it harmed itself, so that it is one cause from anywhere."""
    own = findings_by_dataset(snapshot, root)
    if own:
        finding = own[origin_among(set(own), held_up)]
        return finding if finding.dataset == held_up else replace(finding, via=(held_up,))
    finding = failure(snapshot, root, held_up)
    if any(each.outcome is Outcome.MARKED_SUCCESS for each in attempts_of(snapshot, root.run).values()):
        return replace(finding, kind=CauseKind.MARKED_SUCCESS, breaks=False, quiet=True)
    # Another invocation's success says nothing: they all share one name.
    is_shared = root.run.kind is JobKind.INVOCATION
    return replace(
        finding,
        repaired=not is_shared and succeeded_since(snapshot, root.run.job_id, root.ended_at, snapshot.at),
    )


def findings_by_dataset(snapshot: Snapshot, attempt: Attempt) -> dict[Name, Finding]:
    run = attempt.run
    failed = [
        each for each in attempt.event.detail.assertions if each.passed is False and not each.warns_only
    ]
    tested = {canonical(snapshot, each.dataset) for each in failed}
    if not tested and writes_anything(snapshot, run.job_id):
        outputs = outputs_of(snapshot, run) or spoiled_by(
            snapshot, run, usual_outputs(snapshot, run.job_id, attempt.ended_at, run.map_index)
        )
        return {output: failure(snapshot, attempt, output) for output in outputs}
    if not tested and run.kind is not JobKind.TEST:
        tested = datasets_touched(snapshot, run.job_id, Role.MAY_FAIL_TESTS)
    on_dataset = {
        name: [each for each in failed if canonical(snapshot, each.dataset) == name] for name in tested
    }
    return {
        name: failed_tests(snapshot, attempt, name, tests, attempt.ended_at)
        for name, tests in on_dataset.items()
    }


def origin_among(candidates: set[Name], held_up: Name) -> Name:
    return held_up if held_up in candidates or not candidates else min(candidates)


def succeeded_since(snapshot: Snapshot, job_id: int, since: datetime, timestamp: datetime) -> bool:
    for attempt in attempts_before(snapshot, job_id, timestamp):
        if attempt.ended_at <= since or attempt.outcome in FAILURES:
            return False
        if attempt.outcome is Outcome.SUCCEEDED and not is_backfill(snapshot, attempt.run):
            return True
    return False
