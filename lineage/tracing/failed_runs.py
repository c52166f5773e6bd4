"""From a run that failed to the innermost job at fault, and the datasets that it harmed itself."""

from dataclasses import replace
from datetime import datetime

from lineage.attempts import FAILURES, Attempt, attempts_before, attempts_of, final_attempt, is_backfill
from lineage.breadth_first import reachable
from lineage.facts import JobKind, Outcome, Role
from lineage.graph import datasets_touched, known_outputs, outputs_of, spoiled_by, writes_anything
from lineage.history import LEAVES, children
from lineage.identity import canonical
from lineage.names import Name
from lineage.runs import Run
from lineage.tracing.answers import CauseKind
from lineage.tracing.findings import Finding, failed_tests, failure
from lineage.view import View, per_view


def innermost_failures(view: View, attempt: Attempt) -> list[Attempt]:
    def inner(outer: Attempt) -> list[Attempt]:
        found = [] if outer.run.kind in LEAVES else _failed_children(view, outer.run)
        # Runs can name each other as parents.
        return [each for each in found if each.run is not attempt.run]

    return [each for each in reachable([attempt], inner) if not inner(each)]


@per_view
def _failed_children(view: View, run: Run) -> list[Attempt]:
    last = {(child.job_id, child.map_index): final_attempt(view, child) for child in children(view, run)}
    failed = [attempt for attempt in last.values() if attempt.outcome in FAILURES]
    if run.kind is not JobKind.INVOCATION:
        return failed
    # If dbt lived to report a failure, a node without an end is not why. If it was killed, no failure is.
    telling = Outcome.FAILED if run.ends else Outcome.LOST
    return [each for each in failed if each.outcome is telling] or failed


def root_finding(view: View, root: Attempt, held_up: Name) -> Finding:
    """Places a root on the dataset that it harmed itself, so that it is one cause from anywhere."""
    own = findings_by_dataset(view, root)
    if own:
        finding = own[origin_among(set(own), held_up)]
        return finding if finding.dataset == held_up else replace(finding, via=(held_up,))
    finding = failure(view, root, held_up)
    if any(each.outcome is Outcome.MARKED_SUCCESS for each in attempts_of(view, root.run).values()):
        return replace(finding, kind=CauseKind.MARKED_SUCCESS, breaks=False, quiet=True)
    # Another invocation's success says nothing: they all share one name.
    is_shared = root.run.kind is JobKind.INVOCATION
    return replace(
        finding, repaired=not is_shared and succeeded_since(view, root.run.job_id, root.ended_at, view.at)
    )


def findings_by_dataset(view: View, attempt: Attempt) -> dict[Name, Finding]:
    run = attempt.run
    failed = [
        each for each in attempt.event.detail.assertions if each.passed is False and not each.warns_only
    ]
    tested = {canonical(view, each.dataset) for each in failed}
    if not tested and writes_anything(view, run.job_id):
        outputs = outputs_of(view, run) or spoiled_by(
            view, run, known_outputs(view, run.job_id, attempt.ended_at, run.map_index)
        )
        return {output: failure(view, attempt, output) for output in outputs}
    if not tested and run.kind is not JobKind.TEST:
        tested = datasets_touched(view, run.job_id, Role.MAY_FAIL_TESTS)
    on_dataset = {name: [each for each in failed if canonical(view, each.dataset) == name] for name in tested}
    return {
        name: failed_tests(view, attempt, name, tests, attempt.ended_at) for name, tests in on_dataset.items()
    }


def origin_among(candidates: set[Name], held_up: Name) -> Name:
    return held_up if held_up in candidates or not candidates else min(candidates)


def succeeded_since(view: View, job_id: int, since: datetime, instant: datetime) -> bool:
    for attempt in attempts_before(view, job_id, instant):
        if attempt.ended_at <= since or attempt.outcome in FAILURES:
            return False
        if attempt.outcome is Outcome.SUCCEEDED and not is_backfill(view, attempt.run):
            return True
    return False
